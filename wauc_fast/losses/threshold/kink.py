"""What the rows past a kink add to the grid's means. No shape depends on the data.

No polynomial holds across a kink, but what starts there is one. With y = 1 - score, and e the y
at which a cost has its kink, a row with y < e adds a polynomial in e - y. Summed over those rows,
that needs only the sums of y's powers below e. So the rows are sorted once, and each step reads
running sums. They are integers, which a GPU adds in any order to the same result.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor

from wauc_fast.common.arrays import Array, Floats
from wauc_fast.common.batches import Rows, on_host_now, only_where
from wauc_fast.common.ranks import summed
from wauc_fast.losses.histograms import BINS
from wauc_fast.losses.problems.base import Kink
from wauc_fast.losses.threshold.steps import polynomials_at

#: The polynomial's error, which is float32's rounding. The least degree that reaches it is taken.
TOLERANCE = 1e-7
MAX_DEGREE = 10
#: A whole class, in the running sums' integers.
WHOLE = 2.0**52
#: A sort key is an integer: y in units of 1 / `UNIT`, after its place in (labels, 2).
UNIT = 2**40
#: A CPU sorts only the rows that are past a kink, or would be if the thresholds fell by this much.
SLACK = 0.02
#: Up to so many, it is faster to try each such row at each cost than to sort them.
FEW_ROWS = 100


class KinkTables(NamedTuple):
    #: (labels, 2, costs): e at a threshold of 0; and the most that it is.
    reach: Array
    most_reach: float
    #: The coefficient of e^i y^j, at [i, j], in what a row adds to the slope and to the curvature.
    slope: Array
    curvature: Array


def kink_tables(kink: Kink, prices: Floats, least_threshold: float) -> KinkTables | None:
    """None if no short polynomial will do, as where the slope has a pole near its kink."""
    reach = 1 - kink.margin(torch.from_numpy(prices)).numpy()
    farthest = max(reach.max() - least_threshold, SLACK)
    if not farthest < 1:
        return None

    def added(distance: Floats) -> Floats:
        return kink.added_slope(torch.from_numpy(distance)).numpy()

    checked = np.linspace(0, farthest, 200)
    for degree in range(3, MAX_DEGREE + 1):
        fit = Chebyshev.interpolate(added, degree, [0, farthest]).convert(kind=Polynomial)
        if abs(fit(checked) - added(checked)).max() <= TOLERANCE:
            terms = _in_e_and_y(fit, degree), _in_e_and_y(-fit.deriv(), degree)
            return KinkTables(reach, float(reach.max()), *terms)
    return None


def _in_e_and_y(polynomial: Polynomial, degree: int) -> Floats:
    """The binomial expansion of polynomial(e - y)."""
    table = np.zeros((degree + 1, degree + 1))
    for n, coefficient in enumerate(polynomial.coef.astype(float)):
        for j in range(n + 1):
            table[n - j, j] = coefficient * math.comb(n, j) * (-1) ** j
    return table


def _keys(y: Tensor, segment: Tensor) -> Tensor:
    return (y * UNIT).long().add(segment.long(), alpha=2 * UNIT)


class PastTheKink:
    """`stand_ins` is the (labels, 2, BINS) shares of the bins that replace an absent class."""

    def __init__(
        self,
        tables: KinkTables,
        rows: Rows,
        scores: Tensor,
        inverse_mass: Tensor,
        stand_ins: Tensor | None,
        world: int,
    ) -> None:
        self.tables = tables
        self.rows = rows
        self.scores = scores
        self.inverse_mass = inverse_mass
        self.stand_ins = stand_ins
        self.world = world
        #: The rows that may be past a kink: those scored above `least_score`, or None for all.
        self.chosen: Tensor | None = None
        self.least_score = math.inf
        #: Of the chosen rows, either the running sums, or if they are few `_chosen_rows` itself.
        self.running: Tensor | None = None
        self.few: tuple[Tensor, Tensor] | None = None
        #: The highest score, where looking is free and the ranks need not keep in step.
        self.top = math.inf
        if on_host_now(scores) and scores.numel() and stand_ins is None and world == 1:
            self.top = scores.max().item()

    def with_slope(self, mean: Tensor, thresholds: Tensor) -> Tensor:
        return self._added(mean, self.tables.slope, thresholds)

    def with_curvature(self, mean: Tensor, thresholds: Tensor) -> Tensor:
        return self._added(mean, self.tables.curvature, thresholds)

    def with_gradient(self, by_score: Tensor, implicit: Tensor) -> Tensor:
        """After `with_curvature`. A row adds the term of each cost whose e exceeds its y."""
        if self.few is not None and self.chosen is not None:
            by_cost = self.by_row * implicit.squeeze(1).index_select(0, self.few[1] // 2)
            return by_score.index_add(0, self.chosen, by_cost.sum(1).to(dtype=by_score.dtype))
        if self.running is None:
            return by_score
        self.running = None  # the largest array of a step
        # Each class's e in rising order, and then a y that no row has.
        edges = torch.constant_pad_nd(self.reach.sort().values, (0, 1), 1.5)
        passed = (self.reach.unsqueeze(3) >= edges.unsqueeze(2)).to(dtype=edges.dtype)
        by_cost = self.powers.movedim(0, 2) * (implicit * self.inverse_mass).unsqueeze(2)
        by_edge = self.tables.curvature.T.matmul(by_cost.matmul(passed)).movedim(2, 0).flatten(1)
        y, segment = self._chosen_rows()
        index = torch.searchsorted(
            _keys(edges, self.segments).flatten(), _keys(y, segment), right=True
        )
        added = polynomials_at(by_edge, index, y).to(dtype=by_score.dtype)
        return (
            by_score + added if self.chosen is None else by_score.index_add(0, self.chosen, added)
        )

    def _added(self, mean: Tensor, polynomial: Tensor, thresholds: Tensor) -> Tensor:
        if on_host_now(thresholds):
            lowest_kink = 1 - self.tables.most_reach + thresholds.min().item()
            if self.chosen is None and self.top <= lowest_kink:
                return mean
            if self.chosen is None or lowest_kink < self.least_score:
                self._choose_rows(lowest_kink - SLACK)
            if self.few is not None:
                return mean + self._row_by_row(polynomial, thresholds, *self.few)
        if self.running is None:
            self.running = self._running_sums()
        self.reach = (self.tables.reach - thresholds).clamp(0, 1)
        below = torch.searchsorted(self.keys, _keys(self.reach, self.segments))
        sums = (self.running[:, below] - self.before).to(dtype=mean.dtype)
        degrees = torch.arange(len(sums), dtype=mean.dtype, device=mean.device)
        self.powers = self.reach ** degrees.view(-1, 1, 1, 1)
        by_power = polynomial.mm(sums.flatten(1)).view_as(sums)
        (added,) = summed(self.world, (by_power * self.powers).sum((0, 2)).unsqueeze(1))
        return mean.add(added, alpha=1 / WHOLE)

    def _chosen(self, values: Tensor) -> Tensor:
        flat = values.flatten()
        return flat if self.chosen is None else flat.index_select(0, self.chosen)

    def _chosen_rows(self) -> tuple[Tensor, Tensor]:
        """Each one's y, and its place in (labels, 2). A NaN has already spoiled the grid's part."""
        y = (1 - self._chosen(self.scores)).nan_to_num_().to(dtype=self.inverse_mass.dtype)
        positive = self.rows.positive
        labels = torch.arange(positive.shape[1], device=y.device)
        return y, self._chosen(positive.add(labels, alpha=2)).int()

    def _choose_rows(self, least_score: float) -> None:
        self.least_score = least_score
        self.chosen = (self.scores.flatten() > least_score).nonzero()[:, 0]
        self.running = None
        alone = self.top < math.inf
        self.few = self._chosen_rows() if alone and len(self.chosen) <= FEW_ROWS else None

    def _row_by_row(
        self, polynomial: Tensor, thresholds: Tensor, y: Tensor, segment: Tensor
    ) -> Tensor:
        reach = (self.tables.reach - thresholds).flatten(0, 1)
        distance = reach.index_select(0, segment).sub_(y.unsqueeze(1))
        *lower, value = polynomial[:, 0].unbind()
        for coefficient in reversed(lower):
            value = coefficient.addcmul(value, distance)
        shares = self.inverse_mass.view(-1, 1).index_select(0, segment)
        self.by_row = weighted = only_where(distance, value).mul_(shares)
        if self.rows.weight is not None:
            weighted = weighted * self._chosen(self.rows.weight).unsqueeze(1)
        sums = torch.zeros_like(reach).index_add_(0, segment, weighted)
        return sums.view_as(self.tables.reach).sum(1, keepdim=True)

    def _running_sums(self) -> Tensor:
        self.segments = torch.arange(self.inverse_mass.numel(), device=self.scores.device)
        self.segments = self.segments.view(-1, 2, 1)
        self.keys, power = self._sorted_rows()
        y = (self.keys % (2 * UNIT)).to(dtype=power.dtype).mul_(1 / UNIT)
        running = power.new_zeros(len(self.tables.slope), len(y) + 1, dtype=torch.long)
        for degree in range(len(running)):
            running[degree, 1:] = power.mul_(y) if degree else power
        # A GPU is fast along one long axis. Only differences within a class are read.
        running = running.view(-1).cumsum_(0).view_as(running)
        self.before = running[:, torch.searchsorted(self.keys, self.segments * (2 * UNIT))]
        return running

    def _sorted_rows(self) -> tuple[Tensor, Tensor]:
        """Their keys, and their shares of `WHOLE`."""
        y, segment = self._chosen_rows()
        keys = _keys(y, segment)
        shares = self.inverse_mass.flatten().index_select(0, segment)
        if self.rows.weight is not None:
            shares *= self._chosen(self.rows.weight)
        if self.stand_ins is not None:  # every rank has the same ones
            centres = torch.linspace(1, 0, BINS, dtype=y.dtype, device=keys.device)
            keys = torch.cat([keys, _keys(centres, self.segments).flatten()])
            shares = torch.cat([shares, self.stand_ins.flatten() / self.world])
        keys, order = keys.sort()
        return keys, shares.index_select(0, order).mul_(WHOLE)
