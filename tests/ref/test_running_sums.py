"""The oracle's running sums are exact, so they equal the enumeration to the last bit."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wauc_ref
from tests.ref import enumeration
from tests.samples import cost_sets, priors, tied_scores
from wauc_ref.costs import finite_costs
from wauc_ref.inputs import read_sample

#: Weights so uneven that rules off the hull tie with the best.
WEIGHTS = st.sampled_from([1, 0.1, 2.7, 1e-13, 1e13])


@given(tied_scores, cost_sets(), st.none() | priors, st.sampled_from("fd"), st.data())
def test_every_metric(scored, costs, prior, dtype, data):
    y = scored[0]
    s = scored[1].astype(dtype)
    weights = data.draw(st.lists(WEIGHTS, min_size=len(y), max_size=len(y)))
    sample = read_sample(y, s, weights)
    options = {"sample_weight": weights}
    rules = enumeration.every_rule(sample)
    won = enumeration.pairs_won(sample)
    read = finite_costs(costs)

    assert wauc_ref.auc(y, s, **options) == float(sum(won))
    weighted = sum(Fraction(float(t)) * each for t, each in zip(sample.negatives, won, strict=True))
    assert wauc_ref.weighted_auc(y, s, lambda t: t, normalize=False, **options) == float(weighted)
    for span in (0, 1), (0, 0.25), (0.1, 0.5), (0.7, 1):
        found = wauc_ref.partial_auc(y, s, span, scale="raw", **options)
        assert found == float(enumeration.area(rules, *span))
    hull = [rule.threshold for rule in enumeration.vertices(rules)]
    np.testing.assert_array_equal(wauc_ref.roc_hull(y, s, **options).thresholds, hull, strict=True)
    prices = zip(read.cost_fn, read.cost_fp, strict=True)
    best = [enumeration.best_rule(rules, *each, sample.prior(prior)).threshold for each in prices]
    found = wauc_ref.optimal_thresholds(y, s, costs, prior=prior, **options)
    np.testing.assert_array_equal(found, best, strict=True)


def test_a_rule_off_the_hull_can_be_the_last_that_ties():
    y = [0, 1, 0, 0, 1]
    s = [5, 4, 3, 2, 1]
    weights = [1, 9, 1e-14, 9, 1]
    assert wauc_ref.optimal_thresholds(y, s, 0.5, sample_weight=weights) == [2.5]
