"""What each model's decisions cost, how sure that is, and which model to use at which cost."""

from collections.abc import Mapping
from itertools import combinations, groupby
from typing import Any

import numpy as np
from scipy.special import logit

from wauc_fast.arrays import Floats
from wauc_fast.costs import Costs, costs_or_law, mean_cost
from wauc_fast.decision.bootstrap import Bootstrap, centred_interval, interval, surely_negative
from wauc_fast.decision.crossfit import Ranked, cross_fitted, half_fitted, stratified_folds
from wauc_fast.decision.results import (
    CANNOT_TELL,
    NO_MODEL,
    Comparison,
    Difference,
    ModelCost,
    OperatingPoint,
    Stretch,
)
from wauc_fast.decision.rule import lighter_mean
from wauc_fast.inputs import as_count, as_rate, labelled_scores
from wauc_fast.metrics.core import Ranking, rank
from wauc_fast.metrics.cost import expected_cost

LAW_NODES, CURVE_POINTS = 2000, 49


def _row_costs(log_odds: Floats, costs: Costs) -> Floats:
    """If negative, then if positive. A row is flagged at the costs above its break-even c."""
    order = np.argsort(costs.values)
    unflagged = np.searchsorted(logit(costs.values[order]), -log_odds, "right")
    missed, spared = (
        np.append(0, (costs.weights * price)[order].cumsum())
        for price in (costs.cost_fn, costs.cost_fp)
    )
    return np.stack([spared[-1] - spared[unflagged], missed[unflagged]])


def _own(by_class: Floats, positive: np.ndarray) -> Floats:
    return np.where(positive, by_class[1], by_class[0])


def _typical_ratios(costs: Costs, prior: float) -> Floats:
    """Five quantiles of FN:FP, from the lowest to the highest, to two digits."""
    inside = (costs.values > 0) & (costs.values < 1) & (costs.weights > 0)
    if not inside.any():
        return np.array([(1 - prior) / prior])
    ratios, weights = costs.cost_fn[inside] / costs.cost_fp[inside], costs.weights[inside]
    found = np.quantile(
        ratios, [0.01, 0.25, 0.5, 0.75, 0.99], weights=weights, method="inverted_cdf"
    )
    return np.unique([float(f"{ratio:.2g}") for ratio in found])


def _one_threshold(decided: Ranking, costs: Costs, prior: float) -> tuple[float, float]:
    def paid(c: Floats) -> Floats:
        fnr, fpr = decided.error_rates(-logit(c))
        return costs.cost_fn * prior * fnr + costs.cost_fp * (1 - prior) * fpr

    one, each = paid(np.array([mean_cost(costs)])), paid(costs.values)
    return float(costs.weights @ one), float((one - each)[costs.weights > 0].max(initial=0))


def operating_point(
    ranking: Ranking, threshold: float, ratio: float, cutoff: float, prior: float
) -> OperatingPoint:
    """`threshold` is in the units of `ranking`, and `cutoff` in those that the user sees."""
    fnr, fpr = (float(rate[0]) for rate in ranking.error_rates(np.array([threshold])))
    saving = 1 - (ratio * prior * fnr + (1 - prior) * fpr) / min(ratio * prior, 1 - prior)
    return OperatingPoint(ratio, cutoff, prior * (1 - fnr) + (1 - prior) * fpr, 1 - fnr, saving)


def _winner(names: list[str], cheaper: dict[tuple[str, str], Any]) -> str:
    beats_all = (a for a in names if all(cheaper[a, b] for b in names if b != a))
    return next(beats_all, CANNOT_TELL)


def _stretches(curves: dict[str, Floats], ratios: Floats, level: float) -> list[Stretch]:
    pairs = [(a, b) for a in curves for b in curves if a != b]
    below = surely_negative(np.stack([curves[a] - curves[b] for a, b in pairs], axis=2), level)
    winners = [_winner(list(curves), dict(zip(pairs, at, strict=True))) for at in below]
    edges = np.concatenate([ratios[:1], np.sqrt(ratios[1:] * ratios[:-1]), ratios[-1:]]).tolist()
    runs = [(name, list(run)) for name, run in groupby(range(len(ratios)), winners.__getitem__)]
    return [Stretch(edges[run[0]], edges[run[-1] + 1], name) for name, run in runs]


