"""One model's cross-fitted figures: each row is decided by a rule that was fitted without it."""

import zlib
from typing import Any

import numpy as np
from scipy.special import logit

from wauc_fast.common.arrays import Floats
from wauc_fast.costs import Costs, mean_cost
from wauc_fast.decision.bootstrap import interval, with_unseen
from wauc_fast.decision.crossfit import Ranked, cross_fitted, half_fitted
from wauc_fast.decision.evidence import Evidence
from wauc_fast.decision.pricing import LawPrices, RowPrices
from wauc_fast.decision.results import (
    NO_MODEL,
    ModelCost,
    OperatingPoint,
)
from wauc_fast.metrics.core import Ranking, rank
from wauc_fast.metrics.cost import cost_of, expected_cost
from wauc_fast.metrics.ranking import area_of

CURVE_POINTS = 49


def _rounded(ratios: Floats, digits: int) -> Floats:
    return np.unique([float(f"{ratio:.{digits}g}") for ratio in ratios])


def _typical_ratios(costs: Costs, prior: float) -> Floats:
    """Up to five values of FN:FP: the user's own if they named few, or else rounded quantiles."""
    if costs.ratio_range and costs.ratio_range[0] > 0:
        return _rounded(np.linspace(*costs.ratio_range, 5), 12)
    inside = (costs.values > 0) & (costs.values < 1) & (costs.weights > 0)
    if not inside.any():
        return np.array([(1 - prior) / prior])
    ratios = costs.cost_fn[inside] / costs.cost_fp[inside]
    weights = costs.weights[inside]
    if len(ratios) <= 5:
        return _rounded(ratios, 12)
    found = np.quantile(
        ratios, [0.01, 0.25, 0.5, 0.75, 0.99], weights=weights, method="inverted_cdf"
    )
    return _rounded(found, 2)


def _one_threshold(decided: Ranking, costs: Costs, prior: float) -> tuple[float, float]:
    def paid(c: Floats) -> Floats:
        fnr, fpr = decided.error_rates(-logit(c))
        return costs.cost_fn * prior * fnr + costs.cost_fp * (1 - prior) * fpr

    one = paid(np.array([mean_cost(costs)]))
    each = paid(costs.values)
    return float(costs.weights @ one), float((one - each)[costs.weights > 0].max(initial=0))


def operating_point(ranking: Ranking, ratio: float, cutoff: float, prior: float) -> OperatingPoint:
    fnr, fpr = (float(rate[0]) for rate in ranking.error_rates(np.array([cutoff])))
    saving = 1 - (ratio * prior * fnr + (1 - prior) * fpr) / min(ratio * prior, 1 - prior)
    return OperatingPoint(ratio, cutoff, prior * (1 - fnr) + (1 - prior) * fpr, 1 - fnr, saving)


class Judge:
    """Takes one model after another, and keeps the draws from which their differences follow."""

    def __init__(self, evidence: Evidence, costs: Any, fold: np.ndarray, weighted: bool) -> None:
        self.evidence = evidence
        self.costs = costs
        self.fold = fold
        self.weighted = weighted
        prices = evidence.prices
        self.law = prices.law if isinstance(prices, LawPrices) else prices.law(evidence.weights)
        self.typical = _typical_ratios(self.law, evidence.prior)
        self.ratios = np.geomspace(self.typical[0] / 4, self.typical[-1] * 4, CURVE_POINTS)
        self.totals: dict[str, Floats] = {}
        self.curves: dict[str, Floats] = {}
        #: Models that rank the rows alike have the same checksum.
        self.rankings: dict[str, int] = {}

    def cross_fitted(self, name: str, scores: Floats) -> tuple[ModelCost, Floats, Floats]:
        """A model's figures, what each row costs, and each row's log-odds."""
        evidence = self.evidence
        bootstrap = self.evidence.bootstrap
        positive = evidence.positive
        weights = bootstrap.weights
        prior = evidence.prior
        ranked = Ranked.of(positive, scores, weights)
        given = weights if self.weighted else None
        self.rankings[name] = zlib.crc32(ranked.level.data)
        odds = cross_fitted(ranked, positive, weights, self.fold, prior)
        fitted = ranked.log_odds(ranked.counts(positive, weights), prior)
        paid = evidence.prices.paid_at(positive, odds)
        in_sample = self._paid(ranked, fitted)
        halves = half_fitted(ranked, positive, weights, self.fold, prior)
        noise = bootstrap.noise(self._paid(ranked, each) - in_sample for each in halves)
        total = self.totals[name] = bootstrap.mean(paid) + noise
        curve = self.curves[name] = bootstrap.curve(odds, self.ratios)
        ranking = rank(positive, scores, given, None, False)
        if isinstance(evidence.prices, RowPrices):
            optimistic = float(evidence.shares @ in_sample)
            one = evidence.shares @ evidence.prices.paid(
                positive, odds > -logit(mean_cost(self.law))
            )
            single = float(one), max(0.0, float(one - total[0]))
        else:
            optimistic = cost_of(ranking, self.costs, prior)
            single = _one_threshold(rank(positive, odds, given, None, False), self.law, prior)
        cuts = [(r, ranked.cutoff(fitted, -np.log(r))) for r in self.typical.tolist()]
        area = float(area_of(ranking))
        steps = bootstrap.curve_steps(self.ratios)
        # One odd row can draw every fold's rule astray, and resampling their decisions cannot
        # undo that. Without that row, the best cut-offs could cost as little as this.
        least = max(optimistic - evidence.of_all.step, 0.0)
        low, high = evidence.cost_interval(total)
        return (
            ModelCost(
                float(total[0]),
                (min(low, least), high),
                optimistic,
                *single,
                [operating_point(ranking, ratio, cut, prior) for ratio, cut in cuts],
                curve[0],
                with_unseen(curve[0], interval(curve, evidence.level), 0, steps, evidence.level),
                area,
                evidence.auc_interval(ranked, area),
            ),
            paid,
            odds,
        )

    def _paid(self, ranked: Ranked, by_level: Floats) -> Floats:
        positive = self.evidence.positive
        prices = self.evidence.prices
        if isinstance(prices, RowPrices):
            return prices.paid_at(positive, by_level[ranked.level])
        both = prices.paid_at(np.array([[False], [True]]), by_level)  # far fewer levels than rows
        return np.where(positive, both[1][ranked.level], both[0][ranked.level])

    def no_model(self, *, compete: bool) -> float:
        evidence = self.evidence
        blind = np.full(len(evidence.positive), logit(evidence.prior))
        if compete or isinstance(evidence.prices, RowPrices):
            total = evidence.bootstrap.mean(evidence.prices.paid_at(evidence.positive, blind))
        if compete:
            self.totals[NO_MODEL] = total
            self.curves[NO_MODEL] = evidence.bootstrap.curve(blind, self.ratios)
        if isinstance(evidence.prices, RowPrices):
            return float(total[0])
        return expected_cost([0, 1], [0, 0], self.costs, prior=evidence.prior)
