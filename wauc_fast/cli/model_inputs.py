"""A table's rows as a saved model takes them, and as they are passed through to the output."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.messages import BadInput, quoted
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.batches import Batch
from wauc_fast.cli.tables.table import Table
from wauc_fast.cli.tables.writing import format_of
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


def passed_through(table: Table, batch: Batch, output: str) -> list[Any]:
    """The input's columns for the output, which has decimal points and keeps a workbook's types."""
    if format_of(output) == "xlsx" and table.kind != "text":
        return (
            [c.to_pylist() for c in batch.columns] if batch.stored is None else list(batch.stored)
        )
    return [
        cells.with_points(column) if table.has_decimal_commas(batch, k) else column
        for k, column in enumerate(batch.columns)
    ]


class ModelInputs:
    """One for a whole command, which may read several tables."""

    def __init__(self, model: CostSpaceClassifier) -> None:
        self.model, self._odd = model, Counter[str]()
        #: The columns to look for.
        self.wanted = list(getattr(model, "feature_names_in_", []))

    def read(self, table: Table, batch: Batch) -> Any:
        """What the model's methods take as X."""
        pairs = zip(_places(self.model, table), self.model.columns_, strict=True)
        X = pd.DataFrame({c.name: _values(table, batch, k, c, self._odd) for k, c in pairs})
        return X if self.wanted else X.to_numpy()

    def warnings(self) -> list[str]:
        """After the last batch: how the rows were unlike those of training."""
        return [f"In {rows:,} row(s), {what}." for what, rows in (+self._odd).items()]
