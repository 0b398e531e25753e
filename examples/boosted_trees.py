"""Boosted trees under costs: keep log-loss, stop early on the cost, and decide with a rule.

No objective of ours beat log-loss for trees. Needs LightGBM.
"""

import lightgbm
import numpy as np
from sklearn.datasets import make_classification

from wauc_fast import Costs, DecisionRule, expected_cost

X, y = make_classification(24_000, 20, n_informative=8, weights=[0.93], random_state=0)
train, stopping, deciding, test = np.split(np.arange(len(y)), [12_000, 16_000, 20_000])
costs = Costs.from_ratio_range(5, 20)


def cost_metric(scores: np.ndarray, data: lightgbm.Dataset) -> tuple[str, float, bool]:
    """The last value says that higher is not better."""
    return "expected_cost", expected_cost(data.get_label(), scores, costs), False


model = lightgbm.train(
    {"objective": "binary", "metric": "None", "learning_rate": 0.05, "verbose": -1},
    lightgbm.Dataset(X[train], y[train]),
    num_boost_round=2000,
    valid_sets=[lightgbm.Dataset(X[stopping], y[stopping])],
    feval=cost_metric,
    callbacks=[lightgbm.early_stopping(50, verbose=False)],
)

# The rule needs logits, from rows that the trees did not train on.
rule = DecisionRule().fit(y[deciding], model.predict(X[deciding], raw_score=True))
logits = model.predict(X[test], raw_score=True)
cost = expected_cost(y[test], logits, costs, thresholds=rule.threshold(costs))
at_half = expected_cost(y[test], logits, costs, thresholds=0)
trivial = expected_cost(y[test], 0 * logits, costs)
print(f"{model.best_iteration} trees cost {cost:.3f} false alarms a row.")
print(f"A cut at probability 0.5 costs {at_half:.3f}, and no model {trivial:.3f}.")
