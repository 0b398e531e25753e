"""`wauc predict`: each row with its probability and decision, one chunk at a time."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.cost_spec import read_costs
from wauc_fast.cli.folders import files_in
from wauc_fast.cli.messages import BadInput, Warnings, notice, quoted, some
from wauc_fast.cli.model_inputs import ModelInputs, passed_through
from wauc_fast.cli.prices import Prices, price_names
from wauc_fast.cli.tables.layout import name_key
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.cli.tables.writing import format_of, write_table
from wauc_fast.common.arrays import Floats
from wauc_fast.costs import single_cost
from wauc_fast.decision import review
from wauc_fast.decision.calibration import crossings
from wauc_fast.decision.pricing import RowPrices, law_prices
from wauc_fast.decision.promise import ONE_CUT_OFF, BrokenPromise
from wauc_fast.tabular.encoding import UnlikeTrainingWarning

#: A rate is far from the one in use if its whole interval is off by this factor in the odds.
DRIFT_FACTOR = 1.5
#: Fewer rows are not checked for drift.
DRIFT_ROWS = 100
#: A --cut this close to a promise's own cut-off is that one, as `train` printed it.
PRINTED = 1e-11


class Scored(NamedTuple):
    kept: list[Any]
    logits: Floats
    chance: Floats
    flagged: np.ndarray
    #: What flagging each row, or reviewing it, is expected to save; or anything in that order.
    urgency: Floats
    reasons: list[pa.Array]
    #: Indices into `review.ACTIONS`, if a review has a price.
    actions: np.ndarray | None


def _mean_prices(model: CostSpaceClassifier, spec: str | None) -> RowPrices:
    """A range of costs whose value is never known is decided at its mean prices."""
    return law_prices(model.costs_ if spec is None else read_costs(spec, "--cost").costs, 0).mean


def _one_cost(model: CostSpaceClassifier, spec: str | None) -> float:
    c = model.default_cost_ if spec is None else single_cost(read_costs(spec, "--cost").costs)
    ratio = f" (FN:FP = {c / (1 - c):.4g}:1)" if c < 1 else ""
    plain = model.guarantee_ is None and model.rule_.row_curve_ is None
    rule = f": a probability above {1 - c:.4g} is flagged" if plain else ""
    notice(f"Deciding at c = {c:.4g}{ratio}{rule}.")
    return c


def _with_stored_prices(model: CostSpaceClassifier, options: Namespace) -> Namespace:
    """A model that was trained on each row's own prices decides by them, unless told otherwise."""
    told = price_names(options) or options.cost is not None or options.cut is not None
    if told or not model.priced_:
        return options
    if (names := model.price_columns_) is None:
        raise BadInput(
            "This model was trained on each row's own prices, but does not name their columns. "
            "Give --cost-fn and --cost-fp; or --cost, for one cut-off that may lose far more."
        )
    notice(
        f"Deciding as in training, by --cost-fn {quoted(names['cost_fn'])} and --cost-fp "
        f"{quoted(names['cost_fp'])}. For one cut-off for all rows, give --cost."
    )
    return Namespace(**vars(options) | names)


def _promised_cut(model: CostSpaceClassifier, options: Namespace) -> float:
    """--cut on the scale of the logits, if it keeps the model's promise."""
    assert model.guarantee_ is not None
    curve = model.rule_.probability_curve(prior=options.prior)
    asked = crossings(curve, logit([options.cut]))
    (nearest,) = model.guarantee_.keeping(asked)
    chance = float(expit(np.interp(nearest, *curve))) if np.isfinite(nearest) else 0.0
    if nearest != asked[0] and abs(chance - options.cut) > PRINTED:
        raise BrokenPromise(
            f"--cut {options.cut:g} does not keep the model's promise of "
            f"{model.guarantee_.promise}. The nearest that does is --cut {chance:.12g}. For any "
            "other, train a model with no promise."
        )
    return float(nearest)


def _free_name(table: Table, name: str) -> str:
    found = next(n for n in chain([name], (f"{name}_{k}" for k in count(2))) if not table.named(n))
    if found != name:
        notice(f"{table.name} already has a column {quoted(name)}. The new one is {quoted(found)}.")
    return found


def _reasons(parts: pd.DataFrame, most: int) -> list[pa.Array]:
    """The columns that raise each row's risk most. Where fewer raise it, the rest are empty."""
    raised = parts.to_numpy()
    order = np.argsort(-raised, axis=1, kind="stable")[:, :most]
    names = parts.columns.to_numpy(object)[order]
    lowered = np.take_along_axis(raised, order, 1) <= 0
    return [pa.array(names[:, k], pa.string(), mask=lowered[:, k]) for k in range(order.shape[1])]


