"""Every figure that the commands report about scores."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from wauc_fast import auc, expected_cost, h_measure, partial_auc, wauc
from wauc_fast.cli import policies
from wauc_fast.cli.cases import Cases
from wauc_fast.cli.cost_spec import Law
from wauc_fast.cli.messages import BadInput, Warnings, quoted
from wauc_fast.cli.policies import Decider
from wauc_fast.cli.segments import segments_of
from wauc_fast.common.arguments import labelled_scores
from wauc_fast.common.arrays import Floats
from wauc_fast.decision.comparison import compare
from wauc_fast.decision.fitting import REVERSED_AUC, auc_if_reversed
from wauc_fast.decision.judging import operating_point
from wauc_fast.decision.pricing import Prices, RowPrices, law_prices
from wauc_fast.decision.promise import ONE_CUT_OFF, read_promise
from wauc_fast.decision.results import Comparison, OperatingPoint
from wauc_fast.metrics.core import rank

OWN_PRICES = "Each row has its own price for a miss and for a false alarm."
#: Probabilities are worth a warning if they are surely off, and seem so by this factor.
MISCALIBRATED = 1.1
#: So is a cut-off that costs this share more than no model.
LOSING = 0.005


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
    warnings: Warnings
    #: For each model, its figures by their keys in the JSON.
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Under `law`, and by the rows' own prices. With no --costs they are one and the same.
    comparison: Comparison | None = None
    money: Comparison | None = None
    points: dict[str, list[OperatingPoint]] = field(default_factory=dict)
    #: For the `flipped` names, a cut-off on `scores` is `offset - cutoff` on the user's.
    flipped: Sequence[str] = ()
    offset: float = 0.0
    #: The scores as the user gave them.
    given: dict[str, Floats] = field(default_factory=dict)
    #: For `train`: the ratio at which `predict` decides unless it is told another; and the model.
    default_ratio: float | None = None
    model: Any = None
    #: How each model decides: in `train`, and for a promise or a review.
    deciders: dict[str, Decider] = field(default_factory=dict)
    #: `--cut`, on the scale of `scores`.
    given_cuts: dict[str, float] = field(default_factory=dict)
    #: The order in which to show the segments, if they have one.
    segment_order: list[str] | None = None
    #: The cut-offs in use and the columns with a role, in words, each under its title.
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def headline(self) -> Comparison | None:
        return self.money or self.comparison

    def users_cutoff(self, name: str, cutoff: float) -> float:
        """On the user's scale, where it flags the very rows that `cutoff` does on `scores`."""
        if name not in self.flipped:
            return cutoff
        given = self.given[name]
        flagged = self.scores[name] > cutoff
        rounded = float(f"{self.offset - cutoff:.15g}")
        if ((given < rounded) == flagged).all():
            return rounded
        return float(given[~flagged].min(initial=np.inf))

    def prices(self) -> Prices:
        return (
            RowPrices(**self.cases.prices) if self.cases.prices else law_prices(self.law.costs, 0)
        )


