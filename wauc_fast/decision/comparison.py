"""What each model's decisions cost, how sure that is, and which model to use at which cost."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from wauc_fast.common.arguments import as_count, as_rate, as_reals, as_weights, labelled_scores
from wauc_fast.common.arrays import Floats, on_host
from wauc_fast.costs import CostsLike, as_costs
from wauc_fast.decision.bootstrap import Bootstrap, surely_lower
from wauc_fast.decision.crossfit import FOLDS, stratified_folds
from wauc_fast.decision.evidence import Evidence
from wauc_fast.decision.fitting import lighter_mean
from wauc_fast.decision.judging import Judge
from wauc_fast.decision.pricing import LawPrices, Policy, law_prices, row_prices
from wauc_fast.decision.results import (
    CANNOT_TELL,
    NO_MODEL,
    Comparison,
    Difference,
    Stretch,
    winner_of,
)
from wauc_fast.decision.splits import as_codes, group_folds

MAX_SEGMENTS = 100
#: With fewer groups than this, intervals are rough.
FEW_GROUPS = 20


def _winner(names: list[str], cheaper: np.ndarray) -> str:
    """`cheaper` is (names, names)."""
    beats_all = np.flatnonzero(cheaper.sum(axis=1) == len(names) - 1)
    return names[beats_all[0]] if len(beats_all) else CANNOT_TELL


def _differences(judge: Judge) -> list[Difference]:
    """Two models that rank the rows alike are one model, and surely cost the same."""
    found = []
    for gap in judge.evidence.differences(judge.totals):
        alike = judge.rankings[gap.first] == judge.rankings.get(gap.second)
        found.append(gap._replace(interval=(0.0, 0.0)) if alike else gap)
    return found


def _stretches(
    curves: dict[str, Floats], ratios: Floats, steps: Floats, level: float
) -> list[Stretch]:
    below = surely_lower(list(curves.values()), steps, level)
    winners = [_winner(list(curves), below[..., k]) for k in range(len(ratios))]
    edges = np.concatenate([ratios[:1], np.sqrt(ratios[1:] * ratios[:-1]), ratios[-1:]]).tolist()
    runs = [(name, list(run)) for name, run in groupby(range(len(ratios)), winners.__getitem__)]
    return [Stretch(edges[run[0]], edges[run[-1] + 1], name) for name, run in runs]


def _named(scores: Any) -> dict[str, Any]:
    if not hasattr(scores, "keys") and hasattr(scores, "columns"):  # Polars or Arrow
        scores = {name: scores[name] for name in getattr(scores, "column_names", scores.columns)}
    if not hasattr(scores, "keys") or not len(scores.keys()):
        raise TypeError(
            "scores must map at least one model's name to its scores: {'mine': y_score}."
        )
    if {NO_MODEL, CANNOT_TELL} & set(scores.keys()):
        raise ValueError(f"A model cannot be called {NO_MODEL!r} or {CANNOT_TELL!r}.")
    return {str(name): values for name, values in scores.items()}


def _read_cuts(cuts: Any, names: list[str], count: int) -> dict[str, Any]:
    """`count` is how many costs there are, each of which may have its own."""
    given = (
        {str(k): v for k, v in cuts.items()}
        if isinstance(cuts, Mapping)
        else dict.fromkeys(names, cuts)
    )
    if unknown := given.keys() - set(names):
        raise ValueError(f"cuts names {sorted(unknown)}, but the models are {names}.")
    if all(isinstance(each, Policy) for each in given.values()):  # the commands' own
        return given
    read = {k: as_reals(np.atleast_1d(on_host(v)), "cuts").astype(float) for k, v in given.items()}
    for name, own in read.items():
        if np.isnan(own).any() or len(own) not in (1, count):
            raise ValueError(
                f"cuts for {name!r} must be one number, or one for each of {count} cost(s), and no "
                f"NaN, but has {len(own)}. For several models, map each name to its own."
            )
    return read


def compare(
    y_true: ArrayLike,
    scores: Mapping[str, ArrayLike],
    costs: CostsLike | None = None,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    level: float = 0.95,
    resamples: int = 2000,
    random_state: int | None = 0,
    groups: ArrayLike | None = None,
    cuts: ArrayLike | Mapping[str, ArrayLike] | None = None,
    probability: bool = False,
    cost_fn: ArrayLike | None = None,
    cost_fp: ArrayLike | None = None,
    capacity: float | None = None,
    segments: ArrayLike | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare models by their scores on the same held-out rows. Print the result, or plot it.

    The intervals are about the rows that happened to be drawn, with the models held fixed. To count
    the luck of training too, use `compare_runs`.

    Args:
        y_true: (n,) labels.
        scores: Each model's name, and its (n,) scores. A data frame will do.
        costs: A `Costs`, values of c, or a SciPy distribution of c.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,) weights. A weighted row is resampled as one row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        level: How often each interval should hold the truth.
        resamples: How many the bootstrap draws.
        random_state: Seeds the folds and the resamples.
        groups: (n,). Rows of one customer or patient stay together, in every fold and resample.
        cuts: The cut-offs in use, for all models or by name. Each is one number, or one for each
            cost. Their cost as it stands is in `deployed`.
        probability: Whether the scores are probabilities. It adds `calibration` and, for a model
            with no `cuts`, takes the Bayes cut-offs 1 - c as the deployed ones.
        cost_fn: Each row's own price of a miss. Every cost is then money lost, and `costs` is not
            used.
        cost_fp: Each row's own price of a false alarm. It goes with `cost_fn`.
        capacity: The share of rows that can be flagged. It adds `at_capacity`. With `probability`
            and the rows' own prices, those are flagged whose flag is expected to save most.
        segments: Each row's segment, such as its region, for the cost and the rates within each.
        progress: Whether to show a bar on a terminal.

    >>> from wauc_fast import Costs
    >>> y, score = [0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.6, 0.5, 0.9]
    >>> found = compare(y, {"mine": score}, Costs.from_ratios(5), cuts=0.55)
    >>> round(found.models["mine"].deployed.cost, 2)  # a miss and a false alarm, in 6 rows
    1.0
    """
    level = as_rate(level, "level")
    rng = np.random.default_rng(random_state)
    read = {}
    for name, given in _named(scores).items():
        what = f"scores[{name!r}]"
        positive, read[name], weights = labelled_scores(
            y_true, given, sample_weight, pos_label, what
        )
        if probability and not 0 <= read[name].min() <= read[name].max() <= 1:
            span = f"[{read[name].min():.3g}, {read[name].max():.3g}]"
            raise ValueError(f"{what} spans {span}, so it does not hold probabilities.")
    rows = len(on_host(y_true))
    kept = np.flatnonzero(
        as_weights(on_host(1.0 if sample_weight is None else sample_weight), rows)
    )
    rate = (
        float(np.average(positive, weights=weights)) if prior is None else as_rate(prior, "prior")
    )
    capacity = None if capacity is None else as_rate(capacity, "capacity")

    own_prices = row_prices(cost_fn, cost_fp, rows)
    if own_prices is None and costs is None:
        raise ValueError("Give costs, or each row's own cost_fn and cost_fp.")
    prices = law_prices(costs, rows) if own_prices is None else own_prices.of(kept)
    # A continuous law has no list of costs that cut-offs could be paired with.
    listed = isinstance(prices, LawPrices) and len(as_costs(costs)) == len(prices.law)
    fixed = (
        {} if cuts is None else _read_cuts(cuts, list(read), len(as_costs(costs)) if listed else 1)
    )
    if segments is not None:
        segment, segment_names = as_codes(segments, "segments", rows)
        if len(segment_names) > MAX_SEGMENTS:
            raise ValueError(
                f"There are {len(segment_names):,} segments, and {MAX_SEGMENTS} at most fit."
            )

    group = None if groups is None else _read_groups(groups, rows, kept)
    fold = (
        stratified_folds(positive, rng)
        if group is None
        else group_folds(group, positive, FOLDS, rng)
    )
    if group is not None and group.max() + 1 < FEW_GROUPS:
        message = f"There are only {group.max() + 1} groups, so the intervals are rough."
        warnings.warn(message, UserWarning, stacklevel=2)
    if segments is not None:
        _warn_of_small(segment[kept], segment_names, group)
    counts = weights / lighter_mean(positive, weights)
    draws = as_count(resamples, "resamples", 20)
    bootstrap = Bootstrap(positive, counts, prior, draws, rng, group, level)
    evidence = Evidence(positive, weights, rate, prices, bootstrap, level)
    judge = Judge(evidence, costs, fold, sample_weight is not None)

    models = {}
    deployed = {}
    at_capacity = {}
    caught = {}
    for name, values in _shown(read.items(), progress):
        model, paid, log_odds = judge.cross_fitted(name, values)
        flagged = log_odds > -logit(
            (prices.mean if isinstance(prices, LawPrices) else prices).shares
        )
        if name in fixed or probability:
            paid, flagged = evidence.paid_as_deployed(values, fixed.get(name))
            deployed[name] = bootstrap.mean(paid)
            model = replace(
                model, deployed=evidence.deployed(deployed[name], judge.totals[name], flagged)
            )
        if probability:
            model = replace(model, calibration=evidence.calibration(values))
        if capacity is not None:
            top, at_capacity[name], caught[name] = evidence.at_capacity(
                values, capacity, probability
            )
            model = replace(model, at_capacity=top)
        if segments is not None:
            decided = paid, flagged, values if probability else expit(log_odds)
            model = replace(
                model, segments=evidence.segments(segment[kept], segment_names, values, *decided)
            )
        models[name] = model

    trivial = judge.no_model(compete=len(models) == 1)
    if deployed and NO_MODEL in judge.totals:
        deployed[NO_MODEL] = judge.totals[NO_MODEL]
    differences = _differences(judge)
    return Comparison(
        models=models,
        trivial=trivial,
        differences=differences,
        winner=winner_of(differences),
        stretches=_stretches(
            judge.curves, judge.ratios, bootstrap.curve_steps(judge.ratios), level
        ),
        ratios=judge.ratios,
        span=(float(judge.typical[0]), float(judge.typical[-1])),
        prior=rate,
        unit=judge.law.unit,
        level=level,
        deployed_differences=evidence.differences(deployed),
        capacity_differences=evidence.differences(at_capacity),
        caught_differences=evidence.differences(caught, bootstrap.unit[1] / rate),
        groups=None if group is None else int(group.max()) + 1,
    )


def _warn_of_small(segment: np.ndarray, names: np.ndarray, group: np.ndarray | None) -> None:
    if group is not None:
        segment = np.unique(group * len(names) + segment) % len(names)
    sizes = np.bincount(segment, minlength=len(names))
    if len(small := names[(sizes > 0) & (sizes < FEW_GROUPS)]):
        warnings.warn(
            f"{len(small)} segment(s), such as {str(small[0])!r}, have under {FEW_GROUPS} "
            f"{'rows' if group is None else 'groups'}, so their intervals are rough.",
            UserWarning,
            stacklevel=3,
        )


def _read_groups(groups: Any, rows: int, kept: np.ndarray) -> np.ndarray:
    group = as_codes(groups, "groups", rows)[0]
    return group if len(kept) == rows else np.unique(group[kept], return_inverse=True)[1]


def _shown(items: Iterable[tuple[str, Floats]], progress: bool) -> Iterable[tuple[str, Floats]]:
    if not progress:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, "Judging", unit=" models", leave=False, disable=None, delay=1)