class _Scorer:
    """Scores the chunks of every file in turn."""

    def __init__(self, model: CostSpaceClassifier, options: Namespace) -> None:
        self.model = model
        self.options = options
        self.inputs = ModelInputs(model)
        # Whether --cut or --capacity takes the place of the cheapest cut-off.
        overruled = options.cut is not None or (options.capacity and not options.review_cost)
        by_cost = not (price_names(options) or overruled)
        self.cost = _one_cost(model, options.cost) if by_cost else model.default_cost_
        self.prices = _mean_prices(model, options.cost) if options.review_cost else None
        self.promised_cut = None
        if kept := model.guarantee_:
            kept.promise.require_prior(options.prior, kept.prior or model.rule_.prior_)
            if options.cut is not None:
                self.promised_cut = _promised_cut(model, options)
            if price_names(options) and model.precision:
                notice(f"Warning: {ONE_CUT_OFF}")
        self.first: Table | None = None
        # The logits are counted between the rule's knots, which are dense where the rows were.
        knots = model.rule_.curve().logits
        self._steps = np.interp(np.arange(4 * len(knots) - 3) / 4, np.arange(len(knots)), knots)
        #: For each step, how many logits fell in it, and their sum.
        self._counts = np.zeros((2, len(self._steps) + 1))

    def chunks(self) -> Iterator[Scored]:
        for path in files_in(self.options.file):
            with ExitStack() as stack:
                table = Table(path, self.inputs.wanted, ReadOptions.of(self.options), stack)
                self.first = self.first or table
                order = _order_like(self.first, table)
                prices = Prices(table, self.options)
                for chunk in table:
                    kept = passed_through(table, chunk, self.options.output)
                    X = self.inputs.read(table, chunk)
                    yield self._scored([kept[k] for k in order], X, prices.read(chunk))

    def _scored(self, kept: list[Any], X: Any, own: dict[str, Floats]) -> Scored:
        model = self.model
        prior = self.options.prior
        reasons = []
        with Warnings().catching(UnlikeTrainingWarning):  # `inputs` says so once, at the end
            logits = model.logits(X)
            if self.options.reasons:
                reasons = _reasons(model.explain(X), self.options.reasons)
        step = np.searchsorted(self._steps, logits)
        self._counts += [np.bincount(step, each, len(self._steps) + 1) for each in (None, logits)]
        chance = model.rule_.probability(logits, prior=prior)
        prices = RowPrices(own["cost_fn"], own["cost_fp"]) if "cost_fn" in own else None
        # A precision needs one cut-off for all the rows of all the chunks.
        c = prices.shares if prices and not model.precision else np.array([self.cost])
        cuts = model.rule_.threshold(c, prior=prior)
        flagged = logits > (model.guarantee_.keeping(cuts) if model.guarantee_ else cuts)
        if self.promised_cut is not None:
            flagged = logits > self.promised_cut
        elif self.options.cut is not None:
            flagged = chance > self.options.cut
        # What a row is expected to save is judged as its flag is, with rows weighed by stake.
        by_stake = expit(np.interp(logits, *model.rule_.curve(prior=prior)))
        urgency = prices.saving(by_stake) if prices and not model.precision else logits
        actions = None
        if self.prices:
            urgency = review.review_saving(
                by_stake, flagged, prices or self.prices, own["review_cost"]
            )
            actions = review.actions(urgency, flagged, None)
        return Scored(kept, logits, chance, flagged, urgency, reasons, actions)

    def drift(self) -> str | None:
        rule = self.model.rule_
        rows, sums = self._counts[:, self._counts[0] > 0]
        if rows.sum() < DRIFT_ROWS:
            return None
        with Warnings().catching(UserWarning):  # they are worded for a command below
            found = rule.estimate_prior(sums / rows, sample_weight=rows)
        used = self.options.prior or rule.prior_
        low, high = found.rate_interval or (found.prior, found.prior)
        odds = used / (1 - used)
        near = low <= DRIFT_FACTOR * odds * (1 - low) and DRIFT_FACTOR * high >= odds * (1 - high)
        readings = f"The decisions assume that {used:.1%} are positive. {found.readings()}"
        if found.rows_changed:
            return (
                f"the rows have changed: no positive rate explains their scores. {readings} "
                "Check the file, or train again."
            )
        if near:
            return None
        start = "the positive rate seems to have changed."
        if found.rows_changed is None:
            start += (
                " This model is from before version 0.2, and cannot test whether the rows have."
            )
        remedy = f"If it is the rate, use --prior {found.prior:.2g}; otherwise"
        remedy = remedy if 0 < found.prior < 0.995 else "Check the file, or"
        return f"{start} {readings} {remedy} train again."


