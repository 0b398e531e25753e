"""The fast `Sample`: O(rows + costs) a step, and for a smooth problem one all-reduce in all.

Over a stretch of scores, a smooth term is the polynomial through its values at a few nodes. So the
nodes can stand in for the rows, at weights that depend on the batch alone, and can be negative.
To find those weights cheaply, each stretch is cut into cells, within which that polynomial is as
good as a cubic: a cell's rows then matter only through their sums of 1, u, u^2 and u^3, where u is
how far through the cell a row lies. Each row's gradient is read back from its cell's cubic.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from wauc_fast.common.arrays import Array, Floats
from wauc_fast.common.batches import Rows, inverse_or_zero, surely_between
from wauc_fast.common.ranks import summed
from wauc_fast.losses.histograms import BINS, LAST_PLACE
from wauc_fast.losses.problems.base import InnerProblem, OuterProblem, Terms, is_ours
from wauc_fast.losses.problems.checks import some_prices
from wauc_fast.losses.threshold.kink import KinkTables, PastTheKink, kink_tables
from wauc_fast.losses.threshold.steps import Means, polynomials_at, scores_of

#: With these, a term errs by under 1e-6 of its size. That leaves room for the direct and the
#: implicit term to cancel.
NODES = 24
CELLS = BINS - 1
POWERS = 4
STEEPNESS_PER_STRETCH = 7.36
#: Beyond this, float32 cannot place a score within its cell finely enough.
MAX_STRETCHES = 16


class Grid(NamedTuple):
    """The nodes come twice: for the negatives, and then for the positives."""

    #: (2 x nodes, 1): each node's score, and whether it is a positive's.
    scores: Array
    positive: Array
    #: (labels, 2 x nodes, costs).
    prices: Array
    #: (2, 2 x nodes): 1 where a node is of that class.
    members: Array
    #: (POWERS, cells, nodes + BINS): from a cell's sums to the weight on each node and in each bin.
    spread: Array
    #: (BINS, nodes): the weights on the nodes of a row at each bin's centre.
    of_bins: Array
    kink: KinkTables | None


def make_grid(inner: InnerProblem, outer: OuterProblem, prices: Floats) -> Grid | None:
    """For (labels, 2, costs) `prices`. None if the terms are too steep, or do not say how steep."""
    wanted = max(inner.steepness, outer.steepness) / STEEPNESS_PER_STRETCH
    if not wanted <= MAX_STRETCHES:
        return None
    kink = None if inner.kink is None else kink_tables(inner.kink, prices, inner.domain[0])
    if inner.kink is not None and kink is None:
        return None
    scores, spread, of_bins = _nodes(max(1, math.ceil(wanted)))
    for problem in inner, outer:
        if not is_ours(problem):
            _require_smooth(problem, scores, of_bins, some_prices(prices))
    return Grid(
        scores=np.tile(scores, 2)[:, None],
        positive=np.repeat([0.0, 1.0], len(scores))[:, None],
        prices=prices.repeat(len(scores), 1),
        members=np.eye(2).repeat(len(scores), 1),
        spread=spread,
        of_bins=of_bins,
        kink=kink,
    )


def _require_smooth(problem: Terms, scores: Floats, of_bins: Floats, prices: Tensor) -> None:
    """A user's `steepness` is tried: the nodes must give each term's values at the bins."""
    thresholds = torch.linspace(0, 1, 23, dtype=prices.dtype, device="cpu")

    def terms_at(points: Floats) -> Tensor:
        """(terms, 2, prices, thresholds, points)."""
        margin = (torch.from_numpy(points) - thresholds[:, None]).expand(*prices.shape, -1, -1)
        row = margin, prices[..., None, None], prices.new_tensor([0, 1]).view(2, 1, 1, 1)
        if isinstance(problem, InnerProblem):
            return torch.stack([problem.row_slope(*row), problem.row_curvature(*row)])
        assert isinstance(problem, OuterProblem)
        return torch.stack(problem.row_terms(*row))

    exact = terms_at(np.linspace(0, 1, BINS)).nan_to_num()
    errors = (terms_at(scores) @ torch.from_numpy(of_bins).T - exact).abs()
    if (errors > 1e-5 * exact.abs().amax((3, 4), keepdim=True) + 1e-12).any():
        raise ValueError(
            f"{type(problem).__name__}.steepness is {problem.steepness:g}, but its terms are not "
            "that smooth. Raise it; or leave it out, as a term with a kink must."
        )


@cache
def _nodes(stretches: int) -> tuple[Floats, Floats, Floats]:
    """Chebyshev's points in each stretch, and the tables `spread` and `of_bins` for them."""
    nodes = chebyshev.chebpts1(NODES)
    to_lagrange = np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1))

    def on_nodes(position: Floats) -> Floats:
        """Lagrange's weights, for rows whose position is counted in cells."""
        stretch, within = np.divmod(position / CELLS, 1)
        weights = chebyshev.chebvander(2 * within - 1, NODES - 1) @ to_lagrange
        own = stretch[..., None] == np.arange(stretches)
        return (own[..., None] * weights[..., None, :]).reshape(*position.shape, -1)

    # The cubic through four points of each cell. Bins end where cells do, so theirs is exact.
    u = (chebyshev.chebpts1(POWERS) + 1) / 2
    position = u[:, None] + np.arange(stretches * CELLS)
    in_bins = np.maximum(0, 1 - abs(position[..., None] / stretches - np.arange(BINS)))
    to_cubic = np.linalg.inv(np.vander(u, increasing=True))
    spread = np.tensordot(to_cubic, np.concatenate([on_nodes(position), in_bins], 2), 1)

    scores = (np.arange(stretches)[:, None] + (nodes + 1) / 2) * CELLS / (stretches * LAST_PLACE)
    return scores.ravel(), spread, on_nodes(np.linspace(0, stretches * LAST_PLACE, BINS))


