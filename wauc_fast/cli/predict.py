"""`wauc predict`: each row with its probability and decision, one batch at a time."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from wauc_fast import CostSpaceClassifier, DecisionRule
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
from wauc_fast.decision.pricing import RowPrices
from wauc_fast.tabular.encoding import UnlikeTrainingWarning

#: The logits are counted in this many steps, from which the positive rate is estimated.
DRIFT_STEPS = 1024
#: A rate is far from the one in use if its whole interval is off by this factor in the odds.
DRIFT_FACTOR, DRIFT_ROWS = 1.5, 100


class Scored(NamedTuple):
    kept: list[Any]
    logits: Floats
    chance: Floats
    flagged: np.ndarray
    #: What flagging each row is expected to save, or anything in the same order.
    urgency: Floats
    reasons: list[pa.Array]


def _one_cost(model: CostSpaceClassifier, spec: str | None) -> float:
    """A range of costs whose value is never known is decided at its mean prices."""
    c = model.default_cost_ if spec is None else single_cost(read_costs(spec, "--cost").costs)
    ratio = f" (FN:FP = {c / (1 - c):.4g}:1)" if c < 1 else ""
    notice(f"Deciding at c = {c:.4g}{ratio}: a probability above {1 - c:.4g} is flagged.")
    return c


def _free_name(table: Table, name: str) -> str:
    found = next(n for n in chain([name], (f"{name}_{k}" for k in count(2))) if not table.named(n))
    if found != name:
        notice(f"{table.name} already has a column {quoted(name)}. The new one is {quoted(found)}.")
    return found


def _reasons(parts: pd.DataFrame, most: int) -> list[pa.Array]:
    """The columns that raise each row's risk most. Where fewer raise it, the rest are empty."""
    raised = parts.to_numpy()
    order = np.argsort(-raised, axis=1, kind="stable")[:, :most]
    names, lowered = (
        parts.columns.to_numpy(object)[order],
        np.take_along_axis(raised, order, 1) <= 0,
    )
    return [pa.array(names[:, k], pa.string(), mask=lowered[:, k]) for k in range(order.shape[1])]


class _Scorer:
    """Scores the batches of every file in turn."""

    def __init__(self, model: CostSpaceClassifier, options: Namespace) -> None:
        self.model, self.options, self.inputs = model, options, ModelInputs(model)
        by_cost = not (price_names(options) or options.capacity)
        self.cost = _one_cost(model, options.cost) if by_cost else model.default_cost_
        if model.priced_ and by_cost and options.cost is None:
            notice(
                "Warning: this model was trained and judged on each row's own prices. One cut-off "
                "for all rows may lose far more. Give --cost-fn and --cost-fp."
            )
        self.first: Table | None = None
        knots = model.rule_.curve().logits
        self._steps = np.linspace(knots[0], knots[-1], DRIFT_STEPS)
        #: For each step, how many logits fell in it, and their sum.
        self._counts = np.zeros((2, DRIFT_STEPS + 1))

    def batches(self) -> Iterator[Scored]:
        for path in files_in(self.options.file):
            with ExitStack() as stack:
                table = Table(path, self.inputs.wanted, ReadOptions.of(self.options), stack)
                self.first = self.first or table
                order, prices = _order_like(self.first, table), Prices(table, self.options)
                for batch in table:
                    kept = passed_through(table, batch, self.options.output)
                    X, own = self.inputs.read(table, batch), prices.read(batch)
                    yield self._scored(
                        [kept[k] for k in order], X, RowPrices(*own) if own else None
                    )

    def _scored(self, kept: list[Any], X: Any, prices: RowPrices | None) -> Scored:
        model, prior, reasons = self.model, self.options.prior, []
        with Warnings().catching(UnlikeTrainingWarning):  # `inputs` says so once, at the end
            logits = model.logits(X)
            if self.options.reasons:
                reasons = _reasons(model.explain(X), self.options.reasons)
        step = np.searchsorted(self._steps, logits)
        self._counts += [np.bincount(step, each, DRIFT_STEPS + 1) for each in (None, logits)]
        chance = model.rule_.probability(logits, prior=prior)
        flagged = model.rule_.predict(logits, prices.shares if prices else self.cost, prior=prior)
        urgency = prices.saving(chance) if prices else logits
        return Scored(kept, logits, chance, flagged, urgency, reasons)

    def drift(self) -> list[str]:
        rule, (rows, sums) = self.model.rule_, self._counts[:, self._counts[0] > 0]
        if rows.sum() < DRIFT_ROWS:
            return []
        found, used = (
            rule.estimate_prior(sums / rows, sample_weight=rows),
            self.options.prior or rule.prior_,
        )
        (low, high), odds = found.interval, used / (1 - used)
        if low <= DRIFT_FACTOR * odds * (1 - low) and DRIFT_FACTOR * high >= odds * (1 - high):
            return []
        remedy = f"If only the rate has changed, use --prior {found.prior:.2g}; if the rows have, "
        remedy = remedy if 0 < found.prior < 0.995 else "Check the file, or "
        return [
            f"these rows look {found.prior:.1%} positive ({low:.1%} to {high:.1%}), but the "
            f"decisions assume {used:.1%}. {remedy}train again."
        ]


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


def _at_capacity(batches: list[Scored], rule: DecisionRule, options: Namespace) -> list[Scored]:
    """Flag the most urgent rows. Tied rows fit together, or not at all."""
    urgency, priced = np.concatenate([each.urgency for each in batches]), price_names(options)
    room = int(options.capacity * len(urgency) * (1 + 1e-12))
    cut = max(np.partition(urgency, -room - 1)[-room - 1], 0 if priced else -np.inf)
    flagged, chance = urgency > cut, np.concatenate([each.chance for each in batches])
    which = "whose flag is expected to save most" if priced else "most likely to be positive"
    notice(f"Flagging the {flagged.sum():,} of {len(flagged):,} rows {which}.")
    if flagged.any():
        logits = np.concatenate([each.logits for each in batches])
        shift = logit(options.prior or rule.prior_) - logit(rule.prior_)
        by_row = expit(np.interp(logits, *(rule.row_curve_ or rule.curve_)) + shift)
        notice(
            f"Their probabilities start at {chance[flagged].min():.4g}. They should hold "
            f"{by_row[flagged].sum():,.1f} of the {by_row.sum():,.1f} positives."
        )
    return [each._replace(flagged=each.urgency > cut) for each in batches]


def run(options: Namespace) -> None:
    if options.cost is not None and (price_names(options) or options.capacity):
        raise BadInput("Give either --cost, or --cost-fn and --cost-fp, or --capacity.")
    format_of(options.output)
    model = CostSpaceClassifier.load(options.model_file)
    scorer = _Scorer(model, options)
    batches = scorer.batches()
    if options.capacity:  # the cut-off depends on every row
        batches = iter(_at_capacity(list(batches), model.rule_, options))
    first = next(batches)  # most faults show here, before anything is written
    table: Any = scorer.first
    names = table.layout.names if table.layout.has_header else table.names
    new = ["probability", "decision", *(f"reason_{k + 1}" for k in range(len(first.reasons)))]
    columns = (
        [
            *each.kept,
            pa.array(each.chance),
            pa.array(model.labels_[each.flagged.astype(int)]),
            *each.reasons,
        ]
        for each in chain([first], batches)
    )
    write_table(options.output, [*names, *(_free_name(table, name) for name in new)], columns)
    for text in scorer.inputs.warnings():
        notice(text)
    for text in scorer.drift():
        notice(f"Warning: {text}")
