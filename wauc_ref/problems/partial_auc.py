"""The two surrogates for the partial AUC of a batch of scores."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from wauc_ref.inputs import Batch, Floats, one_of, read_fpr_range, weighted_batch
from wauc_ref.problems.results import Loss

#: What a row far from the range weighs in the focused surrogate, where one inside weighs up to 1.
FLOOR = 0.05
#: A negative that reaches into the range by less than this share of an end is outside it. Otherwise
#: rounding would decide where an end falls exactly between two negatives.
SLACK = 1e-6


class PartialAUCProblem:
    """The oracle for `wauc_fast.PartialAUCLoss`. It has no state.

    Args:
        fpr_range: The false-positive rates (alpha, beta) between which the AUC counts.
        surrogate: "focused" is class-balanced cross-entropy that weighs most the rows scored
            within the range. "tight" is the bound of SVMpAUC-tight, which is 0 if a class is
            absent.

    >>> problem = PartialAUCProblem((0.0, 0.5), surrogate="tight")
    >>> problem.loss([-2.0, 0.0, 0.25], [0, 0, 1]).value  # 1 - (0.25 - 0)
    0.75
    """

    surrogate = "tight"  # of a stored pickle that names none

    def __init__(
        self, fpr_range: tuple[float, float], *, surrogate: Literal["focused", "tight"] = "focused"
    ) -> None:
        self.fpr_range = read_fpr_range(fpr_range)
        self.surrogate = one_of(surrogate, "surrogate", ("focused", "tight"))

    def loss(
        self, logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None
    ) -> Loss:
        """The value and its gradient. A row's `weight` counts as that many repeats.

        The focused surrogate's gradient holds its rows' weights fixed. The tight one's is a
        subgradient.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            weight: How many times each row counts.
        """
        batch = weighted_batch(logits, target, weight)
        surrogate = focused if self.surrogate == "focused" else tight
        value, gradient = surrogate(batch, *self.fpr_range)
        return Loss(float(value), batch.spread(gradient))


def _ranked_negatives(batch: Batch) -> tuple[np.ndarray, Floats]:
    """The negatives from the top down. The k-th spans the rates from ends[k] to ends[k + 1]."""
    negatives = np.flatnonzero(~batch.positive)
    negatives = negatives[np.argsort(-batch.logits[negatives], kind="stable")]
    ends = np.append(0, np.cumsum(batch.weights[negatives]))
    return negatives, ends / ends[-1]


def focused(batch: Batch, alpha: float, beta: float) -> tuple[float, Floats]:
    """Half of each class's weighted mean cross-entropy. With no negative there is no range."""
    z = batch.logits
    focus = np.ones(len(z))
    if not batch.positive.all():
        negatives, ends = _ranked_negatives(batch)
        lowest = z[negatives[ends[:-1] < beta * (1 - SLACK)][-1]]
        highest = z[negatives[ends[:-1] <= alpha * (1 + SLACK)][-1]] if alpha else np.inf
        focus = FLOOR + expit(z - lowest) * expit(highest - z)
    shares = batch.weights * focus
    for members in batch.positive, ~batch.positive:
        shares[members] /= 2 * shares[members].sum()
    wrong_way = np.where(batch.positive, -1, 1)
    value = float(shares @ np.logaddexp(0, wrong_way * z))
    return value, shares * wrong_way * expit(wrong_way * z)


def tight(batch: Batch, alpha: float, beta: float) -> tuple[float, Floats]:
    """Each positive is tried at every depth among the negatives, and pays for the worst."""
    z = batch.logits
    positives = np.flatnonzero(batch.positive)
    value = 0.0
    gradient = np.zeros(len(z))
    if len(positives) in (0, len(z)):
        return value, gradient
    negatives, ends = _ranked_negatives(batch)
    in_range = np.diff(ends.clip(alpha, beta))
    up_to_beta = np.diff(ends.clip(0, beta))
    for i in positives:
        paid = np.append(0, np.cumsum(in_range - up_to_beta * (z[i] - z[negatives])))
        depth = paid.argmax()
        share = batch.weights[i] / batch.weights[positives].sum() / (beta - alpha)
        value += share * paid[depth]
        gradient[negatives[:depth]] += share * up_to_beta[:depth]
        gradient[i] -= share * up_to_beta[:depth].sum()
    return value, gradient
