"""`wauc predict`: each row with its probability and decision, one batch at a time."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.cost_spec import read_costs
from wauc_fast.cli.messages import BadInput, notice, quoted
from wauc_fast.cli.prices import Prices, cost_shares, price_names
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.batches import Batch
from wauc_fast.cli.tables.table import Table
from wauc_fast.cli.tables.writing import format_of, write_table
from wauc_fast.costs import single_cost
from wauc_fast.estimators.encoding import Column


def _places(model: CostSpaceClassifier, table: Table) -> list[int]:
    if not hasattr(model, "feature_names_in_"):
        if len(table.names) != model.n_features_in_:
            raise BadInput(
                f"The model was fitted on {model.n_features_in_} columns with no names, so "
                f"{table.name} must have just those, but it has {len(table.names)}."
            )
        return list(range(len(table.names)))
    if absent := [name for name in model.feature_names_in_ if not table.named(name)]:
        raise table.lacks(absent, "the model needs it")
    return [table.find(name, "the model needs it") for name in model.feature_names_in_]


def _values(table: Table, batch: Batch, k: int, column: Column, odd: Counter[str]) -> Any:
    """`odd` counts the rows that are unlike any in training."""
    if column.levels is None:
        remedy = " The model needs numbers here."
        values = (
            table.dates(batch, k)
            if column.dated
            else table.numbers(batch, k, needed=False, remedy=remedy)
        )
        if not column.flags_missing:
            odd[f"{quoted(column.name)} is missing, and counts as its median"] += pd.isna(
                values
            ).sum()
        return values
    coded = table.text(batch, k).fill_null("").dictionary_encode()
    known = {cells.level_key(level): level for level in column.levels}
    known = {word: known[n] for word, n in (("true", "1"), ("false", "0")) if n in known} | known
    # A model fitted in Python may have a level that spells a missing value, such as "None".
    spellings = zip(
        coded.dictionary.to_pylist(), cells.tidy(coded.dictionary).to_pylist(), strict=True
    )
    names = [
        raw if raw in column.levels else known.get(cells.level_key(raw), tidy)
        for raw, tidy in spellings
    ]
    values = pd.Series(np.array(names, object)[np.asarray(coded.indices)], dtype=object)
    new = values.notna() & ~values.isin(column.levels)
    odd[f"{quoted(column.name)} has a new or rare category, which counts as none"] += new.sum()
    return values


def _kept(table: Table, batch: Batch, output: str) -> list[Any]:
    """The input's columns for the output, which has decimal points and keeps a workbook's types."""
    if format_of(output) == "xlsx" and table.kind != "text":
        return (
            [c.to_pylist() for c in batch.columns] if batch.stored is None else list(batch.stored)
        )
    return [
        cells.with_points(column) if table.has_decimal_commas(batch, k) else column
        for k, column in enumerate(batch.columns)
    ]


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


def run(options: Namespace) -> None:
    if price_names(options) and options.cost is not None:
        raise BadInput("Give either --cost, or --cost-fn and --cost-fp.")
    model = CostSpaceClassifier.load(options.model_file)
    classes, odd = model.classes_[:: model._order], Counter[str]()
    cost = None if price_names(options) else _one_cost(model, options.cost)
    with ExitStack() as stack:
        table = Table(options.file, list(getattr(model, "feature_names_in_", [])), options, stack)
        places, prices = _places(model, table), Prices(table, options)

        def scored(batch: Batch) -> list[pa.Array]:
            pairs = zip(places, model._columns, strict=True)
            X = pd.DataFrame({c.name: _values(table, batch, k, c, odd) for k, c in pairs})
            logits = model._logits(X if hasattr(model, "feature_names_in_") else X.to_numpy())
            c = cost_shares(*prices.read(batch)) if cost is None else cost
            flagged = model.rule_.predict(logits, c, prior=options.prior)
            chance = model.rule_.probability(logits, prior=options.prior)
            return [
                *_kept(table, batch, options.output),
                pa.array(chance),
                pa.array(classes[flagged.astype(int)]),
            ]

        batches: Iterator[list[pa.Array]] = map(scored, table)
        first = next(batches)  # most faults show here, before anything is written
        names = table.layout.names if table.layout.has_header else table.names
        added = [_free_name(table, name) for name in ("probability", "decision")]
        write_table(options.output, [*names, *added], chain([first], batches))
    for what, rows in (+odd).items():
        notice(f"In {rows:,} row(s), {what}.")
