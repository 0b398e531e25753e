"""Metrics over a distribution of costs."""

from collections.abc import Sequence, Sized
from typing import Any, Literal, NamedTuple

import numpy as np

from wauc_fast.common.arguments import (
    as_amounts,
    as_choice,
    as_positive_number,
    as_reals,
    as_weights,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import (
    Array,
    ArrayLike,
    Figure,
    beside,
    float64,
    is_tensor,
    library,
    returned,
)
from wauc_fast.common.densities import KERNELS
from wauc_fast.costs import Costs, CostsLike, as_costs, costs_or_law, refuse_row_amounts
from wauc_fast.costs.labels import law_of_each, prior_of_each
from wauc_fast.costs.laws import Distribution
from wauc_fast.metrics.core import (
    Prior,
    Ranking,
    positive_beside,
    rank,
    require_unit_scores,
    working_copy,
)
from wauc_fast.metrics.density import kernel_density
from wauc_fast.metrics.labelled import Labelled
from wauc_fast.metrics.search import (
    Rules,
    break_even,
    candidates,
    cheapest,
    corners,
    observed_candidates,
)


class Plan(NamedTuple):
    """The rules in use, how often each is, and each one's share of the expected prices."""

    rules: Rules
    probability: Array
    cost_fn: Array
    cost_fp: Array

    def cost(self, prior: Prior) -> Array:
        misses = self.cost_fn * self.rules.misses
        alarms = self.cost_fp * self.rules.alarms
        return prior.positive * misses.sum() + prior.negative * alarms.sum()


def _refuse_row_amounts(costs: Any, y_true: Any) -> None:
    if isinstance(y_true, Sized) and getattr(y_true, "ndim", 1) > 0:
        refuse_row_amounts(costs, len(y_true))


def _as_rates(ranking: Ranking, rules: Rules) -> Rules:
    positives, negatives = ranking
    return Rules(rules.level, rules.misses / positives.mass, rules.alarms / negatives.mass)


def _plan(rules: Rules, costs: Costs | Distribution, breaks: Any = ()) -> Plan:
    if isinstance(costs, Costs):
        parts = costs.weights, costs.weights * costs.cost_fn, costs.weights * costs.cost_fp
    else:
        probability, cost_fn = costs.pieces(np.asarray(breaks))
        parts = probability, cost_fn, probability - cost_fn
    return Plan(rules, *(beside(part, rules.misses) for part in parts))


def _optimal_plan(
    ranking: Ranking, rules: Rules, costs: Costs | Distribution, prior: Prior
) -> Plan:
    if isinstance(costs, Distribution):
        hull = _as_rates(ranking, corners(rules))
        return _plan(hull, costs, break_even(hull, prior))
    miss_price = beside(costs.cost_fn, rules.misses) * (prior.positive / ranking.positives.mass)
    alarm_price = beside(costs.cost_fp, rules.misses) * (prior.negative / ranking.negatives.mass)
    return _plan(_as_rates(ranking, cheapest(rules, miss_price, alarm_price)), costs)


def _given_plan(ranking: Ranking, costs: Any, thresholds: Any, validate: bool) -> Plan:
    """Its rules' levels are the thresholds themselves."""
    thresholds = working_copy(thresholds)
    flat = thresholds.reshape(-1) if is_tensor(thresholds) else np.atleast_1d(thresholds)
    given = as_reals(flat, "thresholds")
    if validate and library(given).isnan(given).any():
        raise ValueError("thresholds contains NaN. Use +inf to flag nobody, -inf for everybody.")
    read = costs_or_law(costs) if len(given) == 1 else as_costs(costs)
    if isinstance(read, Costs) and len(given) not in (1, len(read)):
        raise ValueError(
            f"thresholds must be one number or one per cost ({len(read)}), not {len(given)}."
        )
    given = beside(given, ranking.positives.scores)
    return _plan(Rules(given, *ranking.error_rates(given)), read)


def optimal_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Array:
    """Eq. (11): the cheapest threshold for each cost, and the lowest where several tie.

    It returns (costs,), in the scores' dtype. Each threshold lies midway between two scores; +inf
    flags nobody and -inf everybody.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        costs: A `Costs`, values of c, or a SciPy distribution of c.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> optimal_thresholds(y, score, Costs.from_ratios([0.5, 10])).round(2).tolist()
    [0.7, 0.3]
    """
    _refuse_row_amounts(costs, y_true)
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    plan = _optimal_plan(ranking, candidates(ranking), as_costs(costs), ranking.prior(prior))
    return returned(ranking.threshold_under(plan.rules.level), y_score, y_true)


def expected_cost(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike | Sequence[CostsLike],
    *,
    thresholds: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    label_dim: int | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """The mean cost per row, over a distribution of costs: Eq. (4).

    With pi the positive rate, a threshold costs c pi FNR + (1 - c)(1 - pi) FPR. A row is flagged if
    its score is greater than the threshold.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        costs: A `Costs`, values of c, or a SciPy distribution of c. The result is in its unit. With
            `label_dim`, a list of `Costs` or distributions has one for each label.
        thresholds: One for all costs, or (costs,); with `label_dim`, one number, or an entry for
            each label. None takes the cheapest for each cost. Those are chosen on the rows being
            scored, so that figure is optimistic.
        prior: The positive rate, if it is not the sample's. With `label_dim`, it may list one for
            each label.
        label_dim: The axis that holds several labels, in both `y_true` and `y_score`. The result
            then has a figure for each, or NaN for one that lacks a class. A target of NaN or -100
            is left out.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(expected_cost(y, score, Costs.from_ratios(10)), 2)  # one false alarm in five rows
    0.2
    >>> round(expected_cost(y, score, Costs.from_ratios(10), thresholds=0.5), 2)  # and a miss
    2.2
    """
    _refuse_row_amounts(costs, y_true)
    if label_dim is not None:
        labelled = Labelled(y_true, y_score, sample_weight, pos_label, label_dim)
        return labelled.each(
            cost_under_law,
            costs=law_of_each(costs, len(labelled)),
            prior=prior_of_each(prior, len(labelled)),
            thresholds=labelled.thresholds_of_each(thresholds),
        )
    return cost_under_law(
        y_true,
        y_score,
        costs,
        thresholds=thresholds,
        prior=prior,
        sample_weight=sample_weight,
        pos_label=pos_label,
        validate=validate,
    )


def cost_under_law(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: Any,
    *,
    thresholds: Any = None,
    prior: Any = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """`expected_cost` of one label, where as many rows as costs can only be a coincidence."""
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    rate = ranking.prior(prior)
    if thresholds is None:
        plan = _optimal_plan(ranking, candidates(ranking), costs_or_law(costs), rate)
    else:
        plan = _given_plan(ranking, costs, thresholds, validate)
    return returned(plan.cost(rate), y_score, y_true)


def cost_of(ranking: Ranking, costs: Any, prior: float) -> float:
    """`expected_cost` at the optimal thresholds, of rows that are already ranked."""
    rate = Prior(prior, 1 - prior)
    return float(_optimal_plan(ranking, candidates(ranking), costs_or_law(costs), rate).cost(rate))


def h_measure(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """The share of the trivial rule's expected cost that the scores save.

    That is 1 - cost / trivial cost. The trivial rule flags nobody or everybody, whichever is
    cheaper at each cost.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        costs: A `Costs`, values of c, or a SciPy distribution of c.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(h_measure(y, score, Costs.from_ratios(10)), 3)  # 1 - 0.2 / 0.6
    0.667
    """
    _refuse_row_amounts(costs, y_true)
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    rules = candidates(ranking)
    read = costs_or_law(costs)
    rate = ranking.prior(prior)
    ends = rules.take(slice(None, None, len(rules.level) - 1))
    cost, trivial = (_optimal_plan(ranking, each, read, rate).cost(rate) for each in (rules, ends))
    if validate and trivial == 0:
        raise ValueError("h_measure is undefined: with costs of only 0 or 1, no model is needed.")
    return returned(1 - cost / trivial, y_score, y_true)


def wauc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    *,
    thresholds: ArrayLike | Literal["observed"] | None = None,
    prior: float | None = None,
    bandwidth: float = 0.2,
    kernel: Literal["gaussian", "logistic"] = "gaussian",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """The paper's WAUC, Eq. (8): TPR times the negatives' density, at each cost's threshold.

    A constant scorer can beat a perfect one on it, so read it beside `expected_cost`.
    The density is the negatives' mean of K((score - threshold) / m) / m.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores in [0, 1].
        costs: A `Costs`, values of c, or a SciPy distribution of c.
        thresholds: One for all costs, or one for each. None takes those of `optimal_thresholds`,
            which lie between scores. "observed" takes the cheapest of the scores themselves, and
            the lowest where several tie, as Algorithm 2 of the paper's appendix does.
        prior: The positive rate, if it is not the sample's.
        bandwidth: The kernel's width, in units of the score (m in Eq. 9).
        kernel: The kernel's shape (K in Eq. 9).
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> round(wauc([0, 1], [0.2, 0.8], 0.5), 3)  # the threshold is 0.5, so this is K(1.5) / 0.2
    0.648
    >>> round(wauc([0, 1], [0.2, 0.8], 0.5, thresholds="observed"), 3)  # 0.2, so K(0) / 0.2
    1.995
    """
    shape = KERNELS[as_choice(kernel, "kernel", KERNELS)]
    width = as_positive_number(bandwidth, "bandwidth")
    _refuse_row_amounts(costs, y_true)
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    rate = ranking.prior(prior)
    if validate:
        require_unit_scores(ranking, "y_score", "wauc")
    if thresholds is None:
        plan = _optimal_plan(ranking, candidates(ranking), costs_or_law(costs), rate)
        centres = ranking.threshold_under(plan.rules.level)
    elif isinstance(thresholds, str):
        as_choice(thresholds, "thresholds, as a word,", ["observed"])
        plan = _optimal_plan(ranking, observed_candidates(ranking), costs_or_law(costs), rate)
        centres = ranking.score_under(plan.rules.level).clip(ranking.lowest(), None)
    else:
        plan = _given_plan(ranking, costs, thresholds, validate)
        centres = plan.rules.level
    density = kernel_density(ranking.negatives, float64(centres).clip(0, 1), shape, width)
    true_positive_rate = 1 - plan.rules.misses
    return returned((plan.probability * true_positive_rate * density).sum(), y_score, y_true)


def realised_cost(
    y_true: ArrayLike,
    flagged: ArrayLike,
    cost_fn: ArrayLike,
    cost_fp: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """What given decisions lose per row, at each row's own prices.

    Args:
        y_true: (n,) labels.
        flagged: (n,) booleans: the decisions.
        cost_fn: What a positive costs if it is not flagged: one number, or one for each row.
        cost_fp: What a negative costs if it is flagged: one number, or one for each row.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> realised_cost([1, 1, 0, 0], [False, True, True, False], [90, 40, 70, 20], 10)
    25.0
    """
    warn_of_unaligned(
        y_true=y_true,
        flagged=flagged,
        cost_fn=cost_fn,
        cost_fp=cost_fp,
        sample_weight=sample_weight,
    )
    flags = as_reals(working_copy(flagged), "flagged")
    positive = positive_beside(y_true, flags, pos_label, validate)
    rows = len(positive)
    xp = library(flags)
    if len(flags) != rows:
        raise ValueError(f"flagged has length {len(flags)}, but there are {rows} labels.")
    if validate and not ((flags == 0) | (flags == 1)).all():
        raise ValueError("flagged must be bool or 0/1. Compare scores with a threshold first.")
    miss, alarm = (
        beside(as_amounts(working_copy(price), name, rows, validate), flags)
        for price, name in ((cost_fn, "cost_fn"), (cost_fp, "cost_fp"))
    )
    lost = xp.where(positive, miss * (flags == 0), alarm * (flags == 1))
    if sample_weight is None:
        return returned(lost.mean(), flagged, y_true)
    weights = beside(as_weights(working_copy(sample_weight), rows, validate), flags)
    return returned((lost * weights).sum() / weights.sum(), flagged, y_true)
