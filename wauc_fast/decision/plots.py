"""Pictures of costs, on a Matplotlib `ax`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from wauc_fast.common.arrays import ArrayLike, on_host
from wauc_fast.costs import CostsLike, as_costs
from wauc_fast.decision.results import NO_MODEL, Comparison
from wauc_fast.metrics.benefit import net_benefit
from wauc_fast.metrics.core import rank
from wauc_fast.metrics.cost import optimal_thresholds
from wauc_fast.metrics.hull import roc_hull


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.gca()
    return ax


def plot_cost_curves(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each model's cross-fitted cost against FN:FP, with its band, and the cost of no model.

    Args:
        comparison: What `compare` returned.
        ax: The axes to draw on and return. By default, pyplot's current ones.

    >>> y, score = [0, 0, 0, 1, 0, 1] * 10, [0.1, 0.2, 0.3, 0.5, 0.6, 0.9] * 10
    >>> axes = plot_cost_curves(compare(y, {"mine": score}, Costs.from_ratio_range(5, 20)))
    """
    ax = _axes(ax)
    ratios = comparison.ratios
    prior = comparison.prior
    handles: list[Any] = []
    for name, model in comparison.models.items():
        handles += ax.plot(ratios, model.curve, label=name)
        ax.fill_between(ratios, *model.band, color=handles[-1].get_color(), alpha=0.18, linewidth=0)
    handles += ax.plot(ratios, np.minimum(ratios * prior, 1 - prior), "k--", label=NO_MODEL)
    handles.append(ax.axvspan(*comparison.span, color="0.92", zorder=0, label="your costs"))
    ax.set(xscale="log", xlim=ratios[[0, -1]], ylim=(0, None), ylabel="cost (false alarms per row)")
    ax.set_xlabel("cost of a missed positive, in false alarms")
    ax.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if ratios[-1] < 2000 * ratios[0] else (1,))
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    _legend(ax, handles)
    return ax


def _legend(ax: Axes, handles: list[Any], place: Any = "best") -> None:
    """Names are plain text: not hidden if they start with "_", nor parsed if they hold a "$"."""
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, loc=place)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        name = "".join(c if c.isprintable() else " " for c in handle.get_label())  # SVG is XML
        text.set(text=name, parse_math=False)


def plot_calibration(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """For each tenth of the rows, the observed rate and its band against the mean probability.

    Args:
        comparison: What `compare(..., probability=True)` returned.
        ax: The axes to draw on and return. By default, pyplot's current ones.

    >>> y, chance = [0, 0, 0, 1, 0, 1] * 10, [0.1, 0.2, 0.3, 0.5, 0.6, 0.9] * 10
    >>> axes = plot_calibration(compare(y, {"mine": chance}, 0.8, probability=True))
    """
    found = {name: m.calibration for name, m in comparison.models.items() if m.calibration}
    if not found:
        raise ValueError("There is no calibration to draw. Call compare with probability=True.")
    ax = _axes(ax)
    handles = []
    for name, own in found.items():
        handles += ax.plot(own.predicted, own.observed, "o-", label=name, markersize=4)
        ax.vlines(own.predicted, *own.band, color=handles[-1].get_color(), alpha=0.5)
    top = 1.05 * max(max(own.predicted.max(), own.band.max()) for own in found.values())
    handles += ax.plot([0, top], [0, top], "k--", linewidth=1, label="perfect calibration")
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="mean probability", ylabel="observed positive rate")
    _legend(ax, handles, "lower right")
    return ax


def plot_decision_curve(
    y_true: ArrayLike,
    probabilities: Mapping[str, Any],
    thresholds: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> Axes:
    """Each model's `net_benefit` by threshold probability, beside treating all and none.

    Args:
        y_true: (n,) labels.
        probabilities: Each model's name, and its (n,) probabilities.
        thresholds: The threshold probabilities. By default, 1% to 60%.
        ax: The axes to draw on and return. By default, pyplot's current ones.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.

    >>> axes = plot_decision_curve([0, 0, 1, 1], {"mine": [0.1, 0.6, 0.4, 0.9]})
    """
    ax = _axes(ax)
    y = on_host(y_true)
    cuts = np.linspace(0.01, 0.6, 119) if thresholds is None else np.asarray(thresholds)
    options: Any = {"prior": prior, "sample_weight": sample_weight, "pos_label": pos_label}
    handles: list[Any] = []
    for name, chance in probabilities.items():
        handles += ax.plot(cuts, net_benefit(y, on_host(chance), cuts, **options), label=name)
    most = net_benefit(y, np.ones(len(y)), 0, **options)
    handles += ax.plot(
        cuts, net_benefit(y, np.ones(len(y)), cuts, **options), "k:", label="treat all"
    )
    handles += ax.plot(cuts, 0 * cuts, "k--", label="treat none")
    ax.set(xlim=(cuts.min(), cuts.max()), ylim=(-0.1 * most, 1.05 * most))
    ax.set(xlabel="threshold probability", ylabel="net benefit")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, handles, "upper right")
    return ax


