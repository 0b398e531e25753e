"""Metrics over a distribution of costs."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wauc_ref.costs import Costs, CostsLike, exact_costs, finite_costs
from wauc_ref.inputs import (
    Sample,
    amounts,
    as_integers,
    column,
    numbers,
    one_of,
    positive_number,
    positive_rows,
    read_sample,
    row_weights,
)
from wauc_ref.kernels import KERNELS
from wauc_ref.laws import Law
from wauc_ref.metrics.hull import break_even_costs, vertices
from wauc_ref.metrics.labelled import Figure, for_each_label
from wauc_ref.metrics.rates import (
    Curve,
    Rule,
    best_rules,
    cost_of,
    curve_of,
    observed_curve,
    rule_at,
)


class Decision(NamedTuple):
    """A rule, the probability of the costs that use it, and their mean prices."""

    rule: Rule
    probability: float
    cost_fn: float
    cost_fp: float


def _over_costs(rules: list[Rule], costs: Costs) -> list[Decision]:
    parts = zip(rules, costs.weights, costs.cost_fn, costs.cost_fp, strict=True)
    return [Decision(*part) for part in parts]


def _over_law(rules: list[Rule], levels: list[float], law: Law) -> list[Decision]:
    """Rule k serves the part of the law between the quantile levels k and k + 1."""
    decisions = []
    for rule, (low, high) in zip(rules, pairwise(levels), strict=True):
        if high > low:
            mean = law.partial_mean(low, high) / (high - low)
            decisions.append(Decision(rule, high - low, mean, 1 - mean))
    return decisions


def _optimal(curve: Curve, costs: Any, prior: Fraction) -> list[Decision]:
    exact = exact_costs(costs)
    if isinstance(exact, Law):
        hull = vertices(curve)
        levels = [exact.below(float(cost)) for cost in break_even_costs(hull, prior)]
        return _over_law(hull, [0, *levels, 1], exact)
    return _over_costs(best_rules(curve, exact, prior), exact)


def _decisions(sample: Sample, costs: Any, thresholds: Any, prior: Fraction) -> list[Decision]:
    if thresholds is None:
        return _optimal(curve_of(sample), costs, prior)
    # longdouble holds a threshold and a score of any dtype, so neither is rounded to the other.
    given = column(np.atleast_1d(thresholds), "thresholds").astype(np.longdouble)
    if np.isnan(given).any():
        raise ValueError("thresholds contains NaN. Use +inf to flag nobody, -inf for everybody.")
    rules = [rule_at(sample, threshold) for threshold in given]
    exact = exact_costs(costs)
    if isinstance(exact, Law) and len(rules) == 1:
        return _over_law(rules, [0, 1], exact)
    finite = finite_costs(costs)
    if len(rules) not in (1, len(finite)):
        raise ValueError(
            f"thresholds must be one number or one per cost ({len(finite)}), not {len(rules)}."
        )
    return _over_costs(rules * len(finite) if len(rules) == 1 else rules, finite)


def _mean_cost(decisions: list[Decision], prior: Fraction) -> Fraction:
    return sum(
        (Fraction(d.probability) * cost_of(d.rule, d.cost_fn, d.cost_fp, prior) for d in decisions),
        Fraction(0),
    )


def optimal_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> NDArray[Any]:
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
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> optimal_thresholds(y, score, Costs.from_ratios([0.5, 10])).round(2).tolist()
    [0.7, 0.3]
    """
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    decisions = _decisions(sample, finite_costs(costs), None, sample.prior(prior))
    return np.array([decision.rule.threshold for decision in decisions])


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
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(expected_cost(y, score, Costs.from_ratios(10)), 2)  # one false alarm in five rows
    0.2
    >>> round(expected_cost(y, score, Costs.from_ratios(10), thresholds=0.5), 2)  # and a miss
    2.2
    """
    if label_dim is not None:
        rows = y_true, y_score, sample_weight, pos_label
        return for_each_label(
            expected_cost, *rows, label_dim, costs=costs, thresholds=thresholds, prior=prior
        )
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    rate = sample.prior(prior)
    return float(_mean_cost(_decisions(sample, costs, thresholds, rate), rate))


def h_measure(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float:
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
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(h_measure(y, score, Costs.from_ratios(10)), 3)  # 1 - 0.2 / 0.6
    0.667
    """
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    rate = sample.prior(prior)
    curve = curve_of(sample)
    trivial = _mean_cost(_optimal(curve.ends(), costs, rate), rate)
    if trivial == 0:
        raise ValueError("h_measure is undefined: with costs of only 0 or 1, no model is needed.")
    return float(1 - _mean_cost(_optimal(curve, costs, rate), rate) / trivial)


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
) -> float:
    """Eq. (8) on the sample: the mean over costs of TPR times the negatives' kernel density.

    The TPR uses each threshold as it is, and the kernel uses it clipped to [0, 1].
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
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> round(wauc([0, 1], [0.2, 0.8], 0.5), 3)  # the threshold is 0.5, so this is K(1.5) / 0.2
    0.648
    >>> round(wauc([0, 1], [0.2, 0.8], 0.5, thresholds="observed"), 3)  # 0.2, so K(0) / 0.2
    1.995
    """
    density = KERNELS[one_of(kernel, "kernel", KERNELS)].density
    positive_number(bandwidth, "bandwidth")
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    sample.require_unit_scores("wauc")
    shares = (sample.negative_weights / sample.negative_weights.sum()).astype(np.float64)
    if isinstance(thresholds, str):
        one_of(thresholds, "thresholds, as a word,", ["observed"])
        decisions = _optimal(observed_curve(sample), costs, sample.prior(prior))
    else:
        decisions = _decisions(sample, costs, thresholds, sample.prior(prior))
    total = 0.0
    for rule, probability, _, _ in decisions:
        offsets = sample.negatives.astype(np.float64) - float(np.clip(rule.threshold, 0, 1))
        total += probability * float(rule.tpr) * (shares @ density(offsets / bandwidth)) / bandwidth
    return float(total)


def realised_cost(
    y_true: ArrayLike,
    flagged: ArrayLike,
    cost_fn: ArrayLike,
    cost_fp: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float:
    """What given decisions lose per row, at each row's own prices.

    Args:
        y_true: (n,) labels.
        flagged: (n,) booleans: the decisions.
        cost_fn: What a positive costs if it is not flagged: one number, or one for each row.
        cost_fp: What a negative costs if it is flagged: one number, or one for each row.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> realised_cost([1, 1, 0, 0], [False, True, True, False], [90, 40, 70, 20], 10)
    25.0
    """
    positive = positive_rows(y_true, pos_label)
    rows = len(positive)
    flags = numbers(flagged, "flagged", rows)
    if not np.isin(flags, (0, 1)).all():
        raise ValueError("flagged must be bool or 0/1. Compare scores with a threshold first.")
    misses = np.where(positive & (flags == 0), amounts(cost_fn, "cost_fn", rows), 0)
    alarms = np.where(~positive & (flags == 1), amounts(cost_fp, "cost_fp", rows), 0)
    weights = as_integers(row_weights(sample_weight, rows))[0]
    prices, unit = as_integers(misses + alarms)
    return float(weights @ prices * unit / weights.sum())
