"""An assessment as rows of words, as text for the terminal, and as JSON."""

import json
import math
from collections.abc import Sequence
from itertools import starmap
from typing import Any

from wauc_fast.cli.assessment import Assessment
from wauc_fast.cli.messages import printable
from wauc_fast.decision.promise import RATES, Promise
from wauc_fast.decision.results import Comparison, Rate, Segment

TextTable = list[list[str]]
INTERVAL = "  95% interval"
TITLES = {
    "realised_cost": "Money lost per row",
    "realised_interval": INTERVAL,
    "realised_cost_no_model": "  with no model",
    "deployed_cost": "Cost at the deployed cut-offs",
    "deployed_interval": INTERVAL,
    "default_cutoff_cost": "  at the default one alone",
    "recalibration_saving": "New cut-offs would save",
    "saving_interval": INTERVAL,
    "cross_fitted_cost": "Expected cost, cross-fitted",
    "interval": INTERVAL,
    "expected_cost": "Expected cost, optimistic",
    "one_threshold_cost": "With one cut-off for all costs",
    "worst_regret": "  its worst regret",
    "trivial_cost": "With no model",
    "observed_over_expected": "Positives, observed over expected",
    "observed_over_expected_interval": INTERVAL,
    "auc": "AUC",
    "auc_interval": INTERVAL,
    "partial_auc": "Partial AUC, FPR {:g} to {:g}",
    "h_measure": "H-measure",
}
#: With only the rows' own prices, these would repeat the money.
REPEATS = "cross_fitted_cost", "interval", "trivial_cost", "worst_regret"
#: The terminal shows the first of these that fits. The report and the JSON have them all.
COSTS = (
    ("realised_cost", "realised_interval"),
    ("deployed_cost", "deployed_interval"),
    ("cross_fitted_cost", "interval"),
    ("expected_cost",),
)
BESIDE_HEADLINE = (
    *("recalibration_saving", "saving_interval"),
    *("observed_over_expected", "observed_over_expected_interval"),
    *("auc", "auc_interval", "partial_auc", "h_measure"),
)
WORDS = {math.inf: "flag nobody", -math.inf: "flag everybody"}


def shown(figure: Any) -> str:
    if isinstance(figure, tuple):
        return " to ".join(map(shown, figure))
    return (
        "n/a" if figure is None else f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:#.4g}"
    )


def _cutoff(assessed: Assessment, name: str, cutoff: float) -> str:
    """In full, so that it flags the very rows that its line describes."""
    digits = 6 if assessed.model else 17
    return WORDS.get(cutoff) or repr(float(f"{assessed.users_cutoff(name, cutoff):.{digits}g}"))


def figure_rows(assessed: Assessment, *, headline: bool = False) -> TextTable:
    first = next(iter(assessed.figures.values()))
    rows = [["", *assessed.figures]]
    repeats = REPEATS if assessed.money is assessed.comparison is not None else ()
    keys = [key for key in TITLES if key not in repeats]
    if headline:
        given_cuts = "deployed_cost" in first and not assessed.model
        cost = next(each for each in (COSTS[1:] if given_cuts else COSTS) if each[0] in first)
        trivial = "realised_cost_no_model" if assessed.money else "trivial_cost"
        keys = [*cost, trivial, *BESIDE_HEADLINE]
    for key in filter(first.__contains__, keys):
        cells = (shown(figures[key]) for figures in assessed.figures.values())
        rows.append([TITLES[key].format(*assessed.fpr_range), *cells])
    return rows


def point_rows(assessed: Assessment, name: str) -> TextTable:
    rows = [["FN:FP", "cut-off", "flagged", "positives caught", "saving over no model"]]
    for point in assessed.points[name]:
        ratio = f"{point.ratio:.4g}:1" + (
            " (default)" if point.ratio == assessed.default_ratio else ""
        )
        rows.append(
            [ratio, _cutoff(assessed, name, point.cutoff), *(f"{x:.1%}" for x in point[2:])]
        )
    return rows


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def promise_lines(assessed: Assessment, name: str) -> list[str]:
    if not (own := assessed.figures[name].get("promise")):
        return []
    promise = Promise(*(own[field] for field in Promise._fields))
    cut = own["cutoff"]
    rule = f"flag {direction(assessed, name)} {cut!r}"
    rates = (f"{key.replace('_', ' ')} {_percent(own[key])}" for key in RATES)
    extra = own["cost"] - own["cost_without"]
    effect = (
        f"{shown(abs(extra))} {'more' if extra > 0 else 'less'} than" if extra else "the same as"
    )
    return [
        f"To keep {promise}: {rule if math.isfinite(cut) else 'flag everybody'}.",
        f"On these rows that gives {', '.join(rates)}.",
        f"The cheapest cut-offs that keep it cost {shown(own['cost'])}: {effect} with no promise.",
    ]


