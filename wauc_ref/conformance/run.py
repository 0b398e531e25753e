"""A trainer beside `saccl_step`, step by step.

The oracle takes each step from the trainer's own last parameters, with an inner state and an
optimiser of its own. So rounding does not build up, and a fault shows at the step that makes it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref import runs
from wauc_ref.conformance.case import DTYPES
from wauc_ref.conformance.tolerances import DERIVED, UNBINNED, binning
from wauc_ref.inputs import Floats, one_of, whole_number
from wauc_ref.problems.cost_space import CostSpaceProblem
from wauc_ref.saccl import LinearModel, Model, NetworkModel, SACCLState, saccl_step

#: Each optimiser's step size. The other constants are torch's usual ones.
STEP_SIZES = {"sgd": 0.2, "momentum": 0.04, "adam": 0.03}
MOMENTUM, SQUARES, EPSILON = 0.9, 0.999, 1e-8
BATCH_SIZE, MODEL = 64, LinearModel(weight_decay=0.1)


@dataclass(frozen=True, eq=False)
class RunReport:
    """What `check_run` or `check_loss` found.

    `step` is the first that differs, counted from 1, and `part` names what differs in it. Both are
    None after a pass.

    >>> bool(RunReport(30, "float64"))
    True
    """

    steps: int
    dtype: str
    step: int | None = None
    part: str | None = None
    evidence: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every step agrees."""
        return self.step is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.step is None:
            return f"PASS: {self.steps} steps agree with the oracle ({self.dtype})"
        head = f"FAIL at step {self.step} of {self.steps}, in {self.part} ({self.dtype})"
        later = [
            "Earlier steps agree: suspect what a step hands on, or a branch that they did not take."
        ] * (self.step > 1)
        return "\n  ".join([head, *self.evidence, *later])

    __repr__ = __str__


class Allowance:
    """The relative error that a series of results may have.

    A cost-space loss may bin its scores. One whose first result shows that it does not is held to
    rounding from then on, or the room left for binning would hide faults of its state.
    """

    def __init__(self, problem: Any, dtype: str) -> None:
        self.relative, self.dtype, self.first = DERIVED[dtype].relative, dtype, True
        if isinstance(problem, CostSpaceProblem):
            self.relative += binning(problem.slope, problem.grid[1] - problem.grid[0])

    def note(self, error: float, size: float) -> None:
        if self.first and error < UNBINNED[self.dtype] * size:
            self.relative = DERIVED[self.dtype].relative
        self.first = False


class Oracle:
    """`saccl_step`'s gradient, and the optimiser's move from it."""

    def __init__(self, setup: runs.Setup) -> None:
        self.setup, self.inner, self.count = setup, setup.problem.initial_state(), 0
        self.velocity: Any = 0.0
        self.squares: Any = 0.0

    def move(self, parameters: Floats, step: runs.Step) -> Floats:
        setup, self.count = self.setup, self.count + 1
        sizes = {"step_size": 1.0, "inner_step_size": setup.inner_step_size}
        state = SACCLState(parameters, self.inner)
        after, self.inner = saccl_step(setup.problem, setup.model, state, *step, **sizes)  # type: ignore[arg-type]
        self.gradient = gradient = parameters - after
        self.velocity = MOMENTUM * (setup.optimizer != "sgd") * self.velocity + gradient
        #: What a unit of the velocity moves each parameter by.
        self.gain: Any = setup.step_size
        if setup.optimizer == "adam":
            self.squares = SQUARES * self.squares + (1 - SQUARES) * gradient**2
            size = np.sqrt(self.squares / (1 - SQUARES**self.count)) + EPSILON
            self.gain = setup.step_size * (1 - MOMENTUM) / (1 - MOMENTUM**self.count) / size
        return np.asarray(-self.gain * self.velocity)


def by_the_oracle(setup: runs.Setup, steps: Sequence[runs.Step]) -> Iterator[Floats]:
    oracle, parameters = Oracle(setup), setup.parameters.astype(np.float64)
    for step in steps:
        yield (parameters := parameters + oracle.move(parameters, step))


