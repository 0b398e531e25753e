"""The exact `Sample` of `WAUCLoss`: every row at every threshold, and an all-reduce a step."""

from collections.abc import Iterator

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, on_host_now, surely_between
from wauc_fast.common.ranks import summed
from wauc_fast.losses.histograms import histograms_of, places_of
from wauc_fast.losses.wauc_steps import BINS, LAST_PLACE, Terms, scores_of

#: How many pairs of a row and a cost a CPU thread works on at a time: few enough to stay in its
#: cache, and enough to be worth starting an operation.
BLOCK = 2**16

#: For each block of rows, each term as (labels, rows, costs).
Table = list[list[Tensor]]


class DenseSample:
    """A batch's rows. If it may lack a class, the running histograms' bins follow as stand-ins."""

    def __init__(self, rows: Rows, histograms: Tensor, prices: Tensor, world: int) -> None:
        self.rows, self.world, self.wide = rows, world, histograms.dtype
        self.own_scores = scores_of(rows)
        self.weights = torch.stack([each.T for each in rows.class_weights()], 1)
        self.own_mass = self.weights.sum(2, dtype=self.wide)
        self.prices = prices.to(dtype=rows.logits.dtype).chunk(2, 1)
        # (labels, 2 or 4, rows): the weight as a negative, a positive, and a stand-in for each.
        scores, positive, self.members = self.own_scores.T, rows.positive.T, self.weights
        if not surely_between(self.own_mass, 0):
            centres = torch.linspace(0, 1, BINS, dtype=scores.dtype, device=scores.device)
            centres = centres.expand(len(prices), -1)
            scores = torch.cat([scores, centres, centres], 1)
            positive = torch.cat([positive, torch.zeros_like(centres), torch.ones_like(centres)], 1)
            shares = histograms / histograms.sum(2, keepdim=True)
            self.members = members = scores.new_zeros(len(prices), 4, scores.shape[1])
            members[:, :2, : -2 * BINS] = self.weights
            members[:, 2, -2 * BINS : -BINS], members[:, 3, -BINS:] = shares.unbind(1)
        self.scores, self.positive = scores.unsqueeze(2), positive.unsqueeze(2)
        self.own_census: tuple[Tensor, Tensor] | None = None

    def inner_means(self, terms: Terms, thresholds: Tensor) -> Tensor:
        if self.own_census is None:
            places = places_of(self.own_scores.to(self.wide) * LAST_PLACE, self.rows.positive, BINS)
            seen = histograms_of(places, self.rows.weight, self.wide)
            self.own_census = seen, self.weights.sign().sum(2, dtype=self.wide)
        sums = self._sums(self._blocks(terms, thresholds))
        total, self.seen, self.sizes = summed(self.world, sums[:, :, :2], *self.own_census)
        return self._means(total, self.seen.sum(2), sums)[:, 0]

    def census(self) -> tuple[Tensor, Tensor]:
        return self.seen, self.sizes

    def outer_means(self, terms: Terms, thresholds: Tensor) -> tuple[list[Tensor], Tensor, Table]:
        table = list(self._blocks(terms, thresholds))
        sums = self._sums(iter(table))
        total, mass = summed(self.world, sums[:, :, :2], self.own_mass)
        return list(self._means(total, mass, sums).unbind(1)), mass, table

    def by_score(self, table: Table, direct: Tensor, implicit: Tensor) -> Tensor:
        direct, implicit = (each.to(dtype=self.scores.dtype) for each in (direct, implicit))
        parts = [direct.bmm(slope.mT).baddbmm(implicit, bend.mT) for _, slope, bend in table]
        own = slice(None if self.members is self.weights else -2 * BINS)
        as_negative, as_positive = torch.cat(parts, 2)[..., own].permute(1, 2, 0)
        return as_negative.lerp(as_positive, self.rows.positive)

    def _blocks(self, terms: Terms, thresholds: Tensor) -> Iterator[list[Tensor]]:
        level, (alarm, miss) = thresholds.to(dtype=self.scores.dtype).unsqueeze(1), self.prices
        parts = zip(self._split(self.scores, 1), self._split(self.positive, 1), strict=True)
        for scores, positive in parts:
            yield terms(scores - level, torch.addcmul(alarm, positive, miss - alarm), positive)

    def _split(self, values: Tensor, axis: int) -> tuple[Tensor, ...]:
        if not on_host_now(values):
            return (values,)
        pairs = self.scores.numel() * self.prices[0].shape[2]
        parts = round(pairs / BLOCK / torch.get_num_threads())
        return values.chunk(parts, axis) if parts > 1 else (values,)

    def _sums(self, blocks: Iterator[list[Tensor]]) -> Tensor:
        """(labels, terms, 2 or 4, costs): each term, summed at the weights of `members`."""
        total = None
        for members, block in zip(self._split(self.members, 2), blocks, strict=True):
            sums = torch.stack([members.bmm(term) for term in block], 1).to(dtype=self.wide)
            total = sums if total is None else total + sums
        assert total is not None
        return total

    @staticmethod
    def _means(total: Tensor, mass: Tensor, own_sums: Tensor) -> Tensor:
        mass = mass[:, None, :, None]
        if own_sums.shape[2] == 2:
            return total / mass
        return torch.where(mass == 0, own_sums[:, :, 2:], total / mass)
