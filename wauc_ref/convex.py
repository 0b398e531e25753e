"""A second route to the inner problems: each convex piece as printed, handed to CVXPY.

Nothing here uses a closed form, so agreement with the rest of `wauc_ref` is evidence. Eq. (12) as
a whole is not convex; alternating its two blocks finds only a local minimum. The exponential cones
lose accuracy when `sharpness` is far above 20.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inner.objective import Task
from wauc_ref.inner.penalized import Penalized, coupling, read_task
from wauc_ref.inner.softplus import Softplus
from wauc_ref.inputs import Floats, amounts, numbers, positive_number
from wauc_ref.solver import solve

__all__ = [
    "entropic_distribution",
    "indicator_block",
    "minimum_cost",
    "softplus_threshold",
    "threshold_block",
]


class Indicators(NamedTuple):
    P: Floats
    N: Floats
    value: float


class Threshold(NamedTuple):
    threshold: float
    value: float


class Distribution(NamedTuple):
    probabilities: Floats
    value: float


def _psi(x: Any, sharpness: float) -> cp.Expression:
    return cp.logistic(sharpness * x) / sharpness


def _equation_12(inner: Penalized, task: Task, threshold: Any, P: Any, N: Any) -> cp.Expression:
    kappa = inner.sharpness
    M = inner.bound_weight
    total = task.miss_price * (1 - cp.mean(P)) + task.alarm_price * cp.mean(N)
    for scores, indicators in (task.positives, P), (task.negatives, N):
        total += cp.mean(
            inner.gap_weight * _psi(scores - threshold, kappa)
            - coupling(inner) * cp.multiply(indicators, scores - threshold)
            + M * _psi(indicators - 1, kappa)
        )
    return total + M * _psi(threshold - 1, kappa)


def indicator_block(
    y_true: ArrayLike,
    y_score: ArrayLike,
    cost: float,
    threshold: float,
    *,
    inner: Penalized,
    prior: float | None = None,
) -> Indicators:
    """Eq. (12) over P and N, at a fixed threshold.

    P and N are the relaxed indicators of the positives and of the negatives.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores in [0, 1].
        cost: One c, the weight of a missed positive.
        threshold: The threshold that is held fixed.
        inner: The constants of Eq. (12).
        prior: The share of positives, if it is not the sample's.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> indicator_block(y, score, 0.5, 0.3, inner=Penalized()).P.shape
    (2,)
    """
    task = read_task(y_true, y_score, cost, prior, None)
    P, N = (cp.Variable(len(scores), nonneg=True) for scores in (task.positives, task.negatives))
    value = solve(_equation_12(inner, task, threshold, P, N))
    return Indicators(np.asarray(P.value), np.asarray(N.value), value)


def threshold_block(
    y_true: ArrayLike,
    y_score: ArrayLike,
    cost: float,
    P: ArrayLike,
    N: ArrayLike,
    *,
    inner: Penalized,
    prior: float | None = None,
) -> Threshold:
    """Eq. (12) over the threshold, at fixed P and N.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores in [0, 1].
        cost: One c, the weight of a missed positive.
        P: The relaxed indicator of each positive.
        N: The relaxed indicator of each negative.
        inner: The constants of Eq. (12).
        prior: The share of positives, if it is not the sample's.

    >>> found = threshold_block([0, 1], [0.2, 0.8], 0.5, [1.0], [0.0], inner=Penalized())
    >>> found.threshold >= 0
    True
    """
    task = read_task(y_true, y_score, cost, prior, None)
    fixed = amounts(P, "P", len(task.positives)), amounts(N, "N", len(task.negatives))
    threshold = cp.Variable(nonneg=True)
    value = solve(_equation_12(inner, task, threshold, *fixed))
    return Threshold(np.asarray(threshold.value).item(), value)


def minimum_cost(
    y_true: ArrayLike, y_score: ArrayLike, cost: float, *, prior: float | None = None
) -> float:
    """Eq. (6) as a linear programme: the chance of flagging may only rise with the score.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, on any scale.
        cost: One c, the weight of a missed positive.
        prior: The share of positives, if it is not the sample's.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(minimum_cost(y, score, 0.5), 3)  # one mistake in five rows, at half a unit
    0.1
    """
    scores = numbers(y_score, "y_score")
    levels, ranks = np.unique(scores, return_inverse=True)
    task = read_task(y_true, ranks / len(levels), cost, prior, None)
    flag = cp.Variable(len(levels) + 1, bounds=[0, 1])
    tpr, fpr = (
        cp.mean(flag[np.rint(side * len(levels)).astype(int)])
        for side in (task.positives, task.negatives)
    )
    return solve(task.miss_price * (1 - tpr) + task.alarm_price * fpr, [cp.diff(flag) >= 0])


def softplus_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    cost: float,
    *,
    inner: Softplus = Softplus(),
    prior: float | None = None,
) -> Threshold:
    """The `Softplus` inner problem.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores in [0, 1].
        cost: One c, the weight of a missed positive.
        inner: The sharpness and the ridge.
        prior: The share of positives, if it is not the sample's.

    >>> round(softplus_threshold([0, 1], [0.2, 0.8], 0.5).threshold, 3)
    0.5
    """
    task = read_task(y_true, y_score, cost, prior, None)
    threshold = cp.Variable()
    value = solve(
        task.miss_price * cp.mean(_psi(threshold - task.positives, inner.sharpness))
        + task.alarm_price * cp.mean(_psi(task.negatives - threshold, inner.sharpness))
        + inner.ridge / 2 * cp.square(threshold - 0.5)
    )
    return Threshold(np.asarray(threshold.value).item(), value)


def entropic_distribution(candidate_costs: ArrayLike, temperature: float) -> Distribution:
    """The inner problem of `CostSpaceProblem` for one cost, given each candidate's cost.

    It minimises `<p, candidate_costs> + temperature <p, ln p>` over distributions p.

    Args:
        candidate_costs: What each candidate threshold costs.
        temperature: The weight of the entropy term.

    >>> entropic_distribution([1.0, 1.0], 0.1)[0].round(3).tolist()
    [0.5, 0.5]
    """
    costs = numbers(candidate_costs, "candidate_costs")
    p = cp.Variable(len(costs))
    entropy = positive_number(temperature, "temperature") * cp.sum(cp.entr(p))
    value = solve(p @ costs - entropy, [cp.sum(p) == 1])
    return Distribution(np.asarray(p.value), value)
