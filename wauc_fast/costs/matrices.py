"""A distribution of cost matrices, and the action that a matrix makes cheapest."""

from typing import Any, Protocol

import numpy as np

from wauc_fast.common.arguments import as_amounts
from wauc_fast.common.arrays import Array, ArrayLike, Floats, on_host
from wauc_fast.common.classes import all_finite, as_numbers
from wauc_fast.costs.finite import MANY_ROWS

#: Actions whose expected regrets differ by less than this share tie, and the first wins.
TIE_TOLERANCE = 1e-12


class Matrices(Protocol):
    """A `CostMatrices` of either package."""

    matrices: Floats
    weights: Floats


class CostMatrices:
    """A finite distribution of cost matrices. A matrix's rows are classes, and its columns actions.

    Args:
        matrices: (classes, actions), or (law, classes, actions). Entry [k, a] is the cost of taking
            action a on a row of class k. A gain is a negative cost.
        weights: (law,). Each matrix's probability, up to a factor. By default they are equal.

    Attributes:
        matrices: (law, classes, actions).
        weights: (law,), summing to 1.

    >>> CostMatrices([[0, 1, 0.2], [5, 0, 0.2]])  # the third action is a review
    CostMatrices(1 of 2 classes and 3 actions)
    """

    def __init__(self, matrices: ArrayLike, weights: ArrayLike | None = None) -> None:
        given = read_matrices(matrices, "matrices", "law")
        self.matrices: Floats = given.reshape(-1, *given.shape[-2:]).astype(np.float64)
        mass = np.ones(len(self)) if weights is None else as_amounts(on_host(weights), "weights")
        if len(mass) != len(self):
            raise ValueError(f"There are {len(self)} matrices, but weights has length {len(mass)}.")
        if not mass.any():
            raise ValueError("The weights of the matrices are all zero.")
        self.weights: Floats = mass / mass.sum()

    def __len__(self) -> int:
        return len(self.matrices)

    def __repr__(self) -> str:
        law, classes, actions = self.matrices.shape
        return f"CostMatrices({law} of {classes} classes and {actions} actions)"


def read_matrices(values: Any, name: str, first_axis: str) -> np.ndarray:
    if hasattr(values, "cost_fn") or hasattr(values, "cdf"):
        raise TypeError(
            f"{name} holds the costs of a yes-or-no decision. For classes, give a matrix with a "
            "row for each class and a column for each action."
        )
    given = as_numbers(values, name)
    if given.ndim not in (2, 3) or min(given.shape[-2:]) < 2 or not given.size:
        raise ValueError(
            f"{name} must have shape (classes, actions) or ({first_axis}, classes, actions), with "
            f"at least two classes and two actions, but has shape {given.shape}."
        )
    return all_finite(given, name, " To rule an action out, give it a large finite cost.")


def is_matrices(costs: object) -> bool:
    return hasattr(costs, "matrices")


def as_matrices(costs: Any) -> CostMatrices:
    if isinstance(costs, CostMatrices):
        return costs
    return (
        CostMatrices(costs.matrices, costs.weights) if is_matrices(costs) else CostMatrices(costs)
    )


def refuse_row_matrices(law: CostMatrices, rows: int) -> None:
    """A law is not paired with the rows, so the rows' own matrices would give a wrong cost."""
    if len(law) == rows >= MANY_ROWS:
        raise ValueError(
            f"costs has one matrix for each of the {rows:,} rows, but a law of matrices is not "
            "paired with the rows. If these are the rows' own, take actions = rule.predict(logits, "
            "matrices), and average matrices[np.arange(len(y)), y, actions]. If they are a law, "
            "add one more matrix with a weight of 0."
        )


def only_matrix(costs: Any) -> Array:
    """What a decision is made by. Anything but a `CostMatrices` is returned as it is."""
    if not is_matrices(costs):
        return costs
    if len(costs.matrices) > 1:
        raise TypeError(
            "A distribution of matrices does not say which applies. Pass one matrix, one for each "
            "row, or their mean: np.average(costs.matrices, axis=0, weights=costs.weights)."
        )
    return costs.matrices[0]


def require_matrix_for(shape: tuple[int, ...], rows: int, classes: int) -> None:
    """A decision takes one matrix, or one for each row."""
    if len(shape) not in (2, 3) or shape[-2] != classes or (len(shape) == 3 and shape[0] != rows):
        raise ValueError(
            f"The matrix must have shape ({classes}, actions), or ({rows}, {classes}, actions) for "
            f"one a row, but has shape {shape}. Its rows are the true classes."
        )


def cheapest_actions(chances: Floats, matrix: np.ndarray) -> np.ndarray:
    """(rows,), from (classes, rows) chances, each row's up to a factor.

    `matrix` is (classes, actions), or (rows, classes, actions). Regrets, the costs above each
    class's cheapest, order the actions as costs do. Their sums cancel nothing, so ties are sharp.
    """
    regrets = np.subtract(matrix, matrix.min(axis=-1, keepdims=True), dtype=np.float64)
    one = matrix.ndim == 2
    expected = regrets.T @ chances if one else np.einsum("rka,kr->ar", regrets, chances, order="C")
    cheapest = expected <= expected.min(axis=0) * (1 + TIE_TOLERANCE)
    # The first True of each column. An `argmax` down the columns takes several times as long.
    actions = len(expected)
    from_the_end = np.arange(actions, 0, -1, dtype=np.min_scalar_type(actions))
    return actions - (cheapest * from_the_end[:, None]).max(axis=0)
