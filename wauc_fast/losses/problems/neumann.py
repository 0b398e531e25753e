"""Algorithm 1's estimate of the inverse Hessian, without the inverse that the paper prints."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from wauc_fast.common.arguments import as_count, as_positive_number


@dataclass(frozen=True)
class Neumann:
    """One estimate of the inverse Hessian, (N / L) prod (1 - H_n / L).

    Args:
        terms: N, the most factors that a draw may have, plus one.
        depth: How many factors the product has: a draw from 0 to N - 1. None takes the mean over
            all draws.
        batches: Factor n is measured on `batches[n]`. None measures all on the outer batch.
        lipschitz: L. By default it is the inner problem's bound on its curvature.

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
