"""Eq. (6) for many costs at once: which rule is cheapest for each."""

from typing import NamedTuple

import numpy as np

from wauc_fast.common.arrays import Array, Floats, beside, is_tensor, library, on_host, padded
from wauc_fast.metrics.core import Prior, Ranking

#: Rules whose costs differ by less than this share tie, and the lowest threshold wins.
TIE_TOLERANCE = 1e-12
#: An accelerator prices this many pairs of a cost and a rule at a time.
PAIRS = 2**26
#: It keeps only the least cost of each run of this many rules.
RUN = 512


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
    xp = library(positives.scores)
    level = padded(positives.scores, -np.inf, np.inf)
    if positives.weights is None:
        # Among tied levels only the lowest count is right, and that one is also the cheapest.
        counts = xp.arange(positives.mass + 1, dtype=xp.float64, device=level.device)
        misses = padded(counts, before=0)
    else:
        misses = positives.below(level, ties=False)
    rising = level, misses, negatives.above(level, ties=True)
    return Rules(*(xp.flip(each, (0,)) for each in rising))


def observed_candidates(ranking: Ranking) -> Rules:
    """Where a threshold must be a score, the lowest one stands in for flagging everybody."""
    rules = candidates(ranking)
    lowest = ranking.lowest()
    xp = library(lowest)
    misses = xp.maximum(rules.misses, ranking.positives.below(lowest, ties=True))
    alarms = xp.minimum(rules.alarms, ranking.negatives.above(lowest, ties=False))
    return Rules(rules.level, misses, alarms)


def _turns(misses: Floats, alarms: Floats, kept: Array) -> Array:
    """Without the points that lie on or under the line between their neighbours."""
    caught = -np.diff(misses[kept])
    added = np.diff(alarms[kept])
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


def break_even(hull: Rules, prior: Prior) -> Floats:
    """For each edge of a hull of error rates, the c at which its two ends cost the same."""
    misses = on_host(hull.misses)
    alarms = on_host(hull.alarms)
    alarm = float(prior.negative) * np.diff(alarms)
    caught = float(prior.positive) * -np.diff(misses)
    return np.maximum.accumulate(alarm / (alarm + caught))


def cheapest(rules: Rules, miss_price: Array, alarm_price: Array) -> Rules:
    """For each pair of prices, per unit of weight, the last rule that ties with the best."""
    if is_tensor(rules.level):
        return rules.take(_try_every_rule(rules, miss_price, alarm_price))
    hull = corners(rules)
    added = np.diff(hull.alarms) - TIE_TOLERANCE * hull.alarms[:-1]
    caught = -np.diff(hull.misses) + TIE_TOLERANCE * hull.misses[:-1]
    with np.errstate(divide="ignore", over="ignore"):
        worthwhile_from = np.maximum.accumulate(added / caught)
        ratio = miss_price / alarm_price
    return hull.take(np.searchsorted(worthwhile_from, ratio, "right"))


def _try_every_rule(rules: Rules, miss_price: Array, alarm_price: Array) -> Array:
    """On a GPU one matrix product beats any search. It finds the best run, and then the rule."""
    torch = library(rules.level)
    count = len(rules.level)
    width = min(RUN, count)
    # Copies of the last rule fill the last run.
    index = torch.arange(-(-count // width) * width, device=rules.level.device).clamp(max=count - 1)
    mistakes = torch.stack([rules.misses, rules.alarms])[:, index]
    runs = index.view(-1, width)
    found = []

    def last_within(costs: Array, limit: Array) -> Array:
        return ((costs <= limit) * torch.arange(costs.shape[1], device=costs.device)).amax(1)

    for prices in torch.stack([miss_price, alarm_price], 1).split(max(1, PAIRS // len(index))):
        costs = (prices @ mistakes).view(len(prices), *runs.shape)
        least = costs.amin(2)
        limit = least.amin(1, keepdim=True) * (1 + TIE_TOLERANCE)
        run = last_within(least, limit)
        own = costs[torch.arange(len(prices), device=run.device), run]
        found.append(runs[run, last_within(own, limit)])
    return torch.cat(found)
