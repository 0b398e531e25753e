"""The repaired problem: smoothed expected cost outside, a threshold distribution inside."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, expit, logit

from wauc_ref.costs import CostsLike, finite_costs
from wauc_ref.inner import entropic
from wauc_ref.inputs import (
    Batch,
    Floats,
    open_unit,
    positive_number,
    refuse_one_class,
    weighted_batch,
    whole_number,
)
from wauc_ref.kernels import logistic
from wauc_ref.problems.results import Hypergradient, InnerSolution, Loss

#: In units of the trivial rule's cost.
MAX_ROW_WEIGHT = 8


@dataclass(frozen=True)
class Counts:
    """Smoothed mistakes at each candidate threshold, and the rows that they are out of."""

    misses: Floats
    alarms: Floats
    positives: float
    negatives: float


class CostSpaceProblem:
    """The oracle for `wauc_fast.CostSpaceLoss`: no score is binned and no cost is grouped.

    Its state is a `Counts`, from which `distributions` gives each cost's threshold distribution.
    Logits and targets are (n,), and a row's `weight` counts as that many repeats.

    Args:
        costs: The law of c, the weight of a missed positive.
        prior: The positive rate in deployment.
        sampling_prior: The positive rate in the batches. By default it is `prior`.
        slope: The steepness, in logits, of the sigmoid that smooths a mistake.
        temperature: How widely each cost spreads its threshold, in units of its trivial cost.
        bce_weight: The share of the loss that is cross-entropy.
        grid_size: How many thresholds each cost chooses among.
        grid_limit: They are logits within this distance of zero.
        soft_targets: Whether a target t counts as t of a positive and 1 - t of a negative.
        shift_logits: Whether logit(prior) - logit(sampling_prior) is added to every logit. Then,
            where a row's mistake would weigh more than `MAX_ROW_WEIGHT`, part of the loss gives
            way to the sampled rows' cross-entropy.

    >>> logits, target = [-2.0, 0.0, 1.0], [0, 0, 1]
    >>> problem = CostSpaceProblem(0.9, prior=0.1)
    >>> np.sign(problem.hypergradient(logits, target).total).tolist()
    [1.0, 1.0, -1.0]
    """

    def __init__(
        self,
        costs: CostsLike,
        prior: float,
        *,
        sampling_prior: float | None = None,
        slope: float = 2.5,
        temperature: float = 0.015,
        bce_weight: float = 0.2,
        grid_size: int = 129,
        grid_limit: float = 16.0,
        soft_targets: bool = False,
        shift_logits: bool = True,
    ) -> None:
        self.costs = finite_costs(costs)
        self.prior = open_unit(prior, "prior")
        sampled = prior if sampling_prior is None else sampling_prior
        self.sampling_prior = open_unit(sampled, "sampling_prior")
        self.shift = float(logit(self.prior) - logit(self.sampling_prior)) if shift_logits else 0.0
        self.soft_targets = soft_targets
        self.slope = positive_number(slope, "slope")
        self.temperature = positive_number(temperature, "temperature")
        if not 0 <= bce_weight <= 1:
            raise ValueError(f"bce_weight must lie in [0, 1], but is {bce_weight}.")
        self.bce_weight = bce_weight
        limit = positive_number(grid_limit, "grid_limit")
        self.grid = np.linspace(-limit, limit, whole_number(grid_size, "grid_size", 2))
        # At c = 0 or 1 a trivial rule is free, whatever the model does.
        costs = self.costs
        kept = (costs.cost_fn > 0) & (costs.cost_fp > 0) & (costs.weights > 0)
        if not kept.any():
            raise ValueError("Every cost is exactly 0 or 1, so there is nothing to learn.")
        self._fn = costs.cost_fn[kept]
        self._fp = costs.cost_fp[kept]
        self._weights = costs.weights[kept] / costs.weights[kept].sum()
        self._trivial = np.minimum(self._fn * self.prior, self._fp * (1 - self.prior))

    @property
    def binning_error(self) -> float:
        """The relative error of an implementation that bins its logits on `grid`."""
        return float(self.slope * (self.grid[1] - self.grid[0])) ** 2 / 8

    def initial_state(self) -> Counts:
        """Where `CostSpaceLoss` starts: no row seen."""
        return Counts(np.zeros_like(self.grid), np.zeros_like(self.grid), 0.0, 0.0)

    def distributions(self, state: Counts) -> Floats:
        """One row for each cost other than 0 and 1, and one column for each point of `grid`.

        Args:
            state: The inner state, as `initial_state` or `inner_step` gives it.
        """
        if state.positives == 0 or state.negatives == 0:
            # The Bayes threshold -logit(c), shared between its two neighbours on the grid.
            bayes = np.clip(np.log(self._fp) - np.log(self._fn), self.grid[0], self.grid[-1])
            distance = np.abs(bayes[:, None] - self.grid) / (self.grid[1] - self.grid[0])
            return np.maximum(0, 1 - distance)
        return np.array([entropic.minimiser(*each) for each in self._inner_problems(state)])

    def inner_solution(
        self, logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None
    ) -> InnerSolution[Counts]:
        """The exact minimiser, with the dual value that certifies it.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            weight: How many times each row counts.
        """
        state = self._counts(self._read(logits, target, weight))
        if not (state.positives and state.negatives):
            refuse_one_class("negative" if state.positives else "positive")
        problems = self._inner_problems(state)
        values = [entropic.value(entropic.minimiser(*each), *each) for each in problems]
        bounds = [entropic.dual_value(*each) for each in problems]
        value = float(self._weights @ values)
        return InnerSolution(state, value, min(value, float(self._weights @ bounds)))

    def inner_step(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: Counts,
        *,
        step_size: float,
        weight: ArrayLike | None = None,
    ) -> Counts:
        """A moving average of the counts: mirror descent on every distribution at once.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
            step_size: The length of the step.
            weight: How many times each row counts.
        """
        if not 0 < step_size <= 1:
            raise ValueError(f"step_size must lie in (0, 1], but is {step_size}.")
        batch = self._counts(self._read(logits, target, weight))
        keep = 1 - step_size
        return Counts(
            keep * state.misses + step_size * batch.misses,
            keep * state.alarms + step_size * batch.alarms,
            keep * state.positives + step_size * batch.positives,
            keep * state.negatives + step_size * batch.negatives,
        )

    def loss(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: Counts,
        *,
        weight: ArrayLike | None = None,
    ) -> Loss:
        """A weighted mean over rows. It leaves out the entropy term, so it is never negative.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
            weight: How many times each row counts.
        """
        batch = self._read(logits, target, weight)
        pi = self.prior
        q = self.sampling_prior
        z = batch.logits
        distributions = self.distributions(state)
        of_cost = (1 - self.bce_weight) / (self._weights @ self._trivial)
        of_bce = self.bce_weight / (entr(pi) + entr(1 - pi))
        value = 0.0
        gradient = np.zeros(len(z))
        # For each class: the way in which a row goes wrong, its prices, and its rows' shares.
        for sign, prices, member in (
            (-1, self._fn, batch.positive * pi / q),
            (1, self._fp, (1 - batch.positive) * (1 - pi) / (1 - q)),
        ):
            wrong = sign * self.slope * (z[:, None] - self.grid)
            mistake = expit(wrong)
            mistake_slope = sign * self.slope * logistic(wrong)
            cost = np.zeros(len(z))
            cost_slope = np.zeros(len(z))
            for probability, price, p in zip(self._weights, prices, distributions, strict=True):
                cost += probability * price * (mistake @ p)
                cost_slope += probability * price * (mistake_slope @ p)
            share = member * batch.weights / batch.weights.sum()
            value += share @ (of_cost * cost + of_bce * np.logaddexp(0, sign * z))
            gradient += share * (of_cost * cost_slope + of_bce * sign * expit(sign * z))
        kept = self._kept_share()
        plain, plain_gradient = self._sampled_entropy(batch)
        value = kept * value + (1 - kept) * plain
        return Loss(float(value), batch.spread(kept * gradient + (1 - kept) * plain_gradient))

    def hypergradient(
        self,
        logits: ArrayLike,
        target: ArrayLike,
        state: Counts | None = None,
        *,
        weight: ArrayLike | None = None,
    ) -> Hypergradient:
        """The outer problem is the inner one's optimal value, so nothing is implicit.

        This is the exact gradient of the loss plus its entropy term when `sampling_prior` is the
        batch's share of positives, and otherwise that batch's estimate of it.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state. By default the inner problem is solved on this batch.
            weight: How many times each row counts.
        """
        solved = (
            self.inner_solution(logits, target, weight=weight).state if state is None else state
        )
        direct = self.loss(logits, target, solved, weight=weight).gradient
        return Hypergradient(direct, np.zeros_like(direct))

    def _kept_share(self) -> float:
        """1 without a shift."""
        pi = self.prior
        q = self.sampling_prior
        dearest = max(
            self._weights @ self._fn * pi / q, self._weights @ self._fp * (1 - pi) / (1 - q)
        )
        bounded = min(1, MAX_ROW_WEIGHT * (self._weights @ self._trivial) / dearest)
        return float(max(bounded, np.exp(-abs(self.shift))))

    def _sampled_entropy(self, batch: Batch) -> tuple[float, Floats]:
        """The cross-entropy of the unshifted logits, over that of the best constant."""
        z = batch.logits - self.shift
        t = batch.positive
        q = self.sampling_prior
        share = batch.weights / batch.weights.sum() / (entr(q) + entr(1 - q))
        return float(share @ (np.logaddexp(0, z) - t * z)), share * (expit(z) - t)

    def _read(self, logits: ArrayLike, target: ArrayLike, weight: ArrayLike | None) -> Batch:
        batch = weighted_batch(logits, target, weight, soft=self.soft_targets)
        return replace(batch, logits=batch.logits + self.shift)

    def _counts(self, batch: Batch) -> Counts:
        above = self.slope * (batch.logits[:, None] - self.grid)
        up = batch.weights * batch.positive
        down = batch.weights * (1 - batch.positive)
        return Counts(up @ expit(-above), down @ expit(above), float(up.sum()), float(down.sum()))

    def _inner_problems(self, state: Counts) -> list[tuple[Floats, float]]:
        """For each cost, what every candidate threshold costs, and the temperature."""
        fnr = state.misses / state.positives
        fpr = state.alarms / state.negatives
        return [
            (fn * self.prior * fnr + fp * (1 - self.prior) * fpr, self.temperature * trivial)
            for fn, fp, trivial in zip(self._fn, self._fp, self._trivial, strict=True)
        ]
