"""A proof, in interval arithmetic, that Eq. (12) never falls below a given number.

It imports nothing of the solver, and rests on one inequality. For any slope t in (0, 1),

    psi(x) >= t x + H(t) / kappa,        where H is the binary entropy in nats.

Putting such a line in place of every psi leaves a function that is linear in each of tau, P and N,
so its least value on a stretch of tau is at an end, with P = N = 0 if their slopes are not
negative. Floating point only chooses the slopes: a poor choice weakens a bound, and cannot make it
false.
"""

import heapq
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from mpmath.ctx_iv import MPIntervalContext, ivmpf

iv = MPIntervalContext()
iv.prec = 100
#: On a stretch this short the lines touch every psi to within the rounding of their slopes.
SHORTEST = 2.0**-44
STEEPEST = 1 - 2.0**-53


class Equation12:
    """For labels of 0 and 1, and the arguments of `wauc_ref.solve_inner`, read as exact numbers."""

    def __init__(
        self,
        y_true: Sequence[int],
        y_score: Sequence[float],
        cost: float,
        *,
        gap_weight: float,
        bound_weight: float,
        sharpness: float,
        reading: str = "appendix",
        prior: float | None = None,
    ) -> None:
        self.A, self.M, self.kappa = map(float, (gap_weight, bound_weight, sharpness))
        self.rho = {"appendix": self.A, "literal": 1.0}[reading]
        sizes = {label: list(y_true).count(label) for label in (0, 1)}
        rate = iv.mpf(sizes[1]) / len(y_true) if prior is None else iv.mpf(prior)
        c = iv.mpf(float(cost))
        self.miss_price = c * rate
        # What a row's P or N earns, apart from its margin.
        earns = {1: self.miss_price, 0: -(1 - c) * (1 - rate)}
        rows = zip(map(int, y_true), map(float, y_score), strict=True)
        self.rows = [(iv.mpf(score), earns[label], sizes[label]) for label, score in rows]
        self._indicators = cache(self._least_indicator_terms)

    def never_below(self, bound: float) -> bool:
        """True is a proof, for all tau, P and N >= 0. False means that none was found."""
        if self._indicators(0.0) == -iv.inf:
            return False
        far = 1.0
        while not self._beyond(far).a >= bound:
            far *= 2
        weakest = [(self._between(0.0, far).a, 0.0, far)]
        while not weakest[0][0] >= bound:
            _, low, high = heapq.heappop(weakest)
            middle = (low + high) / 2
            if high - low < SHORTEST * max(1, high):
                return False
            for ends in (low, middle), (middle, high):
                heapq.heappush(weakest, (self._between(*ends).a, *ends))
        return True

    def _touching(self, x: Any) -> ivmpf:
        """About the slope of psi at x."""
        tail = math.exp(-abs(exponent := self.kappa * float(x.mid)))
        return iv.mpf(min(max((1 if exponent > 0 else tail) / (1 + tail), 1e-300), STEEPEST))

    def _intercept(self, slope: Any) -> ivmpf:
        return -(slope * iv.log(slope) + (1 - slope) * iv.log(1 - slope)) / self.kappa

    def _least_indicator_terms(self, threshold: float) -> ivmpf:
        """Under the class means of M psi(P - 1) - pull P, and likewise for N."""
        total = iv.mpf(0)
        gentlest = self._touching(iv.mpf(-1))
        at_zero = self._intercept(gentlest) - gentlest
        for score, earns, size in self.rows:
            slope = ((earns + self.rho * (score - threshold)) / self.M).b  # M slope >= pull
            if slope >= 1:
                return -iv.inf
            total += (at_zero if slope <= gentlest else self._intercept(slope) - slope) / size
        return self.M * total

    def _between(self, low: float, high: float) -> ivmpf:
        middle = iv.mpf((low + high) / 2)
        wall = self._touching(middle - 1)
        slope = self.M * wall
        height = self.miss_price + self.M * (self._intercept(wall) - wall)
        for score, _, size in self.rows:
            own = self._touching(score - middle)
            slope -= self.A * own / size
            height += self.A * (own * score + self._intercept(own)) / size
        return min((height + slope * end + self._indicators(end)).a for end in (low, high))

    def _beyond(self, threshold: float) -> ivmpf:
        """For every larger tau too, since psi(x) >= max(x, 0) and the pulls only fall."""
        return self.miss_price + self.M * (iv.mpf(threshold) - 1) + self._indicators(threshold)
