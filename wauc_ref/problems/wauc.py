"""The paper's problem, Eq. (13): Eq. (9) outside, and one threshold per cost inside."""

from collections.abc import Callable
from dataclasses import asdict, fields, is_dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from wauc_ref.costs import CostsLike, finite_costs
from wauc_ref.inner.objective import Objective, Task
from wauc_ref.inner.penalized import ConvexPenalized, Penalized, PenalizedObjective
from wauc_ref.inner.sigmoid import Sigmoid, SigmoidObjective
from wauc_ref.inner.softplus import Softplus, SoftplusObjective
from wauc_ref.inputs import (
    Batch,
    Floats,
    numbers,
    one_of,
    open_unit,
    positive_number,
    require_both_classes,
    weighted_batch,
)
from wauc_ref.kernels import KERNELS, logistic
from wauc_ref.neumann import Neumann, factor_count, inverse_estimate
from wauc_ref.problems.results import Hypergradient, InnerSolution, Loss

InnerSettings = Penalized | ConvexPenalized | Softplus | Sigmoid
INNER_PROBLEMS: dict[type, Callable[[Any, Task], Objective]] = {
    Penalized: PenalizedObjective,
    ConvexPenalized: PenalizedObjective,
    Softplus: SoftplusObjective,
    Sigmoid: SigmoidObjective,
}


def _own_settings(inner: Any) -> InnerSettings:
    """Settings are known by their fields, so that they may come from either package."""
    given = asdict(inner) if is_dataclass(inner) and not isinstance(inner, type) else {}
    for kind in INNER_PROBLEMS:
        if set(given) == {field.name for field in fields(kind)}:
            return kind(**given)
    raise TypeError(
        f"inner must be Penalized(), ConvexPenalized(), Softplus() or Sigmoid(), not {inner!r}."
    )


def _checked_damping(damping: float) -> float:
    if not 0 <= damping < np.inf:
        raise ValueError(f"damping must be finite and not negative, but is {damping}.")
    return float(damping)


def _per_logit(batch: Batch, by_positive: Floats, by_negative: Floats) -> Floats:
    """From derivatives by each class's scores to derivatives by each row's logit."""
    by_score = np.empty(len(batch.logits))
    by_score[batch.positive], by_score[~batch.positive] = by_positive, by_negative
    return batch.spread(by_score * logistic(batch.logits))


