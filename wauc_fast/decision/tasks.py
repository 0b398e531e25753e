"""What `compare_runs` judges a run on: one label, or one choice among several classes."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from wauc_fast.common.arrays import Floats
from wauc_fast.common.classes import row_shares
from wauc_fast.costs.matrices import CostMatrices
from wauc_fast.decision.crossfit import (
    FOLDS,
    Ranked,
    cross_fitted,
    half_fitted,
    halves,
    stratified_folds,
)
from wauc_fast.decision.pricing import law_prices
from wauc_fast.decision.scaling import fit_scaling
from wauc_fast.decision.splits import group_folds
from wauc_fast.metrics.classes import paid_by_row


class Paid(NamedTuple):
    """What each row costs under one run's scores."""

    #: When it is decided by a rule that was fitted without it.
    cross_fitted: Floats
    #: For each of some halves of the rows: how that changes if the rule is fitted on that half.
    changes: list[Floats]


class Task(ABC):
    """Rows of known classes. `unit` numbers what is resampled whole: each one's row, or group."""

    #: What a row costs if there is no model.
    blind: Floats
    #: No decisions could have a lower mean cost, on any rows.
    least: float = 0.0
    #: How far one more unit, decided wrongly, could move the mean cost.
    step: float
    #: (rows, kinds): weights of which a few units must not hold much, or intervals are widened.
    stakes: Floats

    def __init__(self, y: np.ndarray, unit: np.ndarray, prior: Floats | None) -> None:
        self.y = y
        self.unit = unit
        self.shares = row_shares(y, np.ones(len(y)), prior)
        # Under a given prior, how many rows each class happens to have is no part of the luck.
        self._stratum = np.zeros(len(y), np.intp) if prior is None else y

    @abstractmethod
    def paid(self, scores: np.ndarray) -> Paid: ...

    def deviations(self, paid: Floats) -> Floats:
        """How far one more copy of each row would move the mean of `paid`."""
        means = np.bincount(self._stratum, paid) / np.bincount(self._stratum).clip(1)
        return self.shares * (paid - means[self._stratum])

    def _unit_shares(self, classes: int) -> Floats:
        """For each class, one unit's share of the population. Larger units count for more."""
        cells, cell = np.unique(self.unit * classes + self.y, return_inverse=True)
        held = np.bincount(cell, self.shares)
        squares = np.bincount(cells % classes, held**2, classes)
        return squares / np.bincount(cells % classes, held, classes).clip(1e-300)


class LabelTask(Task):
    def __init__(
        self,
        positive: np.ndarray,
        unit: np.ndarray,
        costs: Any,
        prior: float | None,
        rng: np.random.Generator,
    ) -> None:
        both = None if prior is None else np.array([1 - prior, prior])
        super().__init__(positive.astype(np.intp), unit, both)
        self.positive = positive
        self.prior = float(self.shares @ positive)
        self.prices = law_prices(costs, 0)
        alone = np.bincount(unit).max() == 1
        self.fold = (
            stratified_folds(positive, rng) if alone else group_folds(unit, positive, FOLDS, rng)
        )
        self.blind = self.prices.paid_at(positive, np.full(len(positive), logit(self.prior)))
        mistakes = self.prices.paid(np.array([False, True]), np.array([True, False]))
        self.step = float(np.linalg.norm(mistakes * self._unit_shares(2)))
        self.stakes = np.stack([~positive, positive], axis=1).astype(np.float64)

    def paid(self, scores: np.ndarray) -> Paid:
        weights = np.ones(len(scores))
        ranked = Ranked.of(self.positive, scores, weights)
        arguments = ranked, self.positive, weights, self.fold, self.prior

        def at(log_odds_by_level: Floats) -> Floats:
            by_class = self.prices.paid_at(np.array([[False], [True]]), log_odds_by_level)
            return by_class[self.y, ranked.level]

        whole = at(ranked.log_odds(ranked.counts(self.positive, weights), self.prior))
        changes = [at(log_odds) - whole for log_odds in half_fitted(*arguments)]
        return Paid(self.prices.paid_at(self.positive, cross_fitted(*arguments)), changes)


class ClassTask(Task):
    def __init__(
        self,
        y: np.ndarray,
        unit: np.ndarray,
        law: CostMatrices,
        prior: Floats | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(y, unit, prior)
        self.law = law
        self.prior = prior
        if (y == y[0]).all():
            raise ValueError(f"Only one class is present: every row is of class {y[0]}.")
        if not unit.any():
            raise ValueError("All rows are in one group, so none can be held out.")
        self.fold = self._folds(rng)
        classes = law.matrices.shape[1]
        shares = np.tile(np.bincount(y, self.shares, classes), (classes, 1))
        self.blind = paid_by_row(np.arange(classes), shares, law)[y]
        self.least = float(law.weights @ law.matrices.min(axis=(1, 2)))
        dearest = law.weights @ np.ptp(law.matrices, axis=2)
        self.step = float((dearest * self._unit_shares(classes)).max())
        self.stakes = np.stack([self.shares, self.shares * dearest[y]], axis=1)

    def _folds(self, rng: np.random.Generator) -> np.ndarray:
        """Units are dealt out in turn, in the order of their rarest class, so that it is spread."""
        rank = np.argsort(np.argsort(np.bincount(self.y)))
        rarest = np.full(self.unit.max() + 1, len(rank))
        np.minimum.at(rarest, self.unit, rank[self.y])
        order = np.lexsort([rng.random(len(rarest)), rarest])
        return (np.argsort(order) % FOLDS)[self.unit]

    def paid(self, scores: np.ndarray) -> Paid:
        def at(fitted: np.ndarray | slice, judged: np.ndarray | slice) -> Floats:
            scaling = fit_scaling(self.y[fitted], scores[fitted])
            probabilities = scaling.probabilities(scores[judged], self.prior)
            return paid_by_row(self.y[judged], probabilities, self.law)

        paid = np.empty(len(scores))
        for k in np.unique(self.fold):
            paid[self.fold == k] = at(self.fold != k, self.fold == k)
        every = slice(None)
        whole = at(every, every)
        return Paid(paid, [at(half, every) - whole for half in halves(self.fold)])
