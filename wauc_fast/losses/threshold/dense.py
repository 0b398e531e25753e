"""The exact `Sample`: every row at every threshold, and an all-reduce a step.

Its matrix products are in float64, since a GPU may round those of float32 to ten bits.
"""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, inverse_or_zero, on_host_now, surely_between
from wauc_fast.common.ranks import summed
from wauc_fast.losses.histograms import BINS, LAST_PLACE, histograms_of, places_of
from wauc_fast.losses.problems.base import InnerProblem, OuterProblem
from wauc_fast.losses.threshold.steps import Means, scores_of

#: How many pairs of a row and a cost a CPU thread works on at a time: few enough to stay in its
#: cache, and enough to be worth starting an operation.
BLOCK = 2**16


class DenseSample:
    """A batch's rows. If it may lack a class, the running histograms' bins follow as stand-ins."""

    def __init__(
        self, inner: InnerProblem, rows: Rows, histograms: Tensor, prices: Tensor, world: int
    ) -> None:
        self.inner = inner
        self.rows = rows
        self.world = world
        self.wide = histograms.dtype
        self.prices = prices.to(dtype=rows.logits.dtype).chunk(2, 1)
        self.own_scores = scores_of(rows)
        self.weights = torch.stack([each.T for each in rows.class_weights()], 1).to(dtype=self.wide)
        self.own_mass = self.weights.sum(2, keepdim=True)
        self.own_census: tuple[Tensor, Tensor] | None = None
        #: (labels, 2 or 4, rows): the weight as a negative, a positive, and a stand-in for each.
        self.members = self.weights
        scores = self.own_scores.T
        positive = rows.positive.T
        if not surely_between(self.own_mass, 0):
            centres = torch.linspace(0, 1, BINS, dtype=scores.dtype, device=scores.device)
            centres = centres.expand(len(prices), -1)
            scores = torch.cat([scores, centres, centres], 1)
            positive = torch.cat([positive, torch.zeros_like(centres), torch.ones_like(centres)], 1)
            shares = histograms / histograms.sum(2, keepdim=True)
            self.members = self.weights.new_zeros(len(prices), 4, scores.shape[1])
            self.members[:, :2, : -2 * BINS] = self.weights
            self.members[:, 2, -2 * BINS : -BINS] = shares[:, 0]
            self.members[:, 3, -BINS:] = shares[:, 1]
        self.scores = scores.unsqueeze(2)
        self.positive = positive.unsqueeze(2)

    def inner_slope(self, thresholds: Tensor) -> Tensor:
        if self.own_census is None:
            places = places_of(self.own_scores.to(self.wide) * LAST_PLACE, self.rows.positive, BINS)
            seen = histograms_of(places, self.rows.weight, self.wide)
            self.own_census = seen, self.weights.sign().sum(2, keepdim=True)
        sums = self._sums([self.inner.row_slope(*block)] for block in self._blocks(thresholds))
        total, self.seen, self.sizes = summed(self.world, sums[:, :, :2], *self.own_census)
        return self._means(total, self.seen.sum(2, keepdim=True), sums).sum(2)

    def census(self) -> tuple[Tensor, Tensor]:
        return self.seen, self.sizes

    def outer_means(self, outer: OuterProblem, thresholds: Tensor) -> Means:
        self.table = [
            (*outer.row_terms(*block), self.inner.row_curvature(*block))
            for block in self._blocks(thresholds)
        ]
        sums = self._sums(self.table)
        total, self.mass = summed(self.world, sums[:, :, :2], self.own_mass)
        term, slope, curvature = self._means(total, self.mass, sums).unbind(1)
        return Means(term, slope, curvature.sum(1, keepdim=True))

    def by_score(self, direct: Tensor, implicit: Tensor) -> Tensor:
        parts = [
            direct.bmm(slope.to(dtype=self.wide).mT) + implicit.bmm(bend.to(dtype=self.wide).mT)
            for _, slope, bend in self.table
        ]
        own = slice(None if self.members is self.weights else -2 * BINS)
        by_class = torch.cat(parts, 2)[..., own] * inverse_or_zero(self.mass)
        as_negative, as_positive = by_class.to(dtype=self.scores.dtype).permute(1, 2, 0)
        return as_negative.lerp(as_positive, self.rows.positive)

    def _blocks(self, thresholds: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For some rows at a time: the margin, the price, and whether the row is positive."""
        level = thresholds.to(dtype=self.scores.dtype)
        alarm, miss = self.prices
        parts = zip(self._split(self.scores, 1), self._split(self.positive, 1), strict=True)
        for scores, positive in parts:
            yield scores - level, alarm.lerp(miss, positive), positive

    def _split(self, values: Tensor, axis: int) -> tuple[Tensor, ...]:
        if not on_host_now(values):
            return (values,)
        pairs = self.scores.numel() * self.prices[0].shape[2]
        parts = round(pairs / BLOCK / torch.get_num_threads())
        return values.chunk(parts, axis) if parts > 1 else (values,)

    def _sums(self, blocks: Iterable[Sequence[Tensor]]) -> Tensor:
        """(labels, terms, 2 or 4, costs): each term, summed at the weights of `members`."""
        first, *rest = (
            torch.stack([members.bmm(term.to(dtype=self.wide)) for term in block], 1)
            for members, block in zip(self._split(self.members, 2), blocks, strict=True)
        )
        return sum(rest, first)

    @staticmethod
    def _means(total: Tensor, mass: Tensor, own_sums: Tensor) -> Tensor:
        mass = mass.unsqueeze(1)
        if own_sums.shape[2] == 2:
            return total / mass
        return torch.where(mass == 0, own_sums[:, :, 2:], total / mass)
