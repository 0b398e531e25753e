"""SciPy distributions of the cost c, frozen or new-style, behind one interface."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad

from wauc_ref.inputs import Floats

# Quadrature aims near rounding, and gives up only where the error would show in a result.
QUADRATURE_AIM = 1e-13
QUADRATURE_LIMIT = 1e-9
# A support worked out as loc + scale * end can miss 0 or 1 by rounding.
SUPPORT_SLACK = 1e-12


def is_law(candidate: object) -> bool:
    return hasattr(candidate, "cdf") and (hasattr(candidate, "ppf") or hasattr(candidate, "icdf"))


def _own_copy(law: Any) -> Any:
    """SciPy copies `Normal(mu=, sigma=)` as a `StandardNormal` that holds, and ignores, the two.

    It does so at any depth, as in a mixture, and the caller's may be such a copy already.
    """
    from scipy.stats import Normal

    copies: dict[int, Any] = {}
    own = copy.deepcopy(law, copies)
    for each in copies.values():
        if isinstance(each, type(Normal())) and each._original_parameters:
            each.__class__ = type(each).__base__
            each.reset_cache()
    return own


class Law:
    def __init__(self, law: Any) -> None:
        if not is_law(law):
            raise TypeError(f"law must be a SciPy distribution, but is a {type(law).__name__}.")
        # A new-style distribution caches as it computes; the caller's must stay as it was.
        self._law = law if hasattr(law, "ppf") else _own_copy(law)
        low, high = self._law.support()
        if np.ndim(low) or np.isnan(low):
            raise ValueError("The cost distribution must be a single law with valid parameters.")
        self.support = float(low), float(high)

    def require_unit_support(self) -> None:
        if self.support[0] < -SUPPORT_SLACK or self.support[1] > 1 + SUPPORT_SLACK:
            raise ValueError(
                f"costs must lie in [0, 1], but the distribution spans {list(self.support)}. "
                "To clip it, use Costs.from_distribution(law, clip=True)."
            )

    def quantile(self, level: ArrayLike) -> Floats:
        """Clipped to [0, 1]."""
        invert = self._law.ppf if hasattr(self._law, "ppf") else self._law.icdf
        found = invert(np.atleast_1d(level))  # some new-style laws fail on a scalar
        return np.clip(np.asarray(found, dtype=np.float64), 0, 1).reshape(np.shape(level))

    def below(self, cost: float) -> float:
        """The chance of a lower cost. At 0 every rule without false alarms ties."""
        return float(self._law.cdf(cost)) if cost > 0 else 0.0

    def atoms(self) -> tuple[Floats, Floats] | None:
        """The values and probabilities of a law made by listing them."""
        listed = getattr(self._law, "dist", self._law)
        if not hasattr(listed, "xk"):
            return None
        return np.clip(listed.xk + (self.support[0] - listed.xk.min()), 0, 1), listed.pk

    def partial_mean(self, low: float, high: float) -> float:
        """The integral of c over the part of the law between two quantile levels."""
        value, error, *_ = quad(
            self.quantile, low, high, epsabs=0, epsrel=QUADRATURE_AIM, limit=500, full_output=True
        )
        if not error <= QUADRATURE_LIMIT:
            raise ValueError(
                f"The cost distribution is too irregular to integrate (error {error:.1g}). "
                "Use Costs.from_distribution(law, size=...) instead."
            )
        return float(value)
