"""Several classes: the mean cost of each matrix's cheapest actions, in exact fractions."""

from fractions import Fraction
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, amounts, column, row_weights
from wauc_ref.metrics.rates import TIE_TOLERANCE

#: Priors must sum to 1 within this, and a row of probabilities within the second.
PRIOR_SLACK = 0.005
PROBABILITY_SLACK = 0.02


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

    >>> CostMatrices([[0, 1, 0.2], [5, 0, 0.2]])  # the third action is a review
    CostMatrices(1 of 2 classes and 3 actions)
    """

    matrices: Floats
    weights: Floats

    def __init__(self, matrices: ArrayLike, weights: ArrayLike | None = None) -> None:
        given = _finite(matrices, "matrices")
        if given.ndim not in (2, 3) or min(given.shape[-2:]) < 2 or not given.size:
            raise ValueError(
                "matrices must have shape (classes, actions) or (law, classes, actions), with at "
                f"least two classes and two actions, but has shape {given.shape}."
            )
        self.matrices = given.reshape(-1, *given.shape[-2:])
        mass = np.ones(len(self)) if weights is None else amounts(weights, "weights")
        if len(mass) != len(self):
            raise ValueError(f"There are {len(self)} matrices, but weights has length {len(mass)}.")
        if not mass.any():
            raise ValueError("The weights of the matrices are all zero.")
        self.weights = mass / mass.sum()

    def __len__(self) -> int:
        return len(self.matrices)

    def __repr__(self) -> str:
        law, classes, actions = self.matrices.shape
        return f"CostMatrices({law} of {classes} classes and {actions} actions)"


def _finite(values: Any, name: str) -> Floats:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) entries. Fill them.")
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers, of one shape throughout.") from None
    for place in np.argwhere(~np.isfinite(array)).tolist():
        kind = "NaN" if np.isnan(array[tuple(place)]) else "infinite"
        raise ValueError(f"{name} must be finite, but entry {place} is {kind}.")
    return array


def _read_probabilities(y_probability: ArrayLike, classes: int) -> Floats:
    table = _finite(y_probability, "y_probability")
    if table.ndim != 2 or table.shape[1] != classes:
        raise ValueError(
            f"y_probability must have shape (rows, {classes}), since the matrices have {classes} "
            f"classes, but has shape {table.shape}."
        )
    for row, chances in enumerate(table):
        if chances.min() < 0 or abs(chances.sum() - 1) > PROBABILITY_SLACK:
            raise ValueError(
                f"Each row of y_probability must be probabilities that sum to 1, but row {row} is "
                "not. If these are logits, apply a softmax first."
            )
    return table


def _read_classes(y_true: ArrayLike, rows: int, classes: int) -> list[int]:
    labels = column(y_true, "y_true").tolist()
    if len(labels) != rows:
        raise ValueError(f"y_true has length {len(labels)}, but there are {rows} rows.")
    for row, label in enumerate(labels):
        if not isinstance(label, int | float) or label not in range(classes):
            raise ValueError(
                f"y_true must number the classes from 0 to {classes - 1}, but entry {row} is "
                f"{label!r}."
            )
    return [int(label) for label in labels]


def _shares(y: list[int], weights: Floats, prior: ArrayLike | None, classes: int) -> list[Fraction]:
    """Each row's share of the population."""
    mass = [Fraction(0)] * classes
    for k, weight in zip(y, weights, strict=True):
        mass[k] += Fraction(weight)
    wanted = mass
    if prior is not None:
        given = amounts(prior, "prior")
        if len(given) != classes:
            raise ValueError(f"prior has {len(given)} values, but there are {classes} classes.")
        if abs(given.sum() - 1) > PRIOR_SLACK:
            raise ValueError(f"prior must sum to 1, but sums to {given.sum():.6g}.")
        wanted = [Fraction(share) for share in given]
    for k in range(classes):
        if wanted[k] and not mass[k]:
            raise ValueError(f"Class {k} has a prior above 0, but no row to show what it costs.")
    total = sum(wanted)
    return [
        Fraction(weight) / mass[k] * wanted[k] / total if weight else Fraction(0)
        for k, weight in zip(y, weights, strict=True)
    ]


def cheapest_action(chances: Floats, matrix: Floats) -> int:
    """The action of least expected cost, and the first where several tie.

    A tie is judged on the regrets, the costs above each class's cheapest. Those order the actions
    as the costs do, and are never negative, so that a relative tolerance has a meaning.
    """
    expected = [Fraction(0)] * matrix.shape[1]
    for chance, prices in zip(chances, matrix, strict=True):
        for action, price in enumerate(prices):
            expected[action] += Fraction(chance) * (Fraction(price) - Fraction(prices.min()))
    limit = min(expected) * (1 + TIE_TOLERANCE)
    return next(action for action, regret in enumerate(expected) if regret <= limit)


def multiclass_cost(
    y_true: ArrayLike,
    y_probability: ArrayLike,
    costs: Matrices | ArrayLike,
    *,
    prior: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean cost per row, over a distribution of cost matrices.

    Under each matrix, a row gets the action that is cheapest by its probabilities, or the first of
    those that tie. It then pays that action's cost for its true class.

    Args:
        y_true: (rows,) classes, numbered from 0.
        y_probability: (rows, classes). Each row sums to 1.
        costs: A `CostMatrices`, or the matrices to make one of.
        prior: (classes,) shares that sum to 1, if they are not the sample's. It reweights the rows,
            and leaves their probabilities as they are.
        sample_weight: (rows,). A weight counts as that many repeats of its row.

    >>> chances = [[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]]
    >>> round(multiclass_cost([0, 0, 1], chances, CostMatrices([[0, 1], [5, 0]])), 3)
    0.333
    """
    given: Any = costs
    adopted = hasattr(costs, "matrices")
    law = CostMatrices(given.matrices, given.weights) if adopted else CostMatrices(given)
    classes = law.matrices.shape[1]
    table = _read_probabilities(y_probability, classes)
    y = _read_classes(y_true, len(table), classes)
    shares = _shares(y, row_weights(sample_weight, len(y)), prior, classes)
    total = Fraction(0)
    for matrix, weight in zip(law.matrices, law.weights, strict=True):
        for k, chances, share in zip(y, table, shares, strict=True):
            paid = matrix[k, cheapest_action(chances, matrix)]
            total += Fraction(weight) * share * Fraction(paid)
    return float(total)
