"""Eq. (6) with sigmoids for indicators: smooth and close to the cost, but not convex."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wauc_fast.common.arguments import as_positive_number
from wauc_fast.losses.problems.base import Formulas, InnerProblem
from wauc_fast.losses.problems.shapes import bell

if TYPE_CHECKING:
    import triton.language as tl
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Sigmoid(InnerProblem):
    """An inner problem: the cost, with sigmoids in place of indicators. It is not convex.

    The threshold t minimises a mean+ sigmoid(slope (t - s)) + b mean- sigmoid(slope (s - t)) over
    [0, 1], where a = c pi and b = (1 - c)(1 - pi).

    Args:
        slope: How steeply the sigmoids rise, for each unit of the score.

    >>> loss = WAUCLoss(0.9, prior=0.1, inner=Sigmoid(slope=10.0))
    """

    slope: float = 7.0
    domain = (0.0, 1.0)

    def __post_init__(self) -> None:
        as_positive_number(self.slope, "slope")

    @property
    def lipschitz(self) -> float:
        """A bound on the curvature: a sigmoid bends by at most 1 / (6 sqrt 3)."""
        return self.slope**2 / math.sqrt(108)

    @property
    def damping(self) -> float:
        return self.lipschitz / 3

    @property
    def steepness(self) -> float:
        return 2 * self.slope  # its curvature is already the sigmoid's second derivative

    def positive(self, margin: Tensor, a: Tensor) -> Tensor:
        return a * (-self.slope * margin).sigmoid()

    def negative(self, margin: Tensor, b: Tensor) -> Tensor:
        return b * (self.slope * margin).sigmoid()

    def row_slope(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        return self.slope * price * bell(self.slope * margin)

    def row_curvature(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        return (
            self.slope * self.row_slope(margin, price, positive) * (self.slope / 2 * margin).tanh()
        )

    def own_slope(self, threshold: Tensor) -> Tensor:
        return threshold.new_zeros(threshold.shape)

    own_curvature = own_slope

    @property
    def formulas(self) -> Formulas:
        return Formulas(_row_in_kernel, _own_in_kernel, (self.slope,))


def _row_in_kernel(margin: tl.tensor, price: tl.tensor, constants: tl.tensor) -> tl.tensor:
    beta = constants[0]
    slope = price * beta * bell(beta * margin)
    return slope, slope * beta * (2 * tl.sigmoid(beta * margin) - 1)


def _own_in_kernel(threshold: tl.tensor, constants: tl.tensor) -> tl.tensor:
    return 0 * threshold, 0 * threshold
