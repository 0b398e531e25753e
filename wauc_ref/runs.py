"""What the two checks of whole runs share: the adapter's arguments, and the reading of its answers.

The adapter is a generator, which yields the flat parameters after each step:

    def train(setup, steps):
        for step in steps:
            ...
            yield parameters
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wauc_ref.inputs import Floats, numbers, positive_rows, require_both_classes
from wauc_ref.problems.protocol import Problem
from wauc_ref.saccl import LinearModel, Model

#: Features as (rows, columns), and labels of 0 and 1.
Data = tuple[Floats, NDArray[np.int64]]

INNER_STEPS = 2
OWN_ROWS = 200
OWN_COLUMNS = 6
#: A strong decay holds the model off the loss's own optimum, where the implicit term nearly
#: vanishes. It also makes a run forget its start quickly.
OWN_MODEL = LinearModel(weight_decay=1.5)


@dataclass(frozen=True)
class Setup:
    """Where a trainer starts. `model` has `logits` and `gradient`, which includes weight decay."""

    #: The trainer's own copy of the problem that was given, and so of that class.
    problem: Any
    model: Any
    parameters: Floats
    step_size: float
    inner_step_size: float
    #: "sgd", "momentum" or "adam".
    optimizer: str = "sgd"


class Step(NamedTuple):
    """One inner step for each of `inner_batches`, then one on the model. A batch is (X, y)."""

    inner_batches: list[Data]
    outer_batch: Data


Train = Callable[[Setup, Sequence[Step]], Iterable[ArrayLike]]


class Steps(Sequence[Step]):
    """Batches drawn with replacement. One that lacks a class is drawn again: Eq. (9) needs both."""

    def __init__(self, data: Data, count: int, size: int, rng: np.random.Generator) -> None:
        y = data[1]
        rows = rng.integers(len(y), size=(count, INNER_STEPS + 1, size), dtype="int32")
        while (alike := np.ptp(y[rows], axis=2) == 0).any():
            rows[alike] = rng.integers(len(y), size=(alike.sum(), size))
            if alike.mean() > 0.5:  # with so rare a class, drawing again would take too long
                for label in 0, 1:
                    rows[alike, label] = rng.choice(np.flatnonzero(y == label), alike.sum())
        self._data = data
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...

    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        X, y = self._data
        *inner, outer = ((X[rows], y[rows]) for rows in self._rows[index])
        return Step(inner, outer)


def as_array(value: Any) -> NDArray[Any]:
    """A tensor may be on any device, and may require a gradient. A module gives its parameters."""
    if hasattr(value, "named_parameters"):
        return np.concatenate([as_array(each).ravel() for each in value.parameters()])
    return np.array(value.detach().cpu().double().numpy() if hasattr(value, "detach") else value)


def read_data(data: tuple[ArrayLike, ArrayLike] | None, problem: Problem) -> Data:
    """The caller's (X, y), or two clouds of points on which the implicit term matters."""
    if data is None:
        # Only the positives lie off centre, so that the two classes' pulls on a threshold do not
        # cancel. A loss that weighs rows by a sampling prior is steeper, and noisy so far out.
        share = getattr(problem, "sampling_prior", 0.5)
        offset = 1 if hasattr(problem, "sampling_prior") else 4
        y = (np.arange(OWN_ROWS) < OWN_ROWS * np.clip(share, 0.1, 0.9)).astype(np.int64)
        X = np.random.default_rng(0).normal(size=(OWN_ROWS, OWN_COLUMNS))
        X[:, 0] += offset * y
        return X, y
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("data must be a pair (X, y).")
    X, y = map(as_array, data)
    if not np.isin(y, (-1, 0, 1)).all():
        raise ValueError(f"y must hold 0 and 1, but has {np.unique(y)[:5].tolist()}.")
    positive = positive_rows(y)
    require_both_classes(positive)
    if X.ndim != 2 or len(X) != len(positive):
        raise ValueError(f"X must have shape ({len(positive)}, features), but has {X.shape}.")
    finite = numbers(X.ravel(), "X, read row by row,").astype(np.float64)
    return finite.reshape(X.shape), positive.astype(np.int64)


def setup_for(
    problem: Problem, model: Model, data: Data, step_size: float, rng: np.random.Generator
) -> Setup:
    """The inner step is in proportion to the outer one, as Theorem 6.3 has it, up to its limit."""
    if not hasattr(model, "initial_parameters"):
        raise TypeError(
            f"model must have initial_parameters(features, rng), as LinearModel does: {model!r}."
        )
    inner_step_size = min(1.0, step_size)
    if hasattr(problem, "lipschitz"):
        inner_step_size = min(1 / problem.lipschitz, 4 * step_size)
    parameters = model.initial_parameters(data[0].shape[1], rng)
    return Setup(problem, model, parameters, step_size, float(inner_step_size))


def iterates(train: Train, setup: Setup, steps: Sequence[Step]) -> Iterator[Floats]:
    """The parameters after each step, which may not be finite. The trainer gets its own copies."""
    own = replace(setup, problem=copy.deepcopy(setup.problem), parameters=setup.parameters.copy())
    answers = train(own, steps)
    count = 0
    if not isinstance(answers, Iterator | list):
        raise TypeError(
            f"train must yield the parameters after each step, but it returned {answers!r:.60}."
        )
    for count, answer in enumerate(answers, 1):
        if count > len(steps):
            raise ValueError(
                f"train yielded more than once for each of its {len(steps)} steps. Yield after "
                "each outer step, and not before the first."
            )
        try:
            parameters = as_array(answer)
        except (ValueError, RuntimeError, TypeError):  # such as a list of the layers' weights
            parameters = np.array(None)
        if parameters.shape != setup.parameters.shape or parameters.dtype.kind not in "iuf":
            found = parameters.shape if parameters.dtype.kind in "iuf" else type(answer).__name__
            raise ValueError(
                f"train must yield the flat parameters, of shape {setup.parameters.shape}, but "
                f"after step {count} it gave {found}."
            )
        yield parameters.astype(np.float64)
    if count < len(steps):
        raise ValueError(f"train yielded too few steps: {count} of {len(steps)}.")
