"""A SciPy distribution of the cost c, frozen or new-style, integrated piece by piece."""

from copy import deepcopy
from typing import Any

import numpy as np

from wauc_fast.arrays import Floats


def is_distribution(value: object) -> bool:
    return hasattr(value, "cdf") and any(hasattr(value, name) for name in ("ppf", "icdf"))


class Distribution:
    def __init__(self, law: Any, *, clipped: bool = False) -> None:
        if not is_distribution(law):
            raise TypeError(f"law must be a SciPy distribution, but is a {type(law).__name__}.")
        frozen = hasattr(law, "ppf")
        self.law = law if frozen else deepcopy(law)  # using a new-style one mutates it
        self.quantile = self.law.ppf if frozen else self.law.icdf
        self.low, self.high = self.law.support()
        if np.ndim(self.low) or np.isnan(self.low):
            raise ValueError("The cost distribution must be a single law with valid parameters.")
        if not clipped and (self.low < 0 or self.high > 1):
            raise ValueError(
                f"costs must lie in [0, 1], but the distribution spans [{self.low:g}, "
                f"{self.high:g}]. To clip it, use Costs.from_distribution(law, clip=True)."
            )

    def listed(self) -> tuple[Floats, Floats] | None:
        """The values and probabilities, if the law was made from a list of them."""
        family = getattr(self.law, "dist", self.law)
        return (family.xk - family.xk[0] + self.low, family.pk) if hasattr(family, "xk") else None

    def pieces(self, breaks: Floats) -> tuple[Floats, Floats]:
        """Cut at rising `breaks`: each piece's probability, and the integral of c over it."""
        from scipy.integrate import cubature

        edges = np.concatenate([[self.low], np.clip(breaks, self.low, self.high), [self.high]])
        levels = np.concatenate([[0], self.law.cdf(edges[1:-1]), [1]])
        start, width = edges[:-1], np.diff(edges)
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
