"""A new positive rate, from scores that have no labels.

If only the rate has changed, the mean of any function of the logits is a mixture of its means in
the two classes, which gives the rate (Lipton, Wang and Smola 2018). Unlike the likelihood's
maximum, that does not rely on the rule's calibration being exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, expit, logit, ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.calibration import Curve

#: A rule sums up each class's logits by the medians of this many cells. They narrow toward the
#: ends, since a rare class is counted in the other's tail. Rules of format 2 have equal cells.
QUANTILES = 256
EQUAL_QUANTILES = 200
#: The rows have changed if a change of rate alone gives such logits less often than this.
UNLIKELY = 0.025
#: The logits may all have moved by one amount, unless that gives them less often than this.
UNLIKELY_MOVE = 0.005
#: The logits' mean and mean square may be off by about this much, in standard units, with no
#: change in the rows: the quantiles are coarse, and a rule may be fitted on other folds' models.
TOLERANCE = 0.02
#: The rate is sought this far, in log-odds, from 1/2.
REACH = 20.0
CANNOT_TEST = (
    "This rule was saved before version 0.2, or saw one class, so it cannot test whether the rows "
    "have changed, or bound the rate. Fit it again to get the test and an interval."
)

Interval = tuple[float, float]


class _Estimate(NamedTuple):
    prior: float
    interval: Interval


class PriorEstimate(_Estimate):
    """`prior` is the rate if nothing else has changed. It unpacks into that and `interval`.

    Where the logits also fit a move of the features, `interval` holds both readings.
    """

    #: The other reading, which is right if only the features have moved.
    mean_probability: float | None = None
    #: Whether the logits fit no mixture of the two classes. None if the rule cannot test that.
    rows_changed: bool | None = None
    #: The interval of `prior` alone, for one who knows that only the rate has changed.
    rate_interval: Interval | None = None

    def readings(self) -> str:
        low, high = self.rate_interval or self.interval
        return (
            f"If only the rate has changed, it is {self.prior:.1%} ({low:.1%} to {high:.1%}); "
            f"if only the features have, {self.mean_probability:.1%}."
        )


class Fitted(NamedTuple):
    """What a rule knows of its labelled rows."""

    curve: Curve
    prior: float
    rows: float
    #: (2, cells): of the negatives' logits, and of the positives'.
    quantiles: Floats | None = None

    @property
    def shares(self) -> Floats:
        return np.array([1 - self.prior, self.prior])


def _cell_masses(cells: int) -> Floats:
    steps = np.linspace(0, 1, cells + 1)
    return np.diff(steps if cells == EQUAL_QUANTILES else (1 - np.cos(np.pi * steps)) / 2)


def _summary(z: Floats, weights: Floats) -> Floats:
    mass = _cell_masses(QUANTILES)
    return np.quantile(z, mass.cumsum() - mass / 2, weights=weights, method="inverted_cdf")


def class_quantiles(positive: np.ndarray, z: Floats, weights: Floats) -> Floats:
    return np.array([_summary(z[side], weights[side]) for side in (~positive, positive)])


def estimate(fitted: Fitted, z: Floats, weights: Floats, level: float) -> PriorEstimate:
    """For the unlabelled logits `z`, of which each counts as `weights` rows."""
    log_odds = np.interp(z, *fitted.curve)
    mean_probability = float(np.average(expit(log_odds), weights=weights))
    if fitted.quantiles is None:
        found = PriorEstimate(_likeliest_rate(log_odds - logit(fitted.prior), weights), (0.0, 1.0))
        found.mean_probability = mean_probability
        return found
    deviations = float(ndtri((1 + level) / 2))
    of_classes = np.interp(fitted.quantiles, *fitted.curve)

    def matched(rate: float) -> _Estimate:
        """By the rows' probabilities at `rate`, which tell most about rates near that one."""
        shift = logit(rate) - logit(fitted.prior)
        chances = expit(of_classes + shift)
        return _matched_rate(fitted, chances, expit(log_odds + shift), weights, deviations)

    prior, rate_interval = matched((matched(fitted.prior).prior + fitted.prior) / 2)
    moments = _Moments(fitted, fitted.quantiles, _summary(z, weights), weights.sum())
    rows_changed = moments.chance_under_a_new_rate() < UNLIKELY
    low, high = rate_interval
    if rows_changed or moments.chance_under_a_move() >= UNLIKELY_MOVE:
        # The curve's level is known from the labelled rows, and so is its slope, which counts
        # for more the further the logits have moved.
        variance = (1 + moments.move**2) * np.sum(1 / (fitted.shares * fitted.rows))
        variance += np.cov(log_odds, aweights=weights, ddof=0) / weights.sum()
        reach = deviations * np.sqrt(variance)
        low = min(low, float(expit(logit(mean_probability) - reach)))
        high = max(high, float(expit(logit(mean_probability) + reach)))
    found = PriorEstimate(prior, (low, high))
    found.mean_probability = mean_probability
    found.rows_changed = rows_changed
    found.rate_interval = rate_interval
    return found


