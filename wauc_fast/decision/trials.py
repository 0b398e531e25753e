"""Which of several ways of training is cheapest, given the luck of both the rows and the seeds."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from wauc_fast.common.arguments import (
    as_count,
    as_rate,
)
from wauc_fast.common.arrays import ArrayLike, Floats
from wauc_fast.costs import CostsLike
from wauc_fast.costs.matrices import Matrices
from wauc_fast.decision.bootstrap import (
    Resamples,
    centred_interval,
    deal,
    refit_noise,
    skewed_interval,
    small_sample_factor,
    with_unseen,
)
from wauc_fast.decision.luck import MARGIN, NEGLIGIBLE, Doubt, Runs, seed_reach, what_would_settle
from wauc_fast.decision.results import (
    NO_MODEL,
    Difference,
    MethodCost,
    Trial,
    winner_of,
)
from wauc_fast.decision.tasks import Paid, Task
from wauc_fast.decision.trial_inputs import read_trial


def compare_runs(
    y_true: ArrayLike,
    runs: Mapping[str, Sequence[ArrayLike] | ArrayLike],
    costs: CostsLike | Sequence[CostsLike] | Matrices,
    *,
    groups: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    label_dim: int | None = None,
    pos_label: object = None,
    level: float = 0.95,
    resamples: int = 2000,
    random_state: int | None = 0,
) -> Trial:
    """Compare methods by several seeds' scores on the same held-out rows. Print the result.

    A method's cost is the mean over its seeds, and over the labels if there are several. Each row
    is decided by a rule that was fitted without it. Intervals count the luck of the rows, by the
    bootstrap of `compare`, and the luck of the seeds, by Welch's t.

    Args:
        y_true: The rows' labels, of the scores' shape. With `CostMatrices`, (rows,) classes.
        runs: Each method's name, and a list of its scores from two or more seeds. A seed's scores
            are (rows,); or have labels on the axis `label_dim`; or are (rows, classes) logits.
        costs: As in `expected_cost`, or a `CostMatrices` for several classes.
        groups: (rows,). Rows of one customer or patient stay together, in folds and in resamples.
        prior: The positive rate, if it is not the sample's; or one for each label or class.
        label_dim: The axis that holds the labels. A target of NaN or -100 is then left out. The
            first other axis holds the rows, and a row's pixels or tokens stay together.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        level: How often each interval should hold the truth.
        resamples: How many the bootstrap draws.
        random_state: Seeds the folds and the resamples.

    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(2000) < 0.2
    >>> runs = {"good": 2 * y + rng.normal(size=(3, 2000)), "poor": y + rng.normal(size=(3, 2000))}
    >>> compare_runs(y, runs, Costs.from_ratios(5)).winner
    'good'
    """
    level = as_rate(level, "level")
    rng = np.random.default_rng(random_state)
    material = read_trial(y_true, runs, costs, groups, prior, label_dim, pos_label, rng)
    bench = Bench(material.tasks, as_count(resamples, "resamples", 20), level, rng)
    found = {name: bench.judged(seeds) for name, seeds in material.scores.items()}
    methods = {name: bench.method_cost(own) for name, own in found.items()}
    blind = bench.no_model()
    if len(found) == 1:
        found[NO_MODEL] = blind
    differences = [bench.difference(found, *pair) for pair in combinations(found, 2)]

    best = min(found, key=lambda name: found[name].draws[0])
    unsettled = [
        gap for gap in differences if best in gap[:2] and gap.interval[0] <= 0 <= gap.interval[1]
    ]
    trivial = float(blind.draws[0])
    if unsettled:
        widest = max(unsettled, key=lambda gap: np.ptp(gap.interval) / 2 - abs(gap.difference))
        doubt = Doubt((found[widest.first], found[widest.second]), bench.step, level)
        advice = _advice(widest, doubt, trivial, material.scarce)
    else:
        advice = f"Use {best}. It is cheapest by more than the luck of these rows and seeds."
    return Trial(
        methods, trivial, differences, winner_of(differences), advice, material.unit, level
    )


class Bench:
    """Judges every run on the same resamples of the rows, so that differences are paired."""

    def __init__(
        self, tasks: list[Task], resamples: int, level: float, rng: np.random.Generator
    ) -> None:
        self.tasks = tasks
        self.level = level
        self.step = max(task.step for task in tasks) / len(tasks)
        self.hand = deal(max(int(task.unit.max()) for task in tasks) + 1, rng)
        self.resamples = Resamples(self.hand, resamples, rng)
        self.stretches = [self._stretch(task) for task in tasks]

    def _by_hand(self, task: Task, values: Floats) -> Floats:
        return np.bincount(self.hand[task.unit], values, self.resamples.hands).astype(np.float64)

    def _stretch(self, task: Task) -> float:
        """Where rows come in groups, by how much to widen for there being few."""
        if np.bincount(task.unit).max() == 1:
            return 1.0
        held = [self._by_hand(task, stake) for stake in task.stakes.T if stake.any()]
        return small_sample_factor(np.stack(held, axis=1), self.level)

    def _draws(self, paid: Sequence[Paid]) -> Floats:
        """From what one run paid in each task: the draws of its cost, then those of each change."""
        means, by_hand = [], []
        for task, stretch, own in zip(self.tasks, self.stretches, paid, strict=True):
            figures = [own.cross_fitted, *own.changes]
            means.append([task.shares @ each for each in figures])
            by_hand.append(
                [stretch * self._by_hand(task, task.deviations(each)) for each in figures]
            )
        moved = self.resamples.sums(np.mean(by_hand, axis=0).T)
        return (np.mean(means, axis=0) + (moved - moved[0])).T

    def judged(self, seeds: list[list[np.ndarray]]) -> Runs:
        by_seed = np.array(
            [
                self._draws([task.paid(own) for task, own in zip(self.tasks, scores, strict=True)])
                for scores in seeds
            ]
        )
        costs = by_seed[:, 0]
        draws = costs.mean(axis=0) + refit_noise(by_seed[:, 1:].mean(axis=0))
        shared = (costs[:, 1:] - costs[:, :1]).var(axis=0, ddof=1).mean()
        return Runs(costs[:, 0], draws, float(shared))

    def no_model(self) -> Runs:
        draws = self._draws([Paid(task.blind, []) for task in self.tasks])[0]
        return Runs(draws[:1], draws, 0.0)

    def method_cost(self, runs: Runs) -> MethodCost:
        cost = float(runs.draws[0])
        ends = with_unseen(cost, skewed_interval(runs.draws, self.level), 0, self.step, self.level)
        from_seeds = seed_reach([runs.variance], [len(runs.costs)], self.level)
        below, above = np.hypot(ends - cost, from_seeds).tolist()
        least = float(np.mean([task.least for task in self.tasks]))
        return MethodCost(cost, (max(cost - below, least), cost + above), runs.costs.tolist())

    def difference(self, found: dict[str, Runs], first: str, second: str) -> Difference:
        pair = found[first], found[second]
        draws = pair[0].draws - pair[1].draws
        gap = float(draws[0])
        from_rows = centred_interval(draws, self.step, self.level)[1] - gap
        variances = [runs.variance for runs in pair]
        from_seeds = seed_reach(variances, [len(runs.costs) for runs in pair], self.level)
        reach = float(np.hypot(from_rows, from_seeds))
        return Difference(first, second, gap, (gap - reach, gap + reach))


def _advice(gap: Difference, doubt: Doubt, trivial: float, scarce: tuple[str, int]) -> str:
    # Where mistakes are next to none, a share of their cost would be out of anybody's reach.
    cost = max(*(abs(runs.draws[0]) for runs in doubt.pair), NEGLIGIBLE * abs(trivial))
    reach = np.ptp(gap.interval) / 2
    if reach <= NEGLIGIBLE * cost:
        return (
            f"{gap.first} and {gap.second} differ by at most {np.abs(gap.interval).max():.2g}, "
            f"under {2 * NEGLIGIBLE:.0%} of the cost. More seeds or rows would add little: choose "
            "on other grounds."
        )

    def more_rows(times: float) -> str:
        kind, count = scarce
        return f"about {float(f'{times * count:.2g}'):,.0f} {kind} ({times:g} times as many)"

    seen = abs(gap.difference) / MARGIN
    if seen >= NEGLIGIBLE * cost:
        aim = "That assumes that the difference is as measured."
    else:
        aim = f"That would measure the difference to within {NEGLIGIBLE:.0%} of the cost."
    ways = what_would_settle(doubt, max(seen, NEGLIGIBLE * cost), more_rows)
    return f"{gap.first} and {gap.second} cannot be told apart. {ways} {aim}"
