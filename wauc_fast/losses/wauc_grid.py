"""The fast `Sample` of `WAUCLoss`: O(rows + costs) a step, and one all-reduce in all.

A smooth term at a row's score is the cubic through its values at the four nearest nodes of a grid.
So each row's weight is spread over those nodes, by Lagrange's weights, which can be negative. Every
mean is then a sum over nodes, and each row's gradient is read back from the same cubic.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, surely_between
from wauc_fast.common.ranks import summed
from wauc_fast.losses.wauc_steps import BINS, LAST_PLACE, Terms, scores_of

#: A cubic errs by (3 / 128) (steepness x cell)^4 of a term. This makes that 4e-6, and leaves room
#: for the direct and the implicit term to cancel.
STEEPNESS_PER_CELL = 0.115
#: Beyond this, float32 cannot place a score within its cell finely enough.
MAX_CELLS = 1024


def cells_for(steepness: float) -> int | None:
    """For terms whose derivatives grow by at most `steepness` each. None if no grid will do."""
    wanted = steepness / STEEPNESS_PER_CELL
    return math.ceil(wanted / (BINS - 1)) * (BINS - 1) if wanted <= MAX_CELLS else None


class Places(NamedTuple):
    """Each row's cell, counted through (labels, 2, cells), and how far through it the row lies."""

    cell: Tensor
    fraction: Tensor
    labels: int


class GridSample:
    def __init__(
        self,
        rows: Rows,
        histograms: Tensor,
        prices: Tensor,
        world: int,
        cells: int,
        lagrange: Tensor,
    ) -> None:
        like, self.rows, self.lagrange = rows.logits, rows, lagrange
        # The histograms' bins end where cells do, so the same sums give both.
        self.cells, self.cells_per_bin = cells, cells // (BINS - 1)
        self.scale, self.scores = self.cells_per_bin * LAST_PLACE, scores_of(rows)
        self.places = self._places(self.scores, rows.positive)
        moments = self._moments(self.places, rows.weight)
        sizes = mass = moments[0].sum(2)
        if rows.weight is not None:
            sizes = torch.stack([each.sign().sum(0) for each in rows.class_weights()], 1)
        if world > 1:
            moments, mass, sizes = summed(world, moments.movedim(0, 1), mass, sizes.to(mass.dtype))
            moments = moments.movedim(1, 0)
        self.moments, self.mass, self.sizes = moments, mass, sizes.to(mass.dtype)

        mass = mass.unsqueeze(2)
        shares = self.moments / mass
        if not surely_between(mass, 0):
            shares = torch.where(mass == 0, self._stand_ins(histograms), shares)
        #: (labels x 2, 1, nodes): each node's share of each class.
        self.shares = self._on_nodes(shares)
        counts = torch.arange(-1, cells + 2, dtype=like.dtype, device=like.device)
        self.nodes, self.positive = counts.unsqueeze(1) / self.scale, counts[1:3].view(2, 1, 1)
        self.prices = prices.to(dtype=like.dtype).unsqueeze(2)

    def inner_means(self, terms: Terms, thresholds: Tensor) -> Tensor:
        return self._mean(*self._table(terms, thresholds))

    def census(self) -> tuple[Tensor, Tensor]:
        weight, moment = self.moments[:2].unflatten(3, (BINS - 1, -1)).unbind()
        before = torch.arange(self.cells_per_bin, dtype=weight.dtype, device=weight.device)
        upper = moment.addcmul(weight, before).mean(3)
        seen = torch.constant_pad_nd(weight.sum(3) - upper, (0, 1))
        return seen + torch.constant_pad_nd(upper, (1, 0)), self.sizes

    def outer_means(
        self, terms: Terms, thresholds: Tensor
    ) -> tuple[list[Tensor], Tensor, list[Tensor]]:
        table = self._table(terms, thresholds)
        return [self._mean(term) for term in table], self.mass, table

    def by_score(self, table: list[Tensor], direct: Tensor, implicit: Tensor) -> Tensor:
        return self._at_rows(self._by_node(table, direct, implicit))

    def _places(self, scores: Tensor, positive: Tensor) -> Places:
        """From (rows, labels). A NaN gives a valid cell, and stays NaN."""
        position, labels = scores * self.scale, scores.shape[1]
        fraction = position.frac().flatten()
        cell = position.floor_().add_(positive, alpha=self.cells).long()
        cell = cell.clamp_(0, 2 * self.cells - 1)
        if labels > 1:
            cell += torch.arange(0, labels * 2 * self.cells, 2 * self.cells, device=cell.device)
        return Places(cell.flatten(), fraction, labels)

    def _moments(self, places: Places, weight: Tensor | None) -> Tensor:
        """(4, labels, 2, cells): the weighted sums of 1, u, u^2 and u^3 in each cell."""
        u = places.fraction.to(dtype=self.lagrange.dtype)  # a cell may hold millions of rows
        zeros = u.new_zeros(places.labels * 2 * self.cells)
        whole = u.new_ones(1).expand_as(u) if weight is None else weight.flatten().to(u.dtype)
        sums, power = [zeros.scatter_add(0, places.cell, whole)], whole * u
        for degree in 1, 2, 3:  # in place, since fresh memory costs more than the arithmetic
            sums.append(zeros.scatter_add(0, places.cell, power if degree == 1 else power.mul_(u)))
        return torch.stack(sums).view(4, -1, 2, self.cells)

    def _stand_ins(self, histograms: Tensor) -> Tensor:
        """The moments of the running histograms, whose bins count as rows of total weight 1."""
        weight = (histograms / histograms.sum(2, keepdim=True)).flatten(1).T
        index = torch.arange(2 * BINS, device=weight.device).unsqueeze(1).expand_as(weight)
        centres = (index % BINS).to(weight.dtype) / (BINS - 1)
        return self._moments(self._places(centres, index >= BINS), weight)

    def _on_nodes(self, moments: Tensor) -> Tensor:
        """(labels x 2, 1, nodes). Rolling corner k by k nodes moves only zeros between classes."""
        padded = torch.constant_pad_nd(moments, (0, 3)).flatten(1)
        by_corner = torch.constant_pad_nd(self.lagrange.T.mm(padded), (0, 1))
        # Read as rows that are one entry shorter, row k has moved k places to the right.
        rolled = by_corner.flatten()[:-4].view(4, -1, 1, self.cells + 3)
        return rolled.sum(0).to(dtype=self.scores.dtype)

    def _table(self, terms: Terms, thresholds: Tensor) -> list[Tensor]:
        """Each term as (labels, 2, nodes, costs). Both classes share the margins."""
        level = thresholds.to(dtype=self.nodes.dtype).view(len(thresholds), 1, 1, -1)
        return terms(self.nodes - level, self.prices, self.positive)

    def _mean(self, term: Tensor) -> Tensor:
        return self.shares.bmm(term.flatten(0, 1)).view(len(term), 2, -1).to(dtype=self.mass.dtype)

    def _by_node(self, table: list[Tensor], direct: Tensor, implicit: Tensor) -> Tensor:
        slope, curvature = (each.flatten(0, 1).mT for each in table[1:])
        direct, implicit = (
            each.to(dtype=slope.dtype).view(len(slope), 1, -1) for each in (direct, implicit)
        )
        return direct.bmm(slope).baddbmm(implicit, curvature).squeeze(1)

    def _at_rows(self, by_node: Tensor) -> Tensor:
        """(rows, labels), from (labels x 2, nodes): each cell's cubic, by Horner's rule."""
        corners = by_node.unfold(1, 4, 1).reshape(-1, 4).to(dtype=self.lagrange.dtype)
        *lower, top = self.lagrange.mm(corners.T).to(dtype=by_node.dtype).unbind()
        cell, u, labels = self.places
        value = top.index_select(0, cell)
        for coefficient in reversed(lower):
            value.mul_(u).add_(coefficient.index_select(0, cell))
        return value.view(-1, labels)


