"""A user's inner problem, of which the oracle knows only the terms' values."""

from functools import cached_property, partial
from typing import Protocol

import numpy as np

from wauc_ref.differences import derivative
from wauc_ref.inner.objective import Objective, Task
from wauc_ref.inputs import Floats

#: How far from the scores a minimiser is looked for.
FARTHEST = 2.0**20


class Terms(Protocol):
    """What the oracle uses of a `wauc_fast.InnerProblem` or `OuterProblem`."""

    def on_arrays(self, term: str, *arrays: Floats | float) -> Floats:
        """The values of the method named `term`."""


class InnerTerms(Terms, Protocol):
    lipschitz: float
    domain: tuple[float, float]


class NumericObjective(Objective):
    """mean positive(s+ - t, a) + mean negative(s- - t, b) + own(t), by finite differences."""

    def __init__(self, terms: InnerTerms, task: Task) -> None:
        self.task = task
        self.domain = terms.domain
        self.lipschitz = terms.lipschitz
        self._positive = lambda margin: terms.on_arrays("positive", margin, task.miss_price)
        self._negative = lambda margin: terms.on_arrays("negative", margin, task.alarm_price)
        self._own = partial(terms.on_arrays, "own")

    def _by_score(self, threshold: float, order: int) -> tuple[Floats, Floats]:
        return (
            derivative(self._positive, self.task.positives - threshold, order),
            derivative(self._negative, self.task.negatives - threshold, order),
        )

    def value(self, threshold: float) -> float:
        of_positives = self._positive(self.task.positives - threshold)
        of_negatives = self._negative(self.task.negatives - threshold)
        return sum(self.task.means(of_positives, of_negatives)) + float(self._own(threshold))

    def slope(self, threshold: float) -> float:
        of_rows = sum(self.task.means(*self._by_score(threshold, 1)))
        return float(derivative(self._own, threshold, 1)) - of_rows

    def curvature(self, threshold: float) -> float:
        of_rows = sum(self.task.means(*self._by_score(threshold, 2)))
        return float(derivative(self._own, threshold, 2)) + of_rows

    def cross(self, threshold: float) -> tuple[Floats, Floats]:
        of_positives, of_negatives = self._by_score(threshold, 2)
        return -of_positives * self.task.shares[0], -of_negatives * self.task.shares[1]

    def bound(self, low: float, high: float) -> float:
        # A curvature of at most L keeps the function within L w^2 / 8 of a chord of width w.
        return min(self.value(low), self.value(high)) - self.lipschitz * (high - low) ** 2 / 8

    @cached_property
    def bracket(self) -> tuple[float, float]:  # type: ignore[override]
        """The domain. Where that has no end, it stops once the objective rises away from [0, 1]."""
        low, high = self.domain
        return self._end(low, min(high, 0.0), -1), self._end(high, max(low, 1.0), 1)

    def _end(self, limit: float, start: float, direction: int) -> float:
        if np.isfinite(limit):
            return limit
        reach = 1.0
        while reach <= FARTHEST:
            if direction * self.slope(start + direction * reach) > 0:
                return start + direction * reach
            reach *= 2
        raise ValueError(
            f"The inner problem has no minimiser: it never rises as the threshold goes to {limit}. "
            "Give it a finite domain, or an `own` term that grows there."
        )
