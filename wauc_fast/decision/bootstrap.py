"""A paired bootstrap of costs that are sums over rows."""

from collections.abc import Iterable

import numpy as np

from wauc_fast.arrays import Floats

#: Rows are dealt at random into at most this many groups, and the groups are resampled. That has
#: the same variance as resampling rows, at a cost that does not grow with them.
GROUPS = 2000


class Bootstrap:
    """Every figure is computed on the same resamples, so differences are paired."""

    def __init__(
        self,
        positive: np.ndarray,
        weights: Floats,
        prior: float | None,
        resamples: int,
        rng: np.random.Generator,
    ) -> None:
        self.groups, self.weights = min(len(positive), GROUPS), weights
        self.cell = 2 * (rng.permutation(len(positive)) % self.groups) + positive
        drawn = rng.multinomial(self.groups, np.full(self.groups, 1 / self.groups), resamples)
        times = np.vstack([np.ones(self.groups), drawn])  # the sample itself comes first
        mass = times @ np.bincount(self.cell, weights, 2 * self.groups).reshape(-1, 2)
        times, mass = times[mass.all(axis=1)], mass[mass.all(axis=1)]
        classes = mass / mass.sum(axis=1, keepdims=True) if prior is None else [1 - prior, prior]
        worth = classes / mass
        self._shares = (times[:, :, None] * worth[:, None, :]).reshape(len(times), -1)

    def mean(self, row_costs: Floats) -> Floats:
        return self._shares @ np.bincount(self.cell, row_costs * self.weights, 2 * self.groups)

    def noise(self, changes: Iterable[Floats]) -> Floats:
        """What to add to `mean` for thresholds that are fitted, given how refits change row costs.

        The folds' rules share rows, so their errors are correlated in a way that resampling fixed
        decisions cannot see.
        """
        draws = np.array([self.mean(change) for change in changes])
        later = np.arange(draws.shape[1] - 1, 0, -1)  # other resamples, so that it is independent
        return np.append(0, (draws - draws[:, :1])[later % len(draws), later])

    def curve(self, log_odds: Floats, ratios: Floats) -> Floats:
        """False alarms per row, for each resample and each of some rising ratios FN:FP."""
        first, size = np.searchsorted(np.log(ratios), -log_odds, "right"), len(ratios) + 1
        mass = np.bincount(self.cell * size + first, self.weights, 2 * self.groups * size)
        flagged = mass.reshape(-1, 2, size).cumsum(axis=2)
        flagged[:, 1, :-1] = (flagged[:, 1, -1:] - flagged[:, 1, :-1]) * ratios
        return self._shares @ flagged.reshape(-1, size)[:, :-1]


def interval(draws: Floats, level: float) -> Floats:
    """Percentiles of the resamples, along the first axis."""
    return np.quantile(draws[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)


def centred_interval(draws: Floats, level: float) -> tuple[float, float]:
    """For a difference, whose resamples are skewed by chance, and away from the truth."""
    reach = np.quantile(np.abs(draws[1:] - draws[0]), level)
    return float(draws[0] - reach), float(draws[0] + reach)


def surely_negative(draws: Floats, level: float) -> np.ndarray:
    """Which of many figures are below zero, with one chance of error shared among them all."""
    spread = np.maximum(draws[1:].std(axis=0), 1e-12)
    furthest = (np.abs(draws[1:] - draws[0]) / spread).reshape(len(draws) - 1, -1).max(axis=1)
    return draws[0] + max(np.quantile(furthest, level), 1) * spread < 0
