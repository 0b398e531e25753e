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
    """TP / n - FP / n * t / (1 - t), for each threshold probability t.

    A row is treated if its probability is greater than t, which is the right rule at c = 1 - t.
    Treating nobody has a net benefit of 0; for treating everybody, pass probabilities of 1.

    Args:
        y_true: (n,) labels.
        probability: (n,) chances of being positive.
        thresholds: Values of t in [0, 1). One number gives one number.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], 0.2)  # 2 / 4 - 1 / 4 * 0.2 / 0.8
    0.4375
    """
    sample = read_sample(y_true, probability, sample_weight, pos_label)
    sample.require_unit_scores("net_benefit")
    pi = sample.prior(prior)
    found = []
    for t in numbers(np.atleast_1d(thresholds), "thresholds").astype(np.float64):
        if not 0 <= t < 1:
            raise ValueError(f"thresholds must lie in [0, 1), but one is {t:g}.")
        rule = rule_at(sample, t)
        odds = Fraction(t) / (1 - Fraction(t))
        found.append(float(pi * rule.tpr - (1 - pi) * rule.fpr * odds))
    return np.array(found) if np.ndim(thresholds) else found[0]
