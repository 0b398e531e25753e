"""What every format is read into: a layout, and a stream of batches of rows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.messages import BadInput, notice
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.cells import PADDING
from wauc_fast.cli.tables.options import ReadOptions

BATCH_CELLS = 2**18


class Batch(NamedTuple):
    #: Each row's number, as a spreadsheet would show it.
    rows: np.ndarray
    columns: list[pa.Array]
    #: A workbook's cells as it stores them, with one row for each column.
    stored: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Batch":
        if kept.all():
            return self
        stored = None if self.stored is None else self.stored[:, kept]
        return Batch(self.rows[kept], [column.filter(kept) for column in self.columns], stored)

    @classmethod
    def joined(cls, batches: list["Batch"]) -> "Batch":
        rows, columns, stored = zip(*batches, strict=True)
        whole = [pa.concat_arrays(each) for each in zip(*columns, strict=True)]
        return cls(np.concatenate(rows), whole, None if stored[0] is None else np.hstack(stored))


class Opened(NamedTuple):
    layout: layout.Layout
    batches: Iterator[Batch]
    separator: str | None = None


def checked_layout(
    name: str, rows: layout.Rows, wanted: list[str], options: ReadOptions
) -> layout.Layout:
    if max(map(len, rows), default=0) > limits.COLUMNS:
        raise BadInput(f"{name} has more than the limit of {limits.COLUMNS:,} columns.")
    if (found := layout.layout_of(rows, wanted, options.skip, options.header)) is None:
        raise BadInput(f"{name} is empty, or its first {layout.SAMPLED_ROWS} rows are.")
    return found


class Records:
    """Rows of text into batches. It counts every row, and leaves out the empty ones."""

    def __init__(self, name: str, found: layout.Layout, sheet: bool) -> None:
        self.name, self.width, self.row, self.empty = name, len(found.names), found.skipped, 0
        named = [k + 1 for k, each in enumerate(found.names) if each]
        self.sheet = sheet
        self.least = 0 if sheet else max(named, default=self.width)

    def _left_out(self, count: int) -> None:
        self.empty += count
        if self.empty > limits.EMPTY_ROWS:
            raise BadInput(
                f"{self.name} has more than the limit of {limits.EMPTY_ROWS:,} empty rows."
            )

    def from_columns(self, columns: list[pa.Array]) -> Iterator[Batch]:
        rows = self.row + 1 + np.arange(len(columns[0]))
        self.row, empty = int(rows[-1]), np.ones(len(rows), bool)
        for column in columns:
            if empty.any():
                empty &= np.asarray(pc.binary_length(pc.utf8_trim(column, PADDING))) == 0
        self._left_out(int(empty.sum()))
        if not empty.all():
            yield Batch(rows, columns).where(~empty)

    def _batch(self, held: dict[int, list[str]]) -> Batch:
        rows, columns = np.array(list(held)), list(zip(*held.values(), strict=True))
        text = [pa.array(each, pa.string()) for each in columns]
        if not (self.sheet and columns):
            return Batch(rows, text)
        stored = [[getattr(cell, "value", None) for cell in each] for each in columns]
        return Batch(rows, text, np.array(stored, object))

    def from_rows(self, records: Iterable[list[str]]) -> Iterator[Batch]:
        held: dict[int, list[str]] = {}
        for cells in chain(records, [None]):
            if held and (cells is None or len(held) * self.width > BATCH_CELLS):
                yield self._batch(held)
                held = {}
            if cells is None:
                return
            self.row += 1
            if not "".join(cells).strip(PADDING):
                self._left_out(1)
            elif len(cells) < self.least or "".join(cells[self.width :]).strip():
                raise BadInput(
                    f"{self.name}, row {self.row}, column {min(len(cells), self.width) + 1}: the "
                    f"row has {len(cells)} cells, but the table has {self.width} columns. Mend or "
                    "delete the row; if the table is misread, use --sep or --skip."
                )
            else:
                held[self.row] = cells[: self.width] + [""] * (self.width - len(cells))

    def finish(self) -> None:
        if self.empty:
            notice(f"{self.name}: empty rows left out: {self.empty:,}.")
