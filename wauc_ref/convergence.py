"""Whether a trainer nears a good stationary point at Theorem 6.3's rate: docs/convergence.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from wauc_ref import runs
from wauc_ref.inputs import Floats, positive_number, whole_number
from wauc_ref.problems.protocol import Problem, read_problem
from wauc_ref.saccl import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["Problem", "Report", "check"]

Verdict = Literal["at the rate", "too slow", "levelled off", "poor stationary point"]

#: The rate K ~ eps^-4 is a slope of -1/2, and this is the slope of eps^-5.
SLOWEST = -0.4
#: Between the last two horizons the slope is less certain. A floor as high as the noise puts it
#: above this.
SLOWEST_AT_THE_END = -0.3
#: Above this, that slope counts as level.
LEVEL = -0.15
#: A squared gradient that has fallen to this share of its start is rounding error in float32.
ROUNDING = 1e-10
#: The share of the descent's fall in the objective that a run may always lack.
NEGLIGIBLE = 0.01
#: A run may also lack what its gradient would gain in this share of its steps again.
MORE_STEPS = 0.1
#: But never more than this share of the fall: a trainer need not be following that gradient.
FAR_BEHIND = 0.03
#: How many iterates of each run the oracle measures.
LOOKS = 48
#: The most steps that the oracle's descent tries.
DESCENT_STEPS = 200


class Progress(NamedTuple):
    """What the longest runs made of the objective. Each array has an entry for each chain."""

    start: Floats
    trained: Floats
    #: Where full-batch descent from the same start ends.
    descended: Floats
    #: The squared hypergradient at the start.
    first_squares: Floats
    #: The sum of a run's step sizes.
    duration: float


class Slope(NamedTuple):
    """With the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Report:
    """What `check` found. Printing it gives the table and the verdict.

    Args:
        horizons: The runs' lengths K, in rising order.
        squares: Each run's mean squared hypergradient over its second half, as (horizons, chains).
        progress: Each chain's objective at the `start`, once `trained` for the last horizon, and
            once the oracle has `descended`. Without it, only the gradient is judged.

    >>> report = Report((100, 400, 1600), np.outer([4, 2, 1], [0.99, 1.01]))
    >>> report.verdict, round(report.slope, 2)
    ('at the rate', -0.5)
    """

    horizons: tuple[int, ...]
    squares: Floats
    progress: Progress | None = None

    @property
    def slope(self) -> float:
        """Of the mean square against K, in logarithms. The theorem's is -0.5."""
        return self._fitted(0).value

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for `slope`, from the spread between chains."""
        return self._fitted(0)[1:]

    @property
    def level(self) -> float:
        """The mean squared hypergradient at the last horizon."""
        return float(self.squares[-1].mean())

    @property
    def verdict(self) -> Verdict:
        """The gradient is judged first. If it passes, so must the objective."""
        if not self._at_rounding():
            last = self._fitted(-2).value  # one slope over all horizons can hide a floor
            if last > LEVEL:
                return "levelled off"
            if not (self.slope < SLOWEST and last < SLOWEST_AT_THE_END):
                return "too slow"
        return "poor stationary point" if self._stalled().mean() > 0.5 else "at the rate"

    @property
    def ok(self) -> bool:
        """Whether the verdict is "at the rate"."""
        return self.verdict == "at the rate"

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the means with their standard errors, and return the axes.

        Args:
            ax: Matplotlib axes to draw on. By default, those of a new figure.
            label: The run's name in the legend.
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots()[1]
        name = f"slope {self.slope:+.2f}, {self.verdict}"
        if label:
            name = f"{label}: {name}"
        errors = stats.sem(self.squares, axis=1)
        ax.errorbar(self.horizons, self.squares.mean(axis=1), errors, marker="o", label=name)
        ax.set(xscale="log", yscale="log", xlabel="steps K", ylabel="mean squared hypergradient")
        ax.set_xticks(self.horizons, labels=[str(each) for each in self.horizons])
        ax.set_xticks([], minor=True)
        ax.legend()
        return ax

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"{'steps K':>8}{'squared hypergradient':>24}{'standard error':>17}"]
        for horizon, squares in zip(self.horizons, self.squares, strict=True):
            error = squares.std(ddof=1) / np.sqrt(len(squares))
            lines.append(f"{horizon:>8}{squares.mean():>24.2e}{error:>17.1e}")
        for name, (slope, low, high), limit in self._slopes():
            lines.append(f"Slope {name}: {slope:+.2f} ({low:+.2f} to {high:+.2f}), limit {limit}")
        if self.progress is not None:
            lines.append(
                f"Objective: from {self.progress.start.mean():.4g} to "
                f"{self.progress.trained.mean():.4g}; full-batch descent reaches "
                f"{self.progress.descended.mean():.4g}"
            )
        return "\n".join([*lines, self._conclusion()])

    __repr__ = __str__

    def _conclusion(self) -> str:
        said = self.verdict.upper()
        if self.verdict == "poor stationary point":
            stalled = self._stalled()
            return (
                f"{said}: {stalled.sum()} of {len(stalled)} chains stall above the descent's end. "
                "A trainer that is only slow or noisy will pass at longer horizons."
            )
        if self._at_rounding():
            return f"{said}: the gradient is down to rounding error, where no slope applies"
        if self.verdict == "levelled off":
            said += f" at {self.level:.2g}"
            if self._fitted(-2).value > -LEVEL:
                said += ", and rising"
        may_fail = any(slope.high > limit for _, slope, limit in self._slopes())
        surely_fails = any(slope.low > limit for _, slope, limit in self._slopes())
        if may_fail and not surely_fails:
            said += ", but an interval holds its limit. More chains would settle it."
        return said

    def _at_rounding(self) -> bool:
        first = 1.0 if self.progress is None else self.progress.first_squares.mean()
        return bool(self.level <= ROUNDING * first)

    def _stalled(self) -> NDArray[np.bool_]:
        """Which chains end above the descent by more than their gradient can account for.

        Descent lowers the objective at the pace of the squared gradient. A run that is only noisy,
        or still on its way, would close the gap at its present pace in a few more steps.
        """
        if self.progress is None:
            return np.zeros(self.squares.shape[1], dtype=bool)
        start, trained, descended, _, duration = self.progress
        fall = start - descended
        within_reach = self.squares[-1] * duration * MORE_STEPS
        allowed = np.clip(within_reach, NEGLIGIBLE * fall, FAR_BEHIND * fall)
        return trained - descended > allowed + ROUNDING * np.abs(start)

    def _slopes(self) -> list[tuple[str, Slope, float]]:
        """Each with its name and its limit."""
        return [
            ("over all horizons", self._fitted(0), SLOWEST),
            ("between the last two", self._fitted(-2), SLOWEST_AT_THE_END),
        ]

    def _fitted(self, first: int) -> Slope:
        """The slope from horizon `first` on, and its interval by the delta method and Welch's t."""
        squares = self.squares[first:] + np.finfo(float).tiny
        x = np.log(self.horizons[first:])
        weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
        means = squares.mean(axis=1)
        slope = float(weights @ np.log(means))
        chains = squares.shape[1]
        parts = weights**2 * np.var(squares / means[:, None], axis=1, ddof=1) / chains
        if not parts.any():
            return Slope(slope, slope, slope)
        freedom = (chains - 1) / np.sum((parts / parts.sum()) ** 2)
        margin = float(stats.t.ppf(0.975, freedom) * np.sqrt(parts.sum()))
        return Slope(slope, slope - margin, slope + margin)


