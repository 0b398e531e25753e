"""`--report`: one page for a manager, with no script and nothing to fetch."""

import base64
import io
import warnings
from collections.abc import Callable
from datetime import date
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wauc_fast.cli import printing
from wauc_fast.cli.assessment import Assessment
from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.printing import TextTable, shown
from wauc_fast.common.atomic import atomic_write
from wauc_fast.decision import plots
from wauc_fast.decision.results import CANNOT_TELL, Comparison


class Scorecard(NamedTuple):
    """Enough to work out every probability by hand."""

    terms: TextTable
    knots: TextTable


def _svg(draw: Callable[[Axes], object]) -> str:
    """In base64."""
    figure = Figure(figsize=(5.2, 3.5), layout="constrained")
    draw(figure.subplots())
    drawn = io.BytesIO()
    # Text stays text, so it is the browser that needs the glyphs, whatever Matplotlib warns.
    style = rc_context({"svg.fonttype": "none", "svg.hashsalt": "wauc"})
    with style, warnings.catch_warnings(action="ignore"):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()


def _against_nothing(cost: float, trivial: float) -> str:
    saved = 1 - cost / trivial if trivial else 0
    if abs(saved) < 0.005:
        return "about the same as using no model"
    return f"{abs(saved):.0%} {'less' if saved > 0 else 'more'} than using no model"


def _headline(assessed: Assessment, whole: Comparison) -> str:
    name, best = min(whole.models.items(), key=lambda item: item[1].cost)
    verb = "loses" if assessed.money else "costs"
    unit = "a row" if assessed.money else assessed.law.unit.split(" (")[0]
    sure = whole.winner != CANNOT_TELL
    if assessed.model and best.deployed:  # the saved model decides by its own cut-offs
        cost = best.deployed.cost
        subject = "The model"
        low, high = whole.deployed_differences[0].interval
        sure = not low <= 0 <= high
    else:
        cost = best.cost
        subject = f"With cut-offs fitted to this data, “{name}”"
    effect = f"{subject} {verb} {shown(cost)} {unit}: {_against_nothing(cost, whole.trivial)}."
    if not sure:
        others = "using no model" if len(whole.models) == 1 else "every other model"
        effect += f" These rows cannot tell whether it is really cheaper than {others}."
    elif len(whole.models) == 1:
        effect += " That is more than chance would explain."
    else:
        effect += " It is the cheapest of the models, by more than chance would explain."
    if best.deployed and not assessed.model:
        own = best.deployed.cost
        effect += f" As deployed it {verb} {shown(own)}: {_against_nothing(own, whole.trivial)}."
    single = assessed.figures[name].get("default_cutoff_cost", cost)
    if shown(single) != shown(cost):
        effect += (
            " It needs each decision's own costs. With one cut-off for all rows, it "
            f"{verb} {shown(single)}."
        )
    return effect


def _facts(assessed: Assessment, whole: Comparison) -> dict[str, str]:
    source = assessed.source
    y = assessed.cases.positive
    groups = f", in {whole.groups:,} groups" if whole.groups else ""
    return {
        "Data": source.data,
        "Label": f"{source.label}, where “{source.positive}” is positive",
        "Model": source.model,
        "Split": source.split,
        "Judged on": f"{len(y):,} rows{groups}, of which {y.sum():,} are positive. Costs are for "
        f"a positive rate of {100 * assessed.prior:.3g}%.",
        **assessed.settings,
        "Date": date.today().isoformat(),
    }


def _cut_offs(assessed: Assessment) -> dict[str, TextTable]:
    tables = {}
    for name in assessed.points:
        title = f"{name}, {printing.direction(assessed, name)} the cut-off"
        tables[title] = printing.point_rows(assessed, name)
    return tables


def _outcomes(assessed: Assessment, whole: Comparison) -> dict[str, TextTable]:
    """A table is empty unless its flag was given."""
    tables = {
        "At the deployed cut-offs": printing.confusion_rows(whole),
        "Flagging as many rows as can be reviewed": printing.capacity_rows(assessed, whole),
    }
    for name in assessed.figures:
        tables[f"{name}, by segment"] = printing.segment_rows(assessed, name)
        rates = printing.segment_rate_rows(assessed, name)
        tables[f"{name}: each segment's rates, with 95% intervals"] = rates
    return tables


def _promises(assessed: Assessment) -> list[tuple[str, list[str], TextTable]]:
    """For each model that has either: its name, its promise and its table of reviews."""
    found = (
        (name, printing.promise_lines(assessed, name), printing.review_rows(assessed, name))
        for name in assessed.figures
    )
    return [(name, lines, rows) for name, lines, rows in found if lines or rows]


def _pictures(assessed: Assessment, whole: Comparison, law: Comparison) -> dict[str, str]:
    y = assessed.cases.positive
    weight = assessed.cases.weight
    pictures = {
        "cost_curves": _svg(lambda ax: plots.plot_cost_curves(law, ax)),
        "roc": _svg(lambda ax: plots.plot_roc_curves(y, assessed.scores, ax, weight)),
    }
    if any(model.calibration for model in whole.models.values()):
        cuts = np.linspace(0.005, np.clip(1.5 / (1 + whole.span[0]), 0.3, 0.95), 100)
        pictures["calibration"] = _svg(lambda ax: plots.plot_calibration(whole, ax))
        pictures["decision_curve"] = _svg(
            lambda ax: plots.plot_decision_curve(
                y, assessed.scores, cuts, ax, prior=assessed.prior, sample_weight=weight
            )
        )
    return pictures


def _scorecard(model: Any) -> Scorecard | None:
    if not hasattr(model, "coef_"):
        return None
    sign = 1 if model.labels_[1] == model.classes_[1] else -1
    medians = {column.name: column.median for column in model.columns_ if column.levels is None}
    caps = model.caps_
    terms = [["(intercept)", f"{sign * model.intercept_[0]:.12g}", "", "", ""]]
    for term, value in zip(model.terms_, sign * model.coef_[0], strict=True):
        figures = value, medians.get(term, np.nan), *caps.get(term, (np.nan, np.nan))
        terms.append([term, *(f"{each:.12g}" if np.isfinite(each) else "" for each in figures)])
    curve = model.rule_.probability_curve()
    knots = [[f"{z:.10g}", f"{odds:.10g}"] for z, odds in zip(*curve, strict=True)]
    return Scorecard(terms, knots)


def write_report(path: str, assessed: Assessment) -> None:
    whole = assessed.headline
    law = assessed.comparison
    if whole is None or law is None:
        raise BadInput("--report needs at least two rows of each class.")
    template = jinja2.Template(
        files("wauc_fast.cli").joinpath("report.html").read_text("utf-8"),
        autoescape=True,  # names and levels are the user's text
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        assessed=assessed,
        headline=_headline(assessed, whole),
        facts=_facts(assessed, whole),
        units=printing.units(assessed),
        pictures=_pictures(assessed, whole, law),
        sides=sorted({printing.direction(assessed, name) for name in assessed.figures}),
        cut_offs=_cut_offs(assessed),
        outcomes=_outcomes(assessed, whole),
        other_differences=whole.other_differences(),
        promises=_promises(assessed),
        stretches=printing.stretch_rows(law),
        figures=printing.figure_rows(assessed),
        scorecard=_scorecard(assessed.model),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
