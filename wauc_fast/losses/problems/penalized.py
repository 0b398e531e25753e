"""Eq. (12), the paper's inner problem, with each P and N replaced by its minimiser.

With u the margin and z = price + rho u, a row's P or N minimises M psi(p - 1) - z p over p >= 0.
That gives max(0, 1 + logit(z / M) / kappa). What is left of the row's term has the slope
rho p - M' sigmoid(kappa u), which has a kink where p leaves zero.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from wauc_fast.common.arguments import as_choice, as_positive_number
from wauc_fast.losses.problems.base import Formulas, InnerProblem, Kink
from wauc_fast.losses.problems.shapes import bell, sigmoid_, softplus

if TYPE_CHECKING:
    import triton.language as tl
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class _Equation12(InnerProblem):
    gap_weight: float
    bound_weight: float
    sharpness: float
    reading: ClassVar[str] = "appendix"
    domain = (0.0, math.inf)

    def __post_init__(self) -> None:
        for name in "gap_weight", "bound_weight", "sharpness":
            as_positive_number(getattr(self, name), name)
        as_choice(self.reading, "reading", ("appendix", "literal"))

    @property
    def lipschitz(self) -> float:
        """A bound on the curvature."""
        return (self.bound_weight + 2 * self.gap_weight) * self.sharpness / 4

    @property
    def _rho(self) -> float:
        return self.gap_weight if self.reading == "appendix" else 1.0

    @property
    def _least_share(self) -> float:
        """The z / M above which P or N leaves zero."""
        return math.exp(-self.sharpness) / (1 + math.exp(-self.sharpness))

    def require_constants(self, dearest_miss: float = 0.0) -> None:
        super().require_constants()
        if self.bound_weight <= self._rho + dearest_miss:
            raise ValueError(
                "Eq. (12) is unbounded below for scores near 1: it needs M > a + rho = "
                f"{self._rho + dearest_miss:.6g}, but bound_weight is {self.bound_weight:g}."
            )

    def positive(self, margin: Tensor, a: Tensor) -> Tensor:
        return a + self._row(margin, a)

    def negative(self, margin: Tensor, b: Tensor) -> Tensor:
        return self._row(margin, -b)

    def own(self, threshold: Tensor) -> Tensor:
        return self.bound_weight * softplus(threshold - 1, self.sharpness)

    def _row(self, margin: Tensor, price: Tensor) -> Tensor:
        share = self._share(margin, price)
        p = self._indicator(share)
        penalty = self.bound_weight * (softplus(p - 1, self.sharpness) - share * p)
        return self.gap_weight * softplus(margin, self.sharpness) + penalty

    def _share(self, margin: Tensor, price: Tensor) -> Tensor:
        return price.add(margin, alpha=self._rho).mul_(1 / self.bound_weight)

    def _indicator(self, share: Tensor) -> Tensor:
        """The minimiser, P or N."""
        minus_logit = (share.clamp(min=self._least_share).reciprocal() - 1).log()
        return 1 - minus_logit.clamp(max=self.sharpness) * (1 / self.sharpness)

    def row_slope(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        indicator = self._indicator(self._share(margin, price))
        return self._gap_slope(margin).add(indicator, alpha=self._rho)

    def row_curvature(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        share = self._share(margin, price)
        # Where the minimiser rests at zero it does not respond: 1 / inf is 0.
        share = share.masked_fill(share <= self._least_share, math.inf)
        response = margin.new_full((), self._rho**2 / (self.sharpness * self.bound_weight))
        return self._gap_curvature(margin).addcdiv(response, (share - 1).mul_(share))

    def _gap_slope(self, margin: Tensor, *_: Tensor) -> Tensor:
        return sigmoid_(margin * self.sharpness).mul_(-self.gap_weight)

    def _gap_curvature(self, margin: Tensor, *_: Tensor) -> Tensor:
        return bell(margin * self.sharpness).mul_(self.gap_weight * self.sharpness)

    def own_slope(self, threshold: Tensor) -> Tensor:
        return (threshold - 1).mul_(self.sharpness).sigmoid_().mul_(self.bound_weight)

    def own_curvature(self, threshold: Tensor) -> Tensor:
        return bell((threshold - 1).mul_(self.sharpness)).mul_(self.bound_weight * self.sharpness)

    @property
    def steepness(self) -> float:
        return self.sharpness

    @property
    def kink(self) -> Kink:
        return Kink(self._gap_slope, self._gap_curvature, self._kink_margin, self._past_the_kink)

    def _kink_margin(self, price: Tensor) -> Tensor:
        return (self.bound_weight * self._least_share - price) / self._rho

    def _past_the_kink(self, distance: Tensor) -> Tensor:
        share = self._least_share + distance * (self._rho / self.bound_weight)
        return self._rho * self._indicator(share)

    @property
    def formulas(self) -> Formulas:
        constants = self.sharpness, self.gap_weight, self.bound_weight, self._rho
        return Formulas(_row_in_kernel, _own_in_kernel, constants)


def _row_in_kernel(margin: tl.tensor, price: tl.tensor, constants: tl.tensor) -> tl.tensor:
    sharpness, gap_weight, bound_weight, rho = constants
    share = (price + rho * margin) / bound_weight
    lifted = share > 1 / (1 + tl.exp(sharpness))
    share = tl.where(lifted, share, 0.5)
    indicator = tl.where(lifted, 1 + tl.log(share / (1 - share)) / sharpness, 0.0)
    response = tl.where(lifted, rho / (sharpness * bound_weight * share * (1 - share)), 0.0)
    slope = rho * indicator - gap_weight * tl.sigmoid(sharpness * margin)
    return slope, gap_weight * sharpness * bell(sharpness * margin) - rho * response


def _own_in_kernel(threshold: tl.tensor, constants: tl.tensor) -> tl.tensor:
    sharpness, _, bound_weight, _ = constants
    slope = bound_weight / (1 + tl.exp(sharpness * (1 - threshold)))
    return slope, bound_weight * sharpness * bell(sharpness * (threshold - 1))


@dataclass(frozen=True, kw_only=True)
class Penalized(_Equation12):
    """Eq. (12) with any constants. Pass it as `inner`.

    The defaults give accurate thresholds, but break Theorem 5.3's condition and are not convex.

    Args:
        gap_weight: M', the weight of each row's gap between its indicator and its margin.
        bound_weight: M, the weight of the penalties on a threshold or an indicator above 1.
        sharpness: kappa, how sharply the softplus psi bends.
        reading: Of the equation's unbalanced brackets. In the "appendix" reading M' multiplies the
            whole gap; in the "literal" one, only psi.

    >>> Penalized(sharpness=100.0).bound_weight
    3.0
    """

    gap_weight: float = 1.0
    bound_weight: float = 3.0
    sharpness: float = 50.0
    reading: str = "appendix"  # type: ignore[misc]

    @property
    def damping(self) -> float:
        return self.lipschitz / 3


@dataclass(frozen=True, kw_only=True)
class ConvexPenalized(_Equation12):
    """Eq. (12) in the setting of Theorem 5.3: it is strongly convex, and needs no damping.

    The constants are those of `Penalized`, in the appendix's reading. They must meet the theorem's
    condition, M'^2 < 6 M^2 kappa^2 e^(3 kappa) / (e^kappa + 1)^6. The few that meet it and may
    still leave the problem non-convex are refused too.

    Its thresholds hardly follow the cost: every c gets nearly the same. So it trains a ranking,
    and the costs come in when the cut-offs are chosen.

    Args:
        gap_weight: M', as in `Penalized`.
        bound_weight: M, as in `Penalized`.
        sharpness: kappa, as in `Penalized`.

    >>> WAUCLoss(0.9, prior=0.1).inner
    ConvexPenalized(gap_weight=1.6, bound_weight=10, sharpness=2)
    """

    gap_weight: float = 1.6
    bound_weight: float = 10
    sharpness: float = 2
    convex = True

    def __post_init__(self) -> None:
        super().__post_init__()
        gap = self.gap_weight
        bound = self.bound_weight
        kappa = self.sharpness
        tail = self._least_share
        bend = tail * (1 - tail)
        if not gap < (limit := math.sqrt(6) * bound * kappa * bend**1.5):
            raise ValueError(
                f"Theorem 5.3's condition needs gap_weight below {limit:.4g} for bound_weight="
                f"{bound:g} and sharpness={kappa:g}, but it is {gap:g}. Penalized takes any "
                "constants."
            )
        # The softplus terms bend the problem up, and each class whose P or N can leave zero bends
        # it down. The shares are the largest z / M of a positive and of a negative.
        shares = [share for share in ((1 + gap) / bound, gap / bound) if share > tail]
        bends = [min(bend, share * (1 - share)) for share in shares]
        up = (bound + 2 * gap) * kappa * bend
        if min(bends, default=1) <= 0 or up <= sum(gap**2 / (bound * kappa * b) for b in bends):
            raise ValueError(
                f"{self} meets Theorem 5.3's condition, which does not make Eq. (12) convex for "
                "so small a sharpness or bound_weight. Raise bound_weight."
            )