def plot_history(history: Sequence[Mapping[str, float]], ax: Axes | None = None) -> Axes:
    """A run's costs on the left axis, and its other figures on the right.

    Args:
        history: What `SACCL.fit` returned.
        ax: The axes to draw on and return. By default, pyplot's current ones.

    >>> axes = plot_history([{"epoch": 1, "loss": 0.9}, {"epoch": 2, "loss": 0.5}])
    """
    if not history:
        raise ValueError("history has no epoch to draw.")
    costs = {"validation_cost": "C0o-", "trivial_cost": "k--"}
    others = {"loss": "C1.-", "auc": "C2.-", "gradient_norm": "C7:"}
    ax = _axes(ax)
    handles = []
    right = ax.twinx() if any("validation_cost" in record for record in history) else ax
    for own, styles in (ax, costs), (right, others):
        drawn = [name for name in styles if any(name in record for record in history)]
        names = [name.replace("_", " ").replace("auc", "AUC") for name in drawn]
        for key, name in zip(drawn, names, strict=True):
            points = [(record["epoch"], record[key]) for record in history if key in record]
            handles += own.plot(*zip(*points, strict=True), styles[key], label=name, markersize=4)
        own.set_ylabel(", ".join(names))
    if right.get_ylim()[1] > 10:  # a large gradient must not flatten the loss and the AUC
        right.set_yscale("symlog", linthresh=1)
    if reason := getattr(history, "stop_reason", None):
        ax.set_title(f"Stopped by: {reason}")
    ax.set_xlabel("epoch")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(right, handles)
    return ax


def plot_roc_curves(
    y_true: Any, scores: Mapping[str, Any], ax: Axes, sample_weight: Any = None
) -> Axes:
    handles: list[Any] = []
    for name, own in scores.items():
        ranking = rank(y_true, own, sample_weight, None, True)
        marks = [side.scores[:: len(side.scores) // 300 + 1] for side in ranking]
        fnr, fpr = ranking.error_rates(np.unique(np.concatenate([*marks, [-np.inf, np.inf]])))
        handles += ax.plot(fpr, 1 - fnr, label=name)
    handles += ax.plot([0, 1], [0, 1], "k--", linewidth=1, label=NO_MODEL)
    ax.set(xlim=(0, 1), ylim=(0, 1.01), xlabel="share of negatives flagged")
    ax.set(ylabel="share of positives caught")
    _legend(ax, handles, "lower right")
    return ax


def plot_roc_hull(
    y_true: ArrayLike,
    y_score: ArrayLike,
    costs: CostsLike,
    ax: Axes | None = None,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> Axes:
    """The ROC curve, its hull, and the points that the costs select, sized by how often.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        costs: A `Costs`, values of c, or a SciPy distribution of c.
        ax: The axes to draw on and return. By default, pyplot's current ones.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> axes = plot_roc_hull(y, score, Costs.from_ratio_range(5, 20))
    """
    y = on_host(y_true)
    scores = on_host(y_score)
    read = as_costs(costs)
    options: dict[str, Any] = {
        "prior": prior,
        "sample_weight": sample_weight,
        "pos_label": pos_label,
    }
    ranking = rank(y, scores, sample_weight, pos_label, True)
    hull = roc_hull(y, scores, **options)
    marks = [side.scores[:: len(side.scores) // 2000 + 1] for side in ranking]
    fnr, fpr = ranking.error_rates(np.unique(np.concatenate([*marks, hull.thresholds])))
    ax = _axes(ax)
    ax.plot(fpr, 1 - fnr, label="ROC curve")
    ax.plot(hull.fpr, hull.tpr, linewidth=1, label="hull")
    ax.plot([0, 1], [0, 1], "k--", linewidth=1, label=NO_MODEL)
    chosen, which = np.unique(optimal_thresholds(y, scores, read, **options), return_inverse=True)
    fnr, fpr = ranking.error_rates(chosen)
    sizes = 15 + 150 * np.bincount(which, read.weights)
    ax.scatter(fpr, 1 - fnr, sizes, "C3", zorder=3, clip_on=False, label="chosen by the costs")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="false-positive rate", ylabel="true-positive rate")
    ax.legend(loc="lower right", frameon=False)
    return ax