def compare(
    y_true: Any,
    scores: Mapping[str, Any],
    costs: Any,
    *,
    prior: float | None = None,
    sample_weight: Any = None,
    pos_label: object = None,
    level: float = 0.95,
    resamples: int = 2000,
    random_state: int | None = 0,
) -> Comparison:
    """Compare models by their scores on the same held-out rows. Print the result, or plot it.

    The intervals are about the rows that happened to be drawn, with the models held fixed. A
    weighted row is resampled as one row.
    """
    if not hasattr(scores, "keys") or not len(scores.keys()):
        raise TypeError(
            "scores must map at least one model's name to its scores: {'mine': y_score}."
        )
    if {NO_MODEL, CANNOT_TELL} & set(scores.keys()):
        raise ValueError(f"A model cannot be called {NO_MODEL!r} or {CANNOT_TELL!r}.")
    level, rng = as_rate(level, "level"), np.random.default_rng(random_state)
    read = {}
    for name, given in scores.items():
        positive, read[str(name)], weights = labelled_scores(
            y_true, given, sample_weight, pos_label, f"scores[{name!r}]"
        )
    weights = weights / lighter_mean(positive, weights)
    rate = (
        float(np.average(positive, weights=weights)) if prior is None else as_rate(prior, "prior")
    )
    nodes = costs_or_law(costs)
    nodes = nodes if isinstance(nodes, Costs) else Costs.from_distribution(costs, size=LAW_NODES)
    typical = _typical_ratios(nodes, rate)
    ratios = np.geomspace(typical[0] / 4, typical[-1] * 4, CURVE_POINTS)
    fold = stratified_folds(positive, rng)
    bootstrap = Bootstrap(positive, weights, prior, as_count(resamples, "resamples", 20), rng)
    options: dict[str, Any] = {
        "prior": prior,
        "sample_weight": None if sample_weight is None else weights,
    }

    totals, curves, models = {}, {}, {}
    for name, values in read.items():
        ranked = Ranked.of(positive, values, weights)
        odds = cross_fitted(ranked, positive, weights, fold, rate)
        fitted = ranked.log_odds(ranked.counts(positive, weights), rate)
        paid = _row_costs(fitted, nodes)
        refits = (
            _row_costs(each, nodes) - paid
            for each in half_fitted(ranked, positive, weights, fold, rate)
        )
        totals[name] = bootstrap.mean(_own(_row_costs(odds, nodes), positive))
        totals[name] += bootstrap.noise(_own(each[:, ranked.level], positive) for each in refits)
        curves[name] = bootstrap.curve(odds, ratios)
        decided = rank(positive, odds, options["sample_weight"], None, False)
        models[name] = ModelCost(
            float(totals[name][0]),
            tuple(interval(totals[name], level).clip(0).tolist()),
            expected_cost(positive, values, costs, **options),
            *_one_threshold(decided, nodes, rate),
            [
                operating_point(decided, -np.log(r), r, ranked.cutoff(fitted, -np.log(r)), rate)
                for r in typical.tolist()
            ],
            curves[name][0],
            interval(curves[name], level),
        )
    if len(models) == 1:
        blind = np.full(len(positive), logit(rate))
        totals[NO_MODEL] = bootstrap.mean(_own(_row_costs(blind, nodes), positive))
        curves[NO_MODEL] = bootstrap.curve(blind, ratios)

    differences, cheaper = [], {}
    for a, b in combinations(totals, 2):
        low, high = centred_interval(totals[a] - totals[b], level)
        differences.append(Difference(a, b, float(totals[a][0] - totals[b][0]), (low, high)))
        cheaper[a, b], cheaper[b, a] = high < 0, low > 0
    return Comparison(
        models=models,
        trivial=expected_cost([0, 1], [0, 0], costs, prior=rate),
        differences=differences,
        winner=_winner(list(totals), cheaper),
        stretches=_stretches(curves, ratios, level),
        ratios=ratios,
        span=(float(typical[0]), float(typical[-1])),
        prior=rate,
        unit=nodes.unit,
        level=level,
    )
