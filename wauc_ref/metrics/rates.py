"""Eq. (1), (2), (4) and (6): every threshold rule, what it costs, and which is best."""

import math
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wauc_ref.costs import Costs
from wauc_ref.inputs import Sample

# Costs this close, relatively, tie: far above the rounding in a cost such as 0.1, and below the
# gap that one row makes in any sample that fits in memory.
TIE_TOLERANCE = Fraction(1, 10**12)


class Rule(NamedTuple):
    """Flag a row if and only if its score exceeds `threshold`."""

    threshold: Any
    tpr: Fraction
    fpr: Fraction


def rule_at(sample: Sample, threshold: Any) -> Rule:
    """Eq. (1) and (2). A score equal to the threshold is not flagged."""
    caught = sample.positive_weights[sample.positives > threshold].sum()
    alarms = sample.negative_weights[sample.negatives > threshold].sum()
    return Rule(
        threshold,
        Fraction(caught, sample.positive_weights.sum()),
        Fraction(alarms, sample.negative_weights.sum()),
    )


def midpoint(lower: Any, upper: Any) -> Any:
    """In the scores' own dtype; the lower end where no float lies between."""
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


def every_rule(sample: Sample) -> list[Rule]:
    """One rule for each distinct set of flagged rows, from nobody to everybody."""
    scores = np.unique(np.concatenate([sample.positives, sample.negatives]))
    infinity = scores.dtype.type(np.inf)
    thresholds = [-infinity, *(midpoint(*pair) for pair in pairwise(scores)), infinity]
    return [rule_at(sample, threshold) for threshold in reversed(thresholds)]


def cost_of(rule: Rule, cost_fn: float, cost_fp: float, prior: Fraction) -> Fraction:
    """Eq. (4), with the prices c and 1 - c in any unit."""
    return Fraction(cost_fn) * prior * (1 - rule.tpr) + Fraction(cost_fp) * (1 - prior) * rule.fpr


def _whole(fractions: list[Fraction]) -> NDArray[np.object_]:
    """The same proportions in Python integers, which are as exact and much quicker."""
    unit = math.lcm(*(fraction.denominator for fraction in fractions))
    return np.array([int(fraction * unit) for fraction in fractions], dtype=object)


def best_rules(rules: list[Rule], costs: Costs, prior: Fraction) -> list[Rule]:
    """Eq. (6) for each cost, by trying every rule. Of those that tie, the lowest threshold."""
    errors = [prior * (1 - rule.tpr) for rule in rules] + [(1 - prior) * rule.fpr for rule in rules]
    misses, alarms = _whole(errors).reshape(2, -1)
    chosen = []
    for cost_fn, cost_fp in zip(costs.cost_fn, costs.cost_fp, strict=True):
        fn, fp = _whole([Fraction(cost_fn), Fraction(cost_fp)])
        paid = fn * misses + fp * alarms
        ties = paid <= math.floor(paid.min() * (1 + TIE_TOLERANCE))
        chosen.append(rules[np.flatnonzero(ties)[-1]])
    return chosen
