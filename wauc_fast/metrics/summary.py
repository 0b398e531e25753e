"""Scores that do not fit in one process, as a small summary that can be added up.

Rows are counted in cells, and each cell knows its least and greatest score. A cell is a run of
neighbouring floating-point numbers, so cells are narrow wherever floats are dense, and suit any
scale. When there are too many, neighbours are joined. Which are joined depends only on the scores
seen, so the order of updates and merges does not matter.
"""

import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from wauc_fast.common.arguments import (
    as_amounts,
    as_count,
    as_positive,
    as_reals,
    require_finite,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import Floats, float64, on_host
from wauc_fast.costs import CostsLike
from wauc_fast.metrics.cost import cost_under_law
from wauc_fast.metrics.ranking import auc

#: Held while a summary changes. It is no attribute, so that summaries can be pickled.
_CHANGING = threading.Lock()


class Cells(NamedTuple):
    low: Floats
    high: Floats
    #: (cells, 2): the weight of the negatives, and of the positives.
    weights: Floats


def _keys(scores: Floats) -> np.ndarray:
    """Integers in the scores' order. Probabilities are told apart as finely near 1 as near 0."""

    def bits(values: Any) -> np.ndarray:
        return np.abs(values).view(np.int64) >> 1

    half = bits(np.float64(0.5))
    gap = 2.0**-54
    near_one = 2 * half - bits(np.maximum(1 - scores, gap))
    above_one = bits(scores) + (2 * half - bits(np.float64(gap)) - bits(np.float64(1)))
    ordinary = np.where(scores < 0, -1 - bits(scores), bits(scores))
    return np.where(scores <= 0.5, ordinary, np.where(scores <= 1, near_one, above_one))


class ScoreSummary:
    """Expected cost and AUC of any number of rows, in constant memory and with an error bound.

    It is plain NumPy, can be pickled, and can be updated from several threads.

    Args:
        cells: It keeps at most this many cells of 32 bytes, and is exact while there are no more
            distinct scores than that.

    >>> first = ScoreSummary().update([0, 1], [0.1, 0.4])
    >>> both = first.merge(ScoreSummary().update([0, 1], [0.6, 0.9]))
    >>> both.auc(), both.auc_bound()
    (0.75, 0.0)
    """

    def __init__(self, *, cells: int = 8192) -> None:
        self.cells = as_count(cells, "cells", 2)
        #: A cell holds the scores whose keys agree but for this many of their last bits.
        self._dropped_bits = 0
        self._held = Cells(np.empty(0), np.empty(0), np.empty((0, 2)))

    def update(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        pos_label: object = None,
    ) -> Self:
        """Add some rows, which may be of one class, or none. It returns itself.

        Args:
            y_true: (n,) labels.
            y_score: (n,) scores, higher for the positive class.
            sample_weight: (n,). A weight counts as that many repeats of its row.
            pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        """
        if not len(np.atleast_1d(on_host(y_true))) and not len(np.atleast_1d(on_host(y_score))):
            return self
        warn_of_unaligned(y_true=y_true, y_score=y_score, sample_weight=sample_weight)
        positive = as_positive(on_host(y_true), pos_label)
        given = require_finite(as_reals(on_host(y_score), "y_score", len(positive)), "y_score")
        if ((scores := float64(given)) != given).any():
            raise ValueError("y_score has values that float64 cannot hold. Subtract an offset.")
        weight = on_host(1.0 if sample_weight is None else sample_weight)
        weights = as_amounts(weight, "sample_weight", len(positive))
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(scores[rows])]
        by_class = np.stack([weights[rows] * ~positive[rows], weights[rows] * positive[rows]], 1)
        with _CHANGING:
            self._absorb(self._joined(Cells(scores[rows], scores[rows], by_class)))
        return self

    def merge(self, other: "ScoreSummary") -> "ScoreSummary":
        """A new summary of the rows of both. `a + b` is the same.

        Args:
            other: Another summary, which is left as it is.
        """
        if not isinstance(other, ScoreSummary):
            raise TypeError(f"other must be a ScoreSummary, but is a {type(other).__name__}.")
        total = ScoreSummary(cells=min(self.cells, other.cells))
        with _CHANGING:
            total._dropped_bits = max(self._dropped_bits, other._dropped_bits)
            total._held = self._held
            more = other._held
        total._absorb(more)
        return total

    __add__ = merge

    def auc(self) -> float:
        """Pairs within a cell count as ties."""
        y, scores, weights = self._rows(self._held.low, self._held.low)
        return auc(y, scores, sample_weight=weights)

    def auc_bound(self) -> float:
        """`auc()` is within this of the exact figure."""
        y, scores, weights = self._rows(self._held.low, self._held.high)
        return max(0.0, auc(y, scores, sample_weight=weights) - self.auc())

    def expected_cost(
        self, costs: CostsLike, *, thresholds: ArrayLike | None = None, prior: float | None = None
    ) -> float:
        """As the function `expected_cost`.

        Args:
            costs: A `Costs`, values of c, or a SciPy distribution of c.
            thresholds: One for all costs, or one for each. None seeks the cheapest between the
                cells.
            prior: The positive rate, if it is not the sample's.
        """
        least, most = self._cost_range(costs, thresholds, prior)
        return most if thresholds is None else (least + most) / 2

    def expected_cost_bound(
        self, costs: CostsLike, *, thresholds: ArrayLike | None = None, prior: float | None = None
    ) -> float:
        """`expected_cost()` is within this of the exact figure.

        Args:
            costs: A `Costs`, values of c, or a SciPy distribution of c.
            thresholds: One for all costs, or one for each. None seeks the cheapest between the
                cells.
            prior: The positive rate, if it is not the sample's.
        """
        least, most = self._cost_range(costs, thresholds, prior)
        return max(0.0, most - least) / (1 if thresholds is None else 2)

    def _cost_range(self, costs: Any, thresholds: Any, prior: float | None) -> list[float]:
        """With each cell's positives at its top and its negatives at its bottom; and reversed."""
        low, high, _ = self._held
        return [
            cost_under_law(
                y, scores, costs, thresholds=thresholds, prior=prior, sample_weight=weights
            )
            for y, scores, weights in (self._rows(low, high), self._rows(high, low))
        ]

    def _rows(self, negatives: Floats, positives: Floats) -> tuple[np.ndarray, Floats, Floats]:
        if not len(negatives):
            raise ValueError("This ScoreSummary has no rows. Call update(y_true, y_score) first.")
        y = np.arange(2 * len(negatives)) >= len(negatives)
        return y, np.concatenate([negatives, positives]), self._held.weights.T.ravel()

    def _absorb(self, more: Cells) -> None:
        both = Cells(*map(np.concatenate, zip(self._held, more, strict=True)))
        order = np.argsort(both.low, kind="stable")
        self._held = self._joined(Cells(*(each[order] for each in both)))

    def _joined(self, rising: Cells) -> Cells:
        if not len(rising.low):
            return rising
        keys = _keys(rising.low)
        starts = np.arange(len(rising.low))
        while True:
            coarse = keys[starts] >> self._dropped_bits
            starts = starts[np.append(True, coarse[1:] != coarse[:-1])]
            if len(starts) <= self.cells:
                break
            # Each further bit at most halves the cells, so this many are surely needed.
            self._dropped_bits += max(1, int(np.log2(len(starts) / self.cells)))
        high = np.maximum.reduceat(rising.high, starts)
        weights = np.add.reduceat(rising.weights, starts)
        return Cells(rising.low[starts], high, weights)
