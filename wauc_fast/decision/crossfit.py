"""Decisions for each row from a rule that never saw it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.rule import rule_of_repeats

FOLDS = 10
#: Scores are grouped into at most this many levels for each class, each of about equal weight.
LEVELS = 2048
#: Log-odds beyond those of any cost, whose exponential is still finite.
CERTAIN = 700.0


class Ranked(NamedTuple):
    """Scores of any scale, as levels. Only order counts, so logits and probabilities agree."""

    #: Level k holds the scores above `tops[k - 1]`, up to `tops[k]`.
    tops: Floats
    bottoms: Floats
    level: np.ndarray
    #: The normal quantile of each level's middle rank, near enough to a logit to smooth on.
    position: Floats

    @classmethod
    def of(cls, positive: np.ndarray, scores: Floats, weights: Floats) -> "Ranked":
        order = np.argsort(scores)
        rising = scores[order]
        marks = []
        for side in positive[order], ~positive[order]:
            own = np.flatnonzero(side)
            marks += [own[np.linspace(0, len(own) - 1, LEVELS).round().astype(int)], own[:1] - 1]
        tops = np.unique(rising[np.concatenate(marks)])
        level = np.empty(len(scores), np.intp)
        level[order] = np.searchsorted(tops, rising)
        bottoms = rising[np.append(0, np.searchsorted(rising, tops[:-1], "right"))]
        mass = np.bincount(level, weights)
        middle = (mass.cumsum() - mass / 2) / mass.sum()
        return cls(tops, bottoms, level, ndtri(middle.clip(1e-12, 1 - 1e-12)))

    def counts(self, positive: np.ndarray, weights: Floats) -> np.ndarray:
        """The weight at each level: of the negatives, then of the positives."""
        return np.bincount(2 * self.level + positive, weights, 2 * len(self.tops)).reshape(-1, 2).T

    def log_odds(self, counts: Floats, prior: float | None) -> Floats:
        """At each level, as a `DecisionRule` fitted on those counts has them."""
        negatives, positives = (np.flatnonzero(side > 0) for side in counts)
        if negatives[-1] < positives[0]:
            # The classes are apart, and smoothing would only blur them.
            middle = (negatives[-1] + positives[0]) / 2
            return np.where(np.arange(len(self.tops)) > middle, CERTAIN, -CERTAIN)
        # The offset stops the rule from taking these positions for calibrated logits.
        positions = self.position + 1000
        labels = np.arange(counts.size) >= len(positions)
        rule = rule_of_repeats(labels, np.tile(positions, 2), counts.ravel(), np.ones(counts.size))
        return np.interp(positions, *rule.curve(prior=prior))

    def cuts(self, log_odds: Floats, c: Floats) -> Floats:
        """For each cost, the highest score that is not flagged."""
        first = np.searchsorted(log_odds, -logit(c), "right")
        return np.append(-np.inf, self.tops)[first]

    def cutoff(self, log_odds: Floats, needed: float) -> float:
        """The score above which a row is flagged."""
        first = int(np.searchsorted(log_odds, needed, "right"))
        if first in (0, len(self.tops)):
            return np.inf if first else -np.inf
        return cut_between(float(self.tops[first - 1]), float(self.bottoms[first]))


def cut_between(lower: float, upper: float) -> float:
    """A cut-off that flags `upper` and not `lower`: their midpoint, in as few digits as will do."""
    middle = lower / 2 + upper / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(4, 18))
    return next((cut for cut in rounded if lower < cut < upper), lower)


def stratified_folds(positive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if min(positive.sum(), (~positive).sum()) < 2:
        raise ValueError("Cross-fitting needs at least two rows of each class.")
    fold = np.empty(len(positive), np.int8)
    for side in positive, ~positive:
        fold[side] = rng.permutation(side.sum()) % FOLDS
    return fold


def cross_fitted(
    ranked: Ranked, positive: np.ndarray, weights: Floats, fold: np.ndarray, prior: float | None
) -> Floats:
    """Each row's log-odds. It is flagged at the cost c if they exceed -logit(c)."""
    by_fold = [
        ranked.log_odds(ranked.counts(positive, weights * (fold != k)), prior) for k in range(FOLDS)
    ]
    return np.array(by_fold)[fold, ranked.level]


def half_fitted(
    ranked: Ranked, positive: np.ndarray, weights: Floats, fold: np.ndarray, prior: float | None
) -> Iterator[Floats]:
    """Each level's log-odds from half the rows, which stray as far as a new sample's would."""
    for half in halves(fold):
        yield ranked.log_odds(ranked.counts(positive, weights * half), prior)


def halves(fold: np.ndarray) -> list[np.ndarray]:
    """Two ways to halve the rows. Each half holds fold 0 or fold 1, which have both classes."""
    even = fold % 2 == 0
    other = np.isin(fold, [0, 3, 4, 7, 9])
    return [even, ~even, other, ~other]
