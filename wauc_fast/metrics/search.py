"""Eq. (6) for many costs at once: which rule is cheapest for each."""

from typing import NamedTuple

import numpy as np

from wauc_fast.arrays import Array, Floats, beside, is_tensor, library, on_host, padded
from wauc_fast.metrics.core import Ranking

#: Rules whose costs differ by less than this share tie, and the lowest threshold wins.
TIE_TOLERANCE = 1e-12


class Rules(NamedTuple):
    """Rule k flags the scores from `level[k]` up. The levels fall, from nobody to everybody."""

    level: Array
    misses: Array
    alarms: Array

    def take(self, index: Array) -> "Rules":
        return Rules(self.level[index], self.misses[index], self.alarms[index])


def candidates(ranking: Ranking) -> Rules:
    """Flagging more only pays if it catches a positive, so only their scores are levels."""
    positives, negatives = ranking
    xp, level = library(positives.scores), padded(positives.scores, -np.inf, np.inf)
    if positives.weights is None:
        # Among tied levels only the lowest count is right, and that is the one `corners` keeps.
        misses = padded(np.arange(positives.mass + 1.0), before=0)
    else:
        misses = positives.below(level, ties=False)
    rising = level, misses, negatives.above(level, ties=True)
    return Rules(*(xp.flip(each, (0,)) for each in rising))


def _turns(misses: Floats, alarms: Floats, kept: Array) -> Array:
    """Without the points that lie on or under the line between their neighbours."""
    caught, added = -np.diff(misses[kept]), np.diff(alarms[kept])
    return kept[np.concatenate([[True], caught[:-1] * added[1:] > caught[1:] * added[:-1], [True]])]


def corners(rules: Rules) -> Rules:
    """The ROC hull's vertices, from the best rule with no false alarm. It runs on the host."""
    from scipy.optimize import isotonic_regression

    # Scaling by a power of two is exact, and keeps products of weights in range.
    misses, alarms = (
        np.ldexp(each, -np.frexp(max(each[0], each[-1]))[1])
        for each in (on_host(rules.misses), on_host(rules.alarms))
    )
    kept = np.flatnonzero(np.append(alarms[1:] > alarms[:-1], True))
    if len(kept) > 1:
        added = np.diff(alarms[kept])
        slopes = -np.diff(misses[kept]) / added
        kept = kept[isotonic_regression(slopes, weights=added, increasing=False).blocks]
        kept = _turns(misses, alarms, kept)  # rounded slopes leave some collinear points
    return rules.take(beside(kept, rules.level))


def break_even(hull: Rules, prior: float) -> Floats:
    """For each edge of a hull, the c at which its two ends cost the same."""
    misses, alarms = on_host(hull.misses), on_host(hull.alarms)
    alarm = (1 - prior) * np.diff(alarms) / alarms[-1]
    caught = prior * -np.diff(misses)
    return np.maximum.accumulate(alarm / (alarm + caught))


def cheapest(rules: Rules, miss_price: Array, alarm_price: Array) -> Rules:
    """For each pair of prices, per unit of weight, the last rule that ties with the best."""
    if is_tensor(rules.level):
        return rules.take(_bisect_costs(rules, miss_price, alarm_price))
    hull = corners(rules)
    added = np.diff(hull.alarms) - TIE_TOLERANCE * hull.alarms[:-1]
    caught = -np.diff(hull.misses) + TIE_TOLERANCE * hull.misses[:-1]
    with np.errstate(divide="ignore", over="ignore"):
        worthwhile_from, ratio = np.maximum.accumulate(added / caught), miss_price / alarm_price
    return hull.take(np.searchsorted(worthwhile_from, ratio, "right"))


def _bisect_costs(rules: Rules, miss_price: Array, alarm_price: Array) -> Array:
    """The best rule moves one way with the cost, so solving the middle cost splits the rules.

    That takes log2(costs) passes over the rules, each of a fixed shape.
    """
    torch, device = library(rules.level), rules.level.device
    order = torch.argsort(miss_price / alarm_price)
    slots = 2 ** len(order).bit_length()  # slot k is the k-th cost; the ends are sentinels
    cost_in = order[(torch.arange(slots, device=device) - 1).clamp(0, len(order) - 1)]
    every = torch.arange(len(rules.level), device=device)
    best = torch.full((slots + 1,), len(every) - 1, device=device)
    best[:1].zero_()
    step = slots // 2
    while step:
        first, last = best[: -1 : 2 * step], best[2 * step :: 2 * step].contiguous()
        a, b = (price[cost_in[step :: 2 * step]] for price in (miss_price, alarm_price))
        owner = torch.searchsorted(last, every)
        cost = a[owner] * rules.misses + b[owner] * rules.alarms
        # A range's first rule is owned by the range before it, so it seeds the reduction.
        seed = a * rules.misses[first] + b * rules.alarms[first]
        limit = seed.scatter_reduce(0, owner, cost, "amin") * (1 + TIE_TOLERANCE)
        tied = torch.where(cost <= limit[owner], every, 0)
        best[step :: 2 * step] = first.scatter_reduce(0, owner, tied, "amax")
        step //= 2
    return torch.empty_like(order).scatter(0, order, best[1 : len(order) + 1])
