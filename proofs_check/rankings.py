"""The SVM's bounds on a few scores, in fractions."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import accumulate, combinations_with_replacement, permutations, product

Scores = tuple[Fraction, ...]


def small_cases() -> Iterator[tuple[Scores, Scores, Fraction, Fraction]]:
    values = [Fraction(halves, 2) for halves in (0, 1, 2, 4)]
    twelfths = [(0, 4), (0, 6), (0, 12), (4, 8), (2, 11), (5, 7)]
    positives, negatives = (combinations_with_replacement(values, size) for size in (2, 3))
    for s, t, (low, high) in product(positives, negatives, twelfths):
        yield s, t, Fraction(low, 12), Fraction(high, 12)


def _inside(j: int, start: Fraction | int, end: Fraction | int) -> Fraction:
    return Fraction(max(0, min(j + 1, end) - max(j, start)))


def _gains(
    s: Fraction, order: Scores, low: Fraction, high: Fraction, tight: bool
) -> list[Fraction]:
    """What a positive adds to the bound under none, one, two... of the ordered negatives."""
    steps = (
        _inside(j, low, high) + (_inside(j, 0, high) if tight else 1) * (t - s)
        for j, t in enumerate(order)
    )
    return list(accumulate(steps, initial=Fraction(0)))


@cache
def bound(s: Scores, t: Scores, alpha: Fraction, beta: Fraction, tight: bool = True) -> Fraction:
    """The maximum over every ordered subset of negatives and every depth of each positive."""
    low = len(t) * alpha
    high = len(t) * beta
    orders = permutations(t, math.ceil(high) if tight else len(t))
    best = max(sum(max(_gains(one, order, low, high, tight)) for one in s) for order in orders)
    return best / (len(s) * (high - low))


def by_two_candidates(s: Scores, t: Scores, alpha: Fraction, beta: Fraction) -> Fraction:
    low = len(t) * alpha
    high = len(t) * beta
    total = Fraction(0)
    top = tuple(sorted(t, reverse=True)[: math.ceil(high)])
    for one in s:
        gains = _gains(one, top, low, high, True)
        before = min(sum(other > one for other in top), math.floor(low))
        within = max(sum(other > one - 1 for other in top), math.ceil(low))
        total += max(gains[before], gains[within])
    return total / (len(s) * (high - low))


def wrong_pairs(s: Scores, t: Scores, alpha: Fraction, beta: Fraction) -> Fraction:
    """One minus the normalised partial AUC, with ties as errors."""
    low = len(t) * alpha
    high = len(t) * beta
    ranked = enumerate(sorted(t, reverse=True))
    wrong = sum(_inside(j, low, high) for (j, other), one in product(ranked, s) if one <= other)
    return wrong / (len(s) * (high - low))
