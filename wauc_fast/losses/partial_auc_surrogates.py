"""The two surrogates of `PartialAUCLoss`.

Each takes the logits and each row's weight in each class, all (labels, rows). If `counted`, every
weight is 0 or 1. It returns the labels' mean, and the (labels, rows) gradient.
"""

import math

import torch
from torch import Tensor

from wauc_fast.common.batches import inverse_or_zero, on_host_now, only_where

#: What a row far from the range weighs in the focused surrogate, where one inside weighs up to 1.
FLOOR = 0.05
#: A negative that reaches into the range by less than this share of an end is outside it. Otherwise
#: rounding would decide where an end falls exactly between two negatives.
SLACK = 1e-6


def focused_entropy(
    scores: Tensor,
    negatives: Tensor,
    positives: Tensor,
    alpha: float,
    beta: float,
    *,
    counted: bool,
) -> tuple[Tensor, Tensor]:
    """Cross-entropy, weighted by a soft indicator that a row's score lies within the range.

    The weight is held fixed, and each class has half of it, as in a ranking of pairs. So the true
    log-odds plus a constant minimise the loss, and nothing is gained by a tie.
    """
    focus = torch.ones_like(scores)
    mass = negatives.sum(1, keepdim=True)
    if scores.shape[1]:
        top, _, above = _top_negatives(scores, negatives, beta, beta * mass, counted)

        def score_at(rate: float) -> Tensor:
            place = (above[:, 1:] < rate * mass).sum(1, keepdim=True)
            return top.gather(1, place.clamp(max=top.shape[1] - 1))

        # With no negative the range starts at -inf, and every row weighs the same.
        focus = (scores - score_at(beta * (1 - SLACK))).sigmoid_()
        if alpha > 0:
            focus *= (score_at(min(alpha * (1 + SLACK), beta)) - scores).sigmoid_()
    weights = (focus + FLOOR) * torch.stack([negatives, positives])
    totals = weights.sum(2, keepdim=True) * (2 * len(scores))
    shares = (weights * inverse_or_zero(totals)).sum(0)
    wrong_way = (negatives - positives).sign()
    margins = wrong_way * scores
    # Adding 0 times the logit turns an infinite one into NaN, even if it is on the right side.
    shares = shares.add(scores, alpha=0)
    value = (shares * -torch.nn.functional.logsigmoid(-margins)).sum()
    return value, shares * wrong_way * margins.sigmoid()


def tight_bound(
    scores: Tensor,
    negatives: Tensor,
    positives: Tensor,
    alpha: float,
    beta: float,
    *,
    counted: bool,
) -> tuple[Tensor, Tensor]:
    """The surrogate S of SVMpAUC-tight, and a subgradient.

    Each positive is put below as many of the top negatives as costs it most: that is its `depth`.
    """
    mass = negatives.sum(1, keepdim=True)
    top, where, above = _top_negatives(scores, negatives, beta, beta * mass, counted)
    inside = above.diff()
    rising = -top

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


SURROGATES = {"focused": focused_entropy, "tight": tight_bound}


def _running_sums(values: Tensor, counted: bool) -> Tensor:
    """From 0 to the total. Those of integers are repeatable on CUDA, and others need not be."""
    exact = counted and not values.is_cpu
    sums = values.long().cumsum(1).to(values.dtype) if exact else values.cumsum(1)
    return torch.constant_pad_nd(sums, (1, 0))


def _top_negatives(
    scores: Tensor, negatives: Tensor, beta: float, high: Tensor, counted: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The top scores, their rows, and the weight above each place, which stops at `high`."""
    candidates = scores.masked_fill(negatives == 0, -math.inf)
    rows = scores.shape[1]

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
