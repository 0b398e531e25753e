"""`label_dim`: a figure for each label, with unknown targets left out."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import wauc_fast
import wauc_ref
from tests.tolerances import QUADRATURE, assert_close

LAWS = [wauc_ref.Costs.from_ratios([2, 9]), wauc_fast.Costs(0.6), stats.beta(5, 2)]
PRIORS = [0.3, 0.05, 0.5]
METRICS = {
    "auc": lambda package, y, z, **options: package.auc(y, z, **options),
    "partial_auc": lambda package, y, z, **options: package.partial_auc(
        y, z, (0.1, 0.6), scale="mcclish", **options
    ),
    "expected_cost": lambda package, y, z, **options: package.expected_cost(
        y, z, [0.4, 0.8], **options
    ),
}


def sample():
    """Targets, scores and the rows' weights. Where a target is unknown, the score is NaN."""
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random((60, 3)) < [0.2, 0.4, 0.6])
    z = (rng.normal(size=y.shape) + y).round(1)
    unknown = rng.random(y.shape) < 0.2
    y[unknown] = rng.choice([np.nan, -100], unknown.sum())
    z[unknown] = np.nan
    return y, z, rng.integers(4, size=60)


Y, Z, WEIGHTS = sample()
KNOWN = (Y >= 0).T


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("layout", ["rows first", "labels first", "pixels"])
def test_each_label_gets_the_oracles_figure_for_its_known_rows(package, name, layout):
    y = Y
    z = Z
    weights = WEIGHTS
    label_dim = -1
    by_element = WEIGHTS
    if layout == "labels first":
        y = Y.T
        z = Z.T
        label_dim = 0
    if layout == "pixels":
        y, z = (np.moveaxis(each.reshape(10, 2, 3, 3), 3, 1) for each in (Y, Z))
        weights = WEIGHTS[:10]
        label_dim = 1
        by_element = weights.repeat(6)
    expected = [
        METRICS[name](wauc_ref, Y[rows, k], Z[rows, k], sample_weight=by_element[rows])
        for k, rows in enumerate(KNOWN)
    ]
    assert_close(METRICS[name](package, y, z, label_dim=label_dim, sample_weight=weights), expected)


@pytest.mark.parametrize(
    "cuts", [None, 0.25, [0.1, 0.5, 0.9], [[0.3, -0.3], [0.0], [1.0]]], ids=str
)
def test_each_label_has_its_own_law_prior_and_thresholds(package, cuts):
    own = cuts if isinstance(cuts, list) else [cuts] * 3
    expected = [
        wauc_ref.expected_cost(Y[rows, k], Z[rows, k], LAWS[k], prior=PRIORS[k], thresholds=own[k])
        for k, rows in enumerate(KNOWN)
    ]
    found = package.expected_cost(Y, Z, LAWS, prior=PRIORS, thresholds=cuts, label_dim=1)
    assert_close(found, expected, QUADRATURE)


def test_tensors_in_give_a_tensor_out():
    found = wauc_fast.auc(torch.tensor(Y), torch.tensor(Z, requires_grad=True), label_dim=1)
    assert torch.equal(found, torch.tensor(wauc_fast.auc(Y, Z, label_dim=1)))


def test_a_label_that_lacks_a_class_has_no_figure():
    y = Y * [1, 0, 1]
    with pytest.warns(UserWarning, match="in label 1. Its figure is NaN"):
        found = wauc_fast.auc(y, np.nan_to_num(Z), label_dim=1)
    assert np.isnan(found).tolist() == [False, True, False]
    np.testing.assert_allclose(found, wauc_ref.auc(y, np.nan_to_num(Z), label_dim=1))


@pytest.mark.parametrize(
    ("y", "z", "options", "message"),
    [
        (Y, Z[:, :2], {}, r"\(60, 2\).*\(60, 3\)"),
        (Y, Z, {"label_dim": 2}, "no axis"),
        (Y[:, 0], Z[:, 0], {"label_dim": 0}, "one label"),
        (Y, Z, {"costs": LAWS[:2]}, "2 .* 3 labels"),
        (Y, Z, {"prior": [0.1, 0.2]}, "2 .* 3 labels"),
        (Y, Z, {"thresholds": [0, 0]}, "2 .*there are 3"),
        (np.nan_to_num(Y), Z, {}, "finite"),
        (np.where(Y == -100, 255, Y), np.nan_to_num(Z), {}, "two classes"),
        (np.zeros((60, 3)), np.nan_to_num(Z), {}, "in every label"),
    ],
)
def test_bad_input_is_named(package, y, z, options, message):
    with pytest.raises(ValueError, match=message):
        package.expected_cost(y, z, **{"costs": 0.5, "label_dim": 1} | options)


@pytest.mark.parametrize("dtypes", ["Int64", "boolean", {1: bool}])
def test_unknown_targets_are_left_out_of_nullable_and_mixed_columns(dtypes):
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random((60, 2)) < 0.4)
    z = rng.normal(size=(2, 60, 2)) + y
    y[:9, 0] = np.nan
    frame = pd.DataFrame(y).astype(dtypes)
    assert_close(wauc_fast.auc(frame, z[0], label_dim=1), wauc_ref.auc(y, z[0], label_dim=1))
    found, expected = (
        wauc_fast.compare_runs(each, {"a": z}, 0.7, label_dim=1, resamples=20)
        for each in (frame, y)
    )
    assert found.methods == expected.methods
