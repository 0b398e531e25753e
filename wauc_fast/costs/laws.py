"""A SciPy distribution of the cost c, frozen or new-style, integrated piece by piece."""

from copy import deepcopy
from typing import Any, Protocol

import numpy as np

from wauc_fast.common.arrays import Floats

#: SciPy works a support out as loc + scale * end, so one meant to end at 0 or 1 can miss by this.
SUPPORT_ROUNDING = 1e-12


class Law(Protocol):
    """A SciPy distribution: a frozen one such as `beta(2, 5)`, or a new-style one."""

    def cdf(self, x: Any, /) -> Any: ...

    def support(self) -> Any: ...


def is_distribution(value: object) -> bool:
    return hasattr(value, "cdf") and any(hasattr(value, name) for name in ("ppf", "icdf"))


def faithful_copy(value: Any) -> Any:
    """A deep copy in which every `scipy.stats.Normal` has its own mean and deviation.

    SciPy's copies and pickles of one keep its parameters, but take the class `StandardNormal`,
    which ignores them. This also mends what was copied before it came here.
    """
    from scipy.stats import Normal

    standard = type(Normal())
    parts: dict[int, Any] = {}
    copied = deepcopy(value, parts)
    for part in parts.values():
        if isinstance(part, standard) and _holds_a_deviation(part):
            part.__class__ = type(part).__base__
            part.reset_cache()
    return copied


def _holds_a_deviation(normal: object) -> bool:
    return any(isinstance(kept, dict) and "sigma" in kept for kept in vars(normal).values())


class Distribution:
    def __init__(self, law: Any, *, clipped: bool = False) -> None:
        if not is_distribution(law):
            raise TypeError(f"law must be a SciPy distribution, but is a {type(law).__name__}.")
        frozen = hasattr(law, "ppf")
        self.law = law if frozen else faithful_copy(law)  # using a new-style one mutates it
        self.quantile = self.law.ppf if frozen else self.law.icdf
        self.low, self.high = self.law.support()
        if np.ndim(self.low) or np.isnan(self.low):
            raise ValueError("The cost distribution must be a single law with valid parameters.")
        if not clipped and (self.low < -SUPPORT_ROUNDING or self.high > 1 + SUPPORT_ROUNDING):
            raise ValueError(
                f"costs must lie in [0, 1], but the distribution spans [{self.low:.13g}, "
                f"{self.high:.13g}]. To clip it, use Costs.from_distribution(law, clip=True)."
            )

    def listed(self) -> tuple[Floats, Floats] | None:
        """The values and probabilities, if the law was made from a list of them."""
        family = getattr(self.law, "dist", self.law)
        if not hasattr(family, "xk"):
            return None
        return (family.xk - family.xk[0] + self.low).clip(0, 1), family.pk

    def pieces(self, breaks: Floats) -> tuple[Floats, Floats]:
        """Cut at rising `breaks`: each piece's probability, and the integral of c over it."""
        from scipy.integrate import cubature

        low, high = np.clip([self.low, self.high], 0, 1)
        edges = np.concatenate([[low], np.clip(breaks, low, high), [high]])
        levels = np.concatenate([[0], self.law.cdf(edges[1:-1]), [1]])
        start = edges[:-1]
        width = np.diff(edges)
        # By parts, which needs only the distribution function: a density may be unbounded.
        beyond_start = cubature(
            lambda u: width * (levels[1:] - self.law.cdf(start + u * width)),
            [0],
            [1],
            rtol=1e-12,
            atol=1e-16,
            max_subdivisions=2000,
        )
        if not beyond_start.error.sum() < 1e-9:
            raise ValueError(
                "The cost distribution is too irregular to integrate. "
                "Use Costs.from_distribution(law, size=...) instead."
            )
        return np.diff(levels), start * np.diff(levels) + beyond_start.estimate
