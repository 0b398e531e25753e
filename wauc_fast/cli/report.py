"""`--report`: one page for a manager, with no script and nothing to fetch."""

import base64
import io
import warnings
from collections.abc import Callable
from datetime import date
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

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

#: Under a law of costs, and with each row's own prices.
NO_MODEL = (
    "“No model” flags everybody or nobody, whichever costs less.",
    "“No model” gives every row the same probability, and decides it by its own prices.",
)


def _tag(name: str, text: str, kind: str = "") -> str:
    return f"<{name}{f' class={kind}' * bool(kind)}>{escape(text)}</{name}>"


def _table(rows: TextTable) -> str:
    lines = ["".join(_tag("th", cell) for cell in rows[0])]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows[1:]]
    return '<div class="wide"><table><tr>' + "</tr>\n<tr>".join(lines) + "</tr></table></div>"


def _picture(draw: Callable[[Axes], object], words: str, note: str) -> str:
    figure, drawn = Figure(figsize=(5.2, 3.5), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    # Text stays text, so it is the browser that needs the glyphs, whatever Matplotlib warns.
    style = rc_context({"svg.fonttype": "none", "svg.hashsalt": "wauc"})
    with style, warnings.catch_warnings(action="ignore"):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()
    return f'<img alt="{escape(words)}" src="{address}">' + _tag("p", note, "note")


def _against_nothing(cost: float, trivial: float) -> str:
    saved = 1 - cost / trivial if trivial else 0
    if abs(saved) < 0.005:
        return "about the same as using no model"
    return f"{abs(saved):.0%} {'less' if saved > 0 else 'more'} than using no model"


def _headline(assessed: Assessment, whole: Comparison) -> str:
    name, best = min(whole.models.items(), key=lambda item: item[1].cost)
    verb, unit = (
        ("loses", "a row") if assessed.money else ("costs", assessed.law.unit.split(" (")[0])
    )
    sure = whole.winner != CANNOT_TELL
    if assessed.model and best.deployed:  # the saved model decides by its own cut-offs
        cost, subject = best.deployed.cost, "The model"
        low, high = whole.deployed_differences[0].interval
        sure = not low <= 0 <= high
    else:
        cost, subject = best.cost, f"With cut-offs fitted to this data, “{name}”"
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
    return effect + " But see the warnings below." * bool(assessed.warnings)


def _decisions(assessed: Assessment, whole: Comparison) -> list[str]:
    side = " or ".join(sorted({printing.direction(assessed, name) for name in assessed.figures}))
    advice = f"Find how many false alarms one miss is worth, and flag each row {side} that cut-off."
    if assessed.default_ratio:
        advice += " Unless it is given other costs, wauc predict uses the line marked default."
    if assessed.money:
        advice += " A row's own prices give its own ratio, and so its own cut-off."
    parts = [_tag("p", advice)]
    for name in assessed.points:
        parts += [
            _tag("h3", f"{name}, {printing.direction(assessed, name)} the cut-off"),
            _table(printing.point_rows(assessed, name)),
        ]
    tables = {"At the deployed cut-offs": printing.confusion_rows(whole)}
    tables["Flagging as many rows as can be reviewed"] = printing.capacity_rows(assessed, whole)
    for name in assessed.figures:
        tables[f"{name}, by segment"] = printing.segment_rows(assessed, name)
        tables[f"{name}: each segment's rates, with 95% intervals"] = printing.segment_rate_rows(
            assessed, name
        )
    for title, rows in tables.items():
        parts += [_tag("h2", title), _table(rows)] if rows else []
    return parts + [_tag("p", line, "note") for line in whole.other_differences()]


def _promises(assessed: Assessment) -> list[str]:
    parts = []
    for name in assessed.figures:
        lines, rows = printing.promise_lines(assessed, name), printing.review_rows(assessed, name)
        parts += [_tag("h3", name)] * bool(lines or rows) + [_tag("p", " ".join(lines))] * bool(
            lines
        )
        parts += [_table(rows)] if rows else []
    note = (
        "A promise is about new rows like these, and costs are as they fell on these. A review is "
        "taken to find the truth."
    )
    return [_tag("h2", "Promises and reviews"), *parts, _tag("p", note, "note")] if parts else []


def _pictures(assessed: Assessment, whole: Comparison) -> list[str]:
    y, weight = assessed.cases.positive, assessed.cases.weight
    parts = [
        _tag("h2", "How well it ranks"),
        _picture(
            lambda ax: plots.plot_roc_curves(y, assessed.scores, ax, weight),
            "The ROC curve",
            "The ROC curve. The nearer the top left corner, the better the ranking.",
        ),
        _tag("h2", "Whether the probabilities are right"),
    ]
    if not any(model.calibration for model in whole.models.values()):
        hint = "For probabilities, --probability adds a calibration plot and a decision curve."
        return [*parts, _tag("p", hint, "note")]
    cuts = np.linspace(0.005, np.clip(1.5 / (1 + whole.span[0]), 0.3, 0.95), 100)
    options: Any = {"prior": assessed.prior, "sample_weight": weight}
    return [
        *parts,
        _picture(
            lambda ax: plots.plot_calibration(whole, ax),
            "The calibration plot",
            "Each point is a tenth of the rows, with its 95% interval. On the diagonal, a "
            "probability means what it says.",
        ),
        _picture(
            lambda ax: plots.plot_decision_curve(y, assessed.scores, cuts, ax, **options),
            "The decision curve",
            "The decision curve: positives caught per row, less false alarms at what each "
            "threshold says they are worth. Higher is better.",
        ),
    ]


def _scorecard(model: Any) -> list[str]:
    """Enough to work out every probability by hand."""
    if not hasattr(model, "coef_"):
        return []
    sign = 1 if model.labels_[1] == model.classes_[1] else -1
    medians = {column.name: column.median for column in model.columns_ if column.levels is None}
    caps = model.caps_
    terms = [
        ["term", "coefficient", "if missing", "at least", "at most"],
        ["(intercept)", f"{sign * model.intercept_[0]:.12g}", "", "", ""],
    ]
    for term, value in zip(model.terms_, sign * model.coef_[0], strict=True):
        figures = value, medians.get(term, np.nan), *caps.get(term, (np.nan, np.nan))
        terms.append([term, *(f"{each:.12g}" if np.isfinite(each) else "" for each in figures)])
    knots = [[f"{z:.10g}", f"{odds:.10g}"] for z, odds in zip(*model.rule_.curve(), strict=True)]
    return [
        _tag("h2", "The scorecard"),
        _tag(
            "p",
            "A row's score is the intercept, plus each term times its coefficient. A term with “=” "
            "is 1 where it applies, whatever the letter case, and 0 elsewhere. A date counts in "
            "seconds since 1970. A term that had outliers is first capped, as the table says.",
        ),
        _table(terms),
        _tag(
            "p",
            "Then find the score in the calibration table, and read the log-odds on the straight "
            "line between its two neighbours. Past either end, take that end's. The probability is "
            "1 / (1 + exp(-log-odds)).",
        ),
        f"<details>{_tag('summary', 'The calibration table')}",
        _table([["score", "log-odds"], *knots]) + "</details>",
    ]


def write_report(path: str, assessed: Assessment) -> None:
    whole, law, source, y = (
        assessed.headline,
        assessed.comparison,
        assessed.source,
        assessed.cases.positive,
    )
    if whole is None or law is None:
        raise BadInput("--report needs at least two rows of each class.")
    groups = f", in {whole.groups:,} groups" if whole.groups else ""
    facts = {
        "Data": source.data,
        "Label": f"{source.label}, where “{source.positive}” is positive",
        "Model": source.model,
        "Split": source.split,
        "Judged on": f"{len(y):,} rows{groups}, of which {y.sum():,} are positive. Costs are for "
        f"a positive rate of {100 * assessed.prior:.3g}%.",
        **assessed.settings,
        "Date": date.today().isoformat(),
    }
    listed = "".join(_tag("li", text) for text in assessed.warnings)
    page = Template(files("wauc_fast.cli").joinpath("report.html").read_text("utf-8")).substitute(
        data=escape(source.data),
        headline=escape(_headline(assessed, whole)),
        warnings=f'<div class="warnings"><h2>Warnings</h2><ul>{listed}</ul></div>' * bool(listed),
        facts="".join(_tag("dt", name) + _tag("dd", text) for name, text in facts.items()),
        law=escape(
            f"{assessed.law.words} {printing.units(assessed)} {NO_MODEL[bool(assessed.money)]}"
        ),
        cost_curves=_picture(
            lambda ax: plots.plot_cost_curves(law, ax),
            "Cost per row against the cost of a missed positive, for each model and for no model",
            "Lower is better. The band around a line is its 95% interval.",
        ),
        decisions="\n".join(_decisions(assessed, whole) + _promises(assessed)),
        stretches=_table(
            [
                ["cheapest", "if a miss costs this many false alarms"],
                *printing.stretch_rows(law),
            ]
        ),
        pictures="\n".join(_pictures(assessed, whole)),
        figures=_table(printing.figure_rows(assessed)),
        scorecard="\n".join(_scorecard(assessed.model)),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
