"""A batch against every threshold of `WAUCLoss`, and the means within each class."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from wauc_fast.losses.batch import summed

# Running means are taken over a histogram of each class's scores, which holds about this many of
# its latest rows. Means stored as numbers would belong to thresholds that have since moved.
BINS, REMEMBERED_ROWS = 65, 200
#: A CPU works on this many pairs of a row and a cost at a time, so that they stay in its cache.
BLOCK = 2**18


def histograms_of(logits: Tensor, positive: Tensor) -> Tensor:
    """Of the negatives' scores, then the positives'. All NaN if any logit is not finite."""
    place = logits.sigmoid().nan_to_num_().mul_(BINS - 1.0001)
    index, upper = place.long().add_(positive.long(), alpha=BINS), place.frac()
    start = torch.where(logits.sum().isfinite(), logits.new_zeros(2 * BINS), torch.nan)
    counts = start.scatter_add_(0, index, 1 - upper)
    return counts.scatter_add_(0, index + 1, upper).view(2, BINS)


class Rows:
    """The batch's rows, then the histograms' bins, which stand in for a class that it lacks."""

    def __init__(self, logits: Tensor, positive: Tensor, prices: Tensor) -> None:
        self.dtype = dtype = logits.dtype
        centres = torch.linspace(0, 1, BINS, dtype=dtype, device=logits.device)
        scores = torch.cat([logits.detach().sigmoid(), centres, centres])
        kind = torch.cat([positive, torch.zeros_like(centres), torch.ones_like(centres)])
        blocked = logits.is_cpu and not torch.compiler.is_compiling()
        self.size = max(1, BLOCK // prices.shape[1]) if blocked else len(scores)
        self.scores, self.kinds = (each[:, None].split(self.size) for each in (scores, kind))
        self.prices = [prices.to(dtype).index_select(0, k[:, 0].long()) for k in self.kinds]
        self.members = torch.stack([1 - positive, positive])
        self.counts = self.members.sum(1, keepdim=True, dtype=prices.dtype)

    def blocks(self, thresholds: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Score minus threshold and the price, one column for each cost; and 1 for a positive."""
        thresholds = thresholds.to(self.dtype)
        for scores, prices, kinds in zip(self.scores, self.prices, self.kinds, strict=True):
            yield scores - thresholds, prices, kinds

    def means(
        self,
        terms: Iterable[list[Tensor]],
        histograms: Tensor,
        world: int,
        extra: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each term's mean in each class, the classes' sizes, and `extra`, in one all-reduce.

        `terms` has one list for each of `blocks`.
        """
        shares = (histograms / histograms.sum(1, keepdim=True)).to(self.dtype)
        members = torch.block_diag(self.members, *shares).split(self.size, 1)
        first, *rest = (
            torch.stack([weights.mm(term) for term in block]).to(histograms.dtype)
            for weights, block in zip(members, terms, strict=True)
        )
        (own, stand_ins), counts = sum(rest, first).chunk(2, 1), self.counts
        extra = counts[:0] if extra is None else extra
        if world > 1:
            parts = own, counts, extra
            joined = summed(torch.cat([part.flatten() for part in parts]), world)
            pieces = joined.split([part.numel() for part in parts])
            own, counts, extra = (a.view_as(b) for a, b in zip(pieces, parts, strict=True))
        return torch.where(counts > 0, own / counts, stand_ins), counts, extra
