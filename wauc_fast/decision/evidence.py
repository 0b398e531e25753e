"""The rows that `compare` judges on, and the figures with intervals that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.bootstrap import (
    Bootstrap,
    centred_interval,
    interval,
    skewed_interval,
    unseen,
    with_unseen,
)
from wauc_fast.decision.crossfit import Ranked, cut_between
from wauc_fast.decision.pricing import LawPrices, Policy, Prices, RowPrices
from wauc_fast.decision.results import (
    AtCapacity,
    Calibration,
    Confusion,
    Deployed,
    Difference,
    Rate,
    Segment,
)
from wauc_fast.metrics.ranking import auc

CALIBRATION_BINS = 10
CAPACITY_STEPS = 31


class Mistakes(NamedTuple):
    #: How far one more mistake would move a cost.
    step: float
    #: The cost if every row were decided wrongly.
    worst: float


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

    def _mistakes(self, rows: Any, unit: Floats) -> Mistakes:
        """Among `rows`. A dear row counts for more, since to lack one moves a cost most."""
        shares = self.shares[rows]
        y = self.positive[rows]
        steps = []
        worst = 0.0
        for side in False, True:
            price = self.prices.paid(np.array(side), np.array(not side))
            price = np.broadcast_to(price, self.positive.shape)[rows]
            own = shares * (y == side) if (y == side).any() else shares
            paid = own * price
            steps.append(paid @ (price / paid.sum()) if paid.any() else 0.0)
            worst += paid.sum() / shares.sum()
        return Mistakes(float(np.hypot(*(steps * unit))), worst)

    @cached_property
    def of_all(self) -> Mistakes:
        return self._mistakes(slice(None), self.bootstrap.unit)

    def _interval(self, draws: Floats, down: float, up: float) -> tuple[float, float]:
        ends = with_unseen(draws[0], skewed_interval(draws, self.level), down, up, self.level)
        low, high = ends.clip(0).tolist()
        return low, high

    def cost_interval(self, draws: Floats, own: Mistakes | None = None) -> tuple[float, float]:
        step, worst = own or self.of_all
        return self._interval(draws, step * min(draws[0] / (worst or 1), 1), step)

    def share_interval(self, draws: Floats, step: float) -> tuple[float, float]:
        """`step` is one unit's part of the rows that it is a share of."""
        step = -np.expm1(-unseen(self.level) * step) / unseen(self.level)  # as a binomial has it
        down = step * draws[0]
        up = step * (1 - draws[0])
        low, high = with_unseen(draws[0], interval(draws, self.level), down, up, self.level)
        return max(float(low), 0.0), min(float(high), 1.0)

    def differences(self, draws: dict[str, Floats], step: float | None = None) -> list[Difference]:
        """Of costs, unless another `step` is given."""
        step = self.of_all.step if step is None else step
        gaps = ((a, b, draws[a] - draws[b]) for a, b in combinations(draws, 2))
        return [
            Difference(a, b, float(d[0]), centred_interval(d, step, self.level)) for a, b, d in gaps
        ]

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
        # One more row of the rarer class, placed at random, would draw it toward a half.
        step = max(self.bootstrap.unit / [1 - self.prior, self.prior]) * (area - 0.5)
        ends = expit(logit(area) + np.array([-reach, reach]))
        low, high = with_unseen(area, ends, max(step, 0), max(-step, 0), self.level).clip(0, 1)
        return float(low), float(high)

    def confusion(self, flagged: np.ndarray) -> Confusion:
        counts = np.bincount(2 * self.positive + flagged, self.weights, 4).tolist()
        return Confusion(
            caught=counts[3], missed=counts[2], false_alarms=counts[1], cleared=counts[0]
        )

    def paid_as_deployed(
        self, scores: Floats, cuts: Floats | Policy | None
    ) -> tuple[Floats, np.ndarray]:
        """Each row's cost at `cuts`, or at the Bayes cut-offs; and whether it is flagged.

        Where the cut-off follows the cost, the flags are those of the typical cost.
        """
        prices = self.prices
        if cuts is None or isinstance(cuts, Policy):
            return (cuts or Policy(scores, lambda c: 1 - c)).paid(prices, self.positive)
        if len(cuts) == 1 or not isinstance(prices, LawPrices):
            return prices.paid(self.positive, flagged := scores > cuts[0]), flagged
        nearest = np.argmin(np.abs(prices.law.values - prices.mean.shares))
        return prices.paid_beyond(self.positive, scores, cuts), scores > cuts[nearest]

    def deployed(self, draws: Floats, tuned: Floats, flagged: np.ndarray) -> Deployed:
        saving = draws - tuned
        return Deployed(
            cost=float(draws[0]),
            interval=self.cost_interval(draws),
            saving=float(saving[0]),
            saving_interval=centred_interval(saving, self.of_all.step, self.level),
            confusion=self.confusion(flagged),
        )

    def calibration(self, probability: Floats) -> Calibration:
        observed, expected = map(self.bootstrap.mean, (1.0 * self.positive, probability))
        ratio = observed / np.maximum(expected, np.finfo(float).tiny)
        levels = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
        edges = np.quantile(probability, levels, weights=self.shares, method="inverted_cdf")
        part = np.searchsorted(np.unique(edges), probability)
        mass, predicted = (
            self.bootstrap.sums_by(v, part, part.max() + 1) for v in (np.ones(1), probability)
        )
        whole = np.maximum(mass.sum(axis=1), np.finfo(float).tiny)
        rate = self.bootstrap.widened(mass[:, 1] / whole)
        unit = self.bootstrap.unit
        down, up = np.minimum(unit[:, None] / whole[0], 1) * [rate[0], 1 - rate[0]]
        return Calibration(
            observed_over_expected=float(ratio[0]),
            interval=self._interval(ratio, 0, unit[1] / max(expected[0], 1e-300)),
            predicted=predicted[0].sum(axis=0) / whole[0],
            observed=rate[0],
            band=with_unseen(rate[0], interval(rate, self.level), down, up, self.level).clip(0, 1),
        )

    def at_capacity(
        self, scores: Floats, capacity: float, probability: bool
    ) -> tuple[AtCapacity, Floats, Floats]:
        """The figures of flagging the top `capacity`, and the draws of its cost and its catch."""
        by_saving = False
        if probability and isinstance(self.prices, RowPrices):
            scores = self.prices.saving(scores)
            by_saving = True
            capacity = min(capacity, float(self.shares @ (scores > 0)))
        order = np.argsort(-scores)
        falling = scores[order]
        reached = self.shares[order].cumsum()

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
        ends = self.share_interval(caught, self.bootstrap.unit[1] / self.prior)
        figures = float(caught[0]), ends, float(cost[0]), self.cost_interval(cost)
        return (
            AtCapacity(max(cutoff, 0.0) if by_saving else cutoff, share, *figures, by_saving),
            cost,
            caught,
        )

    def segments(
        self,
        codes: np.ndarray,
        names: np.ndarray,
        scores: Floats,
        paid: Floats,
        flagged: np.ndarray,
        chance: Floats,
    ) -> list[Segment]:
        """What the same decisions cost and do within each segment."""
        present = np.unique(codes)
        sums = (
            self.bootstrap.sums_by(v, codes, len(names))
            for v in (np.ones(1), paid, flagged, chance)
        )
        by_segment = np.moveaxis(np.array(list(sums)), 3, 0)
        found = [self._segment(str(names[k]), codes == k, scores, *by_segment[k]) for k in present]
        return sorted(found, key=lambda each: -each.rows)

    def _segment(
        self,
        name: str,
        own: np.ndarray,
        scores: Floats,
        mass: Floats,
        cost: Floats,
        flags: Floats,
        chance: Floats,
    ) -> Segment:
        """The sums are (draws, 2): over its negatives, and over its positives."""
        unit = self.bootstrap.units_within(own)
        y = self.positive[own]
        stretch = self.bootstrap.stretch_within(own)

        def ratio(part: Floats, whole: Floats) -> Floats:
            drawn = whole > 0
            draws = part[drawn] / whole[drawn]
            return draws[0] + stretch * (draws - draws[0])

        def share(part: Floats, whole: Floats, one: float) -> Rate | None:
            if not whole[0] > 0:
                return None
            draws = ratio(part, whole)
            return Rate(float(draws[0]), self.share_interval(draws, one / whole[0]))

        rows = mass.sum(axis=1)
        flagged = flags.sum(axis=1)
        expected = chance.sum(axis=1)
        costs = ratio(cost.sum(axis=1), rows)
        area = auc(y, scores[own], sample_weight=self.weights[own]) if 0 < y.mean() < 1 else None
        ends = self.cost_interval(costs, self._mistakes(own, unit / rows[0]))
        found = Segment(name, len(y), int(y.sum()), float(costs[0]), ends, area)
        found.flagged = share(flagged, rows, unit.max())
        found.false_positive_rate = share(flags[:, 0], mass[:, 0], unit[0])
        found.recall = share(flags[:, 1], mass[:, 1], unit[1])
        found.precision = share(flags[:, 1], flagged, unit.max())
        if expected[0] > 1e-9 * unit[1]:
            draws = ratio(mass[:, 1], expected)
            ends = self._interval(draws, 0, unit[1] / expected[0])
            found.observed_over_expected = Rate(float(draws[0]), ends)
        return found
