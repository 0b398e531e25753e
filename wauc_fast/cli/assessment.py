"""Every figure that the commands report about scores, as text or as JSON."""

import json
import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from wauc_fast import auc, expected_cost, h_measure, partial_auc, realised_cost, wauc
from wauc_fast.arrays import Floats
from wauc_fast.cli.cost_spec import Law
from wauc_fast.cli.messages import notice, printable
from wauc_fast.cli.prices import cost_shares
from wauc_fast.decision.comparison import compare
from wauc_fast.decision.crossfit import Ranked, cross_fitted, stratified_folds
from wauc_fast.decision.results import Comparison

TITLES = {
    "auc": "AUC",
    "partial_auc": "Partial AUC, FPR {:g} to {:g}",
    "wauc": "WAUC (the paper's)",
    "h_measure": "H-measure",
    "cross_fitted_cost": "Expected cost, cross-fitted",
    "interval": "  95% interval",
    "own_thresholds_cost": "  with the model's own cut-offs",
    "expected_cost": "Expected cost, optimistic",
    "one_threshold_cost": "With one cut-off for all costs",
    "worst_regret": "  its worst regret",
    "trivial_cost": "With no model",
    "realised_cost": "Money lost per row",
    "realised_cost_no_model": "  with no model",
}
POINT_HEADS = "FN:FP", "cut-off", "flagged", "positives caught", "saving over no model"


@dataclass
class Assessment:
    law: Law
    rows: int
    positives: int
    prior: float
    fpr_range: tuple[float, float]
    #: For each model, the figures that TITLES names.
    figures: dict[str, dict[str, Any]]
    comparison: Comparison | None

    def figure_rows(self) -> list[list[str]]:
        first, rows = next(iter(self.figures.values())), [["", *self.figures]]
        for key, title in TITLES.items():
            if key in first:
                cells = (_shown(figures[key]) for figures in self.figures.values())
                rows.append([title.format(*self.fpr_range), *cells])
        return rows

    def point_rows(self, name: str) -> list[list[str]]:
        points = self.comparison.models[name].operating_points if self.comparison else []
        words = {math.inf: "flag nobody", -math.inf: "flag everybody"}
        return [list(POINT_HEADS)] + [
            [
                f"{p.ratio:g}:1",
                words.get(p.cutoff) or _cutoff(p.cutoff, points),
                *(f"{x:.1%}" for x in p[2:]),
            ]
            for p in points
        ]

    def text(self) -> str:
        lines = [self.law.words, f"Costs are in {self.law.unit}."]
        lines += [
            f"{self.rows:,} rows, {self.positives:,} positive; costs are for a positive rate of "
            f"{100 * self.prior:.3g}%.",
            "",
        ]
        lines += _aligned(self.figure_rows())
        if found := self.comparison:
            for name in self.figures:
                lines += [
                    "",
                    f"{name}: flag a row if it is above the cut-off",
                    *_aligned(self.point_rows(name)),
                ]
            lines += ["", *found.verdict()]
        lines += ["", "Optimistic: at the cut-offs that are best on these very rows."]
        lines += ["Cross-fitted: each row is decided by cut-offs chosen without it."] * bool(found)
        return "\n".join(map(printable, lines))

    def json(self, single: bool) -> str:
        """`evaluate` has its one model's figures at the top level."""
        whole: dict[str, Any] = {
            "rows": self.rows,
            "positives": self.positives,
            "prior": self.prior,
        }
        whole |= {"law": self.law.words, "unit": self.law.unit, "fpr_range": self.fpr_range}
        models = {name: dict(figures) for name, figures in self.figures.items()}
        if found := self.comparison:
            for name, model in found.models.items():
                models[name]["operating_points"] = [
                    p._asdict() | {"cutoff": p.cutoff if math.isfinite(p.cutoff) else str(p.cutoff)}
                    for p in model.operating_points
                ]
            whole["winner"] = found.winner
            whole["differences"] = [each._asdict() for each in found.differences]
            whole["stretches"] = [each._asdict() for each in found.stretches]
        top = next(iter(models.values())) if single else {"models": models}
        return json.dumps(top | whole, indent=1, allow_nan=False)


def _shown(figure: Any) -> str:
    if isinstance(figure, tuple):
        return " to ".join(map(_shown, figure))
    return "n/a" if figure is None else f"{figure:,.0f}" if figure >= 1000 else f"{figure:#.4g}"


def _cutoff(value: float, points: list[Any]) -> str:
    """With enough digits to tell it from its neighbours."""
    gaps = [abs(value - each.cutoff) for each in points if each.cutoff != value]
    extra = math.log10(max(abs(value) / min(gaps, default=math.inf), 1))
    return f"{value:.{min(17, 4 + int(extra))}g}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return [row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]


def _money(
    y: np.ndarray, scores: Floats, prices: list[Floats], prior: float, seed: int
) -> dict[str, float]:
    ones, fold = np.ones(len(y)), stratified_folds(y, np.random.default_rng(seed))
    odds = cross_fitted(Ranked.of(y, scores, ones), y, ones, fold, prior)
    weights = np.where(y, prior / y.mean(), (1 - prior) / (1 - y.mean()))
    needed = -logit(cost_shares(*prices))
    return {
        key: realised_cost(y, each > needed, *prices, sample_weight=weights)
        for key, each in (("realised_cost", odds), ("realised_cost_no_model", logit(prior)))
    }


def assess(
    y: np.ndarray, scores: dict[str, Floats], prices: list[Floats], law: Law, options: Namespace
) -> Assessment:
    costs, prior, figures = law.costs, options.prior, {}
    rate, enough = prior or float(y.mean()), min(y.sum(), (~y).sum()) > 1
    if not enough:
        notice("One class has a single row, which is too few for intervals, cut-offs or money.")
    trivial, comparison = expected_cost([0, 1], [0, 0], costs, prior=rate), None
    if options.intervals and enough:
        comparison = compare(y, scores, costs, prior=prior, random_state=options.seed)
    for name, values in scores.items():
        chances = 0 <= values.min() and values.max() <= 1
        figures[name] = found = {
            "auc": auc(y, values),
            "partial_auc": partial_auc(y, values, options.fpr_range),
            "wauc": wauc(y, values, costs, prior=prior) if chances else None,
            "h_measure": h_measure(y, values, costs, prior=prior) if trivial else None,
            "expected_cost": expected_cost(y, values, costs, prior=prior),
            "trivial_cost": trivial,
        }
        if not chances:
            notice(f"{name} has scores outside [0, 1], so the paper's WAUC is not defined for it.")
        if found["auc"] < 0.45:
            notice(
                f"Warning: {name} ranks positives low. Check --positive, and that high is risky."
            )
        if comparison:
            model = comparison.models[name]
            found |= {"cross_fitted_cost": model.cost, "interval": model.interval}
            found |= {"one_threshold_cost": model.one_threshold, "worst_regret": model.worst_regret}
        if prices and enough:
            found |= _money(y, values, prices, rate, options.seed)
    return Assessment(law, len(y), int(y.sum()), rate, options.fpr_range, figures, comparison)
