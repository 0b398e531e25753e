"""What both packages do alike with costs, inputs and kernels, against values worked by hand."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import wauc_fast
from tests.costs.two_grades import SAMPLE, least_cost
from tests.samples import binormal
from tests.tolerances import FINITE_DIFFERENCE, QUADRATURE, assert_close
from wauc_fast.common import densities
from wauc_ref import kernels

Y, S = map(np.array, SAMPLE)
#: Of the 12 pairs, 3 x 2 are won, and 3 x 1 + 1 x 2 are tied.
AUC = (6 + 5 / 2) / 12


@pytest.mark.parametrize(
    ("make", "values", "weights", "fn", "fp"),
    [
        (lambda C: C([0.25, 1], [6, 2]), [0.25, 1], [0.75, 0.25], [0.25, 1], [0.75, 0]),
        (lambda C: C.from_ratios([0, 9]), [0, 0.9], [0.5, 0.5], [0, 9], [1, 1]),
        (lambda C: C.from_amounts(30, [10, 0]), [0.75, 1], [0.5, 0.5], [30, 30], [10, 0]),
        (
            lambda C: C.from_amounts([1, 6], 4, weights=[1, 4]),
            *([0.2, 0.6], [0.2, 0.8], [1, 6], [4, 4]),
        ),
        (lambda C: C.from_ratio_range(0, 4, size=2), [0.5, 0.75], [0.5, 0.5], [1, 3], [1, 1]),
        (
            lambda C: C.from_distribution(stats.beta(2, 1), size=2),  # its quantile is a root
            *([0.5, 0.75**0.5], [0.5, 0.5], [0.5, 0.75**0.5], [0.5, 1 - 0.75**0.5]),
        ),
    ],
)
def test_every_way_to_make_costs(package, make, values, weights, fn, fp):
    costs = make(package.Costs)
    assert_close(
        [costs.values, costs.weights, costs.cost_fn, costs.cost_fp], [values, weights, fn, fp]
    )
    in_its_unit = np.dot(weights, np.add(fn, fp) * least_cost(np.array(values)))
    assert_close(package.expected_cost(Y, S, costs), in_its_unit)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (Y == 1, {}),
        (2 * Y - 1, {}),
        (1.0 * Y[:, None], {}),
        (1 - Y, {"pos_label": 0}),
        (Y == 0, {"pos_label": False}),
        (np.where(Y, "bad", "good"), {"pos_label": "bad"}),
        (pd.Series(Y, index=range(7, 0, -1), dtype="Int64"), {}),
    ],
)
def test_every_form_of_labels(package, labels, options):
    assert_close(package.auc(labels, S, **options), AUC)


@pytest.mark.parametrize(
    "scores",
    [
        S > 0.5,
        (S * 300).astype(np.uint8),
        S.astype(np.float16)[:, None],
        S.astype(object),
        pd.Series(S, index=range(7, 0, -1)),
        -(2**53) - 1 + (S > 0.5).astype(np.int64),
        S * 1e-320,
    ],
)
def test_every_form_of_scores(package, scores):
    assert_close([package.auc(Y, scores), package.expected_cost(Y, scores, 0.5)], [AUC, 1 / 7])


def test_weights_count_rows(package):
    y = [1, 0, 1, 0, 1]
    s = [0.8, 0.8, 0.3, 0.3, 0.1]
    weights = [1.5, 0.5, 0.5, 1, 0]
    assert_close(package.auc(y, s, sample_weight=weights), AUC)
    c = np.array([0.1, 0.5, 0.9])
    assert_close(package.expected_cost(y, s, c, sample_weight=weights), least_cost(c).mean())


def test_auc_is_the_mann_whitney_statistic(package):
    y, z = binormal()
    positives = z[y == 1].round(1)
    negatives = z[y == 0].round(1)
    won = stats.mannwhitneyu(positives, negatives).statistic
    assert_close(package.auc(y, z.round(1)), won / len(positives) / len(negatives))


@pytest.mark.parametrize(
    ("kernel", "law"), [("gaussian", stats.norm), ("logistic", stats.logistic)]
)
def test_the_kernels_are_scipy_densities(package, kernel, law):
    shape = (densities if package is wauc_fast else kernels).KERNELS[kernel]
    x = np.linspace(-9, 9, 37)
    assert_close(shape.density(x), law.pdf(x))
    slope = shape.density(x) * shape.log_slope(x) if package is wauc_fast else shape.derivative(x)
    assert_close(slope, (law.pdf(x + 1e-5) - law.pdf(x - 1e-5)) / 2e-5, FINITE_DIFFERENCE)
    # Uniform costs flag nobody up to 1/4, the high grade up to 2/3, and then everybody.
    high_grade, everybody = (law(at, 0.2).pdf(S[Y == 0]).mean() for at in (0.55, 0))
    expected = (2 / 3 - 1 / 4) * 3 / 4 * high_grade + everybody / 3
    assert_close(package.wauc(Y, S, stats.uniform(), kernel=kernel), expected, QUADRATURE)


RANKED = np.arange(100) >= 50
HUGE = 2**60 + np.arange(100)
DECIDERS = {
    "compare": lambda s: wauc_fast.compare(RANKED, {"a": s}, 0.5, resamples=100),
    "rule": lambda s: wauc_fast.DecisionRule().fit(RANKED, s),
}


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="refused: no float is wide enough")
def test_metrics_rank_huge_integers_exactly(package):
    assert (package.auc(RANKED, HUGE), package.expected_cost(RANKED, HUGE, 0.5)) == (1, 0)
    (threshold,) = package.optimal_thresholds(RANKED, HUGE, 0.5)
    assert Fraction(*threshold.as_integer_ratio()) == 2**60 + Fraction(99, 2)


@pytest.mark.parametrize("decide", DECIDERS.values(), ids=DECIDERS)
@pytest.mark.parametrize("scores", [HUGE, HUGE.astype(np.uint64), torch.tensor(HUGE), list(HUGE)])
def test_decisions_refuse_scores_that_float64_would_tie(decide, scores):
    with pytest.raises(ValueError, match="Subtract an offset"):
        decide(scores)


def test_huge_scores_that_keep_their_ranking_are_accepted():
    scores = HUGE + RANKED * 2**40  # rounding ties rows, but only within a class
    assert (DECIDERS["rule"](scores).predict(scores, 0.5) == RANKED).all()


def test_an_accelerator_refuses_integers_that_it_would_round(device_path):
    with pytest.raises(ValueError, match="Subtract an offset"):
        wauc_fast.auc(RANKED, torch.tensor(HUGE))
    assert wauc_fast.auc(RANKED, torch.tensor(HUGE - 2**60)) == 1


def test_a_tensor_cannot_hold_a_threshold_between_huge_integers():
    with pytest.raises(ValueError, match="Subtract an offset"):
        wauc_fast.optimal_thresholds(RANKED, torch.tensor(HUGE), 0.5)
