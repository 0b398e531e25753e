"""The luck of rows and of seeds: how wide they make an interval, and what would narrow it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.bootstrap import unseen

#: A trial that is to see a difference four times in five needs an interval this many times narrower
#: than the difference: (1.96 + 0.84) / 1.96.
MARGIN = 1.43
#: Advice never aims for an interval that reaches less than this share of the cost to either side.
NEGLIGIBLE = 0.01
#: The counts of seeds, and the multiples of the rows, that advice chooses from.
SEEDS = 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 1000
TIMES = 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200, 500, 1000


class Runs(NamedTuple):
    """One method's costs. "No model" has no seeds, and a single cost."""

    #: (seeds,).
    costs: Floats
    #: The mean over the seeds: on the sample, and then on each resample of its rows.
    draws: Floats
    #: The part of the variance between seeds that comes from their erring on different rows.
    #: More rows would shrink it, and so would more seeds.
    shared_variance: float

    @property
    def variance(self) -> float:
        return float(self.costs.var(ddof=1)) if len(self.costs) > 1 else 0.0


def seed_reach(variances: Sequence[float], seeds: Sequence[int], level: float) -> float:
    """Half the width of an interval for a mean over seeds, or for the difference of two.

    It is Welch's t for equal numbers of seeds. For unequal ones that covers as little as 88% where
    it should cover 95%, so each mean gets its own t (Banerjee 1961).
    """
    of_means = np.divide(variances, seeds)
    if not of_means.any():
        return 0.0
    freedom = np.maximum(np.subtract(seeds, 1), 1)
    if min(seeds) == max(seeds):
        freedom = freedom / ((of_means / of_means.sum()) ** 2).sum()
    return float(np.sqrt(stdtrit(freedom, (1 + level) / 2) ** 2 @ of_means))


class Doubt(NamedTuple):
    """Of the difference between two methods."""

    pair: tuple[Runs, Runs]
    #: How far one more mistake would move it.
    step: float
    level: float

    def reaches(self, seeds: int = 0, times: float = 1) -> tuple[float, float]:
        """The rows' and the seeds' parts of an interval, given `seeds` and `times` the rows."""
        first, second = self.pair
        of_rows = float((first.draws - second.draws)[1:].var())
        counts, variances = [], []
        for runs in self.pair:
            counts.append(max(seeds, len(runs.costs)))
            of_rows -= runs.shared_variance * (1 / len(runs.costs) - 1 / counts[-1])
            shared = min(runs.shared_variance, runs.variance)
            variances.append(runs.variance - shared + shared / times)
        sampled = ndtri((1 + self.level) / 2) * np.sqrt(max(of_rows, 0) / times)
        from_rows = np.hypot(sampled, unseen(self.level) * self.step / times)
        return float(from_rows), seed_reach(variances, counts, self.level)


def what_would_settle(doubt: Doubt, goal: float, more_rows: Callable[[float], str]) -> str:
    """Sentences on how to bring the interval's reach down to `goal`."""

    def enough(seeds: int, times: float) -> bool:
        return bool(np.hypot(*doubt.reaches(seeds, times)) <= goal)

    fewest = min(len(runs.costs) for runs in doubt.pair if len(runs.costs) > 1)
    counts = [n for n in SEEDS if n > fewest]
    seeds = next((n for n in counts if enough(n, 1)), None)
    times = next((k for k in TIMES if enough(0, k)), None)
    from_rows, from_seeds = doubt.reaches()
    cause = f"Most of the doubt is the luck of the {'seeds' if from_seeds > from_rows else 'rows'}."
    ways = []
    if seeds:
        ways.append(f"about {seeds} seeds of each")
    if times:
        ways.append(more_rows(times))
    if ways:
        ways = ways if from_seeds > from_rows else ways[::-1]
        return f"{cause} To settle it, use {', or '.join(ways)}."
    both = [(n * k, n, k) for n in counts for k in TIMES if enough(n, k)]
    if not both:
        return (
            f"{cause} Not even {SEEDS[-1]:,} seeds on {TIMES[-1]:,} times the rows would settle it."
        )
    _, seeds, times = min(both)
    return f"{cause} To settle it, use both about {seeds} seeds of each and {more_rows(times)}."
