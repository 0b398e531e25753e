"""The tight bound of SVMpAUC-tight, as a loss on a batch of scores."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_fpr_range
from wauc_fast.common.batches import (
    as_batch,
    as_integer,
    on_host_now,
    only_where,
    read_rows,
    shaped_like,
)
from wauc_fast.common.ranks import summed, world_size
from wauc_fast.losses.gradient import with_gradient
from wauc_fast.losses.state import wide_dtype
from wauc_fast.losses.targets import check_first_batch


class PartialAUCLoss(nn.Module):
    """A convex upper bound on one minus the batch's normalised AUC within `fpr_range`.

    It has no state, and is zero on a batch that lacks a class. It ranks only within a batch, which
    should hold several negatives inside the range. With `distributed`, ranks train as one batch.

    Every element of the logits is a row, unless axis `label_dim` holds labels: then the loss is
    their mean. A target that is NaN or `ignore_index` is left out.

    It is the tight bound of the SVMpAUC paper, with a hinge on the logits' differences.

    >>> loss, target = PartialAUCLoss((0.0, 0.5)), torch.tensor([0, 0, 1])
    >>> loss(torch.tensor([-2.0, 0.0, 0.25]), target).item()  # 1 - (0.25 - 0)
    0.75
    """

    def __init__(
        self,
        fpr_range: tuple[float, float],
        *,
        distributed: bool = True,
        ignore_index: int = -100,
        label_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.fpr_range, self.distributed = as_fpr_range(fpr_range), distributed
        self.ignore_index = as_integer(ignore_index, "ignore_index")
        self.label_dim = None if label_dim is None else as_integer(label_dim, "label_dim")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.PARTIAL_AUC_LOSS | state)

    def extra_repr(self) -> str:
        return f"fpr_range={self.fpr_range}, label_dim={self.label_dim}"

    @property
    def label_axis(self) -> int | None:
        """The axis of the logits that holds the labels, or None if there is one label."""
        return self.label_dim

    def forward(self, logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """The loss. `target` has the logits' shape, and `weight` broadcasts against it."""
        batch = as_batch(logits, target, weight, self.label_dim)
        check_first_batch(self, batch)
        rows, wide = read_rows(batch, self.ignore_index), wide_dtype(logits.device)
        table = [
            each.T.contiguous().to(dtype=wide) for each in (rows.logits, *rows.class_weights())
        ]
        world = world_size(self.distributed and self.training)
        if world > 1:
            table, own = _joined(torch.stack(table), world)
        scores, negatives, positives = table
        value, gradient = tight_bound(
            scores, negatives, positives, *self.fpr_range, counted=weight is None
        )
        if world > 1:
            gradient = gradient[:, own] * world  # DistributedDataParallel will divide it by `world`
        gradient = shaped_like(logits, gradient.T.to(dtype=rows.logits.dtype), self.label_dim)
        return with_gradient(value, logits, gradient)


