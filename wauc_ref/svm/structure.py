"""The structured bound as the poster defines it: a maximum over subsets and orderings."""

import math
from fractions import Fraction
from itertools import permutations, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import (
    Floats,
    numbers,
    one_of,
    positive_rows,
    read_fpr_range,
    require_both_classes,
)

MAX_OUTPUTS = 2_000_000


class Problem(NamedTuple):
    """The rows by class, and what it means for a positive to lie under the negative in place j."""

    positives: Floats
    negatives: Floats
    #: The part of [j - 1, j] inside [n alpha, n beta].
    loss_weights: Floats
    #: The part inside [0, n beta] for the tight bound, and all of it for the earlier one.
    feature_weights: Floats
    #: Z = m n (beta - alpha), which divides both the loss and the feature map.
    pairs: float


def read_problem(
    X: ArrayLike, y: ArrayLike, fpr_range: tuple[float, float], bound: str, pos_label: object
) -> Problem:
    positive = positive_rows(y, pos_label)
    features = np.asarray(X, dtype=np.float64)
    if features.ndim != 2 or len(features) != len(positive):
        raise ValueError(f"X must have shape ({len(positive)}, d), but has {features.shape}.")
    numbers(features.ravel(), "X")
    require_both_classes(positive)
    m = int(positive.sum())
    n = int((~positive).sum())
    # As a fraction 0.07 is 7/100; as a float, 100 times it rounds up to 8 places.
    low, high = (n * Fraction(str(end)) for end in read_fpr_range(fpr_range))
    reach = high if one_of(bound, "bound", ("tight", "struct")) == "tight" else Fraction(n)
    places = [Fraction(j) for j in range(math.ceil(reach))]

    def weights(start: Fraction, end: Fraction) -> Floats:
        inside = [max(Fraction(0), min(j + 1, end) - max(j, start)) for j in places]
        return np.array(inside, dtype=np.float64)

    by_class = features[positive], features[~positive]
    return Problem(
        *by_class, weights(low, high), weights(Fraction(0), reach), float(m * (high - low))
    )


class Constraint(NamedTuple):
    """The slack must be at least `loss - direction @ coef`, which here equals `value`."""

    value: float
    loss: float
    direction: Floats


def most_violated_constraint(
    X: ArrayLike,
    y: ArrayLike,
    coef: ArrayLike,
    fpr_range: tuple[float, float],
    *,
    bound: Literal["tight", "struct"] = "tight",
    pos_label: object = None,
) -> Constraint:
    """Try every ordered subset of the negatives, with every placing of the positives among them.

    Its time is exponential in the rows.

    Args:
        X: The (rows, features) table.
        y: The (rows,) labels, of two classes.
        coef: The (features,) weights at which the constraint is sought.
        fpr_range: The false-positive rates (alpha, beta) between which the area counts.
        bound: "tight" is the paper's bound, and "struct" the earlier one, over all the negatives.
        pos_label: The label of the positive class, if that is not 1 or True.

    >>> found = most_violated_constraint([[-2.0], [0.0], [0.25]], [0, 0, 1], [1.0], (0.0, 0.5))
    >>> float(found.value)  # 1 - (0.25 - 0)
    0.75
    """
    problem = read_problem(X, y, fpr_range, bound, pos_label)
    m, d = problem.positives.shape
    n = len(problem.negatives)
    places = len(problem.loss_weights)
    w = numbers(coef, "coef")
    if len(w) != d:
        raise ValueError(f"coef has length {len(w)}, but X has {d} columns.")
    if math.perm(n, places) * (places + 1) ** m > MAX_OUTPUTS:
        raise ValueError(f"{m} positives and {n} negatives are too many to enumerate.")
    # Entry [k, i, j] says whether ordering k puts positive i under the negative in place j.
    under = np.arange(places) < np.array(list(product(range(places + 1), repeat=m)))[..., None]
    losses = under.sum(axis=1) @ problem.loss_weights / problem.pairs
    found = []
    for subset in permutations(problem.negatives, places):
        pairs = (problem.positives[:, None] - np.array(subset)) / problem.pairs
        directions = np.einsum("kij,j,ijd->kd", under, problem.feature_weights, pairs)
        k = np.argmax(losses - directions @ w)
        found.append(
            Constraint(float(losses[k] - directions[k] @ w), float(losses[k]), directions[k])
        )
    return max(found, key=lambda constraint: constraint.value)


def bound_by_sorting(problem: Problem, coef: Floats) -> float:
    """The same maximum with the highest negatives in order, trying each positive at every depth."""
    top = np.sort(problem.negatives @ coef)[::-1][: len(problem.loss_weights)]
    margins = (problem.positives @ coef)[:, None] - top
    depths = np.cumsum(problem.loss_weights - problem.feature_weights * margins, axis=1)
    return float(depths.max(axis=1, initial=0).sum() / problem.pairs)