class GridSample:
    def __init__(
        self, inner: InnerProblem, rows: Rows, histograms: Tensor, grid: Grid, world: int
    ) -> None:
        self.grid = grid
        self.labels = len(histograms)
        scores = scores_of(rows)
        self._place(scores, rows.positive)
        in_cells = self._sums_in_cells(rows.weight)
        sums = in_cells.bmm(grid.spread).sum(0).view(self.labels, 2, -1)
        counted = None
        if rows.weight is not None or world > 1:  # every rank must send as many numbers
            counts = [each.sign().sum(0, dtype=sums.dtype) for each in rows.class_weights()]
            sums, counted = summed(world, sums, torch.stack(counts, 1).unsqueeze(2))
        on_nodes, self.seen = sums.split_with_sizes([grid.of_bins.shape[1], BINS], 2)
        mass = self.seen.sum(2, keepdim=True)
        self.sizes = mass if counted is None else counted

        stand_ins = None
        if surely_between(mass, 0):
            self.inverse_mass = mass.reciprocal()
            shares = on_nodes * self.inverse_mass
        else:
            self.inverse_mass = inverse_or_zero(mass)
            stand_ins = histograms / histograms.sum(2, keepdim=True) * (mass == 0)
            shares = stand_ins.matmul(grid.of_bins).addcmul(on_nodes, self.inverse_mass)
        #: (labels, 1, 2 x nodes): each node's share of its class.
        self.shares = shares.view(self.labels, 1, -1)

        self.row_slope: Callable[..., Tensor] = inner.row_slope
        self.row_curvature: Callable[..., Tensor] = inner.row_curvature
        self.past_the_kink = None
        if grid.kink is not None and (kink := inner.kink) is not None:
            self.row_slope = kink.smooth_slope
            self.row_curvature = kink.smooth_curvature
            self.past_the_kink = PastTheKink(
                grid.kink, rows, scores, self.inverse_mass, stand_ins, world
            )

    def inner_slope(self, thresholds: Tensor) -> Tensor:
        grid = self.grid
        mean = self.shares.bmm(self.row_slope(grid.scores - thresholds, grid.prices, grid.positive))
        if self.past_the_kink is not None:
            mean = self.past_the_kink.with_slope(mean, thresholds)
        return mean

    def census(self) -> tuple[Tensor, Tensor]:
        return self.seen, self.sizes

    def outer_means(self, outer: OuterProblem, thresholds: Tensor) -> Means:
        nodes = self.grid.scores - thresholds, self.grid.prices, self.grid.positive
        term, self.slope = outer.row_terms(*nodes)
        self.curvature = self.row_curvature(*nodes)
        curvature = self.shares.bmm(self.curvature)
        if self.past_the_kink is not None:
            curvature = self.past_the_kink.with_curvature(curvature, thresholds)
        by_class = self.shares * self.grid.members
        return Means(by_class.bmm(term), by_class.bmm(self.slope), curvature)

    def by_score(self, direct: Tensor, implicit: Tensor) -> Tensor:
        labels, _, costs = direct.shape
        by_node = self.curvature.bmm(implicit.mT).view(2 * labels, -1, 1)
        by_node = by_node.baddbmm(
            self.slope.reshape(2 * labels, -1, costs), direct.reshape(2 * labels, costs, 1)
        )
        by_node = by_node.view(2 * labels, -1) * self.inverse_mass.view(-1, 1)
        to_cubics = self.grid.spread[..., :-BINS].mT
        cubics = by_node.expand(POWERS, -1, -1).bmm(to_cubics).view(POWERS, -1)
        by_score = polynomials_at(cubics, self.cell, self.fraction)
        if self.past_the_kink is not None:
            by_score = self.past_the_kink.with_gradient(by_score, implicit)
        return by_score.view(-1, labels)

    def _place(self, scores: Tensor, positive: Tensor) -> None:
        """Each row's cell, counted through (labels, 2, cells), and how far through it the row is.

        A NaN gets a valid cell, and stays NaN.
        """
        cells = self.grid.spread.shape[1]
        position = (scores * (cells / CELLS * LAST_PLACE)).add_(positive, alpha=cells)
        cell = position.long().clamp_(0, 2 * cells - 1)
        if self.labels > 1:
            cell += torch.arange(0, self.labels * 2 * cells, 2 * cells, device=cell.device)
        self.cell = cell.flatten()
        self.fraction = position.frac_().flatten()

    def _sums_in_cells(self, weight: Tensor | None) -> Tensor:
        """(POWERS, labels x 2, cells): the weighted sums of 1, u, u^2 and u^3."""
        spread = self.grid.spread
        u = self.fraction.to(dtype=spread.dtype)  # a cell may hold millions of rows
        power = torch.ones_like(u) if weight is None else weight.flatten().to(u.dtype, copy=True)
        zeros = u.new_zeros(self.labels * 2 * spread.shape[1])
        sums = [zeros.scatter_add(0, self.cell, power)]
        for _ in range(1, POWERS):  # in place, since fresh memory costs more than the arithmetic
            sums.append(zeros.scatter_add(0, self.cell, power.mul_(u)))
        return torch.stack(sums).view(POWERS, 2 * self.labels, -1)