def tight_bound(
    scores: Tensor,
    negatives: Tensor,
    positives: Tensor,
    alpha: float,
    beta: float,
    *,
    counted: bool,
) -> tuple[Tensor, Tensor]:
    """The surrogate S, averaged over the labels, and a subgradient.

    The scores, each row's weight in each class, and the subgradient are (labels, rows). If
    `counted`, every weight is 0 or 1. Each positive is put below as many of the top negatives as
    costs it most: that is its `depth`.
    """
    mass = negatives.sum(1, keepdim=True)
    top, where, above = _top_negatives(scores, negatives, beta, beta * mass, counted)
    inside, rising = above.diff(), -top

    # Within the range a negative costs a positive a margin of 1, and before it nothing.
    depth = torch.searchsorted(rising, 1 - scores)
    if alpha > 0:
        low = alpha * mass
        last = top.shape[1]  # a search for NaN, which a bad weight gives, would go past it
        depth = depth.maximum(torch.searchsorted(above, low)).clamp(max=last)
        short = torch.searchsorted(rising, -scores)
        short = short.minimum(torch.searchsorted(above, low, right=True) - 1).clamp(0, last)
        sums = _running_sums(only_where(inside, inside * top), counted=False)
        deep_cost = sums.gather(1, depth) + above.gather(1, depth) * (1 - scores) - low
        short_cost = sums.gather(1, short) - above.gather(1, short) * scores
        depth = torch.where(deep_cost > short_cost, depth, short)

    outranking = above.gather(1, depth)
    outranked = _weight_deeper_than(top.shape[1], depth, positives, counted)
    gradient = torch.zeros_like(scores).scatter_(1, where, inside * outranked)
    gradient = gradient.addcmul(positives, outranking, value=-1)
    margins = positives * (outranking if alpha == 0 else (outranking - low).relu())
    pairs = positives.sum(1, keepdim=True) * mass * ((beta - alpha) * len(scores))
    scale = only_where(pairs, pairs.reciprocal())
    return (margins.addcmul(gradient, scores) * scale).sum(), gradient * scale


def _running_sums(values: Tensor, counted: bool) -> Tensor:
    """From 0 to the total. Those of integers are repeatable on CUDA, and others need not be."""
    exact = counted and not values.is_cpu
    sums = values.long().cumsum(1).to(values.dtype) if exact else values.cumsum(1)
    return torch.constant_pad_nd(sums, (1, 0))


def _top_negatives(
    scores: Tensor, negatives: Tensor, beta: float, high: Tensor, counted: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The top scores, their rows, and the weight above each place, which stops at `high`."""
    candidates, rows = scores.masked_fill(negatives == 0, -math.inf), scores.shape[1]

    def first(places: int) -> tuple[Tensor, Tensor, Tensor]:
        top, where = candidates.topk(min(places, rows))
        return top, where, _running_sums(negatives.gather(1, where), counted).minimum(high)

    if counted:
        return first(math.floor(beta * rows) + 1)
    # Any number of light rows may be in the range. Usually few are, which a CPU can see at once.
    if on_host_now(scores):
        found = first(math.floor(1.25 * beta * rows) + 16)
        if torch.equal(found[2][:, -1:], high):
            return found
    return first(rows)


def _weight_deeper_than(places: int, depth: Tensor, weight: Tensor, counted: bool) -> Tensor:
    """(labels, places): for each place, the weight of the rows whose depth is beyond it."""
    labels = len(depth)
    if on_host_now(depth):
        slots = depth
        if labels > 1:
            slots = depth + torch.arange(0, labels * (places + 1), places + 1)[:, None]
        at_depth = slots.flatten().bincount(weight.flatten(), labels * (places + 1))
        reached = at_depth.to(weight.dtype).view(labels, -1).cumsum(1)
        return reached[:, -1:] - reached[:, :-1]
    # Most rows share a few depths. A GPU would add them up one by one, and sorts far faster.
    rising, order = depth.int().sort()
    reached = _running_sums(weight.gather(1, order), counted)
    every = torch.arange(places, dtype=rising.dtype, device=depth.device).repeat(labels, 1)
    return reached[:, -1:] - reached.gather(1, torch.searchsorted(rising, every, right=True))


def _joined(table: Tensor, world: int) -> tuple[list[Tensor], slice]:
    """Every rank's rows, and where this one's are. No sum can stand in for a ranking."""
    sizes = [table.new_zeros(1, dtype=torch.long) for _ in range(world)]
    dist.all_gather(sizes, table.new_full((1,), table.shape[2], dtype=torch.long))
    ends = [0, *torch.cat(sizes).cumsum(0).tolist()]
    own, joined = slice(*ends[dist.get_rank() :][:2]), table.new_zeros(*table.shape[:2], ends[-1])
    joined[..., own] = table
    return list(summed(world, joined)[0]), own
