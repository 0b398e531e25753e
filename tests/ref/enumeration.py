"""The metrics by trying every rule and every pair, in fractions: the check of the running sums."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

from wauc_ref.metrics.rates import TIE_TOLERANCE, cost_of, rule_at


def midpoint(lower, upper):
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


def every_rule(sample):
    scores = np.unique(np.concatenate([sample.positives, sample.negatives]))
    infinity = scores.dtype.type(np.inf)
    thresholds = [-infinity, *(midpoint(*pair) for pair in pairwise(scores)), infinity]
    return [rule_at(sample, threshold) for threshold in reversed(thresholds)]


def best_rule(rules, cost_fn, cost_fp, prior):
    paid = [cost_of(rule, cost_fn, cost_fp, prior) for rule in rules]
    limit = min(paid) * (1 + TIE_TOLERANCE)
    return [rule for rule, cost in zip(rules, paid, strict=True) if cost <= limit][-1]


def vertices(rules):
    """A vertex lies above every chord from a rule before it to a rule after it."""

    def above(left, middle, right):
        rise = right.tpr - left.tpr
        run = right.fpr - left.fpr
        return (middle.tpr - left.tpr) * run > (middle.fpr - left.fpr) * rise

    return [
        rule
        for k, rule in enumerate(rules)
        if all(above(left, rule, right) for left in rules[:k] for right in rules[k + 1 :])
    ]


def pairs_won(sample):
    """For each negative, its share of all pairs, counting those whose positive scores higher."""
    weights = sample.positive_weights
    pairs = weights.sum() * sample.negative_weights.sum()
    return [
        Fraction(weight, 2 * pairs)
        * (2 * weights[sample.positives > score].sum() + weights[sample.positives == score].sum())
        for score, weight in zip(sample.negatives, sample.negative_weights, strict=True)
    ]


def area(rules, low, high):
    total = Fraction(0)
    for a, b in pairwise(rules):
        left = max(a.fpr, Fraction(low))
        right = min(b.fpr, Fraction(high))
        if left < right:
            along = ((left + right) / 2 - a.fpr) / (b.fpr - a.fpr)
            total += (right - left) * (a.tpr + along * (b.tpr - a.tpr))
    return total
