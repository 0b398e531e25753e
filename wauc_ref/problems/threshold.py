"""A loss at one learned threshold per cost: the bilevel problem of Eq. (13), with any terms."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from wauc_ref.costs import CostsLike, finite_costs
from wauc_ref.differences import derivative
from wauc_ref.inner import Inner, objective_of, read_inner
from wauc_ref.inner.numeric import Terms
from wauc_ref.inner.objective import Objective, Task
from wauc_ref.inputs import (
    Batch,
    Floats,
    numbers,
    open_unit,
    positive_number,
    require_both_classes,
    weighted_batch,
)
from wauc_ref.kernels import logistic
from wauc_ref.neumann import Neumann, factor_count, inverse_estimate
from wauc_ref.problems.results import Hypergradient, InnerSolution, Loss

#: Of the central difference that finds how a subclass's own `loss` depends on a threshold.
THRESHOLD_STEP = 1e-6


def _checked_damping(damping: float) -> float:
    if not 0 <= damping < np.inf:
        raise ValueError(f"damping must be finite and not negative, but is {damping}.")
    return float(damping)


def per_logit(batch: Batch, by_positive: Floats, by_negative: Floats) -> Floats:
    """From derivatives by each class's scores to derivatives by each row's logit."""
    by_score = np.empty(len(batch.logits))
    by_score[batch.positive] = by_positive
    by_score[~batch.positive] = by_negative
    return batch.spread(by_score * logistic(batch.logits))


class ThresholdProblem:
    """What every such problem shares. Its state is an array of one threshold per cost.

    It is made of means within each class, so a batch that lacks one raises. Logits and targets are
    (n,), and a row's `weight` counts as that many repeats.
    """

    def __init__(self, costs: CostsLike, prior: float, inner: Inner, damping: float) -> None:
        self.damping = _checked_damping(damping)
        self.inner = read_inner(inner)
        self.costs = finite_costs(costs)
        self.prior = open_unit(prior, "prior")

    @property
    def lipschitz(self) -> float:
        """A bound on the inner curvature. One over it is the longest safe inner step."""
        return self.objectives([0.0, 0.0], [0, 1])[0].lipschitz

    def undamped(self) -> Self:
        """The same problem, whose `hypergradient` is the true one."""
        exact = copy(self)
        exact.damping = 0.0
        return exact

    def initial_state(self) -> Floats:
        """Where the torch loss starts: at 1/2, or as near to it as the domain allows."""
        return np.full(len(self.costs), np.clip(0.5, *self.objectives([0, 0], [0, 1])[0].domain))

    def inner_solution(
        self, logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None
    ) -> InnerSolution[Floats]:
        """Each cost's certified global minimiser.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            weight: How many times each row counts.
        """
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
        """One projected gradient step on each cost's own objective, not on their mean.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
            step_size: The length of the step.
            weight: How many times each row counts.
        """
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
        """The mean over the costs, and its gradient with the thresholds held fixed.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
            weight: How many times each row counts.
        """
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

        The Hessian is diagonal, so each cost divides by its curvature H. A threshold at a bound
        does not move.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state. By default the inner problem is solved on this batch.
            damping: With d > 0 the implicit term multiplies by max(H, 0) / (H^2 + d^2), and not by
                1 / H. By default it is the problem's.
            neumann: A series that replaces the division. Its batches are (logits, target) or
                (logits, target, weight).
            weight: How many times each row counts.
        """
        damping = _checked_damping(damping) or self.damping
        given = (logits, target, weight)
        batch = weighted_batch(logits, target, weight)
        solved = (
            self.inner_solution(logits, target, weight=weight).state if state is None else state
        )
        thresholds = self._thresholds(solved)
        objectives = self.objectives(*given)
        if type(self).loss is ThresholdProblem.loss:
            loss, by_threshold = self._outer(batch, thresholds)
        else:
            loss, by_threshold = self._outer_of_subclass(given, thresholds)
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
                implicit -= factor * per_logit(batch, *g.cross(t))
        return Hypergradient(loss.gradient, implicit)

    def _thresholds(self, state: ArrayLike) -> Floats:
        thresholds = numbers(np.atleast_1d(state), "state").astype(np.float64)
        if len(thresholds) != len(self.costs):
            raise ValueError(f"state has {len(thresholds)} thresholds for {len(self.costs)} costs.")
        return thresholds

    def objectives(
        self, logits: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None
    ) -> list[Objective]:
        """Each cost's inner problem, with its `value`, `slope` and `curvature` in the threshold.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            weight: How many times each row counts.
        """
        tasks = self._tasks(weighted_batch(logits, target, weight))
        return [objective_of(self.inner, task) for task in tasks]

    def _curvatures(self, batch: tuple[Any, ...], thresholds: Floats) -> Floats:
        pairs = zip(self.objectives(*batch), thresholds, strict=True)
        return np.array([objective.curvature(threshold) for objective, threshold in pairs])

    def _tasks(self, batch: Batch) -> list[Task]:
        positive = batch.positive
        require_both_classes(positive)
        scores = expit(batch.logits[positive]), expit(batch.logits[~positive])
        weights = batch.weights[positive], batch.weights[~positive]
        pi = self.prior
        return [Task(*scores, c * pi, (1 - c) * (1 - pi), weights) for c in self.costs.values]

    def _outer(self, batch: Batch, thresholds: Floats) -> tuple[Loss, Floats]:
        """The loss at fixed thresholds, and its derivative by each of them."""
        raise NotImplementedError

    def _outer_of_subclass(self, given: tuple[Any, ...], thresholds: Floats) -> tuple[Loss, Floats]:
        """The same from a subclass's own `loss`."""
        logits, target, weight = given
        options = {} if weight is None else {"weight": weight}

        def at(state: Floats) -> Loss:
            return self.loss(logits, target, state, **options)

        moves = THRESHOLD_STEP * np.eye(len(thresholds))
        rises = [at(thresholds + move).value - at(thresholds - move).value for move in moves]
        return at(thresholds), np.array(rises) / (2 * THRESHOLD_STEP)


