"""The constants of the paper's inner problems and of its Neumann series. No torch is needed."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields, is_dataclass
from typing import Any, ClassVar

from wauc_fast.common.arguments import as_choice, as_count, as_positive_number


@dataclass(frozen=True, kw_only=True)
class Penalized:
    """Eq. (12), with M' as `gap_weight`, M as `bound_weight` and kappa as `sharpness`.

    In the "appendix" `reading` M' multiplies the whole gap; in the "literal" one, only psi.

    Pass it as `inner`. The defaults give accurate thresholds, but break Theorem 5.3's condition
    and are not convex. `ConvexPenalized` meets it.

    >>> Penalized(sharpness=100.0).bound_weight
    3.0
    """

    gap_weight: float = 1.0
    bound_weight: float = 3.0
    sharpness: float = 50.0
    reading: str = "appendix"

    def __post_init__(self) -> None:
        as_positive_number(self.gap_weight, "gap_weight")
        as_positive_number(self.bound_weight, "bound_weight")
        as_positive_number(self.sharpness, "sharpness")
        as_choice(self.reading, "reading", ("appendix", "literal"))


@dataclass(frozen=True, kw_only=True)
class ConvexPenalized:
    """Eq. (12) in the setting of Theorem 5.3: it is strongly convex, and needs no damping.

    The constants are those of `Penalized`, in the appendix's reading. They must meet the theorem's
    condition, M'^2 < 6 M^2 kappa^2 e^(3 kappa) / (e^kappa + 1)^6. The few that meet it and may
    still leave the problem non-convex are refused too.

    Its thresholds hardly follow the cost: every c gets nearly the same. So it trains a ranking,
    and the costs come in when the cut-offs are chosen.

    >>> loss = WAUCLoss(0.9, prior=0.1, inner=ConvexPenalized())
    >>> loss.damping
    0.0
    """

    gap_weight: float = 1.6
    bound_weight: float = 10
    sharpness: float = 2
    reading: ClassVar[str] = "appendix"

    def __post_init__(self) -> None:
        gap, bound, kappa = (as_positive_number(value, name) for name, value in vars(self).items())
        tail = math.exp(-kappa) / (1 + math.exp(-kappa))
        bell = tail * (1 - tail)
        if not gap < (limit := math.sqrt(6) * bound * kappa * bell**1.5):
            raise ValueError(
                f"Theorem 5.3's condition needs gap_weight below {limit:.4g} for bound_weight="
                f"{bound:g} and sharpness={kappa:g}, but it is {gap:g}. Penalized takes any "
                "constants."
            )
        # The softplus terms bend the problem up, and each class whose P or N can leave zero bends
        # it down. The shares are the largest z / M of a positive and of a negative.
        shares = [share for share in ((1 + gap) / bound, gap / bound) if share > tail]
        bells = [min(bell, share * (1 - share)) for share in shares]
        up = (bound + 2 * gap) * kappa * bell
        if min(bells, default=1) <= 0 or up <= sum(gap**2 / (bound * kappa * b) for b in bells):
            raise ValueError(
                f"{self} meets Theorem 5.3's condition, which does not make Eq. (12) convex for "
                "so small a sharpness or bound_weight. Raise bound_weight."
            )


@dataclass(frozen=True, kw_only=True)
class Softplus:
    """A strongly convex inner problem: softplus hinges, and a ridge about 1/2.

    The threshold t minimises a mean+ psi(t - s) + b mean- psi(s - t) + (ridge / 2)(t - 1/2)^2,
    where psi(x) = ln(1 + exp(sharpness x)) / sharpness, a = c pi and b = (1 - c)(1 - pi).

    >>> loss = WAUCLoss(0.9, prior=0.1, inner=Softplus())
    """

    sharpness: float = 6.0
    ridge: float = 0.1

    def __post_init__(self) -> None:
        as_positive_number(self.sharpness, "sharpness")
        as_positive_number(self.ridge, "ridge")


@dataclass(frozen=True, kw_only=True)
class Sigmoid:
    """An inner problem: the cost, with sigmoids in place of indicators. It is not convex.

    The threshold t minimises a mean+ sigmoid(slope (t - s)) + b mean- sigmoid(slope (s - t)) over
    [0, 1], where a = c pi and b = (1 - c)(1 - pi).

    >>> loss = WAUCLoss(0.9, prior=0.1, inner=Sigmoid(slope=10.0))
    """

    slope: float = 7.0

    def __post_init__(self) -> None:
        as_positive_number(self.slope, "slope")


InnerSettings = Penalized | ConvexPenalized | Softplus | Sigmoid
#: By the name that `wauc train --inner` takes.
INNER_SETTINGS: dict[str, type[InnerSettings]] = {
    "penalized": Penalized,
    "convex": ConvexPenalized,
    "softplus": Softplus,
    "sigmoid": Sigmoid,
}


def own_settings(given: Any) -> InnerSettings:
    """Settings are known by their fields, so they may come from either package."""
    if is_dataclass(given) and not isinstance(given, type):
        values = asdict(given)
        for kind in INNER_SETTINGS.values():
            if values.keys() == {field.name for field in fields(kind)}:
                return kind(**values)
    raise TypeError(
        f"inner must be Penalized(), ConvexPenalized(), Softplus() or Sigmoid(), not {given!r}."
    )


@dataclass(frozen=True)
class Neumann:
    """One estimate of the inverse Hessian, (N / L) prod (1 - H_n / L), with N as `terms`.

    The product has `depth` factors, a draw from 0 to N - 1; None takes the mean over all draws.
    Factor n is measured on `batches[n]`, or on the outer batch if there are none. L is
    `lipschitz`, or the inner problem's own bound.

    >>> Neumann(5, depth=2).terms
    5
    """

    terms: int
    _: KW_ONLY
    depth: int | None = None
    batches: Sequence[Any] | None = None
    lipschitz: float | None = None

    def __post_init__(self) -> None:
        factors = as_count(self.terms, "terms") - 1
        if self.depth is not None:
            if as_count(self.depth, "depth", 0) > factors:
                raise ValueError(f"depth must be below terms={self.terms}, but is {self.depth}.")
            factors = self.depth
        if self.batches is not None and len(self.batches) < factors:
            raise ValueError(f"The series has {factors} factors, but {len(self.batches)} batches.")
        if self.lipschitz is not None:
            as_positive_number(self.lipschitz, "lipschitz")
