"""The convex hull of the ROC curve."""

from typing import NamedTuple

import numpy as np

from wauc_fast.common.arrays import Array, ArrayLike, library, padded, returned
from wauc_fast.metrics.core import rank
from wauc_fast.metrics.search import Rules, break_even, candidates, corners


class RocHull(NamedTuple):
    """Vertex k is the cheapest rule for every c from `cost_low[k]` to `cost_high[k]`."""

    fpr: Array
    tpr: Array
    thresholds: Array
    cost_low: Array
    cost_high: Array


def roc_hull(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> RocHull:
    """The ROC curve's convex hull, from (0, 0) to (1, 1).

    Each field has an entry for each vertex: its rates, its threshold, and the range of c in which
    it is cheapest. Their number depends on the data, so it waits for a device.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> roc_hull(y, score).tpr.tolist()
    [0.0, 0.5, 1.0, 1.0]
    """
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    rules = candidates(ranking)
    hull = corners(rules)
    xp = library(rules.level)
    if hull.level[0] < np.inf:  # the curve starts by climbing
        hull = Rules(*(xp.concatenate([a[:1], b]) for a, b in zip(rules, hull, strict=True)))
    hull = Rules(hull.level, hull.misses / hull.misses[0], hull.alarms / hull.alarms[-1])
    breaks = break_even(hull, ranking.prior(prior))
    fields = (
        hull.alarms,
        1 - hull.misses,
        ranking.threshold_under(hull.level),
        padded(breaks, before=0),
        padded(breaks, after=1),
    )
    return RocHull(*(returned(field, y_score, y_true) for field in fields))
