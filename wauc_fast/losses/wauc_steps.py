"""One step of `WAUCLoss` in plain torch.

Everything is a mean within a class. A `Sample` gives those means, from each row (`wauc_dense.py`)
or from a grid of scores (`wauc_grid.py`). An inner step moves the thresholds down Eq. (12), whose
terms are in `inner.py`. The outer step is Eq. (9) and its implicit term. An axis of two classes has
the negatives first.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arrays import Array
from wauc_fast.common.batches import Rows
from wauc_fast.common.densities import Kernel
from wauc_fast.losses.histograms import WINDOW_ROWS
from wauc_fast.losses.inner import InnerProblem

#: A class that a batch lacks is replaced by a running histogram of its scores, with this many bins.
#: Means stored as numbers would belong to thresholds that have since moved.
BINS = 65
#: Where a score of 1 lies among them: just short of the last, so that it has a bin above it.
LAST_PLACE = BINS - 1.0001


class Tables(NamedTuple):
    #: (labels, 2, costs): -(1 - c)(1 - pi) for a negative, and c pi for a positive.
    prices: Array
    #: (labels, costs): each cost's probability, which is 0 past the end of a shorter law.
    weights: Array
    #: For the grid: from (1, u, u^2, u^3), for a row u of the way through a cell, to its weights on
    #: the nodes at -1, 0, 1 and 2.
    lagrange: Array = torch.tensor(np.linalg.inv(np.vander([-1.0, 0, 1, 2], increasing=True)))


#: From the margin (score - threshold), the price and the class (1 or 0) to some terms. All three
#: broadcast against each other, with the costs last.
Terms = Callable[[Tensor, Tensor, Tensor], list[Tensor]]


class Sample(Protocol):
    """A batch, read once. Whatever its methods return is over all ranks."""

    def inner_means(self, terms: Terms, thresholds: Tensor) -> Tensor:
        """(labels, 2, costs): the mean of the one term in each class."""

    def census(self) -> tuple[Tensor, Tensor]:
        """After `inner_means`: the scores' (labels, 2, BINS) histograms, and each class's rows.

        The histograms hold a NaN if a logit or a weight is not finite.
        """

    def outer_means(self, terms: Terms, thresholds: Tensor) -> tuple[list[Tensor], Tensor, Any]:
        """Each term's (labels, 2, costs) means, each class's weight, and the terms' table."""

    def by_score(self, table: Any, direct: Tensor, implicit: Tensor) -> Tensor:
        """(rows, labels): each row's second term times `direct`, plus its third times `implicit`.

        Both are (labels, 2, costs), and the products are summed over the costs.
        """


def scores_of(rows: Rows) -> Tensor:
    """(rows, labels). Adding 0 times the logit turns an infinite one into NaN."""
    return rows.logits.sigmoid().add_(rows.logits, alpha=0)


def updated_histograms(histograms: Tensor, seen: Tensor, sizes: Tensor, steps: int) -> Tensor:
    """The running histograms after `steps` steps on a batch with (labels, 2) `sizes` rows."""
    kept = (sizes.unsqueeze(2) / -WINDOW_ROWS).exp()
    for _ in range(steps):
        histograms = seen.addcmul(histograms, kept)
    return histograms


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
    caught, wide = (margin * beta).sigmoid_(), margin * (1 / m)
    missed = (margin * -beta).sigmoid_()  # in float32, 1 - caught would lose its tail
    # Masks that hold the constants save passes over the table.
    as_density, as_rate = (1 - positive) / m, beta * positive
    value = torch.addcmul(kernel.density(wide) * as_density, caught, positive)
    log_slope = torch.addcmul(missed * as_rate, kernel.log_slope(wide), as_density)
    return [value, log_slope.mul_(value)]


def weighted_auc_loss(true_positive_rate: Tensor, density: Tensor, weights: Tensor) -> Tensor:
    """Eq. (9): one minus the mean over costs of TPR times the negatives' density.

    Both are taken at each cost's threshold. All three are (labels, costs); the result is (labels,).
    """
    return 1 - (weights * true_positive_rate * density).sum(1)


def damped_inverse(curvature: Tensor, damping: float) -> Tensor:
    """max(H, 0) / (H^2 + damping^2) for the diagonal Hessian H; without damping, 1 / H."""
    if damping:
        return curvature.clamp(min=0) / (curvature**2 + damping**2)
    return torch.where(curvature != 0, curvature.reciprocal(), 0)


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
    direct = -weights.unsqueeze(1) * mean.flip(1)  # each class's factor meets the other's mean
    by_threshold = -(direct * mean_slope).sum(1)
    return direct, (by_threshold * inverse).unsqueeze(1)
