"""Eq. (9), the paper's outer problem."""

from dataclasses import dataclass

from torch import Tensor

from wauc_fast.common.densities import KERNELS
from wauc_fast.losses.problems.base import OuterProblem


@dataclass(frozen=True, kw_only=True)
class WeightedAUC(OuterProblem):
    """One minus the true-positive rate times the negatives' density, both at the threshold."""

    bandwidth: float
    kernel: str
    sigmoid_slope: float
    in_kernels = True

    def positive(self, margin: Tensor, a: Tensor) -> Tensor:
        return (self.sigmoid_slope * margin).sigmoid()

    def negative(self, margin: Tensor, b: Tensor) -> Tensor:
        return KERNELS[self.kernel].density(margin / self.bandwidth) / self.bandwidth

    def value(self, of_positives: Tensor, of_negatives: Tensor) -> Tensor:
        return 1 - of_positives * of_negatives

    @property
    def steepness(self) -> float:
        return max(self.sigmoid_slope, KERNELS[self.kernel].steepness(self.bandwidth))

    def row_terms(self, margin: Tensor, price: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
        kernel = KERNELS[self.kernel]
        steep = margin * self.sigmoid_slope
        wide = margin * (1 / self.bandwidth)
        term = kernel.density(wide).mul_(1 / self.bandwidth).lerp(steep.sigmoid(), positive)
        # The derivatives of the two logarithms. In float32, 1 - sigmoid would lose its tail.
        of_rate = steep.neg_().sigmoid_().mul_(self.sigmoid_slope)
        of_density = kernel.log_slope(wide).mul_(1 / self.bandwidth)
        return term, of_density.lerp(of_rate, positive).mul_(term)

    def value_and_slopes(self, means: Tensor) -> tuple[Tensor, Tensor]:
        return 1 - means.prod(1, keepdim=True), means.flip(1).neg_()