def _matched_rate(
    fitted: Fitted, of_classes: Floats, seen: Floats, weights: Floats, deviations: float
) -> _Estimate:
    """The rate that mixes the classes' mean values into that of `seen`, with Fieller's interval.

    `of_classes` is a rising function of the logits at each class's quantiles, and `seen` is the
    same function on the new rows.
    """
    mass = _cell_masses(of_classes.shape[1])
    means = of_classes @ mass
    gap = means[1] - means[0]
    if gap < 1e-9:  # the logits say nothing
        return _Estimate(fitted.prior, (0.0, 1.0))
    spreads = (of_classes - means[:, None]) ** 2 @ mass
    counts = fitted.shares * fitted.rows
    lowest = of_classes.min()
    highest = of_classes.max()
    # A class's mean is unsure from the luck of its rows; from a row, at the far end of the range,
    # that they happen to lack; and from what lies within each cell.
    steps = np.diff(of_classes, axis=1, prepend=lowest, append=highest)
    within_cells = ((steps[:, 1:] + steps[:, :-1]) * mass / 2) ** 2 / 3
    unsure = spreads / counts + ((highest - lowest) / counts) ** 2 + within_cells.sum(axis=1)
    rows = weights.sum()
    best = float(np.clip((np.average(seen, weights=weights) - means[0]) / gap, 0, 1))

    def excess(rate: float) -> float:
        """Above zero if the new rows speak against `rate`."""
        shares = np.array([1 - rate, rate])
        variance = (shares @ spreads + shares.prod() * gap**2) / rows + shares**2 @ unsure
        half_a_row = gap / (2 * rows)
        return float(abs(rate - best) * gap - half_a_row - deviations * np.sqrt(variance))

    low, high = (brentq(excess, best, end) if excess(end) > 0 else end for end in (0.0, 1.0))
    return _Estimate(best, (low, high))


def _likeliest_rate(evidence: Floats, weights: Floats) -> float:
    """For a rule with no quantiles (Saerens, Latinne and Decaestecker 2002)."""

    def surplus(odds: float) -> float:
        """It has the sign of the log-likelihood's slope in the rate."""
        return float(np.average(expit(evidence + odds), weights=weights) - expit(odds))

    if surplus(-REACH) > 0 > surplus(REACH):
        return float(expit(brentq(surplus, -REACH, REACH)))
    return float(surplus(0) > 0)


class _Moments:
    """Chi-squared tests of the new logits' mean and mean square, each with one free parameter.

    A move of the features changes the mean much as a new rate does, but not the spread.
    """

    def __init__(self, fitted: Fitted, quantiles: Floats, new: Floats, rows: float) -> None:
        self.fitted = fitted
        self.quantiles = quantiles
        self.new = new
        self.rows = rows
        self.mass = _cell_masses(quantiles.shape[1])
        self.new_mass = _cell_masses(len(new))
        # Wild logits are clipped, so that a few of them cannot decide a test.
        ends = quantiles[:, np.searchsorted(self.mass.cumsum(), [0.0125, 0.9875])]
        self.low = ends.min()
        self.high = ends.max()
        pooled_mass = np.outer(fitted.shares, self.mass).ravel()
        old = quantiles.ravel()
        tamed = old.clip(self.low, self.high)
        self.centre = pooled_mass @ tamed
        self.scale = np.sqrt(pooled_mass @ (tamed - self.centre) ** 2)
        middle = np.quantile(old, 0.5, weights=pooled_mass, method="inverted_cdf")
        #: How far the median has moved, in the old logits' standard deviations.
        self.move = float((np.median(new) - middle) / (self.scale or 1))

    def chance_under_a_new_rate(self) -> float:
        if self.low == self.high:
            return 1.0
        tamed = self.new.clip(self.low, self.high)
        centre = self.new_mass @ tamed
        spread = np.sqrt(self.new_mass @ (tamed - centre) ** 2)
        least = np.cov(self.quantiles.clip(self.low, self.high), aweights=self.mass).diagonal()
        scale = max(spread, np.sqrt(least.min()), 1e-9 * (self.high - self.low))
        rates = np.concatenate([[0, 1], expit(np.linspace(-10, 10, 2001))])
        powers = self._powers(centre, scale)
        return self._chance(powers, powers(self.new) @ self.new_mass, rates)

    def chance_under_a_move(self) -> float:
        if self.low == self.high:
            return 1.0
        powers = self._powers(self.centre, self.scale)
        moves = self.scale * (self.move + np.linspace(-1, 1, 401))
        seen = (powers(self.new - moves[:, None]) @ self.new_mass).T
        return self._chance(powers, seen, np.array([self.fitted.prior]))

    def _powers(self, centre: float, scale: float) -> Callable[[Floats], Floats]:
        def powers(values: Floats) -> Floats:
            standard = (values.clip(self.low, self.high) - centre) / scale
            return np.array([standard, standard**2])

        return powers

    def _chance(self, powers: Callable[[Floats], Floats], seen: Floats, rates: Floats) -> float:
        """Of the best fit between the `seen` moments and those at `rates`, which broadcast."""
        by_class = [powers(each) for each in self.quantiles]
        means = np.array([each @ self.mass for each in by_class])
        spreads = np.array([np.cov(each, aweights=self.mass, ddof=0) for each in by_class])
        shares = np.stack([1 - rates, rates], 1)
        gap = means[1] - means[0]
        between = np.multiply.outer(shares.prod(axis=1), np.outer(gap, gap))
        of_a_row = np.tensordot(shares, spreads, 1) + between
        counts = self.fitted.shares * self.fitted.rows
        covariance = of_a_row / self.rows + np.tensordot(shares**2 / counts, spreads, 1)
        covariance += TOLERANCE**2 * np.eye(2)
        misfit = (seen - shares @ means)[..., None]
        distances = (misfit * np.linalg.solve(covariance, misfit)).sum(axis=(1, 2))
        return float(chdtrc(1, distances.min()))
