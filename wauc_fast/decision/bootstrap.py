"""A paired bootstrap of costs that are sums over rows."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from wauc_fast.common.arrays import Floats

#: Rows, or groups of rows, are dealt at random into at most this many hands, and the hands are
#: resampled. That has the same variance as resampling rows, at a cost that does not grow with them.
HANDS = 2000
#: Resamples are drawn and used this many at a time, so that their number does not set the memory.
TOGETHER = 2048


def deal(units: int, rng: np.random.Generator) -> np.ndarray:
    """Each unit's hand."""
    return rng.permutation(units) % min(units, HANDS)


class Resamples:
    """How many times each hand is drawn: once in the sample itself, then in each resample."""

    def __init__(
        self, hand: np.ndarray, count: int, rng: np.random.Generator, held: Floats | None = None
    ) -> None:
        """`held` is (hands, classes). If it is given, a resample that lacks a class is dropped."""
        self.hands = int(hand.max()) + 1
        chances = np.full(self.hands, 1 / self.hands)
        self._times = [np.ones((1, self.hands))]
        for start in range(0, count, TOGETHER):
            drawn = rng.multinomial(self.hands, chances, min(TOGETHER, count - start))
            if held is not None:
                drawn = drawn[(drawn @ held).all(axis=1)]
            self._times.append(drawn.astype(np.uint8 if start else np.float64))

    def sums(self, by_hand: Floats) -> Floats:
        """(draws, ...), from (hands, ...)."""
        flat = by_hand.reshape(self.hands, -1)
        sums = [times.astype(np.float64, copy=False) @ flat for times in self._times]
        return np.concatenate(sums).reshape(-1, *by_hand.shape[1:])


class Bootstrap:
    """Every figure is computed on the same resamples, so differences are paired.

    A figure comes as an array of draws, of which the first is the sample's own.
    """

    def __init__(
        self,
        positive: np.ndarray,
        weights: Floats,
        prior: float | None,
        resamples: int,
        rng: np.random.Generator,
        group: np.ndarray | None = None,
        level: float = 0.95,
    ) -> None:
        units = len(positive) if group is None else int(group.max()) + 1
        hand = deal(units, rng)
        self.hands = int(hand.max()) + 1
        self.weights = weights
        self.cell = 2 * (hand if group is None else hand[group]) + positive
        held = self._by_hand(weights)
        self._resamples = Resamples(hand, resamples, rng, held)
        self._mass = self._resamples.sums(held)
        total = self._mass.sum(axis=1, keepdims=True)
        self._worth = (self._mass / total if prior is None else [1 - prior, prior]) / self._mass
        self._stretch = 1.0 if group is None else small_sample_factor(held, level)
        self._level = level
        self._positive = positive
        self._group = group
        self._shares = weights * self._worth[0][positive.astype(np.intp)]
        #: The share of the population that one more unit of each class would bring.
        self.unit = self.units_within(slice(None))

    def units_within(self, rows: Any) -> Floats:
        """`unit`, for some of the rows. Uneven units count as fewer, as Kish has it."""
        side = self._positive[rows].astype(np.intp)
        shares = self._shares[rows]
        if self._group is not None:
            shares = np.bincount(2 * self._group[rows] + side, shares)
            side = np.arange(len(shares)) % 2
        squares, total = (np.bincount(side, each, 2) for each in (shares**2, shares))
        return (
            squares / total
            if total.all()
            else np.where(total > 0, squares / np.maximum(total, 1e-300), self.unit)
        )

    def _by_hand(self, values: Floats) -> Floats:
        """(hands, 2): the sums over each hand's negatives and positives."""
        return np.asarray(np.bincount(self.cell, values, 2 * self.hands), float).reshape(-1, 2)

    def widened(self, draws: Floats) -> Floats:
        """For a small number of groups."""
        return draws if self._stretch == 1 else draws[0] + self._stretch * (draws - draws[0])

    def stretch_within(self, rows: np.ndarray) -> float:
        """By how much to widen a figure of these rows alone."""
        if self._group is None:
            return 1.0
        held = self._by_hand(self.weights * rows).sum(axis=1, keepdims=True)
        return max(self._stretch, small_sample_factor(held, self._level))

    def _class_sums(self, values: Floats) -> Floats:
        return self._resamples.sums(self._by_hand(values * self.weights))

    def mean(self, row_costs: Floats) -> Floats:
        return self.widened((self._class_sums(row_costs) * self._worth).sum(axis=1))

    def class_means(self, values: Floats) -> Floats:
        """(draws, 2): among the negatives, and among the positives."""
        return self.widened(self._class_sums(values) / self._mass)

    def sums_by(self, values: np.ndarray, part: np.ndarray, parts: int) -> Floats:
        """(draws, 2, parts): each class's share of the mean, from the rows of each `part`."""
        cells = np.bincount(self.cell * parts + part, values * self.weights, 2 * self.hands * parts)
        by_hand = np.asarray(cells, float).reshape(-1, 2, parts)
        return self._resamples.sums(by_hand) * self._worth[:, :, None]

    def running_means(self, values: Floats, step: np.ndarray, steps: int) -> Floats:
        """The same, from the rows up to each `step`."""
        return self.sums_by(values, step, steps).cumsum(axis=2)

    def noise(self, changes: Iterable[Floats]) -> Floats:
        """`refit_noise`, given how each refit changes the rows' costs."""
        return refit_noise(np.array([self.mean(change) for change in changes]))

    def curve_steps(self, ratios: Floats) -> Floats:
        """How far one more mistake would move `curve`."""
        return np.hypot(self.unit[0], ratios * self.unit[1])

    def curve(self, log_odds: Floats, ratios: Floats) -> Floats:
        """False alarms per row, for each resample and each of some rising ratios FN:FP."""
        first = np.searchsorted(np.log(ratios), -log_odds, "right")
        flagged = self.running_means(np.ones(1), first, len(ratios) + 1)
        missed = flagged[:, 1, -1:] - flagged[:, 1, :-1]
        return self.widened(flagged[:, 0, :-1] + missed * ratios)


