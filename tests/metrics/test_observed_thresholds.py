"""`wauc(..., thresholds="observed")`: Algorithm 2 of the paper's appendix."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import wauc_fast
import wauc_ref
from tests.samples import COSTS, cost_sets, priors, tied_scores, unit_scores, weights_for
from tests.tolerances import QUADRATURE, assert_close
from wauc_fast.metrics import core


def test_each_cost_takes_the_cheapest_score_and_the_lowest_of_a_tie(package):
    y, s = unit_scores(rows=60)
    s = 0.5 + (s - 0.5) / 10
    scores = np.unique(s)
    missed = (s[y == 1] <= scores[:, None]).sum(axis=1)
    alarms = (s[y == 0] > scores[:, None]).sum(axis=1)
    best = [scores[np.argmin((c * missed + (1 - c) * alarms).round(9))] for c in COSTS]
    terms = [(s[y == 1] > t).mean() * stats.norm(t, 0.2).pdf(s[y == 0]).mean() for t in best]
    found = package.wauc(y, s, COSTS, thresholds="observed")
    assert_close(found, np.mean(terms))
    assert found > 1.2 * package.wauc(y, s, COSTS)  # whose threshold at c = 1 is far from any score


def test_a_positive_with_the_lowest_score_cannot_be_caught(package):
    found = package.wauc([1, 0, 1], [0.2, 0.4, 0.6], 0.99, thresholds="observed")
    assert_close(found, stats.norm(0.4, 0.2).pdf(0.4) / 2)
    assert package.wauc([1, 0], [0.3, 0.3], stats.uniform(), thresholds="observed") == 0


@pytest.mark.parametrize("route", ["numpy", "device", "traced"])
@given(tied_scores, cost_sets(), st.none() | priors, st.data())
def test_the_packages_agree(route, sample, costs, prior, data):
    y, s = sample
    weights = data.draw(st.none() | weights_for(y))
    options = {"thresholds": "observed", "prior": prior, "sample_weight": weights}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "HOST_DEVICES", set())
        if route == "traced":
            patch.setattr(core, "_can_wait", lambda scores: False)
        found = wauc_fast.wauc(y, s if route == "numpy" else torch.tensor(s), costs, **options)
    assert_close(found, wauc_ref.wauc(y, s, costs, **options))


@pytest.mark.parametrize("lowest_class", [0, 1])
def test_the_packages_agree_on_a_continuous_law(lowest_class):
    y, s = unit_scores(rows=30)
    y[np.argmin(s)] = lowest_class
    arguments = y, s.round(1), stats.beta(2, 1)
    found = wauc_fast.wauc(*arguments, thresholds="observed")
    assert_close(found, wauc_ref.wauc(*arguments, thresholds="observed"), QUADRATURE)


def test_another_word_is_refused(package):
    with pytest.raises(ValueError, match="observed.*'best'"):
        package.wauc([0, 1], [0.2, 0.8], 0.5, thresholds="best")
