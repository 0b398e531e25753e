"""A trainer beside `saccl_step`, step by step.

The oracle takes each step from the trainer's own last parameters, with an inner state and an
optimiser of its own. So rounding does not build up, and a fault shows at the step that makes it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wauc_ref import runs
from wauc_ref.conformance.case import DTYPES
from wauc_ref.conformance.tolerances import DERIVED, STEADY_SHARE, UNBINNED
from wauc_ref.inputs import Floats, one_of, whole_number
from wauc_ref.problems.protocol import Problem, read_problem
from wauc_ref.saccl import LinearModel, Model, NetworkModel, SACCLState, saccl_step

#: Each optimiser's step size. The other constants are torch's usual ones.
STEP_SIZES = {"sgd": 0.2, "momentum": 0.04, "adam": 0.03}
MOMENTUM = 0.9
SQUARES = 0.999
EPSILON = 1e-8
BATCH_SIZE = 64
MODEL = LinearModel(weight_decay=0.1)


@dataclass(frozen=True, eq=False)
class RunReport:
    """What `check_run` or `check_loss` found.

    Args:
        steps: How many steps were asked for.
        dtype: The precision that they were judged at.
        step: The first that differs, counted from 1. None after a pass.
        part: What differs in it. None after a pass.
        evidence: Lines that show the difference.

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
        lines = [head, *self.evidence]
        if self.step > 1:
            lines.append(
                "Earlier steps agree: suspect what a step hands on, or a branch that they did not "
                "take."
            )
        return "\n  ".join(lines)

    __repr__ = __str__


class Fit(NamedTuple):
    """A result is `factor` times the right one, but for a `rest`, relative to that one's length."""

    factor: float
    rest: float


def _fit(found: Floats, expected: Floats) -> Fit:
    size = np.linalg.norm(expected)
    factor = np.vdot(found, expected) / size**2
    return Fit(float(factor), float(np.linalg.norm(found - factor * expected) / size))


class Allowance:
    """The relative error that a series of results may have.

    A problem may allow for binned logits. Two rules keep that room from hiding faults. An
    implementation whose first result is right to rounding does not bin, and is held to rounding
    from then on. And binning errs now this way and now that, so no steady factor is put down to it.
    """

    def __init__(self, problem: object, dtype: str) -> None:
        self.dtype = dtype
        self.binning = float(getattr(problem, "binning_error", 0))
        self.first = True
        self.fits: list[Fit] = []

    @property
    def relative(self) -> float:
        return DERIVED[self.dtype].relative + self.binning

    def note(self, error: float, size: float) -> None:
        if self.first and error < UNBINNED[self.dtype] * size:
            self.binning = 0.0
        self.first = False

    def keep(self, found: Floats, expected: Floats) -> None:
        if self.binning and expected.any():
            self.fits.append(_fit(found, expected))

    def steady_factor(self) -> float | None:
        """The factor by which the kept results are mostly wrong, if there is one."""
        if not self.fits:
            return None
        factor, rest = np.median(self.fits, axis=0)
        allowed = max(2 * rest, STEADY_SHARE * self.binning, DERIVED[self.dtype].relative)
        return float(factor) if abs(factor - 1) > allowed else None


class Oracle:
    """`saccl_step`'s gradient, and the optimiser's move from it."""

    def __init__(self, setup: runs.Setup) -> None:
        self.setup = setup
        self.inner = setup.problem.initial_state()
        self.count = 0
        self.momentum = 0.0 if setup.optimizer == "sgd" else MOMENTUM
        zeros = np.zeros(len(setup.parameters))
        self.gradient = self.velocity = self.squares = zeros
        #: What a unit of the velocity moves each parameter by.
        self.gain = zeros + setup.step_size

    def move(self, parameters: Floats, step: runs.Step) -> Floats:
        setup = self.setup
        self.count += 1
        after, self.inner = saccl_step(
            setup.problem,
            setup.model,
            SACCLState(parameters, self.inner),
            step.inner_batches,
            step.outer_batch,
            step_size=1.0,
            inner_step_size=setup.inner_step_size,
        )
        self.gradient = parameters - after
        self.velocity = self.momentum * self.velocity + self.gradient
        if setup.optimizer == "adam":
            self.squares = SQUARES * self.squares + (1 - SQUARES) * self.gradient**2
            size = np.sqrt(self.squares / (1 - SQUARES**self.count)) + EPSILON
            self.gain = setup.step_size * (1 - MOMENTUM) / (1 - MOMENTUM**self.count) / size
        return -self.gain * self.velocity


