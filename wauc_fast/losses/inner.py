"""The paper's inner problems, by their first two derivatives in the threshold.

Each is a mean over the positives, plus a mean over the negatives, plus a term in the threshold
alone. Rows enter only through `margin` = score - threshold, so the mixed derivative that the
implicit term needs is minus a row's curvature. `price` is a = c pi for a positive row and
-b = -(1 - c)(1 - pi) for a negative one. Both are (labels, rows, costs), as is each result.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from wauc_fast.losses.inner_constants import (
    ConvexPenalized,
    Penalized,
    Sigmoid,
    Softplus,
    own_settings,
)

#: How the kernels tell the problems apart.
PENALIZED, SOFTPLUS, SIGMOID = range(3)


class InnerProblem(Protocol):
    low: float
    high: float
    lipschitz: float
    #: The default for `WAUCLoss`: 0 if the problem is convex.
    damping: float
    convex: bool

    @property
    def steepness(self) -> float:
        """Each derivative of a row's terms is at most this many times the last, but at a kink."""

    def for_kernels(self) -> dict[str, Any]:
        """Its fields of a `WAUCPlan`."""

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor: ...

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor: ...

    def own_slope(self, threshold: Tensor) -> Tensor | float:
        """Of the term in the threshold alone."""

    def own_curvature(self, threshold: Tensor) -> Tensor | float: ...


def sigmoid(x: Tensor) -> Tensor:
    """It stops short of subnormal numbers, which are slow."""
    return x.clamp(min=-300 if x.dtype == torch.float64 else -40).sigmoid_()


def bell(x: Tensor) -> Tensor:
    """The sigmoid's derivative s (1 - s), from the smaller of the two: accurate in both tails."""
    tail = sigmoid(x.abs().neg_())
    return torch.addcmul(tail, tail, tail, value=-1)


class PenalizedProblem:
    """Eq. (12), with each P and N replaced by its minimiser.

    With z = price + rho * margin, that minimiser is max(0, 1 + logit(z / M) / kappa). What is left
    of a row's term has the slope rho * minimiser - M' sigmoid(kappa * margin).
    """

    low, high = 0.0, math.inf
    convex, steepness = False, math.inf

    def __init__(self, settings: Penalized | ConvexPenalized, dearest_miss: float) -> None:
        self.gap, self.bound = float(settings.gap_weight), float(settings.bound_weight)
        self.kappa = float(settings.sharpness)
        self.rho = self.gap if settings.reading == "appendix" else 1.0
        self.lipschitz = (self.bound + 2 * self.gap) * self.kappa / 4
        self.convex = isinstance(settings, ConvexPenalized)
        self.damping = 0.0 if self.convex else self.lipschitz / 3
        #: The z / M above which P or N leaves zero.
        self.least_share = math.exp(-self.kappa) / (1 + math.exp(-self.kappa))
        if self.bound <= self.rho + dearest_miss:
            raise ValueError(
                "Eq. (12) is unbounded below for scores near 1: it needs M > a + rho = "
                f"{self.rho + dearest_miss:.6g}, but bound_weight is {self.bound:g}."
            )
        # logit(z / M) has a pole on either side. Its fourth derivative is 24 / distance^4 of it.
        to_pole = min(self.bound * self.least_share, self.bound - self.rho - dearest_miss)
        if self.convex:
            self.steepness = max(self.kappa, 4 * self.rho / to_pole)

    def for_kernels(self) -> dict[str, Any]:
        weights = {"gap_weight": self.gap, "bound_weight": self.bound, "coupling": self.rho}
        return {"inner": PENALIZED, "sharpness": self.kappa, **weights}

    def kinks(self, price: Tensor) -> Tensor:
        """The margin at which a row's P or N leaves zero."""
        return (self.bound * self.least_share - price) / self.rho

    def _share(self, margin: Tensor, price: Tensor) -> Tensor:
        return torch.add(price, margin, alpha=self.rho).mul_(1 / self.bound)

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        share = self._share(margin, price).clamp(min=self.least_share)
        minus_logit = share.reciprocal_().sub_(1).log_()
        minus_minimiser = minus_logit.clamp(max=self.kappa).sub_(self.kappa)  # times kappa
        from_gap = sigmoid(self.kappa * margin).mul_(-self.gap)
        return from_gap.sub(minus_minimiser, alpha=self.rho / self.kappa)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        # Where the minimiser rests at zero it does not respond: 1 / inf is 0.
        share = torch.threshold(self._share(margin, price), self.least_share, math.inf)
        from_gap = bell(self.kappa * margin).mul_(self.gap * self.kappa)
        response = margin.new_full((), self.rho**2 / (self.kappa * self.bound))
        return torch.addcdiv(from_gap, response, (share - 1).mul_(share))

    def own_slope(self, threshold: Tensor) -> Tensor:
        return self.bound * (self.kappa * (threshold - 1)).sigmoid()

    def own_curvature(self, threshold: Tensor) -> Tensor:
        return self.bound * self.kappa * bell(self.kappa * (threshold - 1))


class SoftplusProblem:
    low, high = -math.inf, math.inf
    convex, damping = True, 0.0  # the ridge keeps the curvature positive

    def __init__(self, settings: Softplus) -> None:
        self.kappa, self.ridge = float(settings.sharpness), float(settings.ridge)
        self.lipschitz = self.kappa / 4 + self.ridge

    @property
    def steepness(self) -> float:
        return self.kappa

    def for_kernels(self) -> dict[str, Any]:
        return {"inner": SOFTPLUS, "sharpness": self.kappa, "ridge": self.ridge}

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        return (margin * (price.sign() * -self.kappa)).sigmoid_().mul_(price)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        return self.kappa * price.abs() * bell(self.kappa * margin)

    def own_slope(self, threshold: Tensor) -> Tensor:
        return self.ridge * (threshold - 0.5)

    def own_curvature(self, threshold: Tensor) -> float:
        return self.ridge


class SigmoidProblem:
    low, high, convex = 0.0, 1.0, False

    def __init__(self, settings: Sigmoid) -> None:
        self.beta = float(settings.slope)
        self.lipschitz = self.beta**2 / math.sqrt(108)
        self.damping = self.lipschitz / 3

    @property
    def steepness(self) -> float:
        return 2 * self.beta  # its curvature is already the sigmoid's second derivative

    def for_kernels(self) -> dict[str, Any]:
        return {"inner": SIGMOID, "inner_slope": self.beta}

    def slopes(self, margin: Tensor, price: Tensor) -> Tensor:
        return self.beta * price * bell(self.beta * margin)

    def curvatures(self, margin: Tensor, price: Tensor) -> Tensor:
        return self.beta * self.slopes(margin, price) * (self.beta / 2 * margin).tanh()

    def own_slope(self, threshold: Tensor) -> float:
        return 0.0

    def own_curvature(self, threshold: Tensor) -> float:
        return 0.0


def inner_problem(given: Any, dearest_miss: float) -> InnerProblem:
    settings = own_settings(given)
    if isinstance(settings, Penalized | ConvexPenalized):
        return PenalizedProblem(settings, dearest_miss)
    return SoftplusProblem(settings) if isinstance(settings, Softplus) else SigmoidProblem(settings)