def review_rows(assessed: Assessment, name: str) -> TextTable:
    if not (own := assessed.figures[name].get("review")):
        return []
    rows = [["", "rows", "positives", "cost"]]
    for action, each in own["actions"].items():
        shares = map(_percent, (each["share"], each["share_of_positives"]))
        rows.append([action, *shares, shown(each["cost"])])
    return [
        *rows,
        ["in all", "", "", shown(own["cost"])],
        ["with no review", "", "", shown(own["cost_without"])],
    ]


def stretch_rows(comparison: Comparison) -> TextTable:
    """For each winner, the ratios FN:FP at which it wins."""
    ranges: dict[str, list[str]] = {}
    for stretch in comparison.stretches:
        ranges.setdefault(stretch.winner, []).append(f"{stretch.low:.3g} to {stretch.high:.3g}")
    return [[winner, "; ".join(own)] for winner, own in ranges.items()]


def confusion_rows(comparison: Comparison) -> TextTable:
    heads = ["", "positives caught", "missed", "false alarms", "rightly cleared"]
    models = ((name, m.deployed) for name, m in comparison.models.items() if m.deployed)
    rows = [[name, *(f"{count:,.10g}" for count in own.confusion)] for name, own in models]
    return [heads, *rows] if rows else []


def capacity_rows(assessed: Assessment, comparison: Comparison) -> TextTable:
    rows = []
    for name, model in comparison.models.items():
        if top := model.at_capacity:
            low, high = top.caught_interval
            caught = f"{top.caught:.1%} ({low:.1%} to {high:.1%})"
            cost = f"{shown(top.cost)} ({shown(top.interval)})"
            cutoff = WORDS.get(top.cutoff) or (
                f"saves {shown(top.cutoff)}"
                if top.by_saving
                else repr(assessed.users_cutoff(name, top.cutoff))
            )
            rows.append([name, cutoff, f"{top.flagged:.2%}", caught, cost])
    return [["", "cut-off", "flagged", "positives caught", "cost"], *rows] if rows else []


def segments(assessed: Assessment, name: str) -> Sequence[Segment]:
    own = assessed.headline.models[name].segments if assessed.headline else ()
    order = assessed.segment_order
    return own if order is None else sorted(own, key=lambda each: order.index(each.name))


def segment_rows(assessed: Assessment, name: str) -> TextTable:
    rows = [
        [s.name, f"{s.rows:,}", f"{s.positives:,}", shown(s.cost), shown(s.interval), shown(s.auc)]
        for s in segments(assessed, name)
    ]
    return [["", "rows", "positives", "cost", "95% interval", "AUC"], *rows] if rows else []


def segment_rate_rows(assessed: Assessment, name: str) -> TextTable:
    def cell(key: str, rate: Rate | None) -> str:
        form = (
            "{:.2f} ({:.2f}-{:.2f})"
            if key == "observed_over_expected"
            else "{:.1%} ({:.0%}-{:.0%})"
        )
        return "n/a" if rate is None else form.format(rate.value, *rate.interval)

    rows = [[s.name, *starmap(cell, s.rates().items())] for s in segments(assessed, name)]
    heads = ["", "flagged", "recall", "false-positive rate", "precision", "observed/expected"]
    return [heads, *rows] if rows else []


def direction(assessed: Assessment, name: str) -> str:
    return "below" if name in assessed.flipped else "above"


def units(assessed: Assessment) -> str:
    if assessed.money is None or assessed.law.unit == "money per row":
        return f"Costs are in {assessed.law.unit}."
    return (
        "Money, and the costs at deployed cut-offs, at capacity and by segment, are by each row's "
        f"own prices. The other costs are in {assessed.law.unit}."
    )


def _aligned(title: str, rows: TextTable) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    lines = [row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]
    if not rows:
        return []
    return ["", title, *lines] if title else ["", *lines]