class FullBatch:
    """The theorem's F: the objective on all rows, undamped, at the inner problem's solution."""

    def __init__(self, problem: Problem, model: Model, data: runs.Data) -> None:
        self.problem: Problem = problem.undamped() if hasattr(problem, "undamped") else problem
        self.model = model
        self.X, self.y = data

    def gradient(self, parameters: Floats) -> Floats:
        return self._gradient(parameters, self._solved(parameters))

    def value(self, parameters: Floats) -> float:
        return self._value(parameters, self._solved(parameters))

    def descended(self, parameters: Floats, step_size: float, duration: float) -> float:
        """The value after gradient descent whose step sizes add up to `duration`.

        A step that does not lower the objective is halved and tried again. One that does, grows.
        """
        value = self.value(parameters)
        gradient = self.gradient(parameters)
        for _ in range(DESCENT_STEPS):
            step_size = min(step_size, duration)
            if step_size * (gradient @ gradient) <= ROUNDING * abs(value):
                break
            tried = parameters - step_size * gradient
            solved = self._solved(tried)
            found = self._value(tried, solved)
            if found < value:
                parameters = tried
                value = found
                gradient = self._gradient(tried, solved)
                duration -= step_size
                step_size *= 1.25
            else:
                step_size /= 2
        return value

    def _solved(self, parameters: Floats) -> tuple[Floats, NDArray[np.int64], object]:
        """The logits, the targets and the inner solution: what the problem's methods take."""
        logits = self.model.logits(parameters, self.X)
        return logits, self.y, self.problem.inner_solution(logits, self.y).state

    def _gradient(self, parameters: Floats, solved: tuple[object, object, object]) -> Floats:
        per_logit = self.problem.hypergradient(*solved).total
        return self.model.gradient(parameters, self.X, per_logit)

    def _value(self, parameters: Floats, solved: tuple[object, object, object]) -> float:
        # With nothing from the rows, a model's gradient is its weight decay's, which is quadratic.
        decay = self.model.gradient(parameters, self.X, np.zeros(len(self.y)))
        return float(self.problem.loss(*solved).value + parameters @ decay / 2)


