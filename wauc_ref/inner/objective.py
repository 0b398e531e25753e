"""What every inner problem in one threshold has in common, and its certified global solver."""

import heapq
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from wauc_ref.inputs import Floats

GAP = 1e-9
MAX_SPLITS = 100_000


@dataclass(frozen=True)
class Task:
    """Scores by class, with the prices a = c pi of the FNR and b = (1 - c)(1 - pi) of the FPR."""

    positives: Floats
    negatives: Floats
    miss_price: float
    alarm_price: float
    #: Of the positives, then of the negatives. None if every row counts once.
    weights: tuple[Floats, Floats] | None = None

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        """Each row's share of its class, so that a mean within a class is `share @ values`."""
        up, down = self.weights or (np.ones(len(self.positives)), np.ones(len(self.negatives)))
        return up / up.sum(), down / down.sum()

    def means(self, of_positives: Floats, of_negatives: Floats) -> tuple[float, float]:
        return float(self.shares[0] @ of_positives), float(self.shares[1] @ of_negatives)


class Minimum(NamedTuple):
    threshold: float
    value: float
    lower_bound: float


def softplus(x: Floats | float, sharpness: float) -> Floats:
    """The paper's psi."""
    return np.logaddexp(0, sharpness * np.asarray(x)) / sharpness


class Objective(ABC):
    """A function of one threshold, with its derivatives worked out by hand."""

    #: Where the threshold may lie.
    domain: tuple[float, float]
    #: A finite part of the domain that holds a global minimiser.
    bracket: tuple[float, float]
    #: A bound on the curvature from above, whatever the data.
    lipschitz: float
    #: How far rounding may have raised a `bound`. It is taken off the one that is returned.
    rounding: float = 0.0
    #: Whether it is known to be convex on `bracket`, whatever the data.
    convex: bool = False

    @abstractmethod
    def value(self, threshold: float) -> float: ...

    @abstractmethod
    def slope(self, threshold: float) -> float: ...

    @abstractmethod
    def curvature(self, threshold: float) -> float: ...

    @abstractmethod
    def cross(self, threshold: float) -> tuple[Floats, Floats]:
        """The derivative of `slope` by each positive's score, and by each negative's."""

    @abstractmethod
    def bound(self, low: float, high: float) -> float:
        """A number that `value` does not go below on [low, high]."""

    def minimise(self, gap: float = GAP) -> Minimum:
        """Branch and bound. It certifies the value; the minimiser may be a set."""
        if self.convex:
            return self._convex_minimum()
        gap -= min(2 * self.rounding, gap / 2)
        best = min((self.value(end), end) for end in self.bracket)
        intervals = [(self.bound(*self.bracket), *self.bracket)]
        for _ in range(MAX_SPLITS):
            if best[0] - intervals[0][0] <= gap:
                threshold = self._polish(best[1], min(best[0] + gap / 2, intervals[0][0] + gap))
                value = self.value(threshold)
                return Minimum(threshold, value, min(intervals[0][0], value) - self.rounding)
            _, low, high = heapq.heappop(intervals)
            middle = (low + high) / 2
            best = min(best, (self.value(middle), middle))
            for part in (low, middle), (middle, high):
                heapq.heappush(intervals, (self.bound(*part), *part))
        raise RuntimeError(
            f"The inner problem's gap is still {best[0] - intervals[0][0]:.2g} after "
            f"{MAX_SPLITS} splits. Ask for a larger gap, or use smaller constants."
        )

    def _convex_minimum(self) -> Minimum:
        """The slope's root, or an end. The tangent there lies below the function."""
        low, high = self.bracket
        if self.slope(low) >= 0:
            threshold = low
        elif self.slope(high) <= 0:
            threshold = high
        else:
            threshold = float(brentq(self.slope, low, high, xtol=1e-16, disp=False))
        value = self.value(threshold)
        fall = min(self.slope(threshold) * (end - threshold) for end in self.bracket)
        return Minimum(threshold, value, value + min(fall, 0) - self.rounding)

    def _polish(self, threshold: float, ceiling: float) -> float:
        """Move downhill to a root of the slope, which the implicit function theorem needs."""
        downhill = -np.sign(self.slope(threshold))
        for reach in 2.0 ** np.arange(-40, 1):
            other = float(np.clip(threshold + downhill * reach, *self.bracket))
            if downhill * self.slope(other) > 0:
                root = brentq(self.slope, threshold, other, xtol=1e-16, disp=False)
                return float(root) if self.value(root) <= ceiling else threshold
        return threshold
