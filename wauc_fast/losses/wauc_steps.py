"""One step of `WAUCLoss` in plain torch, as pure functions.

Everything is a mean within a class, so a step takes `class_sums` of some terms, one all-reduce, and
`class_means`. An inner step then moves the thresholds down Eq. (12), whose terms are in `inner.py`.
The outer step is Eq. (9) and its implicit term. An axis of two classes has the negatives first.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, on_host_now
from wauc_fast.kernels import Kernel
from wauc_fast.losses.histograms import REMEMBERED_ROWS, histograms_of, places_of
from wauc_fast.losses.inner import InnerProblem, bell

#: A class that a batch lacks is replaced by a running histogram of its scores, with this many bins.
#: Means stored as numbers would belong to thresholds that have since moved.
BINS = 65
#: Each CPU thread works on this many pairs of a row and a cost at a time, which stay in its cache.
BLOCK = 2**16


class Block(NamedTuple):
    """Some of the batch's rows, or of the bins that stand in for them."""

    #: (labels, rows, 1)
    scores: Tensor
    #: (labels, rows, 1): 1 or 0.
    positive: Tensor
    #: (labels, rows, costs): of this row's mistake, signed as `inner.py` says.
    price: Tensor
    #: (labels, 4, rows): the weight as a negative, as a positive, and as a stand-in for each.
    members: Tensor


class Factors(NamedTuple):
    """Each row's factor in Eq. (9), and its derivative by the score: (labels, rows, costs)."""

    value: Tensor
    slope: Tensor


def scores_of(rows: Rows) -> Tensor:
    """(rows, labels). Adding 0 times the logit turns an infinite one into NaN."""
    return rows.logits.sigmoid().add(rows.logits, alpha=0)


def class_weights(rows: Rows) -> Tensor:
    """(labels, 2, rows): each row's weight as a negative and as a positive."""
    return torch.stack([each.T for each in rows.class_weights()], 1)


def blocks_of(rows: Rows, weights: Tensor, histograms: Tensor, prices: Tensor) -> list[Block]:
    """The batch's rows, followed by the bins of both running histograms."""
    (labels, _, costs), like = prices.shape, rows.logits
    centres = torch.linspace(0, 1, BINS, dtype=like.dtype, device=like.device).expand(labels, -1)
    scores = torch.cat([scores_of(rows).T, centres, centres], 1)[..., None]
    positive = torch.cat([rows.positive.T, 0 * centres, torch.ones_like(centres)], 1)[..., None]
    shares = histograms / histograms.sum(2, keepdim=True)
    members = like.new_zeros(labels, 4, scores.shape[1])
    members[:, :2, : -2 * BINS] = weights
    members[:, 2, -2 * BINS : -BINS], members[:, 3, -BINS:] = shares.unbind(1)

    parts = 1
    if on_host_now(like):
        parts = max(1, round(scores.numel() * costs / (BLOCK * torch.get_num_threads())))
    alarm, miss = prices.to(like.dtype).chunk(2, 1)
    split = scores.chunk(parts, 1), positive.chunk(parts, 1), members.chunk(parts, 2)
    return [Block(s, p, alarm.lerp(miss, p), m) for s, p, m in zip(*split, strict=True)]


def margins(blocks: list[Block], thresholds: Tensor) -> Iterator[tuple[Block, Tensor]]:
    """Each block, with its scores minus the thresholds: (labels, rows, costs)."""
    level = thresholds.to(blocks[0].scores.dtype)[:, None]
    for block in blocks:
        yield block, block.scores - level


