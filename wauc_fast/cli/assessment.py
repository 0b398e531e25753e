"""Every figure that the commands report about scores."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wauc_fast import auc, expected_cost, h_measure, partial_auc, wauc
from wauc_fast.cli.cases import Cases
from wauc_fast.cli.cost_spec import Law
from wauc_fast.cli.messages import BadInput, Warnings, quoted
from wauc_fast.common.arrays import Floats
from wauc_fast.decision.comparison import compare
from wauc_fast.decision.judging import operating_point
from wauc_fast.decision.pricing import RowPrices, law_prices
from wauc_fast.decision.results import Comparison, OperatingPoint
from wauc_fast.metrics.core import rank

OWN_PRICES = "Each row has its own price for a miss and for a false alarm."


class Source(NamedTuple):
    """Where the figures come from, in words."""

    data: str
    label: str
    positive: str
    model: str
    split: str


@dataclass
class Assessment:
    source: Source
    #: What the costs are; with only the rows' own prices, their distribution.
    law: Law
    cases: Cases
    #: Higher is more likely positive, whichever way the user's scores run.
    scores: dict[str, Floats]
    prior: float
    fpr_range: tuple[float, float]
    warnings: list[str]
    #: For each model, its figures by their keys in the JSON.
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Under `law`, and by the rows' own prices. With no --costs they are one and the same.
    comparison: Comparison | None = None
    money: Comparison | None = None
    points: dict[str, list[OperatingPoint]] = field(default_factory=dict)
    #: A cut-off on `scores` is `offset - cutoff` on the user's, if `flipped`.
    flipped: bool = False
    offset: float = 0.0
    #: For `train`: the ratio at which `predict` decides unless it is told another; and the model.
    default_ratio: float | None = None
    model: Any = None
    #: The cut-offs in use and the columns with a role, in words, each under its title.
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def headline(self) -> Comparison | None:
        return self.money or self.comparison

    def users_cutoff(self, cutoff: float) -> float:
        return float(f"{self.offset - cutoff:.15g}") if self.flipped else cutoff


def assess(
    cases: Cases,
    given: dict[str, Floats],
    law: Law | None,
    source: Source,
    warnings: Warnings,
    options: Namespace,
) -> Assessment:
    y, weight, prior = cases.positive, cases.weight, options.prior
    flipped, offset = options.low_is_positive, float(options.probability)
    if options.command != "train":
        _check_scale(given, warnings, options)
    scores = {name: offset - values for name, values in given.items()} if flipped else given
    weighted = y if weight is None else y[weight > 0]
    if not 0 < weighted.sum() < len(weighted):
        raise BadInput("Only one class has any weight. Check --weight.")
    rate = prior or float(np.average(y, weights=weight))
    shown = law or Law(RowPrices(**cases.prices).law(weight), OWN_PRICES)
    found = Assessment(source, shown, cases, scores, rate, options.fpr_range, warnings)
    found.flipped, found.offset, found.settings = flipped, offset, _settings(options)
    if min(weighted.sum(), (~weighted).sum()) < 2:
        warnings.add(
            "One class has a single row, which is too few for intervals, cut-offs or money."
        )
    else:
        with warnings.catching():
            _compare(found, law, options)
    for name, values in scores.items():
        found.figures[name] = figures = _figures(found, name, values, prior)
        if figures["auc"] >= 0.45:
            continue
        if options.command != "train":
            hint = "leave out --low-is-positive" if flipped else "or use --low-is-positive"
            warnings.add(f"{name} ranks positives the wrong way. Check --positive, {hint}.")
        elif figures.get("auc_interval", (0, 1))[1] < 0.5:
            warnings.add("The model ranks the held-out rows worse than chance would.")
    return found


def _check_scale(given: dict[str, Floats], warnings: Warnings, options: Namespace) -> None:
    if options.cut and len(options.cut) not in (1, len(given)):
        raise BadInput(f"There are {len(given)} scores, but {len(options.cut)} values of --cut.")
    for k, (name, values) in enumerate(given.items()):
        low, high = values.min(), values.max()
        span = f"{quoted(name)} runs from {low:.4g} to {high:.4g}"
        if options.probability and not 0 <= low <= high <= 1:
            raise BadInput(f"--probability: {span}, so it does not hold probabilities.")
        if options.cut and not low <= (cut := options.cut[k % len(options.cut)]) <= high:
            warnings.add(f"{span}, so the cut-off {cut:g} treats every row alike.")


def _settings(options: Namespace) -> dict[str, str]:
    side, found = "below" if options.low_is_positive else "above", {}
    if options.cut:
        found["In use"] = f"flag a row {side} {', '.join(f'{cut:.15g}' for cut in options.cut)}"
    if options.cost_fn is not None:
        found["Prices"] = f"a miss costs {options.cost_fn}, and a false alarm {options.cost_fp}"
    if options.group:
        found["Groups"] = f"rows with the same {options.group} stay together"
    if options.weight:
        found["Weights"] = (
            f"{options.weight}, in every cost, rate and count of decisions. A row of weight zero "
            "is in no segment."
        )
    return found


def _compare(found: Assessment, law: Law | None, options: Namespace) -> None:
    cases, names = found.cases, list(found.scores)
    common = {"prior": options.prior, "sample_weight": cases.weight, "groups": cases.group}
    common |= {"random_state": options.seed, "probability": options.probability, "progress": True}
    if options.cut:
        cuts = np.resize(options.cut, len(names))
        common["cuts"] = dict(
            zip(names, found.offset - cuts if found.flipped else cuts, strict=True)
        )
    extras = {"capacity": options.capacity, "segments": cases.by}
    if cases.prices:
        found.money = compare(cases.positive, found.scores, **cases.prices, **common, **extras)
    if options.intervals and law is None:
        found.comparison = found.money
    elif options.intervals and law is not None:
        extras = {} if found.money else extras
        found.comparison = compare(cases.positive, found.scores, law.costs, **common, **extras)
    if found.comparison:
        found.points = {name: m.operating_points for name, m in found.comparison.models.items()}


def _figures(found: Assessment, name: str, values: Floats, prior: float | None) -> dict[str, Any]:
    y, costs, weighted = (
        found.cases.positive,
        found.law.costs,
        {"sample_weight": found.cases.weight},
    )
    options: dict[str, Any] = weighted | {"prior": prior}
    trivial = expected_cost([0, 1], [0, 0], costs, prior=found.prior)
    figures: dict[str, Any] = {
        "auc": auc(y, values, sample_weight=found.cases.weight),
        "partial_auc": partial_auc(y, values, found.fpr_range, sample_weight=found.cases.weight),
    }
    if found.law.words != OWN_PRICES:  # these take the costs to be independent of the rows
        chances = 0 <= values.min() and values.max() <= 1
        figures |= {
            "wauc": wauc(y, values, costs, **options) if chances else None,
            "h_measure": h_measure(y, values, costs, **options) if trivial else None,
            "expected_cost": expected_cost(y, values, costs, **options),
            "trivial_cost": trivial,
        }
    if found.comparison:
        model = found.comparison.models[name]
        figures |= {"cross_fitted_cost": model.cost, "interval": model.interval}
        figures |= {"one_threshold_cost": model.one_threshold, "worst_regret": model.worst_regret}
        figures |= {"auc_interval": model.auc_interval}
        figures = {
            "expected_cost": model.optimistic,
            "trivial_cost": found.comparison.trivial,
        } | figures
    if found.money:
        model = found.money.models[name]
        figures |= {"realised_cost": model.cost, "realised_interval": model.interval}
        figures["realised_cost_no_model"] = found.money.trivial
    if found.headline and (own := found.headline.models[name].deployed):
        figures |= {"deployed_cost": own.cost, "deployed_interval": own.interval}
        figures |= {"recalibration_saving": own.saving, "saving_interval": own.saving_interval}
        figures["confusion"] = own.confusion._asdict()
    if found.headline and (rate := found.headline.models[name].calibration):
        figures["observed_over_expected"] = rate.observed_over_expected
        figures["observed_over_expected_interval"] = rate.interval
    return figures


def as_the_model_decides(found: Assessment, model: Any) -> None:
    """The saved model flags a probability above 1 - c. Report that rule, not one fitted here."""
    ((name, chance),), cases = found.scores.items(), found.cases
    figures, costs = found.figures[name], model.costs_
    if found.law.words != OWN_PRICES:
        figures["own_thresholds_cost"] = expected_cost(
            cases.positive, chance, costs, thresholds=1 - costs.values, sample_weight=cases.weight
        )
    if found.money:
        figures["realised_cost"] = figures["deployed_cost"]
        figures["realised_interval"] = figures["deployed_interval"]
    c, ranking = model.default_cost_, rank(cases.positive, chance, cases.weight, None, False)
    prices = RowPrices(**cases.prices) if cases.prices else law_prices(found.law.costs, 0)
    paid = prices.paid(cases.positive, chance > 1 - c)
    figures["default_cutoff_cost"] = float(np.average(paid, weights=cases.weight))
    found.default_ratio = float(f"{c / (1 - c):.12g}") if 0 < c < 1 else None
    if found.points:
        ratios = {point.ratio for point in found.points[name]} | {found.default_ratio}
        found.points[name] = [
            operating_point(ranking, ratio, 1 / (1 + ratio), found.prior)
            for ratio in sorted(each for each in ratios if each)
        ]
