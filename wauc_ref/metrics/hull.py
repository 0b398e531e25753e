"""The convex hull of the ROC curve: the rules that are best for some cost."""

from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wauc_ref.inputs import Floats, read_sample
from wauc_ref.metrics.rates import Curve, Rule, curve_of


class RocHull(NamedTuple):
    """Vertices from (0, 0) to (1, 1). Vertex k is optimal for c in [cost_low[k], cost_high[k]]."""

    fpr: Floats
    tpr: Floats
    thresholds: NDArray[Any]
    cost_low: Floats
    cost_high: Floats


def vertices(curve: Curve) -> list[Rule]:
    return [curve.rule(k) for k in curve.vertices()]


def break_even_costs(hull: list[Rule], prior: Fraction) -> list[Fraction]:
    """For each edge, the c at which its two ends cost the same."""
    steps = [(prior * (b.tpr - a.tpr), (1 - prior) * (b.fpr - a.fpr)) for a, b in pairwise(hull)]
    return [alarms / (caught + alarms) for caught, alarms in steps]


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
    it is cheapest.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> roc_hull(y, score).tpr.tolist()
    [0.0, 0.5, 1.0, 1.0]
    """
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    hull = vertices(curve_of(sample))
    edges = np.array([0, *break_even_costs(hull, sample.prior(prior)), 1], dtype=np.float64)
    return RocHull(
        fpr=np.array([rule.fpr for rule in hull], dtype=np.float64),
        tpr=np.array([rule.tpr for rule in hull], dtype=np.float64),
        thresholds=np.array([rule.threshold for rule in hull]),
        cost_low=edges[:-1],
        cost_high=edges[1:].copy(),
    )
