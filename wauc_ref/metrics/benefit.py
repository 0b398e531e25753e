"""Net benefit (Vickers and Elkin 2006), by counting."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, numbers, read_sample
from wauc_ref.metrics.rates import rule_at


def net_benefit(
    y_true: ArrayLike,
    probability: ArrayLike,
    thresholds: ArrayLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float | Floats:
    """TP / n - FP / n * t / (1 - t), for each threshold t in [0, 1).

    A row is treated if its probability is greater than t. One threshold gives one number.

    `probability` is (n,). The other arguments are as in `expected_cost`.

    >>> net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], 0.2)  # 2 / 4 - 1 / 4 * 0.2 / 0.8
    0.4375
    """
    sample = read_sample(y_true, probability, sample_weight, pos_label)
    sample.require_unit_scores("net_benefit")
    pi, found = sample.prior(prior), []
    for t in numbers(np.atleast_1d(thresholds), "thresholds").astype(np.float64):
        if not 0 <= t < 1:
            raise ValueError(f"thresholds must lie in [0, 1), but one is {t:g}.")
        rule, odds = rule_at(sample, t), Fraction(t) / (1 - Fraction(t))
        found.append(float(pi * rule.tpr - (1 - pi) * rule.fpr * odds))
    return np.array(found) if np.ndim(thresholds) else found[0]