def assess(
    cases: Cases,
    given: dict[str, Floats],
    law: Law | None,
    source: Source,
    warnings: Warnings,
    options: Namespace,
    flipped: Sequence[str] = (),
    decider: Decider | None = None,
    model: Any = None,
) -> Assessment:
    y = cases.positive
    weight = cases.weight
    prior = options.prior
    offset = float(options.probability)
    if options.command != "train":
        _check_scale(given, warnings, options)
    scores = {name: offset - v if name in flipped else v for name, v in given.items()}
    weighted = y if weight is None else y[weight > 0]
    if not 0 < weighted.sum() < len(weighted):
        raise BadInput("Only one class has any weight. Check --weight.")
    for name, values in scores.items() if model is None else ():
        if (area := auc_if_reversed(*labelled_scores(y, values, weight, None))) is not None:
            raise BadInput(_wrong_way(name, area, flipped))
    rate = prior or float(np.average(y, weights=weight))
    shown = law or Law(RowPrices(**cases.prices).law(weight), OWN_PRICES)
    assessed = Assessment(source, shown, cases, scores, rate, options.fpr_range, warnings)
    assessed.flipped = flipped
    assessed.offset = offset
    assessed.given = given
    assessed.settings = _settings(options, list(given), flipped)
    assessed.model = model
    for name, cut in zip(given, cycle(options.cut or [])):
        assessed.given_cuts[name] = offset - cut if name in flipped else cut
    if decider or read_promise(options) or cases.review_cost is not None:
        with warnings.catching():
            for name, values in scores.items():
                own = decider or policies.of_scores(cases, values, assessed.prices(), options)
                assessed.deciders[name] = own
    if min(weighted.sum(), (~weighted).sum()) < 2:
        warnings.add(
            "One class has a single row, which is too few for intervals, cut-offs or money."
        )
    else:
        with warnings.catching():
            _compare(assessed, law, options)
    for name, values in scores.items():
        assessed.figures[name] = figures = _figures(assessed, name, values, prior)
        figures |= _policy_figures(assessed, name, options)
        if model is not None:
            _as_the_model_decides(assessed, name, model)
        _warn_of_poor_decisions(assessed, name)
        if figures["auc"] >= REVERSED_AUC:
            continue
        if model is None:  # with so few rows, it may be luck
            warnings.add(_wrong_way(name, figures["auc"], flipped))
        elif figures.get("auc_interval", (0, 1))[1] < 0.5:
            warnings.add("The model ranks the held-out rows worse than chance would.")
    return assessed


def _wrong_way(name: str, area: float, flipped: Sequence[str]) -> str:
    remedy = "leave out" if name in flipped else "use"
    return (
        f"{quoted(name)} ranks positives the wrong way, with an AUC of {area:.2f}. Check "
        f"--positive, or {remedy} --low-is-positive {quoted(name)}."
    )


def _check_scale(given: dict[str, Floats], warnings: Warnings, options: Namespace) -> None:
    if options.cut and len(options.cut) not in (1, len(given)):
        raise BadInput(f"There are {len(given)} scores, but {len(options.cut)} values of --cut.")
    for k, (name, values) in enumerate(given.items()):
        low = values.min()
        high = values.max()
        span = f"{quoted(name)} runs from {low:.4g} to {high:.4g}"
        if options.probability and not 0 <= low <= high <= 1:
            raise BadInput(f"--probability: {span}, so it does not hold probabilities.")
        if options.cut and not low <= (cut := options.cut[k % len(options.cut)]) <= high:
            warnings.add(f"{span}, so the cut-off {cut:g} treats every row alike.")


def _settings(options: Namespace, names: list[str], flipped: Sequence[str]) -> dict[str, str]:
    settings = {}
    if options.cut:
        cuts = zip(names, np.resize(options.cut, len(names)), strict=True)
        rules = (f"{'below' if name in flipped else 'above'} {cut:.15g}" for name, cut in cuts)
        settings["In use"] = f"flag a row {', '.join(rules)}"
    if options.cost_fn is not None:
        settings["Prices"] = f"a miss costs {options.cost_fn}, and a false alarm {options.cost_fp}"
    if options.group:
        settings["Groups"] = f"rows with the same {options.group} stay together"
    if options.weight:
        settings["Weights"] = (
            f"{options.weight}, in every cost, rate and count of decisions. A row of weight zero "
            "is in no segment."
        )
    return settings


