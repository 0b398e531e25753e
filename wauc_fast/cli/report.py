"""`--report`: one page for a manager, with no script and nothing to fetch."""

import base64
import io
import warnings
from html import escape
from importlib.resources import files
from string import Template

from matplotlib import rc_context
from matplotlib.figure import Figure

from wauc_fast.cli.assessment import Assessment
from wauc_fast.cli.messages import BadInput
from wauc_fast.decision.plots import plot_cost_curves
from wauc_fast.decision.results import CANNOT_TELL, NO_MODEL, Comparison
from wauc_fast.files import atomic_write


def _table(rows: list[list[str]]) -> str:
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in rows[0])]
    lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows[1:]]
    return '<div class="wide"><table><tr>' + "</tr>\n<tr>".join(lines) + "</tr></table></div>"


def _picture(comparison: Comparison) -> str:
    figure, drawn = Figure(figsize=(7.5, 4), layout="constrained"), io.BytesIO()
    plot_cost_curves(comparison, figure.subplots())
    # Text stays text, so it is the browser that needs the glyphs, whatever Matplotlib warns.
    style = rc_context({"svg.fonttype": "none", "svg.hashsalt": "wauc"})
    with style, warnings.catch_warnings(action="ignore"):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()


def _headline(found: Comparison) -> str:
    name, best = min(found.models.items(), key=lambda item: item[1].cost)
    saved = 1 - best.cost / found.trivial if found.trivial else 0
    effect = (
        f"Deciding by “{name}” costs {abs(saved):.0%} {'less' if saved >= 0 else 'more'} than "
        "using no model."
    )
    if found.winner == CANNOT_TELL:
        others = "using no model" if len(found.models) == 1 else "every other model"
        return f"{effect} These rows cannot tell whether it is really cheaper than {others}."
    if found.winner == NO_MODEL or len(found.models) == 1:
        return f"{effect} That is more than chance would explain."
    return f"{effect} It is the cheapest of the models, by more than chance would explain."


def write_report(path: str, found: Assessment, source: str, positive: str) -> None:
    if (comparison := found.comparison) is None:
        raise BadInput("--report needs at least two rows of each class.")
    stretches = [[f"{s.low:.3g}:1 to {s.high:.3g}:1", s.winner] for s in comparison.stretches]
    words = {
        "source": source,
        "headline": _headline(comparison),
        "law": found.law.words,
        "unit": found.law.unit,
        "positive": positive,
        "rows": f"{found.rows:,}",
        "positives": f"{found.positives:,}",
        "prior": f"{100 * found.prior:.3g}%",
    }
    page = Template(files("wauc_fast.cli").joinpath("report.html").read_text("utf-8")).substitute(
        {key: escape(text) for key, text in words.items()},
        picture=_picture(comparison),
        points="\n".join(
            f"<h3>{escape(n)}</h3>{_table(found.point_rows(n))}" for n in found.figures
        ),
        stretches=_table([["FN:FP", "cheapest"], *stretches]),
        figures=_table(found.figure_rows()),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