class KinkedGridSample(GridSample):
    """For Eq. (12), whose slope has a kink where a row's P or N leaves zero.

    No cubic holds across a kink. So the rows near one leave the grid, and become nodes themselves.
    Their number depends on the data, so this serves one label in one process on a CPU.
    """

    def __init__(self, *arguments: Any, kinks: Callable[[Tensor], Tensor]) -> None:
        super().__init__(*arguments)
        #: (1, 2, 1, costs): the margins at which each class has its kinks.
        self.kinks, self.grid = kinks(self.prices), (self.nodes, self.shares)
        self.chosen_at: Tensor | None = None

    def by_score(self, table: list[Tensor], direct: Tensor, implicit: Tensor) -> Tensor:
        by_node, nodes = self._by_node(table, direct, implicit), self.cells + 3
        own = by_node[0, nodes:].lerp(by_node[1, nodes:], self.rows.positive[self.near, 0])
        return self._at_rows(by_node[:, :nodes]).index_copy_(0, self.near, own.unsqueeze(1))

    def _table(self, terms: Terms, thresholds: Tensor) -> list[Tensor]:
        if self.chosen_at is None or thresholds.dist(self.chosen_at, math.inf) > 1 / self.scale:
            self._choose_rows(thresholds)
        return super()._table(terms, thresholds)

    def _choose_rows(self, thresholds: Tensor) -> None:
        """A row's nodes are within two cells of it, and a third lets the thresholds move."""
        self.chosen_at, (self.nodes, self.shares) = thresholds.clone(), self.grid
        kink_cells = ((self.kinks + thresholds).view(2, 1, -1) * self.scale).floor()
        reached = (torch.arange(self.cells).unsqueeze(1) - kink_cells).abs().amin(2) <= 3
        self.near = reached.flatten().index_select(0, self.places.cell).nonzero()[:, 0]
        if len(self.near):
            mass, near = (
                self.mass.view(2, 1),
                Rows._make(each if each is None else each[self.near] for each in self.rows),
            )
            own = (torch.stack(near.class_weights()).squeeze(2) / mass).unsqueeze(1)
            rest = self._on_nodes(self.moments / mass * ~reached)
            self.shares = torch.cat([rest, own.to(dtype=rest.dtype)], 2)
            self.nodes = torch.cat([self.nodes, self.scores[self.near]])
