"""The tight bound of SVMpAUC-tight, as a loss on a batch of scores."""

import math

import torch
import torch.distributed as dist
from torch import Tensor, nn

from wauc_fast.inputs import as_fpr_range
from wauc_fast.losses.batch import full_precision, ranks, read_batch, summed, with_gradient


class PartialAUCLoss(nn.Module):
    """A convex upper bound on one minus the batch's normalised AUC within `fpr_range`.

    It has no state, and is zero on a batch that lacks a class. It ranks only within a batch, which
    should hold several negatives inside the range. With `distributed`, ranks train as one batch.
    """

    def __init__(self, fpr_range: tuple[float, float], *, distributed: bool = True) -> None:
        super().__init__()
        self.fpr_range, self.distributed = as_fpr_range(fpr_range), distributed

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        logits, positive = read_batch(logits, target)
        wide = torch.float32 if logits.device.type == "mps" else torch.float64
        rows, own = torch.stack([logits.detach(), positive]).to(wide), slice(None)
        if (world := ranks(self.distributed and self.training)) > 1:
            rows, own = _joined(rows, world)
        with full_precision(logits):
            value, gradient = self._bound(*rows)
            # DistributedDataParallel will divide the gradient by `world`.
            return with_gradient(value, logits, (gradient[own] * world).to(logits.dtype))

    def _bound(self, scores: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
        """S and a subgradient. Shapes depend on the batch's size, and never on its labels."""
        alpha, beta = self.fpr_range
        negatives = (1 - positive).sum()
        low, high = alpha * negatives, beta * negatives
        places = min(len(scores), math.floor(beta * len(scores)) + 1)
        top, where = scores.masked_fill(positive > 0, -math.inf).topk(places)
        weights = (high - torch.arange(places, device=scores.device)).clamp(0, 1)

        def above(level: Tensor) -> Tensor:
            return torch.searchsorted(-top, -level).minimum(high.ceil().long())

        # How many negatives to put above each positive: the better of two candidates.
        depth = above(scores - 1).maximum(low.ceil().long())
        if alpha > 0:
            sums = nn.functional.pad(torch.where(weights > 0, weights * top, 0).cumsum(0), (1, 0))
            short = above(scores).minimum(low.floor().long())
            within = depth.minimum(high) * (1 - scores) - low + sums[depth]
            depth = torch.where(within > sums[short] - short * scores, depth, short)

        reached = depth.new_zeros(places + 1).scatter_add(0, depth, positive.long())
        outranked = positive.sum() - reached.cumsum(0)[:-1]
        gradient = (-positive * depth.minimum(high)).scatter_add(0, where, weights * outranked)
        loss = (positive * (depth.minimum(high) - low).clamp(min=0)).sum()
        pairs = positive.sum() * (high - low)
        scale = torch.where(pairs > 0, 1 / pairs, 0)
        return (loss + gradient.dot(scores)) * scale, gradient * scale


def _joined(rows: Tensor, world: int) -> tuple[Tensor, slice]:
    """Every rank's rows, and where this one's are. No sum can stand in for a ranking."""
    sizes = [rows.new_zeros(1, dtype=torch.long) for _ in range(world)]
    dist.all_gather(sizes, rows.new_full((1,), rows.shape[1], dtype=torch.long))
    ends = [0, *torch.cat(sizes).cumsum(0).tolist()]
    own, joined = slice(*ends[dist.get_rank() :][:2]), rows.new_zeros(2, ends[-1])
    joined[:, own] = rows
    return summed(joined, world), own
