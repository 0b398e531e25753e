"""An assessment as rows of words, as text for the terminal, and as JSON."""

import json
import math
from typing import Any

from wauc_fast.cli.assessment import Assessment
from wauc_fast.cli.messages import printable
from wauc_fast.decision.results import Comparison

Rows = list[list[str]]
INTERVAL = "  95% interval"
TITLES = {
    "realised_cost": "Money lost per row",
    "realised_interval": INTERVAL,
    "realised_cost_no_model": "  with no model",
    "deployed_cost": "Cost at the deployed cut-offs",
    "deployed_interval": INTERVAL,
    "default_cutoff_cost": "  at the default one alone",
    "recalibration_saving": "  new cut-offs would save",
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
WORDS = {math.inf: "flag nobody", -math.inf: "flag everybody"}


def shown(figure: Any) -> str:
    if isinstance(figure, tuple):
        return " to ".join(map(shown, figure))
    return (
        "n/a" if figure is None else f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:#.4g}"
    )


def _cutoff(found: Assessment, cutoff: float) -> str:
    """In full, so that it flags the very rows that its line describes."""
    digits = 6 if found.model else 17
    return WORDS.get(cutoff) or repr(float(f"{found.users_cutoff(cutoff):.{digits}g}"))


def figure_rows(found: Assessment) -> Rows:
    first, rows = next(iter(found.figures.values())), [["", *found.figures]]
    for key, title in TITLES.items():
        if key in first and not (key in REPEATS and found.money is found.comparison is not None):
            cells = (shown(figures[key]) for figures in found.figures.values())
            rows.append([title.format(*found.fpr_range), *cells])
    return rows


def point_rows(found: Assessment, name: str) -> Rows:
    rows = [["FN:FP", "cut-off", "flagged", "positives caught", "saving over no model"]]
    for point in found.points[name]:
        ratio = f"{point.ratio:.4g}:1" + " (default)" * (point.ratio == found.default_ratio)
        rows.append([ratio, _cutoff(found, point.cutoff), *(f"{x:.1%}" for x in point[2:])])
    return rows


def confusion_rows(comparison: Comparison) -> Rows:
    heads = ["", "positives caught", "missed", "false alarms", "rightly cleared"]
    models = ((name, m.deployed) for name, m in comparison.models.items() if m.deployed)
    rows = [[name, *(f"{count:,.10g}" for count in own.confusion)] for name, own in models]
    return [heads, *rows] if rows else []


def capacity_rows(found: Assessment, comparison: Comparison) -> Rows:
    rows = []
    for name, model in comparison.models.items():
        if top := model.at_capacity:
            low, high = top.caught_interval
            caught = f"{top.caught:.1%} ({low:.1%} to {high:.1%})"
            cost = f"{shown(top.cost)} ({shown(top.interval)})"
            cutoff = WORDS.get(top.cutoff) or (
                f"saves {shown(top.cutoff)}"
                if top.by_saving
                else repr(found.users_cutoff(top.cutoff))
            )
            rows.append([name, cutoff, f"{top.flagged:.2%}", caught, cost])
    return [["", "cut-off", "flagged", "positives caught", "cost"], *rows] if rows else []


def segment_rows(comparison: Comparison, name: str) -> Rows:
    rows = [
        [s.name, f"{s.rows:,}", f"{s.positives:,}", shown(s.cost), shown(s.interval), shown(s.auc)]
        for s in comparison.models[name].segments
    ]
    return [["", "rows", "positives", "cost", "95% interval", "AUC"], *rows] if rows else []


def direction(found: Assessment) -> str:
    return "below" if found.flipped else "above"


def units(found: Assessment) -> str:
    if found.money is None or found.law.unit == "money per row":
        return f"Costs are in {found.law.unit}."
    return (
        "Money, and the costs at deployed cut-offs, at capacity and by segment, are by each row's "
        f"own prices. The other costs are in {found.law.unit}."
    )


def _aligned(title: str, rows: Rows) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    lines = [row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]
    return ["", *[title] * bool(title), *lines] if rows else []


def as_text(found: Assessment) -> str:
    y, whole = found.cases.positive, found.headline
    groups = f" in {whole.groups:,} groups" if whole and whole.groups else ""
    lines = [found.law.words, units(found)]
    lines += [
        f"{len(y):,} rows{groups}, {y.sum():,} positive; costs are for a positive rate of "
        f"{100 * found.prior:.3g}%.",
        *_aligned("", figure_rows(found)),
    ]
    for name in found.points:
        title = f"{name}: flag a row if it is {direction(found)} the cut-off"
        lines += _aligned(title, point_rows(found, name))
    if whole:
        lines += _aligned("At the deployed cut-offs", confusion_rows(whole))
        lines += _aligned("At capacity", capacity_rows(found, whole))
        for name in found.figures:
            lines += _aligned(f"{name}, by segment", segment_rows(whole, name))
        verdict = whole.verdict()[: len(whole.differences) + 1]
        stretches = found.comparison.verdict()[len(verdict) :] if found.comparison else []
        refitted = any(model.deployed for model in whole.models.values())
        lines += ["", *["With new cut-offs, and not the deployed ones:"] * refitted]
        lines += [*["By money:"] * bool(found.money), *verdict, *stretches]
        lines += whole.other_differences()
    lines += ["", "Optimistic: at the cut-offs that are best on these very rows."]
    subject = "Money lost" if found.money is found.comparison else "Cross-fitted"
    lines += [f"{subject}: each row is decided by cut-offs chosen without it."] * (
        bool(whole) and not (found.model and subject == "Money lost")
    )
    lines += ["Probability: the score that the trained model gives."] * bool(found.model)
    return "\n".join(map(printable, lines))


def _with_cutoff(found: Assessment, figures: Any) -> dict[str, Any]:
    by_saving = getattr(figures, "by_saving", False)
    cutoff = figures.cutoff if by_saving else found.users_cutoff(figures.cutoff)
    return figures._asdict() | {"cutoff": cutoff if math.isfinite(cutoff) else str(cutoff)}


def as_json(found: Assessment, single: bool) -> str:
    """`evaluate` and `train` have their one model's figures at the top level."""
    y, models = found.cases.positive, {name: dict(each) for name, each in found.figures.items()}
    whole: dict[str, Any] = {"rows": len(y), "positives": int(y.sum()), "prior": found.prior}
    whole |= {"law": found.law.words, "unit": found.law.unit, "fpr_range": found.fpr_range}
    whole |= {
        "flagged_if": direction(found),
        "split": found.source.split,
        "warnings": found.warnings,
    }
    for name, points in found.points.items():
        models[name]["operating_points"] = [_with_cutoff(found, point) for point in points]
    if found.comparison:
        whole["winner"] = found.comparison.winner
        whole["differences"] = [each._asdict() for each in found.comparison.differences]
        whole["stretches"] = [each._asdict() for each in found.comparison.stretches]
    if found.money:
        whole["money_winner"] = found.money.winner
        whole["money_differences"] = [each._asdict() for each in found.money.differences]
    if headline := found.headline:
        whole["groups"] = headline.groups
        for key in "deployed_differences", "capacity_differences", "caught_differences":
            if differences := getattr(headline, key):
                whole[key] = [each._asdict() for each in differences]
        for name, model in headline.models.items():
            if model.at_capacity:
                models[name]["capacity"] = _with_cutoff(found, model.at_capacity)
            if model.segments:
                models[name]["segments"] = [each._asdict() for each in model.segments]
    top = next(iter(models.values())) if single else {"models": models}
    return json.dumps(top | whole, indent=1, allow_nan=False)