def _compare(assessed: Assessment, law: Law | None, options: Namespace) -> None:
    cases = assessed.cases
    common = {"prior": options.prior, "sample_weight": cases.weight, "groups": cases.group}
    common |= {"random_state": options.seed, "probability": options.probability, "progress": True}
    # `compare` leaves out the rows of weight zero, and a policy has scores of its own.
    counted = slice(None) if cases.weight is None else cases.weight > 0
    deployed = {
        name: each.policy._replace(scores=each.policy.scores[counted])
        for name, each in assessed.deciders.items()
        if each.policy.guarantee or each.chance_by_stake
    }
    common["cuts"] = assessed.given_cuts or deployed or None
    extras: dict[str, Any] = {"capacity": options.capacity if cases.review_cost is None else None}
    if cases.by is not None:
        extras["segments"], assessed.segment_order = segments_of(cases.by, cases.group)
    if cases.prices:
        assessed.money = compare(
            cases.positive, assessed.scores, **cases.prices, **common, **extras
        )
        for name, decider in assessed.deciders.items():
            if decider.chance_by_stake and extras["capacity"]:  # `predict` ranks its rows by these
                own = {name: decider.chance_by_stake(decider.policy.scores)}
                ranked = compare(cases.positive, own, **cases.prices, **common, **extras)
                models = assessed.money.models
                models[name] = replace(models[name], at_capacity=ranked.models[name].at_capacity)
    if options.intervals and law is None:
        assessed.comparison = assessed.money
    elif options.intervals and law is not None:
        extras = {} if assessed.money else extras
        assessed.comparison = compare(
            cases.positive, assessed.scores, law.costs, **common, **extras
        )
    if assessed.comparison:
        assessed.points = {
            name: m.operating_points for name, m in assessed.comparison.models.items()
        }


def _figures(
    assessed: Assessment, name: str, values: Floats, prior: float | None
) -> dict[str, Any]:
    y = assessed.cases.positive
    costs = assessed.law.costs
    weighted = {"sample_weight": assessed.cases.weight}
    options: dict[str, Any] = weighted | {"prior": prior}
    trivial = expected_cost([0, 1], [0, 0], costs, prior=assessed.prior)
    figures: dict[str, Any] = {
        "auc": auc(y, values, sample_weight=assessed.cases.weight),
        "partial_auc": partial_auc(
            y, values, assessed.fpr_range, sample_weight=assessed.cases.weight
        ),
    }
    if assessed.law.words != OWN_PRICES:  # these take the costs to be independent of the rows
        chances = 0 <= values.min() and values.max() <= 1
        figures |= {
            "wauc": wauc(y, values, costs, **options) if chances else None,
            "h_measure": h_measure(y, values, costs, **options) if trivial else None,
            "expected_cost": expected_cost(y, values, costs, **options),
            "trivial_cost": trivial,
        }
    if assessed.comparison:
        model = assessed.comparison.models[name]
        figures |= {"cross_fitted_cost": model.cost, "interval": model.interval}
        figures |= {"one_threshold_cost": model.one_threshold, "worst_regret": model.worst_regret}
        figures |= {"auc_interval": model.auc_interval}
        figures = {
            "expected_cost": model.optimistic,
            "trivial_cost": assessed.comparison.trivial,
        } | figures
    if assessed.money:
        model = assessed.money.models[name]
        figures |= {"realised_cost": model.cost, "realised_interval": model.interval}
        figures["realised_cost_no_model"] = assessed.money.trivial
    if assessed.headline and (own := assessed.headline.models[name].deployed):
        figures |= {"deployed_cost": own.cost, "deployed_interval": own.interval}
        figures |= {"recalibration_saving": own.saving, "saving_interval": own.saving_interval}
        figures["confusion"] = own.confusion._asdict()
    if assessed.headline and (rate := assessed.headline.models[name].calibration):
        figures["observed_over_expected"] = rate.observed_over_expected
        figures["observed_over_expected_interval"] = rate.interval
    return figures


def _policy_figures(assessed: Assessment, name: str, options: Namespace) -> dict[str, Any]:
    if (decider := assessed.deciders.get(name)) is None:
        return {}
    cases = assessed.cases
    policy = decider.policy
    figures = {}
    shares = policies.shares_of(cases, assessed.prior)
    prices = assessed.prices()
    if kept := policy.guarantee:
        figures["promise"] = policies.promise_figures(policy, cases.positive, shares, prices)
        cut = policies.safely_rounded(decider, in_chances=assessed.model is not None)
        figures["promise"]["cutoff"] = assessed.users_cutoff(name, cut)
        if cases.prices and options.precision:
            assessed.warnings.add(ONE_CUT_OFF)
        for way, flagged in _other_decisions(assessed, name).items():
            if not kept.keeps(policy.scores, flagged):
                assessed.warnings.add(
                    f"{way} for {quoted(name)} breaks the promise, or is not shown to keep it."
                )
        if assessed.model is None and name in assessed.points:
            ranking = rank(cases.positive, policy.scores, cases.weight, None, False)
            ratios, cuts = np.transpose([each[:2] for each in assessed.points[name]])
            cuts = np.where(kept.keeping(cuts) == kept.threshold, cut, kept.keeping(cuts))
            pairs = zip(ratios.tolist(), cuts.tolist(), strict=True)
            assessed.points[name] = [
                operating_point(ranking, *each, assessed.prior) for each in pairs
            ]
    if cases.review_cost is not None:
        figures["review"] = policies.review_figures(
            decider, cases, shares, prices, options.capacity
        )
    return figures