def _parts(model: Any, wrong: Any) -> str:
    sizes = {"the parameters": len(wrong)}
    if isinstance(model, LinearModel):
        sizes = {"the weights": len(wrong) - 1, "the bias": 1}
    elif isinstance(model, NetworkModel):
        h = model.hidden
        sizes = {"the hidden weights": len(wrong) - 2 * h - 1, "the hidden biases": h}
        sizes |= {"the output weights": h, "the output bias": 1}
    return " and ".join(dict.fromkeys(np.repeat(list(sizes), list(sizes.values()))[wrong].tolist()))


def evidence(name: str, found: Floats, expected: Floats) -> tuple[str, ...]:
    def shown(values: Floats) -> str:
        return np.array2string(values.ravel(), precision=5, threshold=8, max_line_width=200)

    lines = f"expected {name}: {shown(expected)}", f"found    {name}: {shown(found)}"
    if not (np.isfinite(found).all() and expected.any()):
        return lines
    size = np.linalg.norm(expected)
    factor, error = np.vdot(found, expected) / size**2, np.linalg.norm(found - expected) / size
    if np.linalg.norm(found - factor * expected) < error * size / 20:
        return *lines, f"It is {factor:.6g} times the right {name}."
    return *lines, f"They differ by {error:.2g} of the right one's length."


def compared(
    setup: runs.Setup, steps: Sequence[runs.Step], iterates: Iterable[Floats], dtype: str
) -> RunReport:
    oracle, shaken, allowance = Oracle(setup), Oracle(setup), Allowance(setup.problem, dtype)
    before, rounding = setup.parameters.astype(np.float64), np.finfo(dtype).eps
    rng, slack, usual = np.random.default_rng(0), 0.0, 0.0
    for count, (after, step) in enumerate(zip(iterates, steps, strict=True), 1):
        found, expected = after - before, oracle.move(before, step)
        # Dividing by a curvature near zero magnifies rounding. A second oracle shows by how much.
        shaken.move(before * (1 + rounding * rng.normal(size=len(before))), step)
        magnified = 10 * np.abs(shaken.gradient - oracle.gradient).max()
        # A small gradient is a difference of larger terms, and has their errors.
        usual += (np.abs(oracle.gradient).max() - usual) / count
        scale = max(np.abs(oracle.gradient).max(), usual)
        slack = (
            MOMENTUM * (setup.optimizer != "sgd") * slack + allowance.relative * scale + magnified
        )
        error = np.abs(found - expected) - 2 * rounding * np.abs(before + expected)
        wrong = ~(error <= oracle.gain * slack * (1 + (setup.optimizer == "adam")))
        if wrong.any():
            lines = evidence("move", found, expected)
            return RunReport(len(steps), dtype, count, _parts(setup.model, wrong), lines)
        if count > (setup.optimizer == "adam"):  # Adam's first move shows only the gradient's signs
            allowance.note(np.max(error / oracle.gain), scale)
        before = after
    return RunReport(len(steps), dtype)


def check_run(
    train: runs.Train,
    problem: runs.Problem,
    *,
    model: Model | None = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    optimizer: Literal["sgd", "momentum", "adam"] = "sgd",
    steps: int = 30,
    seed: int = 0,
) -> RunReport:
    """Drive one trainer beside `saccl_step`, and report the first step and the part that differ.

    `train`, `model` and `data` are as in `convergence.check`; by default the model is linear, with
    a weight decay of 0.1. The parameters and the features come in `dtype`. "momentum" is torch's
    SGD with a momentum of 0.9, and "adam" is torch's Adam at its default betas and eps.

    >>> def never_moves(setup, steps):
    ...     return (setup.parameters for _ in steps)
    >>> report = check_run(never_moves, CostSpaceProblem(0.5, prior=0.5))
    >>> report.step, report.part
    (1, 'the weights and the bias')
    """
    problem, dtype = runs.read_problem(problem), one_of(dtype, "dtype", DTYPES)  # type: ignore[assignment]
    (X, y), rng = runs.read_data(data, problem), np.random.default_rng(seed)
    size = STEP_SIZES[one_of(optimizer, "optimizer", STEP_SIZES)]
    setup = runs.setup_for(problem, MODEL if model is None else model, (X, y), size, rng)
    setup = replace(setup, parameters=setup.parameters.astype(dtype), optimizer=optimizer)
    drawn = runs.Steps((X.astype(dtype), y), whole_number(steps, "steps", 1), BATCH_SIZE, rng)
    return compared(setup, drawn, runs.iterates(train, setup, drawn), dtype)