def class_sums(
    terms: Iterable[tuple[Block, list[Tensor]]], dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Each term's weighted sum over the batch, and its mean over the stand-ins.

    Both are (labels, terms, 2, costs).
    """
    first, *rest = (
        torch.stack([block.members.bmm(term) for term in each], 1).to(dtype)
        for block, each in terms
    )
    own, stand_ins = sum(rest, first).chunk(2, 2)
    return own, stand_ins


def class_means(sums: Tensor, mass: Tensor, stand_ins: Tensor) -> Tensor:
    """(labels, terms, 2, costs), where `mass` is each class's weight, (labels, 2)."""
    mass = mass[:, None, :, None]
    return torch.where(mass == 0, stand_ins, sums / mass)


def score_histograms(rows: Rows, dtype: torch.dtype) -> Tensor:
    """(labels, 2, BINS). It holds a NaN if a logit or a weight is not finite."""
    position = scores_of(rows).to(dtype) * (BINS - 1.0001)
    return histograms_of(places_of(position, rows.positive, BINS), rows.weight, dtype)


def remembered(histograms: Tensor, seen: Tensor, sizes: Tensor) -> Tensor:
    """The running histograms after a batch with `sizes` rows in each class, (labels, 2)."""
    return seen + histograms * (sizes[..., None] / -REMEMBERED_ROWS).exp()


def descended(
    thresholds: Tensor, mean_slopes: Tensor, problem: InnerProblem, step_size: float
) -> Tensor:
    """One projected gradient step on Eq. (12), or its stand-in, for each (label, cost).

    `mean_slopes` is (labels, 2, costs).
    """
    slope = mean_slopes.sum(1) + problem.own_slope(thresholds)
    return thresholds.sub(slope, alpha=step_size).clamp(problem.low, problem.high)


def factors(margin: Tensor, positive: Tensor, kernel: Kernel, m: float, beta: float) -> Factors:
    """In Eq. (9): sigmoid(beta * margin) for a positive, and K(margin / m) / m for a negative."""
    caught, wide = torch.sigmoid(margin * beta), margin * (1 / m)
    caught_slope = beta * caught.addcmul(caught, caught, value=-1)
    density = kernel.density(wide) * (1 / m)
    density_slope = density * kernel.log_slope(wide) * (1 / m)
    return Factors(density.lerp(caught, positive), density_slope.lerp(caught_slope, positive))


def weighted_auc_loss(true_positive_rate: Tensor, density: Tensor, weights: Tensor) -> Tensor:
    """Eq. (9): one minus the mean over costs of TPR times the negatives' density.

    Both are taken at each cost's threshold. All three are (labels, costs); the result is (labels,).
    """
    return 1 - (weights * true_positive_rate * density).sum(1)


def damped_inverse(curvature: Tensor, damping: float) -> Tensor:
    """max(H, 0) / (H^2 + damping^2) for the diagonal Hessian H; without damping, 1 / H."""
    if damping:
        return curvature.clamp(min=0) / (curvature**2 + damping**2)
    return torch.where(curvature != 0, 1 / curvature, 0)


def neumann_inverse(
    curvatures: Iterable[Tensor], like: Tensor, terms: int, lipschitz: float, *, drawn: bool
) -> Tensor:
    """(N / L) prod (1 - H_n / L) over `curvatures` if `drawn`; otherwise its mean over draws."""
    product, total = torch.ones_like(like), torch.ones_like(like)
    for curvature in curvatures:
        product = product * (1 - curvature / lipschitz)
        total = total + product
    return (terms * product if drawn else total) / lipschitz


def hypergradient_weights(
    mean: Tensor, mean_slope: Tensor, weights: Tensor, inverse: Tensor
) -> tuple[Tensor, Tensor]:
    """What Eq. (9) gains per unit of a class's mean factor, and of its mean inner curvature.

    The first is the direct term. The second is the implicit one: a score moves each threshold by
    its row's curvature times `inverse`, (labels, costs). The means are (labels, 2, costs).
    """
    direct = -weights[:, None] * mean.flip(1)  # each class's factor meets the other's mean
    by_threshold = -(direct * mean_slope).sum(1)
    return direct, (by_threshold * inverse)[:, None]


def gradient_by_logit(
    rows: Rows, terms: list[tuple[Block, list[Tensor]]], direct: Tensor, implicit: Tensor
) -> Tensor:
    """(rows, labels). `direct` and `implicit` are per unit of weight: (labels, 2, costs)."""
    direct, implicit = (each.to(rows.logits.dtype) for each in (direct, implicit))
    parts = [
        direct.bmm(slope.mT) + implicit.bmm(curvature.mT) for _, (_, slope, curvature) in terms
    ]
    as_negative, as_positive = torch.cat(parts, 2)[..., : -2 * BINS].permute(1, 2, 0)
    return rows.weighted(as_negative.lerp(as_positive, rows.positive)) * bell(rows.logits)
