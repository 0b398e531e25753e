"""The problems as the torch losses run them: batch after batch, with their state in between."""

from dataclasses import astuple
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from wauc_ref.inner import fast_ancestors
from wauc_ref.inputs import Floats
from wauc_ref.problems.cost_space import CostSpaceProblem, Counts
from wauc_ref.problems.partial_auc import PartialAUCProblem
from wauc_ref.problems.results import Loss
from wauc_ref.problems.threshold import NumericProblem, ThresholdProblem
from wauc_ref.problems.wauc import WAUCProblem

AnyProblem = ThresholdProblem | CostSpaceProblem | PartialAUCProblem
TWINS: dict[str, type] = {
    "WAUCLoss": WAUCProblem,
    "ThresholdLoss": NumericProblem,
    "CostSpaceLoss": CostSpaceProblem,
    "PartialAUCLoss": PartialAUCProblem,
}
UNKNOWN_TARGET = -100
#: The protocol fixes these: see "Series" in docs/protocol.md.
BINS = 65
LAST_PLACE = 63.9999
WINDOW_ROWS = 200
FASTEST_RATE = 0.05


def twin(loss: Any) -> Any:
    """The oracle for a loss of `wauc_fast`, with all its settings; for several priors, a list.

    The twin of a `ThresholdLoss` has the methods of `WAUCProblem`. It uses only the values of your
    terms: it differentiates them numerically, and solves the inner problem by its own search.

    Args:
        loss: A `CostSpaceLoss`, a `PartialAUCLoss`, a `WAUCLoss` or any other `ThresholdLoss`.

    >>> import wauc_fast
    >>> twin(wauc_fast.CostSpaceLoss(0.9, prior=0.01, sampling_prior=0.5)).shift < 0
    True
    """
    kind = next((TWINS[name] for name in fast_ancestors(loss) if name in TWINS), None)
    if kind is None:
        raise TypeError(f"loss must be a loss of wauc_fast, not {type(loss).__name__}.")
    # A loss holds each of its arguments as an attribute.
    settings = {name: getattr(loss, name) for name in signature(kind).parameters}
    if kind is PartialAUCProblem:
        return PartialAUCProblem(**settings)
    problems = by_label(kind, **settings)
    return problems if np.ndim(loss.prior) else problems[0]


def by_label(kind: type, costs: Any, prior: Any, **settings: Any) -> list[Any]:
    """One problem for each prior. `costs` may be a list of one `Costs` for each."""
    priors = np.atleast_1d(prior).tolist()
    listed = isinstance(costs, list) and hasattr(costs[0], "cost_fn")
    sampled = np.broadcast_to(settings.pop("sampling_prior", prior), len(priors))
    return [
        kind(
            costs[k] if listed else costs,
            pi,
            **settings,
            **({"sampling_prior": sampled[k]} if kind is CostSpaceProblem else {}),
        )
        for k, pi in enumerate(priors)
    ]


class StatefulLoss:
    """One inner step if `training`; then the value and the hypergradient, averaged over labels."""

    def __init__(self, problems: list[AnyProblem], inner_step_size: float | None = None) -> None:
        self.problems = problems
        self.inner_step_size = inner_step_size
        self.states: list[Any] = [
            None if isinstance(p, PartialAUCProblem) else p.initial_state() for p in problems
        ]
        self.histograms = np.full((len(problems), 2, BINS), 1e-9)

    def __call__(
        self, logits: ArrayLike, target: ArrayLike, weight: Any = None, *, training: bool = True
    ) -> Loss:
        z, y, w = (
            np.reshape(np.asarray(each, dtype=np.float64), (-1, len(self.problems)))
            for each in (logits, target, np.ones(np.shape(logits)) if weight is None else weight)
        )
        w = np.where(np.isnan(y) | (y == UNKNOWN_TARGET), 0, w)
        values = []
        gradient = np.zeros(z.shape)
        for label, problem in enumerate(self.problems):
            known = w[:, label] != 0
            batch = z[known, label], y[known, label], w[known, label]
            if isinstance(problem, ThresholdProblem):
                loss = self._paper(problem, label, *batch, training)
            elif isinstance(problem, CostSpaceProblem):
                loss = self._cost_space(problem, label, *batch, training)
            elif known.any():
                loss = problem.loss(*batch[:2], weight=batch[2])
            else:
                loss = Loss(0.0, np.zeros(0))
            values.append(loss.value)
            gradient[known, label] = loss.gradient / len(self.problems)
        return Loss(float(np.mean(values)), gradient.reshape(np.shape(logits)))

    def _paper(
        self, problem: ThresholdProblem, label: int, z: Floats, y: Floats, w: Floats, training: bool
    ) -> Loss:
        rows = len(z)
        histograms = self.histograms[label]
        state = self.states[label]
        for side, own in enumerate((y == 0, y == 1)):
            if own.any() and training:
                hats = np.maximum(0, 1 - abs(expit(z[:rows][own, None]) * LAST_PLACE - range(BINS)))
                kept = np.exp(-own.sum() / WINDOW_ROWS)
                histograms[side] = kept * histograms[side] + w[:rows][own] @ hats
            elif not own.any():  # the bins of its running histogram stand in for it
                z = np.append(z, logit(np.linspace(0, 1, BINS)).clip(-700, 700))
                y = np.append(y, [side] * BINS)
                w = np.append(w, histograms[side])
        if training:
            size = self.inner_step_size or 1 / problem.lipschitz
            state = self.states[label] = problem.inner_step(z, y, state, step_size=size, weight=w)
        gradient = problem.hypergradient(z, y, state, weight=w).total
        return Loss(problem.loss(z, y, state, weight=w).value, gradient[:rows])

    def _cost_space(
        self, problem: CostSpaceProblem, label: int, z: Floats, y: Floats, w: Floats, training: bool
    ) -> Loss:
        state: Any = self.states[label]
        rarer = min(problem.sampling_prior, 1 - problem.sampling_prior)
        rate = self.inner_step_size or min(FASTEST_RATE, len(z) * rarer / WINDOW_ROWS)
        if training and len(z):
            state = self.states[label] = problem.inner_step(z, y, state, step_size=rate, weight=w)
        elif training:
            self.states[label] = Counts(*((1 - rate) * each for each in astuple(state)))
        return problem.loss(z, y, state, weight=w) if len(z) else Loss(0.0, np.zeros(0))
