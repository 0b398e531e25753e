"""One iteration of Algorithm 1, with every random draw passed in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, amounts, positive_number, whole_number
from wauc_ref.neumann import Neumann
from wauc_ref.problems.protocol import Problem

#: (X, target), or (X, (target, weight)).
Examples = tuple[ArrayLike, Any]


class Model(Protocol):
    def logits(self, parameters: Floats, X: ArrayLike) -> Floats: ...

    def gradient(self, parameters: Floats, X: ArrayLike, per_logit: Floats) -> Floats:
        """The chain rule: from a derivative by each logit to one by each parameter."""


@dataclass(frozen=True, kw_only=True)
class LinearModel:
    """Its parameters are one weight per feature, then the bias.

    Args:
        weight_decay: Each parameter times this is added to its gradient, the bias included.

    >>> LinearModel().logits(np.array([2.0, 1.0]), [[0.0], [3.0]]).tolist()
    [1.0, 7.0]
    """

    weight_decay: float = 0.0

    def logits(self, parameters: Floats, X: ArrayLike) -> Floats:
        """Each row's logit, as (rows,).

        Args:
            parameters: The flat parameters.
            X: The rows, as (rows, features).
        """
        features = np.asarray(X, dtype=np.float64)
        if features.ndim != 2 or features.shape[1] + 1 != len(parameters):
            raise ValueError(
                f"X has shape {features.shape}, but {len(parameters)} parameters need "
                f"(n, {len(parameters) - 1}): the last one is the bias."
            )
        return features @ parameters[:-1] + parameters[-1]

    def gradient(self, parameters: Floats, X: ArrayLike, per_logit: Floats) -> Floats:
        """The gradient by the parameters, with the weight decay.

        Args:
            parameters: The flat parameters.
            X: The rows, as (rows, features).
            per_logit: The gradient by each row's logit.
        """
        from_data = np.append(per_logit @ np.asarray(X, dtype=np.float64), per_logit.sum())
        return from_data + self.weight_decay * parameters

    def initial_parameters(self, features: int, rng: np.random.Generator) -> Floats:
        """A random start.

        Args:
            features: The number of columns of X.
            rng: The source of the draws.
        """
        return rng.normal(size=features + 1) / np.sqrt(features + 1)


@dataclass(frozen=True, kw_only=True)
class NetworkModel:
    """One layer of `hidden` tanh units: the logit is v . tanh(W x + b) + a.

    Its parameters are W row by row, then b, v and a, which is their order in torch.

    Args:
        hidden: The number of tanh units.
        weight_decay: Each parameter times this is added to its gradient, the biases included.

    >>> model = NetworkModel(hidden=16)
    >>> model.initial_parameters(64, np.random.default_rng(0)).shape
    (1057,)
    """

    hidden: int = 16
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        whole_number(self.hidden, "hidden", 1)
        amounts(self.weight_decay, "weight_decay")

    def logits(self, parameters: Floats, X: ArrayLike) -> Floats:
        """Each row's logit, as (rows,).

        Args:
            parameters: The flat parameters.
            X: The rows, as (rows, features).
        """
        return self._units(parameters, X) @ parameters[-1 - self.hidden : -1] + parameters[-1]

    def gradient(self, parameters: Floats, X: ArrayLike, per_logit: Floats) -> Floats:
        """The gradient by the parameters, with the weight decay.

        Args:
            parameters: The flat parameters.
            X: The rows, as (rows, features).
            per_logit: The gradient by each row's logit.
        """
        units = self._units(parameters, X)
        v = parameters[-1 - self.hidden : -1]
        per_unit = np.outer(per_logit, v) * (1 - units**2)
        by_W, by_b = per_unit.T @ np.asarray(X, dtype=np.float64), per_unit.sum(axis=0)
        from_data = np.concatenate([by_W.ravel(), by_b, per_logit @ units, [per_logit.sum()]])
        return from_data + self.weight_decay * parameters

    def initial_parameters(self, features: int, rng: np.random.Generator) -> Floats:
        """A random start.

        Args:
            features: The number of columns of X.
            rng: The source of the draws.
        """
        W = rng.normal(size=self.hidden * features) / np.sqrt(features)
        v = rng.normal(size=self.hidden) / np.sqrt(self.hidden)
        return np.concatenate([W, np.zeros(self.hidden), v, [0.0]])

    def _units(self, parameters: Floats, X: ArrayLike) -> Floats:
        features = np.asarray(X, dtype=np.float64)
        h = self.hidden
        if features.ndim != 2 or len(parameters) != (features.shape[1] + 2) * h + 1:
            raise ValueError(
                f"X has shape {features.shape} and there are {len(parameters)} parameters, but "
                f"{h} hidden units need X of shape (n, d) and {h} (d + 2) + 1 parameters."
            )
        W, b = parameters[: -2 * h - 1].reshape(h, -1), parameters[-2 * h - 1 : -h - 1]
        return np.tanh(features @ W.T + b)


class SACCLState(NamedTuple):
    """The model's parameters, and the problem's inner state.

    Attributes:
        parameters: The model's, as one flat array.
        inner: The problem's, as its `initial_state` and `inner_step` give it.

    >>> state = SACCLState(np.zeros(3), WAUCProblem(0.9, prior=0.1).initial_state())
    """

    parameters: Floats
    inner: Any


def saccl_step(
    problem: Problem,
    model: Model,
    state: SACCLState,
    inner_batches: Iterable[Examples],
    outer_batch: Examples,
    *,
    step_size: float,
    inner_step_size: float,
    neumann: Neumann | int | None = None,
) -> SACCLState:
    """One iteration of Algorithm 1: some inner steps, then one step of gradient descent.

    It returns the new `SACCLState`. A batch is (X, target) or (X, (target, weight)).

    Args:
        problem: One of the oracle's problems, a `twin`, or any other `convergence.Problem`.
        model: A `LinearModel` or a `NetworkModel`.
        state: The parameters and the inner state before the iteration.
        inner_batches: One inner step is taken on each.
        outer_batch: The batch of the hypergradient.
        step_size: The model's step (alpha in the paper).
        inner_step_size: The inner problem's step (beta in the paper).
        neumann: The series to use in place of dividing by the outer batch's curvature. An integer
            N stands for `Neumann(N)`. A problem with no `lipschitz`, such as `CostSpaceProblem`,
            has no curvature to invert, and does not get it.

    >>> problem, batch = CostSpaceProblem(0.9, prior=0.5), ([[-1.0], [1.0]], [0, 1])
    >>> state = SACCLState(np.zeros(2), problem.initial_state())
    >>> sizes = {"step_size": 0.1, "inner_step_size": 0.5}
    >>> bool(saccl_step(problem, LinearModel(), state, [batch], batch, **sizes).parameters[0] > 0)
    True
    """
    positive_number(step_size, "step_size")
    parameters = np.asarray(state[0], dtype=np.float64)
    inner = state[1]

    def scored(batch: Examples) -> tuple[Floats, ArrayLike, dict[str, Any]]:
        X, target = batch
        if isinstance(target, tuple) and np.ndim(target[0]) > 0:
            return model.logits(parameters, X), target[0], {"weight": target[1]}
        return model.logits(parameters, X), target, {}

    for logits, target, options in map(scored, inner_batches):
        inner = problem.inner_step(logits, target, inner, step_size=inner_step_size, **options)
    logits, target, options = scored(outer_batch)
    if neumann is not None and hasattr(problem, "lipschitz"):
        neumann = neumann if isinstance(neumann, Neumann) else Neumann(neumann)
        if neumann.batches is not None:
            factors = [(z, y, *more.values()) for z, y, more in map(scored, neumann.batches)]
            neumann = replace(neumann, batches=factors)
        options["neumann"] = neumann
    per_logit = problem.hypergradient(logits, target, inner, **options).total
    gradient = model.gradient(parameters, outer_batch[0], per_logit)
    return SACCLState(parameters - step_size * gradient, inner)