class WAUCProblem:
    """The oracle for `wauc_fast.WAUCLoss`. Its state is an array of one threshold per cost.

    Eq. (9) needs both classes, so a batch that lacks one raises. A row's `weight` counts as that
    many repeats.

    The arguments are those of `WAUCLoss`, except that `damping` defaults to 0: `twin` copies a
    loss's own. Logits and targets are (n,).

    >>> logits, target = [-2.0, 0.0, 1.0], [0, 0, 1]
    >>> problem = WAUCProblem([0.8, 0.9], prior=0.1, inner=Softplus())
    >>> problem.hypergradient(logits, target).total.shape
    (3,)
    """

    def __init__(
        self,
        costs: CostsLike,
        prior: float,
        *,
        inner: InnerSettings = Penalized(),
        bandwidth: float = 0.2,
        kernel: Literal["gaussian", "logistic"] = "gaussian",
        sigmoid_slope: float = 7.0,
        damping: float = 0.0,
    ) -> None:
        self.damping = _checked_damping(damping)
        self.inner = _own_settings(inner)
        self._objective = INNER_PROBLEMS[type(self.inner)]
        self.costs, self.prior = finite_costs(costs), open_unit(prior, "prior")
        self.bandwidth = positive_number(bandwidth, "bandwidth")
        self.kernel = one_of(kernel, "kernel", KERNELS)
        self.sigmoid_slope = positive_number(sigmoid_slope, "sigmoid_slope")

    def initial_state(self) -> Floats:
        """Where `WAUCLoss` starts."""
        return np.full(len(self.costs), 0.5)

    def inner_solution(
        self, logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None
    ) -> InnerSolution[Floats]:
        """Each cost's certified global minimiser."""
        minima = np.array([each.minimise() for each in self.objectives(logits, target, weight)])
        value, lower_bound = self.costs.weights @ minima[:, 1:]
        return InnerSolution(minima[:, 0], float(value), float(lower_bound))

    def inner_step(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: ArrayLike,
        *,
        step_size: float,
        weight: ArrayLike | None = None,
    ) -> Floats:
        """One projected gradient step on each cost's own objective, not on their mean."""
        positive_number(step_size, "step_size")
        pairs = zip(self.objectives(logits, target, weight), self._thresholds(state), strict=True)
        return np.array([np.clip(t - step_size * g.slope(t), *g.domain) for g, t in pairs])

    def loss(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: ArrayLike,
        *,
        weight: ArrayLike | None = None,
    ) -> Loss:
        """The mean of Eq. (9) over the costs, and its gradient with the thresholds held fixed."""
        return self._outer(weighted_batch(logits, target, weight), self._thresholds(state))[0]

    def hypergradient(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: ArrayLike | None = None,
        *,
        damping: float = 0.0,
        neumann: Neumann | None = None,
        weight: ArrayLike | None = None,
    ) -> Hypergradient:
        """The gradient of the loss when the thresholds follow the logits.

        The Hessian is diagonal, so by default each cost divides by its curvature H. With `damping`
        d > 0, here or else in the problem, it multiplies by max(H, 0) / (H^2 + d^2). With
        `neumann`, whose batches are (logits, target) or (logits, target, weight), it multiplies by
        that series. A threshold at a bound does not move.
        """
        damping = _checked_damping(damping) or self.damping
        given, batch = (logits, target, weight), weighted_batch(logits, target, weight)
        solved = (
            self.inner_solution(logits, target, weight=weight).state if state is None else state
        )
        thresholds, objectives = self._thresholds(solved), self.objectives(*given)
        loss, by_threshold = self._outer(batch, thresholds)
        if neumann is None:
            H = self._curvatures(given, thresholds)
            above, below = (np.maximum(H, 0), H**2 + damping**2) if damping else (np.ones(1), H)
            inverse = np.divide(above, below, out=np.zeros_like(H), where=below != 0)
        else:
            batches = neumann.batches or [given] * factor_count(neumann)
            factors = np.array([self._curvatures(each, thresholds) for each in batches])
            lipschitz = neumann.lipschitz or objectives[0].lipschitz
            inverse = inverse_estimate(neumann, factors.reshape(-1, len(thresholds)), lipschitz)
        implicit = np.zeros_like(loss.gradient)
        for g, t, factor in zip(objectives, thresholds, by_threshold * inverse, strict=True):
            if g.domain[0] < t < g.domain[1]:
                implicit -= factor * _per_logit(batch, *g.cross(t))
        return Hypergradient(loss.gradient, implicit)

    def _thresholds(self, state: ArrayLike) -> Floats:
        thresholds = numbers(np.atleast_1d(state), "state").astype(np.float64)
        if len(thresholds) != len(self.costs):
            raise ValueError(f"state has {len(thresholds)} thresholds for {len(self.costs)} costs.")
        return thresholds

    def objectives(
        self, logits: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None
    ) -> list[Objective]:
        """Each cost's inner problem, with its `value`, `slope` and `curvature` in the threshold."""
        batch, pi = weighted_batch(logits, target, weight), self.prior
        require_both_classes(positive := batch.positive)
        scores = expit(batch.logits[positive]), expit(batch.logits[~positive])
        weights = batch.weights[positive], batch.weights[~positive]
        tasks = [Task(*scores, c * pi, (1 - c) * (1 - pi), weights) for c in self.costs.values]
        return [self._objective(self.inner, task) for task in tasks]

    def _curvatures(self, batch: tuple[Any, ...], thresholds: Floats) -> Floats:
        pairs = zip(self.objectives(*batch), thresholds, strict=True)
        return np.array([objective.curvature(threshold) for objective, threshold in pairs])

    def _outer(self, batch: Batch, thresholds: Floats) -> tuple[Loss, Floats]:
        """Eq. (9) as the double sum that it is printed as, and its derivative by each threshold."""
        require_both_classes(positive := batch.positive)
        kernel, m, beta = KERNELS[self.kernel], self.bandwidth, self.sigmoid_slope
        scores, pairs = (
            expit(batch.logits),
            np.outer(batch.weights[positive], batch.weights[~positive]),
        )
        value, gradient, by_threshold = 1.0, np.zeros(len(batch.kept)), []
        for probability, threshold in zip(self.costs.weights, thresholds, strict=True):
            u = beta * (scores[positive, None] - threshold)
            v = (scores[None, ~positive] - threshold) / m
            share = probability * pairs / pairs.sum()
            value -= np.sum(share * expit(u) * kernel.density(v) / m)
            by_positive = -np.sum(share * beta * logistic(u) * kernel.density(v) / m, axis=1)
            by_negative = -np.sum(share * expit(u) * kernel.derivative(v) / m**2, axis=0)
            gradient += _per_logit(batch, by_positive, by_negative)
            by_threshold.append(-by_positive.sum() - by_negative.sum())
        return Loss(float(value), gradient), np.array(by_threshold)
