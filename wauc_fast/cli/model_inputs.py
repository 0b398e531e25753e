"""A table's rows as a saved model takes them, and as they are passed through to the output."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.column_types import Typed
from wauc_fast.cli.tables.sheet_writing import require_fit
from wauc_fast.cli.tables.table import Table, Wanted
from wauc_fast.cli.tables.writing import format_of
from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.unlike import Tally
from wauc_fast.text.numbers import with_points
from wauc_fast.text.words import matches

NEEDS_NUMBERS = " The model needs numbers here."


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


def _values(table: Table, chunk: Chunk, k: int, tally: Tally) -> Floats | pd.Series:
    """A category goes to the model as it is spelled, so that the model alone says what it means."""
    column = tally.column
    if column.levels is None and not column.dated:
        tally.add(numbers := table.numbers(chunk, k, needed=False, remedy=NEEDS_NUMBERS))
        return numbers
    if column.dated:
        values = table.dates(chunk, k, column=column)
        tally.overturned |= table.date_reader(k, column).overturned
    else:
        values = table.text(chunk, k).dictionary_encode().to_pandas()
    tally.add(column.read(values))
    return values


def _plain_numbers(text: pa.Array) -> pa.Array:
    """In a column of numbers, 12.50 is 12.5 and NA is a gap. In a column of codes they are not."""
    tidy = cells.tidy(text)
    fractions = pc.if_else(matches(tidy, r"^[-+]?\d*\.\d+([eE][-+]?\d+)?$"), tidy, None)
    return pc.coalesce(fractions.cast(pa.float64()).cast(pa.string()), tidy).fill_null("")


def passed_through(table: Table, chunk: Chunk, output: str) -> list[Any]:
    """The input's columns for `write_table`."""
    ending = format_of(output)
    if ending == "xlsx":
        require_fit(table.least_rows, len(table.names))
    if ending in ("xlsx", "parquet") and table.kind != "text":
        return list(map(Typed, chunk.columns if chunk.stored is None else chunk.stored.tolist()))
    columns = [
        with_points(column) if table.has_decimal_commas(chunk, k) else column
        for k, column in enumerate(chunk.columns)
    ]
    if ending in ("xlsx", "parquet"):
        return [_plain_numbers(c) if k in table.numeric else c for k, c in enumerate(columns)]
    return columns


class ModelInputs:
    """One for a whole command, which may read several tables."""

    def __init__(self, model: CostSpaceClassifier) -> None:
        self.model = model
        self._tallies = [Tally(column) for column in model.columns_]
        names = list(getattr(model, "feature_names_in_", []))
        numeric = [k for k, c in enumerate(model.columns_) if c.levels is None and not c.dated]
        #: The columns to look for.
        self.wanted = Wanted(names, [names[k] if names else k for k in numeric])
        self._table: Table | None = None
        self._places: list[int] = []

    def read(self, table: Table, chunk: Chunk) -> pd.DataFrame:
        """What the model's methods take as X."""
        if table is not self._table:
            self._table = table
            self._places = _places(self.model, table)
            columns = zip(self._places, self.model.columns_, strict=True)
            table.usually_commas = {k for k, column in columns if column.decimal_comma}
        pairs = zip(self._places, self._tallies, strict=True)
        X = pd.DataFrame({each.column.name: _values(table, chunk, k, each) for k, each in pairs})
        # Names would be a surprise to a model that was fitted with none.
        return X if self.wanted else X.set_axis(range(X.shape[1]), axis=1)

    def warnings(self) -> list[str]:
        """After the last chunk: how the rows were unlike those of training, once a column."""
        said = (
            f"Warning: {grave}" if (grave := tally.warning()) else tally.remark()
            for tally in self._tallies
        )
        return [line for line in said if line]
