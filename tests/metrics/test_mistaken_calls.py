"""Calls that would run, and answer another question than the one that was meant."""

import numpy as np
import pandas as pd
import pytest
import torch

import wauc_fast
from tests.samples import COSTS, METRICS, unit_scores
from tests.tolerances import assert_close
from wauc_fast import Costs

Y, SCORES = unit_scores(rows=30)
AMOUNTS = 10.0 + np.arange(30)


def test_a_bare_cost_of_one_is_refused_and_can_still_be_spelled_out():
    with pytest.raises(ValueError, match=r"0.5 or Costs.from_ratios\(1\)"):
        wauc_fast.expected_cost(Y, SCORES, 1)
    assert wauc_fast.expected_cost(Y, SCORES, Costs(1)) == 0


@pytest.mark.parametrize("name", ["expected_cost", "h_measure", "optimal_thresholds", "wauc"])
def test_the_rows_own_prices_are_not_taken_for_a_law(name):
    with pytest.raises(ValueError, match="each of the 30 rows.*realised_cost"):
        METRICS[name](wauc_fast, Y, SCORES, Costs.from_amounts(AMOUNTS, 20))


def test_a_batch_may_be_as_long_as_a_law_and_the_remedy_keeps_the_law():
    pytest.importorskip("torchmetrics")
    metric = wauc_fast.ExpectedCostMetric(Costs.from_amounts(AMOUNTS, 20))
    longer = Costs.from_amounts([*AMOUNTS, 1], 20, weights=[1] * 30 + [0])
    expected = wauc_fast.expected_cost(Y, SCORES, longer)
    assert_close(metric(torch.tensor(SCORES), torch.tensor(Y)), expected)


@pytest.mark.parametrize("name", METRICS)
def test_one_index_in_two_orders_is_named(name):
    labels = pd.Series(Y)
    scores = pd.Series(SCORES).sort_values()
    with pytest.warns(UserWarning, match="different orders.*by position"):
        METRICS[name](wauc_fast, labels, scores, COSTS)
    expected = METRICS[name](wauc_fast, Y, SCORES, COSTS)
    assert_close(METRICS[name](wauc_fast, labels, scores.loc[labels.index], COSTS), expected)
