"""A made-up table of loans whose true chances are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from wauc_fast import Costs, expected_cost

COSTS = Costs.from_ratio_range(5, 20)


class Loans(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    logits: np.ndarray

    def least_cost(self):
        return expected_cost(self.y, self.logits, COSTS, thresholds=-logit(COSTS.values))

    def cost_of(self, model):
        margins = model.decision_function(self.X)
        thresholds = model.rule_.threshold(COSTS) - model.rule_.threshold(model.default_cost_)
        return expected_cost(self.y, margins, COSTS, thresholds=thresholds)


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    income = rng.normal(50_000, 10_000, rows).round()
    age = rng.uniform(20, 80, rows).round(1)
    region = rng.choice(["north", "south", "Zürich"], rows)
    hidden = rng.random(rows) < 0.1
    logits = np.where(hidden, 1.5, (50_000 - income) / 8000) + (region == "south") - 4.5
    logits += ((age - 50) / 17) ** 2
    X = pd.DataFrame({"income": np.where(hidden, np.nan, income), "age": age, "region": region})
    return Loans(X, (rng.random(rows) < expit(logits)).astype(int), logits)