def _other_decisions(assessed: Assessment, name: str) -> dict[str, np.ndarray]:
    """The rows that --cut and --capacity flag. They are judged here, and not put to use."""
    scores = assessed.scores[name]
    found = {}
    if name in assessed.given_cuts:
        found["The cut-off in use"] = scores > assessed.given_cuts[name]
    if assessed.headline and (top := assessed.headline.models[name].at_capacity):
        if top.by_saving:
            decider = assessed.deciders[name]
            chance = (decider.chance_by_stake or decider.chance)(decider.policy.scores)
            scores = RowPrices(**assessed.cases.prices).saving(chance)
        found["Flagging at capacity"] = scores > top.cutoff
    return found


def _warn_of_poor_decisions(assessed: Assessment, name: str) -> None:
    if not assessed.headline:
        return
    model = assessed.headline.models[name]
    subject = "The model" if assessed.model else quoted(name)
    if rate := model.calibration:
        ratio = rate.observed_over_expected
        low, high = rate.interval
        if not low <= 1 <= high and not 1 / MISCALIBRATED < ratio < MISCALIBRATED:
            assessed.warnings.add(
                f"{subject} {'under' if ratio > 1 else 'over'}states the risk: these rows have "
                f"{ratio:.3g} times the positives that it expects ({low:.3g} to {high:.3g})."
            )
    if model.deployed and model.deployed.cost > (1 + LOSING) * assessed.headline.trivial:
        assessed.warnings.add(f"{subject}, as deployed, costs more on these rows than no model.")
    if losing := [f"{p.ratio:.4g}" for p in assessed.points.get(name, []) if p.saving < -LOSING]:
        assessed.warnings.add(
            f"{subject} costs more on these rows than no model, at FN:FP of {', '.join(losing)}. "
            "There, flagging everybody or nobody is cheaper than the cut-off shown."
        )


def _as_the_model_decides(assessed: Assessment, name: str, model: Any) -> None:
    """Report the model's own cut-offs, and not ones that are fitted here."""
    policy, chance, by_stake = assessed.deciders[name]
    cases = assessed.cases
    figures = assessed.figures[name]
    if assessed.law.words != OWN_PRICES:
        cuts = policy.cuts(model.costs_.values)
        figures["own_thresholds_cost"] = expected_cost(
            cases.positive, policy.scores, model.costs_, thresholds=cuts, sample_weight=cases.weight
        )
    if assessed.money:
        figures["realised_cost"] = figures["deployed_cost"]
        figures["realised_interval"] = figures["deployed_interval"]
    c = model.default_cost_
    ranking = rank(cases.positive, policy.scores, cases.weight, None, False)
    paid = assessed.prices().paid(cases.positive, policy.scores > policy.cuts(np.array([c])))
    figures["default_cutoff_cost"] = float(np.average(paid, weights=cases.weight))
    assessed.default_ratio = float(f"{c / (1 - c):.12g}") if 0 < c < 1 else None

    def point(ratio: float) -> OperatingPoint:
        own = np.array([ratio / (1 + ratio)])
        (cut,) = policy.cuts(own)
        (cheapest,) = policy.cheapest(own)
        shown = 1 / (1 + ratio) if cut == cheapest and not by_stake else float(chance(cut))
        return operating_point(ranking, ratio, cut, assessed.prior)._replace(cutoff=shown)

    if assessed.points:
        ratios = {each.ratio for each in assessed.points[name]} | {assessed.default_ratio}
        assessed.points[name] = [point(ratio) for ratio in sorted(filter(None, ratios))]