class NumericProblem(ThresholdProblem):
    """The oracle for `wauc_fast.ThresholdLoss`. It differentiates the outer terms numerically."""

    def __init__(
        self, costs: CostsLike, prior: float, *, inner: Inner, outer: Terms, damping: float = 0.0
    ) -> None:
        super().__init__(costs, prior, inner, damping)
        self.outer = outer

    def _outer(self, batch: Batch, thresholds: Floats) -> tuple[Loss, Floats]:
        value = 0.0
        gradient = np.zeros(len(batch.kept))
        by_threshold = []
        for weight, task, t in zip(self.costs.weights, self._tasks(batch), thresholds, strict=True):
            own, by_positive, by_negative = self._for_one_cost(task, t)
            value += weight * own
            gradient += weight * per_logit(batch, by_positive, by_negative)
            by_threshold.append(-weight * (by_positive.sum() + by_negative.sum()))
        return Loss(float(value), gradient), np.array(by_threshold)

    def _for_one_cost(self, task: Task, threshold: float) -> tuple[float, Floats, Floats]:
        """The value, and its derivative by each positive's score and by each negative's."""
        term = self.outer.on_arrays

        def positive(scores: Floats) -> Floats:
            return term("positive", scores - threshold, task.miss_price)

        def negative(scores: Floats) -> Floats:
            return term("negative", scores - threshold, task.alarm_price)

        up, down = task.means(positive(task.positives), negative(task.negatives))
        # A term that is weighted by a small price has a small mean, and needs short steps.
        sizes = task.means(abs(positive(task.positives)), abs(negative(task.negatives)))
        up_size, down_size = np.maximum(sizes, 1e-8)
        by_up = derivative(lambda x: term("value", up + x * up_size, down), 0.0, 1) / up_size
        by_down = derivative(lambda x: term("value", up, down + x * down_size), 0.0, 1) / down_size
        return (
            float(term("value", up, down)),
            by_up * task.shares[0] * derivative(positive, task.positives, 1),
            by_down * task.shares[1] * derivative(negative, task.negatives, 1),
        )
