"""Algorithm 1's estimate of the inverse Hessian, without the inverse that the paper prints."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from wauc_ref.inputs import Floats, positive_number, whole_number


@dataclass(frozen=True)
class Neumann:
    """(N / L) prod_{n <= depth} (1 - H_n / L), where N is `terms` and L is `lipschitz`.

    Args:
        terms: N, the most factors that a draw may have, plus one.
        depth: The paper's N', a draw from {0, ..., N - 1}. None averages over every draw.
        batches: A batch for each factor. None uses the outer batch, as the paper prints.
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
        whole_number(self.terms, "terms", 1)
        if self.depth is not None and whole_number(self.depth, "depth", 0) >= self.terms:
            raise ValueError(f"depth must be below terms={self.terms}, but is {self.depth}.")
        if self.lipschitz is not None:
            positive_number(self.lipschitz, "lipschitz")
        if self.batches is not None and len(self.batches) < factor_count(self):
            raise ValueError(
                f"The series has {factor_count(self)} factors, but {len(self.batches)} batches."
            )


def factor_count(neumann: Neumann) -> int:
    return neumann.terms - 1 if neumann.depth is None else neumann.depth


def inverse_estimate(neumann: Neumann, curvatures: Floats, lipschitz: float) -> Floats:
    """`curvatures` has a row for each factor and a column for each cost."""
    depths = range(neumann.terms) if neumann.depth is None else [neumann.depth]
    products = [np.prod(1 - curvatures[:depth] / lipschitz, axis=0) for depth in depths]
    return np.asarray(neumann.terms / lipschitz * np.mean(products, axis=0))
