"""A strongly convex inner problem whose thresholds follow the cost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from wauc_fast.common.arguments import as_positive_number
from wauc_fast.losses.problems.base import Formulas, InnerProblem
from wauc_fast.losses.problems.shapes import bell, softplus

if TYPE_CHECKING:
    import triton.language as tl
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Softplus(InnerProblem):
    """A strongly convex inner problem: softplus hinges, and a ridge about 1/2.

    The threshold t minimises a mean+ psi(t - s) + b mean- psi(s - t) + (ridge / 2)(t - 1/2)^2,
    where psi(x) = ln(1 + exp(sharpness x)) / sharpness, a = c pi and b = (1 - c)(1 - pi).

    Args:
        sharpness: How sharply psi bends.
        ridge: The weight of the pull toward 1/2, which is the least that the curvature can be.

    >>> loss = WAUCLoss(0.9, prior=0.1, inner=Softplus())
    """

    sharpness: float = 6.0
    ridge: float = 0.1
    convex = True

    def __post_init__(self) -> None:
        as_positive_number(self.sharpness, "sharpness")
        as_positive_number(self.ridge, "ridge")

    @property
    def lipschitz(self) -> float:
        """A bound on the curvature, since a + b <= 1."""
        return self.sharpness / 4 + self.ridge

    @property
    def steepness(self) -> float:
        return self.sharpness

    def positive(self, margin: Tensor, a: Tensor) -> Tensor:
        return a * softplus(-margin, self.sharpness)

    def negative(self, margin: Tensor, b: Tensor) -> Tensor:
        return b * softplus(margin, self.sharpness)

    def own(self, threshold: Tensor) -> Tensor:
        return self.ridge / 2 * (threshold - 0.5) ** 2

    def row_slope(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        wrong_way = self.sharpness - 2 * self.sharpness * positive
        return (margin * wrong_way).sigmoid_().mul_(price)

    def row_curvature(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        return self.sharpness * price.abs() * bell(self.sharpness * margin)

    def own_slope(self, threshold: Tensor) -> Tensor:
        return self.ridge * (threshold - 0.5)

    def own_curvature(self, threshold: Tensor) -> Tensor:
        return threshold.new_full(threshold.shape, self.ridge)

    @property
    def formulas(self) -> Formulas:
        return Formulas(_row_in_kernel, _own_in_kernel, (self.sharpness, self.ridge))


def _row_in_kernel(margin: tl.tensor, price: tl.tensor, constants: tl.tensor) -> tl.tensor:
    sharpness, _ = constants
    slope = price * tl.sigmoid(tl.where(price > 0, -sharpness, sharpness) * margin)
    return slope, tl.abs(price) * sharpness * bell(sharpness * margin)


def _own_in_kernel(threshold: tl.tensor, constants: tl.tensor) -> tl.tensor:
    _, ridge = constants
    return ridge * (threshold - 0.5), ridge + 0 * threshold
