"""Eq. (1), (2), (4) and (6): every threshold rule, what it costs, and which is best."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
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


@dataclass(frozen=True)
class Curve:
    """One rule for each of some falling thresholds, the first of which flags nobody.

    `caught` and `alarms` are the weights that each flags, as running sums of Python integers.
    """

    thresholds: NDArray[Any]
    caught: NDArray[np.object_]
    alarms: NDArray[np.object_]
    #: The whole weight of each class.
    positives: int
    negatives: int

    def rule(self, k: int) -> Rule:
        tpr = Fraction(self.caught[k], self.positives)
        fpr = Fraction(self.alarms[k], self.negatives)
        return Rule(self.thresholds[k], tpr, fpr)

    def ends(self) -> "Curve":
        """The two rules that need no model."""
        ends = [0, -1]
        return replace(
            self,
            thresholds=self.thresholds[ends],
            caught=self.caught[ends],
            alarms=self.alarms[ends],
        )

    def vertices(self) -> list[int]:
        """The places of the rules that are corners of the curve's upper convex hull."""
        x = self.alarms.tolist()
        y = self.caught.tolist()
        hull: list[int] = []
        for k in range(len(x)):
            while len(hull) >= 2:
                i, j = hull[-2:]
                if (y[j] - y[i]) * (x[k] - x[i]) > (x[j] - x[i]) * (y[k] - y[i]):
                    break
                hull.pop()
            hull.append(k)
        return hull


def weight_above(
    scores: NDArray[Any], weights: NDArray[np.object_], levels: NDArray[Any]
) -> NDArray[np.object_]:
    """For each level, the weight of the scores that exceed it."""
    order = np.argsort(scores)
    from_the_top = np.append(0, np.cumsum(weights[order][::-1]))
    return from_the_top[len(scores) - np.searchsorted(scores[order], levels, side="right")]


def curve_of(sample: Sample) -> Curve:
    """A threshold is a midpoint in the scores' dtype, or the lower score if no float is between."""
    scores = np.unique(np.concatenate([sample.positives, sample.negatives]))
    lower = scores[:-1]
    upper = scores[1:]
    infinity = np.full(1, np.inf, scores.dtype)
    middle = lower / 2 + upper / 2
    between = np.where((lower <= middle) & (middle < upper), middle, lower)
    return _curve_at(sample, np.concatenate([infinity, between[::-1], -infinity]))


def observed_curve(sample: Sample) -> Curve:
    """Each score is a threshold. None is below the lowest, so no rule flags everybody."""
    return _curve_at(sample, np.unique(np.concatenate([sample.positives, sample.negatives]))[::-1])


def _curve_at(sample: Sample, thresholds: NDArray[Any]) -> Curve:
    return Curve(
        thresholds,
        weight_above(sample.positives, sample.positive_weights, thresholds),
        weight_above(sample.negatives, sample.negative_weights, thresholds),
        sample.positive_weights.sum(),
        sample.negative_weights.sum(),
    )


def cost_of(rule: Rule, cost_fn: float, cost_fp: float, prior: Fraction) -> Fraction:
    """Eq. (4), with the prices c and 1 - c in any unit."""
    return Fraction(cost_fn) * prior * (1 - rule.tpr) + Fraction(cost_fp) * (1 - prior) * rule.fpr


def best_rules(curve: Curve, costs: Costs, prior: Fraction) -> list[Rule]:
    """Eq. (6) for each cost. Of the rules that tie, the one with the lowest threshold."""
    hull = curve.vertices()
    chosen = []
    positives = curve.positives
    negatives = curve.negatives
    for cost_fn, cost_fp in zip(costs.cost_fn, costs.cost_fp, strict=True):
        miss = Fraction(cost_fn) * prior / positives
        alarm = Fraction(cost_fp) * (1 - prior) / negatives
        # Whole numbers in the same proportion are as exact, and much quicker.
        fn = miss.numerator * alarm.denominator
        fp = alarm.numerator * miss.denominator
        paid = fn * (positives - curve.caught[hull]) + fp * curve.alarms[hull]
        limit = math.floor(paid.min() * (1 + TIE_TOLERANCE))
        last = np.flatnonzero(paid <= limit)[-1]
        # The cost is convex along the hull, so a later tie can lie only before the next vertex.
        near = np.arange(hull[last], hull[min(last + 1, len(hull) - 1)] + 1)
        paid = fn * (positives - curve.caught[near]) + fp * curve.alarms[near]
        chosen.append(curve.rule(near[paid <= limit][-1]))
    return chosen