def refit_noise(draws: Floats) -> Floats:
    """What to add to a cost's draws because its rules are fitted. `draws` is (refits, draws).

    The folds' rules share rows, so their errors are correlated in a way that resampling fixed
    decisions cannot see. The draws of what a refit changes stand in for that.
    """
    later = np.arange(draws.shape[1] - 1, 0, -1)  # other resamples, so that it is independent
    return np.append(0, (draws - draws[:, :1])[later % len(draws), later])


def small_sample_factor(held: Floats, level: float) -> float:
    """Resampling understates the spread where a few groups hold much of a class.

    Student's t makes up for that, at Kish's effective number of groups.
    """
    effective = max(2.0, (held.sum(axis=0) ** 2 / (held**2).sum(axis=0)).min())
    tail = (1 + level) / 2
    return float(stdtrit(effective - 1, tail) / ndtri(tail) * np.sqrt(effective / (effective - 1)))


def interval(draws: Floats, level: float) -> Floats:
    """Percentiles of the resamples, along the first axis."""
    return np.quantile(draws[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)


def skewed_interval(draws: Floats, level: float) -> Floats:
    """Percentiles, with the end on the side of the long tail moved out as Efron's BCa moves it.

    A sample that lacks a rare, dear mistake has both a low cost and a small spread. The other end
    stays, since a sample's own skew is too noisy a reason to claim more.
    """
    centred = draws[1:] - draws[1:].mean()
    if not 0 < (furthest := np.abs(centred).max()) < np.inf:
        return interval(draws, level)
    centred /= furthest  # cubes of money can overflow
    # For a sum, BCa's bias and acceleration are both a sixth of the skew, which is at most 1.
    lean = np.clip(np.mean(centred**3) / np.mean(centred**2) ** 1.5, -1, 1) / 6
    low, high = tails = np.array([1 - level, 1 + level]) / 2
    shifted = lean + ndtri(tails)
    moved = ndtr(lean + shifted / np.maximum(1 - lean * shifted, 1e-9))
    return np.quantile(draws[1:], [min(low, moved[0]), max(high, moved[1])])


def unseen(level: float) -> float:
    """How many events a sample can lack by chance: the exact Poisson bound for a count of 0."""
    return float(-np.log((1 - level) / 2))


def with_unseen(value: Any, ends: Any, down: Any, up: Any, level: float) -> Floats:
    """Widen an interval, since no resample can draw a kind of row that the sample lacks.

    One more such row would move the figure `down` or `up`. Added in quadrature, that is near the
    exact Poisson interval for a few events, and fades as one over their number.
    """
    low, high = ends
    lower = np.hypot(np.maximum(value - low, 0), unseen(level) * down)
    return np.array(
        [value - lower, value + np.hypot(np.maximum(high - value, 0), unseen(level) * up)]
    )


def centred_interval(draws: Floats, step: float, level: float) -> tuple[float, float]:
    """For a difference, whose resamples are skewed by chance, and away from the truth."""
    reach = np.hypot(np.quantile(np.abs(draws[1:] - draws[0]), level), unseen(level) * step)
    return float(draws[0] - reach), float(draws[0] + reach)


def surely_lower(curves: list[Floats], steps: Floats, level: float) -> np.ndarray:
    """(curves, curves, points): where one lies below another, with one chance of error for all."""
    count = len(curves)
    draws, points = curves[0].shape
    gap = np.zeros((count, count, points))
    spread = np.ones((count, count, points))
    furthest = np.zeros(draws - 1)
    for a, b in combinations(range(count), 2):
        difference = curves[a] - curves[b]
        gap[a, b] = difference[0]
        gap[b, a] = -difference[0]
        spread[a, b] = spread[b, a] = np.maximum(difference[1:].std(axis=0), 1e-12)
        reach = np.abs(difference[1:] - difference[0]) / spread[a, b]
        furthest = np.maximum(furthest, reach.max(axis=1))
    return gap + np.hypot(max(np.quantile(furthest, level), 1) * spread, unseen(level) * steps) < 0