def _read_horizons(horizons: Sequence[int]) -> tuple[int, ...]:
    rising = sorted({whole_number(each, "Each of horizons", 2) for each in np.ravel(horizons)})
    if len(rising) < 3:
        raise ValueError(
            f"Too few horizons: a slope and a floor take three different ones, not {horizons}."
        )
    if rising[-1] < 2 * rising[-2]:
        raise ValueError(
            f"The last two horizons, {rising[-2]} and {rising[-1]}, are too close to show a floor. "
            "Make the last at least twice the other."
        )
    return tuple(rising)


def _second_half(train: runs.Train, setup: runs.Setup, steps: runs.Steps) -> list[Floats]:
    """Evenly spaced iterates from a run's second half, which end with its last."""
    horizon = len(steps)
    wanted = set(np.linspace(horizon, horizon / 2, LOOKS, endpoint=False).round().tolist())
    looks = []
    for count, parameters in enumerate(runs.iterates(train, setup, steps), 1):
        if not np.isfinite(parameters).all():
            raise ValueError(
                f"train yielded a NaN or an infinite parameter after step {count} of "
                f"{horizon}. If the step is too long for this model, lower step_scale."
            )
        if count in wanted:
            looks.append(parameters.clip(-1e50, 1e50))  # so that a runaway's square stays finite
    return looks


def check(
    train: runs.Train,
    problem: Problem,
    *,
    model: Model | None = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    horizons: Sequence[int] = (64, 256, 1024, 4096),
    chains: int = 16,
    batch_size: int = 32,
    step_scale: float = 1.0,
    seed: int = 0,
) -> Report:
    """Run `train` afresh for each horizon K and each chain, and measure where it gets to.

    The oracle measures the true hypergradient on all rows, over each run's second half. It also
    descends from each chain's start, and compares the objective that it reaches with the trainer's.

    Args:
        train: A generator `train(setup, steps)` that yields the flat parameters after each step.
        problem: What it trains: one of the oracle's problems, a `twin`, or any other `Problem`.
        model: A `LinearModel` or a `NetworkModel`. By default linear, with a weight decay of 1.5.
        data: A pair (X, y). By default 200 seeded rows, on which the implicit term matters.
        horizons: The runs' lengths K: at least three, with the last twice the one before or more.
        chains: How many runs there are of each length.
        batch_size: The rows in each batch.
        step_scale: The trainer's `setup.step_size` is this over sqrt(K).
        seed: Fixes the starts and the batches.

    >>> def never_moves(setup, steps):
    ...     return (setup.parameters for _ in steps)
    >>> check(never_moves, CostSpaceProblem(0.5, prior=0.5), horizons=(4, 8, 16)).verdict
    'levelled off'
    """
    problem = read_problem(problem)
    horizons = _read_horizons(horizons)
    rows = runs.read_data(data, problem)
    model = runs.OWN_MODEL if model is None else model
    whole_number(chains, "chains", 2)
    whole_number(batch_size, "batch_size", 2)
    whole_number(seed, "seed", 0)
    positive_number(step_scale, "step_scale")

    truth = FullBatch(problem, model, rows)
    duration = step_scale * horizons[-1] ** 0.5
    squares = np.empty((len(horizons), chains))
    start, trained, descended, first_squares = np.empty((4, chains))
    for chain in range(chains):
        for place, horizon in enumerate(horizons):
            # A chain starts from the same place at every horizon, so that only K differs.
            for_start = np.random.default_rng([seed, chain, 0])
            for_batches = np.random.default_rng([seed, chain, horizon])
            setup = runs.setup_for(problem, model, rows, step_scale / horizon**0.5, for_start)
            looks = _second_half(train, setup, runs.Steps(rows, horizon, batch_size, for_batches))
            squares[place, chain] = np.mean([np.sum(truth.gradient(each) ** 2) for each in looks])
        start[chain] = truth.value(setup.parameters)
        trained[chain] = truth.value(looks[-1])
        descended[chain] = truth.descended(setup.parameters, setup.step_size, duration)
        first_squares[chain] = np.sum(truth.gradient(setup.parameters) ** 2)
    return Report(horizons, squares, Progress(start, trained, descended, first_squares, duration))