def by_the_oracle(setup: runs.Setup, steps: Sequence[runs.Step]) -> Iterator[Floats]:
    oracle = Oracle(setup)
    parameters = setup.parameters.astype(np.float64)
    for step in steps:
        yield (parameters := parameters + oracle.move(parameters, step))


def _parts(model: Model, wrong: NDArray[np.bool_]) -> str:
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
    factor, rest = _fit(found, expected)
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if rest < error / 20:
        return *lines, f"It is {factor:.6g} times the right {name}."
    return *lines, f"They differ by {error:.2g} of the right one's length."


def steady_evidence(name: str, factor: float) -> tuple[str, ...]:
    return (f"Step after step, it is about {factor:.4g} times the right {name}.",)


def compared(
    setup: runs.Setup, steps: Sequence[runs.Step], iterates: Iterable[Floats], dtype: str
) -> RunReport:
    oracle = Oracle(setup)
    shaken = Oracle(setup)
    allowance = Allowance(setup.problem, dtype)
    adam = setup.optimizer == "adam"
    rounding = np.finfo(dtype).eps
    rng = np.random.default_rng(0)
    before = setup.parameters.astype(np.float64)
    slack = 0.0  # how far the velocity may be off
    usual = 0.0  # the mean so far of the gradient's largest entry
    for count, (after, step) in enumerate(zip(iterates, steps, strict=True), 1):
        found = after - before
        expected = oracle.move(before, step)
        # Dividing by a curvature near zero magnifies rounding. A second oracle shows by how much.
        shaken.move(before * (1 + rounding * rng.normal(size=len(before))), step)
        magnified = 10 * np.abs(shaken.gradient - oracle.gradient).max()
        # A small gradient is a difference of larger terms, and has their errors.
        usual += (np.abs(oracle.gradient).max() - usual) / count
        scale = max(np.abs(oracle.gradient).max(), usual)
        slack = oracle.momentum * slack + allowance.relative * scale + magnified
        error = np.abs(found - expected) - 2 * rounding * np.abs(before + expected)
        allowed = oracle.gain * slack * (2 if adam else 1)  # Adam's gain is off by as much again
        wrong = ~(error <= allowed)
        if wrong.any():
            lines = evidence("move", found, expected)
            return RunReport(len(steps), dtype, count, _parts(setup.model, wrong), lines)
        if count > 1 or not adam:  # Adam's first move shows only the gradient's signs
            allowance.note(np.max(error / oracle.gain), scale)
        allowance.keep(found, expected)
        before = after
    if factor := allowance.steady_factor():
        return RunReport(len(steps), dtype, 1, "the move's length", steady_evidence("move", factor))
    return RunReport(len(steps), dtype)


def check_run(
    train: runs.Train,
    problem: Problem,
    *,
    model: Model | None = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    optimizer: Literal["sgd", "momentum", "adam"] = "sgd",
    steps: int = 30,
    seed: int = 0,
) -> RunReport:
    """Drive one trainer beside `saccl_step`, and report the first step and the part that differ.

    Args:
        train: A generator `train(setup, steps)` that yields the flat parameters after each step.
        problem: What it trains: one of the oracle's problems, a `twin`, or any other
            `convergence.Problem`.
        model: A `LinearModel` or a `NetworkModel`. By default linear, with a weight decay of 0.1.
        data: A pair (X, y). By default 200 seeded rows, on which the implicit term matters.
        dtype: The precision of the parameters and the features, and of the judging.
        optimizer: "momentum" is torch's SGD with a momentum of 0.9, and "adam" is torch's Adam at
            its default betas and eps.
        steps: How many steps to compare.
        seed: Fixes the start and the batches.

    >>> def never_moves(setup, steps):
    ...     return (setup.parameters for _ in steps)
    >>> report = check_run(never_moves, CostSpaceProblem(0.5, prior=0.5))
    >>> report.step, report.part
    (1, 'the weights and the bias')
    """
    problem = read_problem(problem)
    one_of(dtype, "dtype", DTYPES)
    X, y = runs.read_data(data, problem)
    rng = np.random.default_rng(seed)
    size = STEP_SIZES[one_of(optimizer, "optimizer", STEP_SIZES)]
    setup = runs.setup_for(problem, MODEL if model is None else model, (X, y), size, rng)
    setup = replace(setup, parameters=setup.parameters.astype(dtype), optimizer=optimizer)
    drawn = runs.Steps((X.astype(dtype), y), whole_number(steps, "steps", 1), BATCH_SIZE, rng)
    return compared(setup, drawn, runs.iterates(train, setup, drawn), dtype)
