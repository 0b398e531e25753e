"""What the steps of `ThresholdLoss` share in plain torch.

Everything is a mean within a class. A `Sample` gives those means, from each row (`dense.py`) or
from a grid of scores (`grid.py`). An axis of two classes has the negatives first. Thresholds, and
whatever else there is one of for each cost, are (labels, 1, costs).
"""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, inverse_or_zero
from wauc_fast.losses.histograms import WINDOW_ROWS
from wauc_fast.losses.problems.base import OuterProblem


class Means(NamedTuple):
    #: (labels, 2, costs): of each class's outer term, and of its derivative by the score.
    term: Tensor
    slope: Tensor
    #: Of the rows' inner curvatures, added over the two classes.
    curvature: Tensor


class Sample(Protocol):
    """A batch, read once for an inner problem. Whatever its methods return is over all ranks."""

    def inner_slope(self, thresholds: Tensor) -> Tensor:
        """The means of the rows' inner slopes, added over the two classes."""

    def census(self) -> tuple[Tensor, Tensor]:
        """After `inner_slope`: the (labels, 2, BINS) histograms, and the (labels, 2, 1) rows.

        The histograms hold a NaN if a logit or a weight is not finite.
        """

    def outer_means(self, outer: OuterProblem, thresholds: Tensor) -> Means: ...

    def by_score(self, direct: Tensor, implicit: Tensor) -> Tensor:
        """After `outer_means`: the (rows, labels) gradient, for each unit of a row's weight.

        It is what a row adds to `Means.slope` times `direct`, plus what it adds to
        `Means.curvature` times `implicit`, summed over the costs.
        """


def scores_of(rows: Rows) -> Tensor:
    """(rows, labels). Adding 0 times the logit turns an infinite one into NaN."""
    return rows.logits.sigmoid().add_(rows.logits, alpha=0)


def updated_histograms(histograms: Tensor, seen: Tensor, sizes: Tensor, steps: int) -> Tensor:
    """The running histograms after `steps` steps on a batch with `sizes` rows in each class."""
    kept = (sizes * (-1 / WINDOW_ROWS)).exp_()
    for _ in range(steps):
        histograms = seen.addcmul(histograms, kept)
    return histograms


def damped_inverse(curvature: Tensor, damping: float) -> Tensor:
    """max(H, 0) / (H^2 + damping^2) for the diagonal Hessian H; without damping, 1 / H."""
    if damping:
        return curvature.clamp(min=0) / (curvature**2 + damping**2)
    return inverse_or_zero(curvature)


def neumann_inverse(
    curvatures: Iterable[Tensor], like: Tensor, terms: int, lipschitz: float, *, drawn: bool
) -> Tensor:
    """(N / L) prod (1 - H_n / L) over `curvatures` if `drawn`; otherwise its mean over draws."""
    product = total = torch.ones_like(like)
    for curvature in curvatures:
        product = product * (1 - curvature / lipschitz)
        total = total + product
    return (terms * product if drawn else total) / lipschitz


def polynomials_at(coefficients: Tensor, index: Tensor, x: Tensor) -> Tensor:
    """Each `x` in its own polynomial, by Horner's rule. Column `index` holds it, lowest first."""
    *lower, top = coefficients.to(dtype=x.dtype).unbind()
    value = top.index_select(0, index)
    for coefficient in reversed(lower):
        value = coefficient.index_select(0, index).addcmul(value, x)
    return value
