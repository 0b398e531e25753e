"""One step of `WAUCLoss` in plain torch, as pure functions.

Everything is a mean within a class, so a step makes a `table_of` some terms, and takes their
`class_sums`, one all-reduce, and their `class_means`. An inner step then moves the thresholds down
Eq. (12), whose terms are in `inner.py`. The outer step is Eq. (9) and its implicit term. An axis of
two classes has the negatives first.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, on_host_now
from wauc_fast.common.densities import Kernel
from wauc_fast.losses.histograms import REMEMBERED_ROWS, histograms_of, places_of
from wauc_fast.losses.inner import InnerProblem, bell

#: A class that a batch lacks is replaced by a running histogram of its scores, with this many bins.
#: Means stored as numbers would belong to thresholds that have since moved.
BINS = 65
#: How many pairs of a row and a cost a CPU thread works on at a time: few enough to stay in its
#: cache and to be small beside the finished table, and enough to be worth starting an operation.
LEAST_BLOCK, BLOCK = 2**14, 2**16


class Sample(NamedTuple):
    """A batch's rows, followed by the bins of both running histograms, which stand in for them."""

    #: (labels, rows, 1)
    scores: Tensor
    #: (labels, rows, 1): 1 or 0.
    positive: Tensor
    #: (labels, 4, rows): the weight as a negative, as a positive, and as a stand-in for each.
    members: Tensor
    #: (labels, 2, costs): of each class's mistake, signed as `inner.py` says.
    prices: Tensor


#: From the margin (score - threshold), the price and the class to some terms of the same shape.
Terms = Callable[[Tensor, Tensor, Tensor], list[Tensor]]


def scores_of(rows: Rows) -> Tensor:
    """(rows, labels). Adding 0 times the logit turns an infinite one into NaN."""
    return rows.logits.sigmoid().add(rows.logits, alpha=0)


def class_weights(rows: Rows) -> Tensor:
    """(labels, 2, rows): each row's weight as a negative and as a positive."""
    return torch.stack([each.T for each in rows.class_weights()], 1)


def sample_of(rows: Rows, weights: Tensor, histograms: Tensor, prices: Tensor) -> Sample:
    like, labels = rows.logits, len(prices)
    centres = torch.linspace(0, 1, BINS, dtype=like.dtype, device=like.device).expand(labels, -1)
    scores = torch.cat([scores_of(rows).T, centres, centres], 1)
    positive = torch.cat([rows.positive.T, torch.zeros_like(centres), torch.ones_like(centres)], 1)
    shares = histograms / histograms.sum(2, keepdim=True)
    members = like.new_zeros(labels, 4, scores.shape[1])
    members[:, :2, : -2 * BINS] = weights
    members[:, 2, -2 * BINS : -BINS], members[:, 3, -BINS:] = shares.unbind(1)
    return Sample(scores.unsqueeze(2), positive.unsqueeze(2), members, prices.to(dtype=like.dtype))


def table_of(terms: Terms, sample: Sample, thresholds: Tensor) -> Tensor:
    """(terms, labels, rows, costs): each term, for every row at every threshold."""
    level = thresholds.to(dtype=sample.scores.dtype).unsqueeze(1)
    (labels, rows, _), (alarm, miss) = sample.scores.shape, sample.prices.chunk(2, 1)

    def of_rows(scores: Tensor, positive: Tensor) -> list[Tensor]:
        return terms(scores - level, alarm.lerp(miss, positive), positive)

    pairs, parts = rows * level.numel(), 1
    if on_host_now(level):
        parts = round(pairs / min(max(pairs / 4, LEAST_BLOCK), BLOCK) / torch.get_num_threads())
    if parts <= 1:
        return torch.stack(of_rows(sample.scores, sample.positive))
    table, size = None, -(-rows // parts)
    for start in range(0, rows, size):
        own = slice(start, start + size)
        found = of_rows(sample.scores[:, own], sample.positive[:, own])
        if table is None:
            table = level.new_empty(len(found), labels, rows, level.shape[2])
        torch.stack(found, out=table[:, :, own])
    assert table is not None
    return table


def class_sums(table: Tensor, sample: Sample, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Each term's weighted sum over the batch, and its mean over the stand-ins.

    Both are (labels, terms, 2, costs).
    """
    sums = torch.stack([sample.members.bmm(term) for term in table.unbind()], 1)
    own, stand_ins = sums.to(dtype=dtype).chunk(2, 2)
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


def factors(
    margin: Tensor, positive: Tensor, kernel: Kernel, m: float, beta: float
) -> list[Tensor]:
    """Each row's factor in Eq. (9), and its derivative by the score.

    It is sigmoid(beta * margin) for a positive, and K(margin / m) / m for a negative.
    """
    caught, wide = torch.sigmoid(margin * beta), margin * (1 / m)
    # Masks that hold the constants save passes over the table.
    as_density, as_rate = (1 - positive) / m, beta * positive
    value = torch.addcmul(kernel.density(wide) * as_density, caught, positive)
    log_slope = torch.addcmul(as_rate, caught, as_rate, value=-1)
    return [value, value * log_slope.addcmul(kernel.log_slope(wide), as_density)]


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
    rows: Rows, slope: Tensor, curvature: Tensor, direct: Tensor, implicit: Tensor
) -> Tensor:
    """(rows, labels), from each row's factor `slope` and inner `curvature`: (labels, rows, costs).

    `direct` and `implicit` are for each unit of a row's weight: (labels, 2, costs).
    """
    direct, implicit = (each.to(dtype=slope.dtype) for each in (direct, implicit))
    by_score = direct.bmm(slope.mT) + implicit.bmm(curvature.mT)
    as_negative, as_positive = by_score[..., : -2 * BINS].permute(1, 2, 0)
    return rows.weighted(as_negative.lerp(as_positive, rows.positive)) * bell(rows.logits)
