"""Whether a trainer nears a stationary point at Theorem 6.3's rate. See docs/convergence.md."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.optimize import brentq

from wauc_ref import runs
from wauc_ref.inner.objective import Objective
from wauc_ref.inner.penalized import ConvexPenalized
from wauc_ref.inner.softplus import Softplus
from wauc_ref.inputs import Floats, positive_number, whole_number
from wauc_ref.problems.wauc import WAUCProblem
from wauc_ref.saccl import Model

__all__ = ["Report", "check"]

#: The rate K ~ eps^-4 is a slope of -1/2, and this is the slope of eps^-5.
SLOWEST = -0.4
#: Between the last two horizons the slope is less certain. It fails above the first of these, as
#: a floor of the size of the noise makes it do, and counts as level above the second.
SLOWEST_AT_THE_END, LEVEL = -0.3, -0.15
#: How many iterates of each run the oracle measures.
LOOKS = 48


@dataclass(frozen=True, eq=False)
class Report:
    """What `check` found. Printing it gives the table and the verdict.

    `squares` is (horizons, chains): each run's mean squared hypergradient over its second half.

    >>> report = Report((100, 400, 1600), np.outer([4, 2, 1], [0.99, 1.01]))
    >>> report.verdict, round(report.slope, 2)
    ('at the rate', -0.5)
    """

    horizons: tuple[int, ...]
    squares: Floats

    @property
    def slope(self) -> float:
        """Of the mean square against K, in logarithms. The theorem's is -0.5."""
        return self._fitted(0)[0]

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for `slope`, from the spread between chains."""
        return self._fitted(0)[1:]

    @property
    def level(self) -> float:
        """The mean squared hypergradient at the last horizon."""
        return float(self.squares[-1].mean())

    @property
    def verdict(self) -> Literal["at the rate", "too slow", "levelled off"]:
        """One slope can hide a floor, so that between the last two horizons is judged as well."""
        last = self._fitted(-2)[0]
        if last > LEVEL:
            return "levelled off"
        return "at the rate" if self.slope < SLOWEST and last < SLOWEST_AT_THE_END else "too slow"

    @property
    def ok(self) -> bool:
        """Whether the verdict is "at the rate"."""
        return self.verdict == "at the rate"

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the means with their standard errors, on Matplotlib axes, and return those."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots()[1]
        name = f"{f'{label}: ' if label else ''}slope {self.slope:+.2f}, {self.verdict}"
        means, errors = self.squares.mean(axis=1), stats.sem(self.squares, axis=1)
        ax.errorbar(self.horizons, means, errors, marker="o", label=name)
        ax.set(xscale="log", yscale="log", xlabel="steps K", ylabel="mean squared hypergradient")
        ax.legend()
        return ax

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"{'steps K':>8}{'squared hypergradient':>24}{'standard error':>17}"]
        for horizon, squares in zip(self.horizons, self.squares, strict=True):
            lines.append(f"{horizon:>8}{squares.mean():>24.2e}{stats.sem(squares):>17.1e}")
        limits = ("over all horizons", 0, SLOWEST), ("between the last two", -2, SLOWEST_AT_THE_END)
        unsure, failed = False, False
        for name, first, limit in limits:
            slope, low, high = self._fitted(first)
            lines.append(f"Slope {name}: {slope:+.2f} ({low:+.2f} to {high:+.2f}), limit {limit}")
            unsure, failed = unsure or high > limit, failed or low > limit
        lines.append(self.verdict.upper())
        if self.verdict == "levelled off":
            lines[-1] += f" at {self.level:.2g}" + ", and rising" * (self._fitted(-2)[0] > -LEVEL)
        if unsure and not failed:
            lines[-1] += ", but an interval holds its limit. More chains would settle it."
        return "\n".join(lines)

    __repr__ = __str__

    def _fitted(self, first: int) -> tuple[float, float, float]:
        """The slope from horizon `first` on, and its interval by the delta method and Welch's t."""
        squares, x = self.squares[first:] + np.finfo(float).tiny, np.log(self.horizons[first:])
        weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
        means = squares.mean(axis=1)
        slope = float(weights @ np.log(means))
        parts = (weights * stats.sem(squares / means[:, None], axis=1)) ** 2
        if not parts.any():
            return slope, slope, slope
        freedom = (squares.shape[1] - 1) / np.sum((parts / parts.sum()) ** 2)
        margin = float(stats.t.ppf(0.975, freedom) * np.sqrt(parts.sum()))
        return slope, slope - margin, slope + margin


def _root(objective: Objective) -> float:
    """The minimiser of a convex problem, far sooner than branch and bound finds it."""
    low, high = objective.bracket
    if objective.slope(low) >= 0 or objective.slope(high) <= 0:
        return min(low, high, key=objective.value)
    return float(brentq(objective.slope, low, high, xtol=1e-12))


def true_hypergradient(
    problem: runs.Problem, model: Model, parameters: Floats, data: runs.Data
) -> Floats:
    """On all rows, undamped, at the inner problem's global minimiser."""
    (X, y), state = data, None
    logits: Any = model.logits(parameters, X)
    if isinstance(problem, WAUCProblem):
        problem = copy(problem)
        problem.damping = 0
        if isinstance(problem.inner, Softplus | ConvexPenalized):
            state = [_root(each) for each in problem.objectives(logits, y)]
    return model.gradient(parameters, X, problem.hypergradient(logits, y, state).total)  # type: ignore[arg-type]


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


def check(
    train: runs.Train,
    problem: runs.Problem,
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

    `train(setup, steps)` is a generator that yields the flat parameters after each of the `steps`.
    Its `setup.step_size` is `step_scale` / sqrt(K). The oracle measures the true hypergradient of
    `problem` on all of `data`, a pair (X, y), over each run's second half. By default the data are
    200 seeded rows, and `model` is linear with a weight decay of 1.5.

    >>> def never_moves(setup, steps):
    ...     return (setup.parameters for _ in steps)
    >>> check(never_moves, CostSpaceProblem(0.5, prior=0.5), horizons=(4, 8, 16)).verdict
    'levelled off'
    """
    problem, horizons = runs.read_problem(problem), _read_horizons(horizons)
    rows, model = runs.read_data(data, problem), runs.OWN_MODEL if model is None else model
    whole_number(batch_size, "batch_size", 2)
    whole_number(seed, "seed", 0)
    positive_number(step_scale, "step_scale")

    def mean_square(horizon: int, chain: int) -> float:
        # A chain starts from the same place at every horizon, so that only K differs.
        start, rng = (np.random.default_rng([seed, chain, each]) for each in (0, horizon))
        setup = runs.setup_for(problem, model, rows, step_scale / horizon**0.5, start)
        looks = set(np.linspace(horizon, horizon / 2, LOOKS, endpoint=False).round().tolist())
        squares = []
        steps = runs.Steps(rows, horizon, batch_size, rng)
        for count, parameters in enumerate(runs.iterates(train, setup, steps), 1):
            if not np.isfinite(parameters).all():
                raise ValueError(
                    f"train yielded a NaN or an infinite parameter after step {count} of "
                    f"{horizon}. If the step is too long for this model, lower step_scale."
                )
            if count in looks:
                bounded = parameters.clip(-1e50, 1e50)  # so that a runaway's square stays finite
                squares.append(np.sum(true_hypergradient(problem, model, bounded, rows) ** 2))
        return float(np.mean(squares))

    each_chain = range(whole_number(chains, "chains", 2))
    return Report(horizons, np.array([[mean_square(K, k) for k in each_chain] for K in horizons]))
