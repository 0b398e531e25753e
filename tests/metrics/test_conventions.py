"""The conventions, and the faults that users of other libraries hit, in both packages."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

import wauc_fast
import wauc_ref
from tests.samples import COSTS, FOUR_POINTS, METRICS, binormal, unit_scores
from tests.tolerances import QUADRATURE, assert_close

SCORED = [name for name in METRICS if name != "realised_cost"]


def test_four_points_by_hand(package):
    y, s = FOUR_POINTS
    assert package.auc(y, s) == 0.75
    assert_close(package.optimal_thresholds(y, s, [0, 0.1, 0.5, 0.9]), [0.7, 0.7, 0.3, 0.3])
    assert_close(package.expected_cost(y, s, [0.1, 0.9]), 1 / 40)
    assert_close(package.expected_cost(y, s, 0.9, thresholds=0.4), 0.9 / 4 + 0.1 / 4)
    assert_close(package.expected_cost(y, s, 0.5, thresholds=0.7, prior=0.1), 0.5 * 0.1 / 2)
    assert_close(package.h_measure(y, s, 0.5), 0.5)
    assert_close(package.realised_cost(y, [0, 1, 0, 1], [10, 20, 30, 40], 2), (10 + 2) / 4)
    assert_close(package.weighted_auc(y, s, lambda t: t, normalize=False), (0.2 + 0.6 / 2) / 2)
    assert_close(package.wauc(y, s, 0.1), 0.5 * stats.norm(0.7, 0.2).pdf([0.2, 0.6]).mean())
    logistic = stats.logistic(0.3, 0.1).pdf([0.2, 0.6]).mean()
    assert_close(package.wauc(y, s, 0.9, kernel="logistic", bandwidth=0.1), logistic)
    hull = package.roc_hull(y, s)
    assert_close(hull[:3], [[0, 0, 0.5, 1], [0, 0.5, 1, 1], [np.inf, 0.7, 0.3, -np.inf]])
    assert_close(hull[3:], [[0, 0, 0.5, 1], [0, 0.5, 1, 1]])


def test_against_scikit_learn(package):
    y, s = unit_scores()
    s = s.round(2)
    weights = np.arange(len(y)) % 3 + 0.5
    assert_close(
        package.auc(y, s, sample_weight=weights), roc_auc_score(y, s, sample_weight=weights)
    )
    mcclish = package.partial_auc(y, s, (0, 0.17), scale="mcclish")
    assert_close(mcclish, roc_auc_score(y, s, max_fpr=0.17))
    isotonic = IsotonicRegression().fit_transform(s, y)
    hull = package.roc_hull(y, s)
    assert_close(np.trapezoid(hull.tpr, hull.fpr), roc_auc_score(y, isotonic))
    uniform = package.expected_cost(y, s, stats.uniform())
    assert_close(uniform, brier_score_loss(y, isotonic) / 2, QUADRATURE)


def test_units(package):
    y, s = FOUR_POINTS
    for costs, unit, cost in [
        (package.Costs(0.75), "normalized cost", 0.25 / 4),
        (package.Costs.from_ratios(3), "false alarms", 1 / 4),
        (package.Costs.from_amounts([300, 20], [100, 50], weights=[3, 1]), "money", 80 / 4),
    ]:
        assert costs.unit == unit
        for either in wauc_ref, wauc_fast:
            assert_close(either.expected_cost(y, s, costs), cost)


def test_costs_from_ranges_and_laws(package):
    assert_close(package.Costs.from_ratio_range(5, 9, size=2).cost_fn, [6, 8])
    clipped = package.Costs.from_distribution(stats.norm(0.5, 1), clip=True)
    assert (len(clipped), (clipped.values == 0).sum(), (clipped.values == 1).sum()) == (50, 15, 15)
    law = stats.Uniform(a=0.2, b=0.6)
    before = pickle.dumps(law)
    assert_close(package.Costs.from_distribution(law, size=2).values, [0.3, 0.5])
    assert pickle.dumps(law) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda C: C(12.5), r"from_ratios\(12.5\)"),
        (lambda C: C(-0.1), r"\[0, 1\]"),
        (lambda C: C([]), "empty"),
        (lambda C: C([0.1, np.nan]), "NaN"),
        (lambda C: C([0.1, 0.2], [1]), "length 1"),
        (lambda C: C([0.1], [0]), "all zero"),
        (lambda C: C.from_amounts(0, 0), "both zero"),
        (lambda C: C.from_amounts([1, 2], [1, 2, 3]), "length"),
        (lambda C: C.from_ratios(-1), "negative"),
        (lambda C: C.from_ratio_range(20, 5), "low <= high"),
        (lambda C: C.from_distribution(stats.norm()), "clip=True"),
        (lambda C: C.from_distribution(stats.uniform(), size=0), "size"),
    ],
)
def test_bad_costs(package, make, message):
    with pytest.raises(ValueError, match=message):
        make(package.Costs)


@pytest.mark.parametrize("name", ["auc", "partial_auc", "expected_cost", "h_measure"])
def test_large_logits_are_not_squashed(package, name):
    y, z = binormal()
    assert_close(METRICS[name](package, y, z + 25, COSTS), METRICS[name](package, y, z, COSTS))


@pytest.mark.parametrize("name", SCORED)
@pytest.mark.parametrize(
    ("y", "s", "options", "message"),
    [
        ([0, 1, 1], [0.1, np.nan, 0.3], {}, "entry 1 is NaN"),
        ([0, 1, 0], [0.1, 0.2, np.inf], {}, "entry 2 is infinite"),
        ([0, 1, 0], [-np.inf, 0.2, 0.3], {}, "entry 0 is infinite"),
        ([1, 1], [0.1, 0.2], {}, "one class.*no negative"),
        ([0, 0], [0.1, 0.2], {}, "one class.*no positive"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1, 0]}, "one class"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1, -1]}, "negative"),
        (["good", "bad"], [0.1, 0.2], {}, "pos_label"),
        ([1, 2], [0.1, 0.2], {}, "pos_label"),
        (["good", "bad"], [0.1, 0.2], {"pos_label": "Bad"}, "not one of"),
        ([0, 1, -1], [0.1, 0.2, 0.3], {}, "two classes"),
        ([0, 1, np.nan], [0.1, 0.2, 0.3], {}, "missing label"),
        (["a", None], [0.1, 0.2], {"pos_label": "a"}, "missing label"),
        (pd.array([True, False, None]), [0.1, 0.2, 0.3], {}, "missing label"),
        ([0, 1], [0.1, 0.2, 0.3], {}, "length 3"),
        ([0, 1], [[0.1, 0.9], [0.2, 0.8]], {}, "shape"),
        ([0, 1], ["0.1", "0.2"], {}, "real numbers"),
        ([0, 1], np.ma.array([0.1, 0.2], mask=[0, 1]), {}, "masked"),
        ([], [], {}, "empty"),
    ],
)
def test_bad_samples(package, name, y, s, options, message):
    with pytest.raises(ValueError, match=message):
        METRICS[name](package, y, s, COSTS, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, y, s: p.wauc(y, np.array(s) * 9, 0.5), "apply a sigmoid"),
        (lambda p, y, s: p.wauc(y, s, 0.5, kernel="box"), "kernel"),
        (lambda p, y, s: p.wauc(y, s, 0.5, bandwidth=0), "bandwidth"),
        (lambda p, y, s: p.expected_cost(y, s, 0.5, prior=1), "prior"),
        (lambda p, y, s: p.expected_cost(y, s, 0.5, thresholds=np.nan), "NaN"),
        (lambda p, y, s: p.expected_cost(y, s, COSTS, thresholds=[1, 2]), "one per cost"),
        (lambda p, y, s: p.h_measure(y, s, [0, 1]), "undefined"),
        (lambda p, y, s: p.partial_auc(y, s, (0.3, 0.3)), "fpr_range"),
        (lambda p, y, s: p.weighted_auc(y, s, lambda t: 0 * t), "zero"),
        (lambda p, y, s: p.realised_cost(y, s, 1, 1), "flagged"),
    ],
)
def test_bad_options(package, call, message):
    with pytest.raises(ValueError, match=message):
        call(package, *FOUR_POINTS)


@pytest.mark.parametrize("name", METRICS)
def test_labels_and_containers(package, name):
    y, s = unit_scores(rows=30)
    expected = METRICS[name](package, y, s, COSTS)
    shuffled = np.arange(99, 69, -1)
    for labels, scores, options in [
        (2 * y - 1, s, {}),
        (y == 1, s, {}),
        (y[:, None] * 1.0, s[:, None], {}),
        (pd.Series(y, shuffled), pd.Series(s), {}),
        (np.where(y, "bad", "good"), s, {"pos_label": "bad"}),
        (pd.Series(np.where(y, "bad", "good"), dtype="category"), s, {"pos_label": "bad"}),
        (1 - y, s, {"pos_label": 0}),
    ]:
        assert_close(METRICS[name](package, labels, scores, COSTS, **options), expected)


def test_trivial_rules_have_infinite_thresholds(package):
    found = package.optimal_thresholds([1, 0, 0], [2.0, 5.0, 9.0], [0.1, 0.9])
    assert found.tolist() == [np.inf, -np.inf]


def test_equal_scores_cost_what_the_trivial_rule_does(package):
    assert_close(package.expected_cost([1, 0, 0, 0], [0.3] * 4, [0.5, 0.9]), (0.125 + 0.075) / 2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("start", [0.1, 0.3, 0.0, 6e4])
def test_adjacent_scores_are_separated_in_their_own_dtype(package, dtype, start):
    scores = np.array([dtype(start), np.nextafter(dtype(start), dtype(np.inf))])
    threshold = package.optimal_thresholds([0, 1], scores, 0.5)
    assert threshold.dtype == dtype
    assert (scores > threshold).tolist() == [False, True]


def test_nothing_is_rounded_to_compare(package):
    assert package.auc([0, 1], np.array([2**60, 2**60 + 1])) == 1
    scores = np.array([0.05, 0.1], dtype=np.float32)  # in float32, 0.1 lies a little above 0.1
    assert package.expected_cost([0, 1], scores, 0.5, thresholds=0.1) == 0


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_tensors_in_give_tensors_out(dtype):
    scores = torch.tensor([1.0, 1.0 + torch.finfo(dtype).eps], dtype=dtype, requires_grad=True)
    threshold = wauc_fast.optimal_thresholds(torch.tensor([0, 1]), scores, 0.5)
    assert (threshold.dtype, (scores > threshold).tolist()) == (dtype, [False, True])
    assert wauc_fast.auc([0, 1], scores).dtype == torch.float64


def test_default_constants_are_the_same():
    for name in "Penalized", "Softplus", "Sigmoid":
        assert vars(getattr(wauc_ref, name)()) == vars(getattr(wauc_fast, name)())
