"""The rows that `compare` judges on, and the figures with intervals that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import expit, logit, ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.bootstrap import Bootstrap, centred_interval, interval, skewed_interval
from wauc_fast.decision.crossfit import Ranked, cut_between
from wauc_fast.decision.pricing import LawPrices, Prices, RowPrices
from wauc_fast.decision.results import (
    AtCapacity,
    Calibration,
    Confusion,
    Deployed,
    Difference,
    Segment,
)
from wauc_fast.metrics.ranking import auc

CALIBRATION_BINS, CAPACITY_STEPS = 10, 31


@dataclass(frozen=True)
class Evidence:
    positive: np.ndarray
    #: As the caller gave them, less the rows of weight zero.
    weights: Floats
    prior: float
    prices: Prices
    bootstrap: Bootstrap
    level: float

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of a population with this prior."""
        mass = np.bincount(self.positive, self.weights)
        return self.weights * ([1 - self.prior, self.prior] / mass)[self.positive.astype(np.intp)]

    def interval(self, draws: Floats) -> tuple[float, float]:
        low, high = skewed_interval(draws, self.level).clip(0).tolist()
        return low, high

    def differences(self, draws: dict[str, Floats]) -> list[Difference]:
        gaps = ((a, b, draws[a] - draws[b]) for a, b in combinations(draws, 2))
        return [Difference(a, b, float(d[0]), centred_interval(d, self.level)) for a, b, d in gaps]

    def auc_interval(self, ranked: Ranked, area: float) -> tuple[float, float]:
        """From each row's share of the other class that it outranks, on the scale of log-odds."""
        counts = ranked.counts(self.positive, self.weights)
        below = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)
        placed = np.where(self.positive, below[0][ranked.level], 1 - below[1][ranked.level])
        spread = self.bootstrap.class_means(placed).sum(axis=1)[1:].std()
        if not 0 < area < 1:
            # No pair is out of order, which bounds the rarer class's share that could be.
            reach = 1 - (1 - self.level) ** (1 / min(self.positive.sum(), (~self.positive).sum()))
            return (1 - float(reach), 1.0) if area else (0.0, float(reach))
        reach = ndtri((1 + self.level) / 2) * spread / (area * (1 - area))
        return float(expit(logit(area) - reach)), float(expit(logit(area) + reach))

    def confusion(self, flagged: np.ndarray) -> Confusion:
        counts = np.bincount(2 * self.positive + flagged, self.weights, 4).tolist()
        return Confusion(
            caught=counts[3], missed=counts[2], false_alarms=counts[1], cleared=counts[0]
        )

    def paid_as_deployed(self, scores: Floats, cuts: Floats | None) -> tuple[Floats, np.ndarray]:
        """Each row's cost at `cuts`, or at the Bayes cut-offs; and whether it is flagged.

        Where the cut-off follows the cost, the flags are those of the typical cost.
        """
        prices = self.prices
        if cuts is not None and len(cuts) == 1:
            return prices.paid(self.positive, flagged := scores > cuts[0]), flagged
        if not isinstance(prices, LawPrices):
            return prices.paid(self.positive, flagged := scores > 1 - prices.shares), flagged
        each = 1 - prices.law.values if cuts is None else cuts
        nearest = np.argmin(np.abs(prices.law.values - prices.mean.shares))
        typical = 1 - prices.mean.shares if cuts is None else cuts[nearest]
        return prices.paid_beyond(self.positive, scores, each), scores > typical

    def deployed(self, draws: Floats, tuned: Floats, flagged: np.ndarray) -> Deployed:
        saving = draws - tuned
        return Deployed(
            cost=float(draws[0]),
            interval=self.interval(draws),
            saving=float(saving[0]),
            saving_interval=centred_interval(saving, self.level),
            confusion=self.confusion(flagged),
        )

    def calibration(self, probability: Floats) -> Calibration:
        observed, expected = map(self.bootstrap.mean, (1.0 * self.positive, probability))
        ratio = observed / np.maximum(expected, np.finfo(float).tiny)
        levels = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
        edges = np.quantile(probability, levels, weights=self.shares, method="inverted_cdf")
        part = np.searchsorted(np.unique(edges), probability)
        sums = (
            self.bootstrap.running_means(v, part, part.max() + 1) for v in (np.ones(1), probability)
        )
        mass, predicted = (np.diff(each, axis=2, prepend=0) for each in sums)
        whole = np.maximum(mass.sum(axis=1), np.finfo(float).tiny)
        rate = self.bootstrap.widened(mass[:, 1] / whole)
        return Calibration(
            observed_over_expected=float(ratio[0]),
            interval=self.interval(ratio),
            predicted=predicted[0].sum(axis=0) / whole[0],
            observed=rate[0],
            band=interval(rate, self.level).clip(0, 1),
        )

    def at_capacity(
        self, scores: Floats, capacity: float, probability: bool
    ) -> tuple[AtCapacity, Floats, Floats]:
        """The figures of flagging the top `capacity`, and the draws of its cost and its catch."""
        by_saving = False
        if probability and isinstance(self.prices, RowPrices):
            scores, by_saving = self.prices.saving(scores), True
            capacity = min(capacity, float(self.shares @ (scores > 0)))
        order = np.argsort(-scores)
        falling, reached = scores[order], self.shares[order].cumsum()

        def first_left(share: Floats | float) -> Floats:
            """The highest score that does not fit into a share. Tied rows fit together, or not."""
            fits = np.searchsorted(reached, share * (1 + 1e-9), "right")
            return np.append(falling, -np.inf)[fits]

        left = float(first_left(capacity))
        flagged = scores > left
        share = float(self.shares @ flagged)
        # A resample has its own cut-off, so each figure is read off its own curve at that share.
        nearby = first_left(capacity * np.geomspace(1 / 3, 3, CAPACITY_STEPS))
        cuts = np.unique([*nearby, left, np.inf, -np.inf])
        step = len(cuts) - np.searchsorted(cuts, scores)
        nobody = self.prices.paid(self.positive, np.zeros(len(scores), bool))
        change = self.prices.paid(self.positive, np.ones(len(scores), bool)) - nobody
        mass, changed = (
            self.bootstrap.running_means(v, step, len(cuts)) for v in (np.ones(1), change)
        )
        curves = mass.sum(axis=1), changed.sum(axis=1), mass[:, 1] / mass[:, 1, -1:]
        read = [[np.interp(share, x, y) for y in ys] for x, *ys in zip(*curves, strict=True)]
        cost, caught = self.bootstrap.widened(np.array(read)).T
        cost = cost + self.bootstrap.mean(nobody)
        cutoff = cut_between(left, float(scores[flagged].min())) if flagged.any() else np.inf
        low, high = self.interval(caught)
        figures = float(caught[0]), (low, min(high, 1.0)), float(cost[0]), self.interval(cost)
        return (
            AtCapacity(max(cutoff, 0.0) if by_saving else cutoff, share, *figures, by_saving),
            cost,
            caught,
        )

    def segments(
        self, codes: np.ndarray, names: np.ndarray, scores: Floats, paid: Floats
    ) -> list[Segment]:
        """What the same decisions cost within each segment."""
        sums = (self.bootstrap.running_means(v, codes, len(names)) for v in (np.ones(1), paid))
        mass, cost = (np.diff(each.sum(axis=1), axis=1, prepend=0) for each in sums)
        found = []
        for k in np.unique(codes):
            own, drawn = codes == k, mass[:, k] > 1e-12 * mass[0, k]
            y, draws = (
                self.positive[own],
                self.bootstrap.widened(cost[drawn, k] / mass[drawn, k], own),
            )
            area = (
                auc(y, scores[own], sample_weight=self.weights[own]) if 0 < y.mean() < 1 else None
            )
            counts = int(own.sum()), int(y.sum())
            found.append(
                Segment(str(names[k]), *counts, float(draws[0]), self.interval(draws), area)
            )
        return sorted(found, key=lambda each: -each.rows)
