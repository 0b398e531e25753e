"""`wauc_fast` against the oracle, on every metric and through every route."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import wauc_fast
import wauc_ref
from tests.samples import (
    METRICS,
    TAKE_PRIOR,
    cost_sets,
    priors,
    tied_scores,
    unit_scores,
    weights_for,
)
from tests.tolerances import QUADRATURE, assert_close


@pytest.fixture(params=["numpy", "cpu tensor", "device code"])
def wrap(request):
    if request.param == "device code":
        request.getfixturevalue("device_path")
    return np.asarray if request.param == "numpy" else torch.tensor


def assert_same(found, expected, *tolerance):
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for pair in pairs:
        assert_close(*pair, *tolerance)


@pytest.mark.parametrize("name", METRICS)
@given(tied_scores, cost_sets(), st.sampled_from(["float32", "float64"]), st.data())
def test_every_metric(name, wrap, sample, costs, dtype, data):
    y = sample[0]
    s = sample[1].astype(dtype)
    options = {"sample_weight": data.draw(st.none() | weights_for(y))}
    if name in TAKE_PRIOR:
        options["prior"] = data.draw(st.none() | priors)
    found = METRICS[name](wauc_fast, wrap(y), wrap(s), costs, **options)
    assert_same(found, METRICS[name](wauc_ref, y, s, costs, **options))


@given(tied_scores, cost_sets(), st.data())
def test_given_thresholds(wrap, sample, costs, data):
    y, s = sample
    one = st.sampled_from([-np.inf, np.inf, -0.5, 1.5, *s])
    thresholds = data.draw(one | st.lists(one, min_size=len(costs), max_size=len(costs)))
    shape = {"kernel": data.draw(st.sampled_from(["gaussian", "logistic"])), "bandwidth": 0.07}
    for name, options in ("expected_cost", {}), ("wauc", shape):
        options = options | {"thresholds": thresholds}
        found = METRICS[name](wauc_fast, wrap(y), wrap(s), costs, **options)
        assert_close(found, METRICS[name](wauc_ref, y, s, costs, **options))


@given(tied_scores, st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True))
def test_partial_auc_on_any_range_and_scale(wrap, sample, ends):
    y, s = sample
    span = tuple(sorted(end / 40 for end in ends))
    for scale in "raw", "normalized", "mcclish":
        found = wauc_fast.partial_auc(wrap(y), wrap(s), span, scale=scale)
        assert_close(found, wauc_ref.partial_auc(y, s, span, scale=scale))


@pytest.mark.parametrize("name", ["expected_cost", "h_measure", "wauc", "optimal_thresholds"])
@pytest.mark.parametrize(
    "law",
    [
        stats.beta(2, 4),
        stats.beta(0.5, 0.5),
        stats.uniform(0.5, 0.5),
        stats.triang(0.3),
        stats.Uniform(a=0.2, b=0.9),
        stats.rv_discrete(values=([0.25, 0.75], [0.3, 0.7])),
    ],
    ids=["beta", "arcsine", "uniform", "kinked", "new-style", "listed"],
)
def test_cost_laws(name, law, wrap):
    y, s = unit_scores(rows=40)
    found = METRICS[name](wauc_fast, wrap(y), wrap(s), law, prior=0.4)
    assert_close(found, METRICS[name](wauc_ref, y, s, law, prior=0.4), QUADRATURE)


@pytest.mark.parametrize("name", METRICS)
def test_hundreds_of_rows_and_costs_with_uneven_weights(name, wrap):
    y, s = unit_scores(rows=600)
    rng = np.random.default_rng(0)
    costs = rng.random(100)
    weights = rng.lognormal(0, 2, 600)
    found = METRICS[name](wauc_fast, wrap(y), wrap(s), costs, sample_weight=wrap(weights))
    assert_same(found, METRICS[name](wauc_ref, y, s, costs, sample_weight=weights))


def test_unnormalised_weighted_auc_with_a_scalar_function(wrap):
    y, s = unit_scores(rows=30)

    def step(threshold):
        return 2.0 if threshold > 0.4 else 0.5

    found = wauc_fast.weighted_auc(wrap(y), wrap(s), step, normalize=False)
    assert_close(found, wauc_ref.weighted_auc(y, s, step, normalize=False))


@pytest.mark.parametrize("name", [name for name in METRICS if name != "roc_hull"])
@pytest.mark.parametrize("weighted", [False, True])
def test_unvalidated_metrics_never_read_the_device(name, weighted):
    y, s = (torch.tensor(each).to("meta") for each in unit_scores())
    options = {"validate": False, "sample_weight": s if weighted else None}
    assert METRICS[name](wauc_fast, y, s, [0.2, 0.7], **options).device.type == "meta"


@pytest.mark.parametrize("kernel", ["gaussian", "logistic"])
@pytest.mark.parametrize("weighted", [False, True])
def test_wauc_on_many_rows_is_the_plain_sum(kernel, weighted):
    """From about 80,000 negatives on, the fast package sums the kernel over condensed points."""
    rng = np.random.default_rng(0)
    s = rng.beta(2, 5, 100_001)
    weights = rng.random(100_001) if weighted else np.ones(100_001)
    s[0] = 1
    law = {"gaussian": stats.norm, "logistic": stats.logistic}[kernel]
    options = {"kernel": kernel, "sample_weight": weights if weighted else None}
    found = wauc_fast.wauc(s == 1, s, 0.5, thresholds=0.3, **options)
    assert found == pytest.approx(
        np.average(law.pdf(s[1:], 0.3, 0.2), weights=weights[1:]), rel=1e-13
    )