def _order_like(first: Table, table: Table) -> list[int]:
    """Where the first file's columns are in another file."""
    ours, theirs = ([name_key(name) for name in each.names] for each in (first, table))
    if ours == theirs:
        return list(range(len(ours)))
    if sorted(ours) != sorted(theirs) or len(set(ours)) < len(ours):
        pairs = zip([*first.names, *table.names], ours + theirs, strict=True)
        odd = some([quoted(name) for name, key in pairs if (key in ours) != (key in theirs)])
        raise BadInput(
            f"{first.name} and {table.name} go into one output, so they need the same columns, "
            f"but they differ in {odd or 'how often a name occurs'}."
        )
    return [theirs.index(key) for key in ours]


def _at_capacity(
    chunks: list[Scored], model: CostSpaceClassifier, options: Namespace
) -> list[Scored]:
    """Flag the most urgent rows. Tied rows fit together, or not at all."""
    urgency = np.concatenate([each.urgency for each in chunks])
    chance = np.concatenate([each.chance for each in chunks])
    priced = price_names(options) and not model.precision
    flagged = urgency > max(
        review.first_left_out(urgency, options.capacity), 0 if priced else -np.inf
    )
    if kept := model.guarantee_:
        logits = np.concatenate([each.logits for each in chunks])
        if (allowed := kept.within(logits, flagged)) is None:
            needed = np.mean(logits > max(kept.shown, default=kept.threshold))
            raise BrokenPromise(
                f"--capacity {100 * options.capacity:g}% does not keep the model's promise of "
                f"{kept.promise}, which needs the riskiest {needed:.2%} of these rows flagged. "
                "Leave --capacity out, or train a model with no promise."
            )
        flagged = allowed
    which = "whose flag is expected to save most" if priced else "most likely to be positive"
    notice(f"Flagging the {flagged.sum():,} of {len(flagged):,} rows {which}.")
    if flagged.any():
        notice(
            f"Their probabilities start at {chance[flagged].min():.4g}. They should hold "
            f"{chance[flagged].sum():,.1f} of the {chance.sum():,.1f} positives."
        )
    parts = np.split(flagged, np.cumsum([len(each.flagged) for each in chunks[:-1]], dtype=int))
    return [each._replace(flagged=part) for each, part in zip(chunks, parts, strict=True)]


def _reviewed_at_capacity(chunks: list[Scored], capacity: float) -> list[Scored]:
    urgency = np.concatenate([each.urgency for each in chunks])
    flagged = np.concatenate([each.flagged for each in chunks])
    actions = review.actions(urgency, flagged, capacity)
    parts = np.split(actions, np.cumsum([len(each.flagged) for each in chunks[:-1]]))
    return [each._replace(actions=part) for each, part in zip(chunks, parts, strict=True)]


def _check(options: Namespace) -> None:
    ways = options.cost, options.cut, options.cost_fn
    if options.review_cost:
        if options.cut is not None or None not in (options.cost, options.cost_fn):
            raise BadInput("--review-cost goes with --cost, or with --cost-fn and --cost-fp.")
    elif sum(each is not None for each in (*ways[:2], ways[2] or options.capacity)) > 1:
        raise BadInput("Give either --cost, or --cost-fn and --cost-fp, or --capacity, or --cut.")
    format_of(options.output)


def run(options: Namespace) -> None:
    _check(options)
    model = CostSpaceClassifier.load(options.model_file)
    options = _with_stored_prices(model, options)
    scorer = _Scorer(model, options)
    chunks = scorer.chunks()
    if options.capacity and options.review_cost:  # these depend on every row
        chunks = iter(_reviewed_at_capacity(list(chunks), options.capacity))
    elif options.capacity:
        chunks = iter(_at_capacity(list(chunks), model, options))
    first = next(chunks)  # most faults show here, before anything is written
    table: Any = scorer.first
    names = table.layout.names if table.layout.has_header else table.names
    new = ["probability", "decision"]
    if first.actions is not None:
        new.append("action")
    new += [f"reason_{k + 1}" for k in range(len(first.reasons))]

    def columns(each: Scored) -> list[Any]:
        added = [each.chance, model.labels_[each.flagged.astype(int)]]
        added += [] if each.actions is None else [review.ACTIONS[each.actions]]
        return [*each.kept, *map(pa.array, added), *each.reasons]

    heads = [*names, *(_free_name(table, name) for name in new)]
    write_table(options.output, heads, map(columns, chain([first], chunks)))
    for text in scorer.inputs.warnings():
        notice(text)
    if model.guarantee_:
        notice(f"The decisions keep {model.guarantee_.promise}.")
    if drift := scorer.drift():
        notice(f"Warning: {drift}")