def as_text(assessed: Assessment) -> str:
    y = assessed.cases.positive
    whole = assessed.headline
    groups = f" in {whole.groups:,} groups" if whole and whole.groups else ""
    lines = [assessed.law.words, units(assessed)]
    lines += [
        f"{len(y):,} rows{groups}, {y.sum():,} positive; costs are for a positive rate of "
        f"{100 * assessed.prior:.3g}%.",
        *_aligned("", figure_rows(assessed, headline=True)),
    ]
    for name in assessed.points:
        title = f"{name}: flag a row if it is {direction(assessed, name)} the cut-off"
        lines += _aligned(title, point_rows(assessed, name))
    for name in assessed.figures:
        if promise := promise_lines(assessed, name):
            lines += ["", f"{name}, with a promise", *promise]
        lines += _aligned(f"{name}, with a review", review_rows(assessed, name))
    if whole:
        lines += _aligned("At the deployed cut-offs", confusion_rows(whole))
        lines += _aligned("At capacity", capacity_rows(assessed, whole))
        for name in assessed.figures:
            lines += _aligned(f"{name}, by segment", segment_rows(assessed, name))
            lines += _aligned("Its rates, with 95% intervals", segment_rate_rows(assessed, name))
        verdict = whole.verdict()[: len(whole.differences) + 1]
        lines.append("")
        if any(model.deployed for model in whole.models.values()):
            lines.append("With new cut-offs, and not the deployed ones:")
        if assessed.money:
            lines.append("By money:")
        lines += verdict
        lines += _stretch_lines(assessed.comparison) if assessed.comparison else []
        lines += whole.other_differences()
    if assessed.model:
        note = "Probability: the score that the trained model gives."
    elif whole:
        note = "Cross-fitted, or new cut-offs: each row is decided by cut-offs chosen without it."
    else:
        note = "Optimistic: at the cut-offs that are best on these very rows."
    return "\n".join(map(printable, [*lines, "", note]))


def _stretch_lines(comparison: Comparison) -> list[str]:
    parts = [f"FN:FP {ranges}: {winner}" for winner, ranges in stretch_rows(comparison)]
    return [f"  {line}" for line in (*parts[:2], ". ".join(parts[2:])) if line]


def _finite(cutoff: float) -> float | str:
    return cutoff if math.isfinite(cutoff) else str(cutoff)


def _with_cutoff(assessed: Assessment, name: str, figures: Any) -> dict[str, Any]:
    by_saving = getattr(figures, "by_saving", False)
    cutoff = figures.cutoff if by_saving else assessed.users_cutoff(name, figures.cutoff)
    return figures._asdict() | {"cutoff": _finite(cutoff)}


def as_json(assessed: Assessment, single: bool) -> str:
    """`evaluate` and `train` have their one model's figures at the top level."""
    y = assessed.cases.positive
    models = {name: dict(each) for name, each in assessed.figures.items()}
    whole: dict[str, Any] = {"rows": len(y), "positives": int(y.sum()), "prior": assessed.prior}
    whole |= {"law": assessed.law.words, "unit": assessed.law.unit, "fpr_range": assessed.fpr_range}
    whole |= {
        "flagged_if": " or ".join(sorted({direction(assessed, name) for name in models})),
        "split": assessed.source.split,
        "warnings": assessed.warnings,
    }
    for name, figures in models.items():
        figures["flagged_if"] = direction(assessed, name)
        if promise := figures.get("promise"):
            figures["promise"] = promise | {"cutoff": _finite(promise["cutoff"])}
    for name, points in assessed.points.items():
        models[name]["operating_points"] = [_with_cutoff(assessed, name, point) for point in points]
    if assessed.comparison:
        whole["winner"] = assessed.comparison.winner
        whole["differences"] = [each._asdict() for each in assessed.comparison.differences]
        whole["stretches"] = [each._asdict() for each in assessed.comparison.stretches]
    if assessed.money:
        whole["money_winner"] = assessed.money.winner
        whole["money_differences"] = [each._asdict() for each in assessed.money.differences]
    if headline := assessed.headline:
        whole["groups"] = headline.groups
        for key in "deployed_differences", "capacity_differences", "caught_differences":
            if differences := getattr(headline, key):
                whole[key] = [each._asdict() for each in differences]
        for name, model in headline.models.items():
            if model.at_capacity:
                models[name]["capacity"] = _with_cutoff(assessed, name, model.at_capacity)
            if model.segments:
                models[name]["segments"] = [
                    each._asdict()
                    | {key: rate and rate._asdict() for key, rate in each.rates().items()}
                    for each in segments(assessed, name)
                ]
    top = next(iter(models.values())) if single else {"models": models}
    return json.dumps(top | whole, indent=1, allow_nan=False)
