"""The paper's inner problems, by their first two derivatives in the threshold.

Each is a mean over the positives, plus a mean over the negatives, plus a term in the threshold
alone. Rows enter only through `margin` = score - threshold, so the mixed derivative that the
implicit term needs is minus a row's curvature. `price` is a = c pi for a positive row and
-b = -(1 - c)(1 - pi) for a negative one.
"""

import math
from dataclasses import asdict
from typing import Any, Protocol

import torch
from torch import Tensor

from wauc_fast.settings import Penalized, Sigmoid, Softplus


class InnerProblem(Protocol):
    low: float
    high: float
    lipschitz: float
    #: The default for `WAUCLoss`. See docs/method.md for how it was chosen.
    damping: float

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor: ...

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor: ...

    def own_slope(self, threshold: Tensor) -> Tensor | float:
        """Of the term in the threshold alone."""

    def own_curvature(self, threshold: Tensor) -> Tensor | float: ...


def _tamed(x: Tensor) -> Tensor:
    """Stop a sigmoid's argument, in place, before it makes subnormal numbers, which are slow."""
    return x.clamp_(min=-300 if x.dtype == torch.float64 else -40)


def bell(x: Tensor) -> Tensor:
    """The sigmoid's derivative, accurate in both tails."""
    tail = _tamed(x.abs().neg_()).sigmoid_()
    return tail.addcmul_(tail, tail, value=-1)


class PenalizedProblem:
    """Eq. (12), with each P and N replaced by its minimiser."""

    low, high = 0.0, math.inf

    def __init__(self, settings: Penalized, dearest_miss: float) -> None:
        self.gap, self.bound = settings.gap_weight, settings.bound_weight
        self.kappa = settings.sharpness
        self.rho = self.gap if settings.reading == "appendix" else 1.0
        self.lipschitz = (self.bound + 2 * self.gap) * self.kappa / 4
        self.damping = self.lipschitz / 3
        self.least_share = math.exp(-self.kappa) / (1 + math.exp(-self.kappa))
        if self.bound <= self.rho + dearest_miss:
            raise ValueError(
                "Eq. (12) is unbounded below for scores near 1: it needs M > a + rho = "
                f"{self.rho + dearest_miss:.6g}, but bound_weight is {self.bound:g}."
            )

    def _pull(self, margin: Tensor, price: Tensor) -> tuple[Tensor, Tensor]:
        """z / M, and whether it is enough to lift P or N off zero. If not, 1/2 stands in."""
        share = price.add(margin, alpha=self.rho).div_(self.bound)
        lifted = share.clone().gt_(self.least_share)
        return share.mul_(lifted).add_(1 - lifted, alpha=0.5), lifted

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        share, lifted = self._pull(margin, price)
        indicator = share.div_(1 - share).log_().div_(self.kappa).add_(1).mul_(lifted)
        steps = _tamed(margin * self.kappa).sigmoid_()
        return indicator.mul_(self.rho).sub_(steps, alpha=self.gap)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        share, lifted = self._pull(margin, price)
        response = lifted.div_(share.mul_(1 - share))
        from_gap = bell(margin * self.kappa).mul_(self.gap * self.kappa)
        return from_gap.sub_(response, alpha=self.rho**2 / (self.kappa * self.bound))

    def own_slope(self, threshold: Tensor) -> Tensor:
        return self.bound * (self.kappa * (threshold - 1)).sigmoid()

    def own_curvature(self, threshold: Tensor) -> Tensor:
        return self.bound * self.kappa * bell(self.kappa * (threshold - 1))


class SoftplusProblem:
    low, high = -math.inf, math.inf
    damping = 0.0  # the ridge keeps the curvature positive

    def __init__(self, settings: Softplus) -> None:
        self.kappa, self.ridge = settings.sharpness, settings.ridge
        self.lipschitz = self.kappa / 4 + self.ridge

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        return (margin * price.sign()).mul_(-self.kappa).sigmoid_().mul_(price)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        return bell(margin * self.kappa).mul_(price.abs()).mul_(self.kappa)

    def own_slope(self, threshold: Tensor) -> Tensor:
        return self.ridge * (threshold - 0.5)

    def own_curvature(self, threshold: Tensor) -> float:
        return self.ridge


class SigmoidProblem:
    low, high = 0.0, 1.0

    def __init__(self, settings: Sigmoid) -> None:
        self.beta = settings.slope
        self.lipschitz = self.beta**2 / math.sqrt(108)
        self.damping = self.lipschitz / 3

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        return bell(margin * self.beta).mul_(price).mul_(self.beta)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        return self.slopes(margin, price).mul_((margin * (self.beta / 2)).tanh_()).mul_(self.beta)

    def own_slope(self, threshold: Tensor) -> float:
        return 0.0

    def own_curvature(self, threshold: Tensor) -> float:
        return 0.0


def inner_problem(settings: Any, dearest_miss: float) -> InnerProblem:
    """Settings are matched by name, so they may come from either package."""
    match type(settings).__name__:
        case "Penalized":
            return PenalizedProblem(Penalized(**asdict(settings)), dearest_miss)
        case "Softplus":
            return SoftplusProblem(Softplus(**asdict(settings)))
        case "Sigmoid":
            return SigmoidProblem(Sigmoid(**asdict(settings)))
    raise TypeError(f"inner must be Penalized(), Softplus() or Sigmoid(), not {settings!r}.")
