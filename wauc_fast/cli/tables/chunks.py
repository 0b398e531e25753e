"""What every format is read into: a layout, and a stream of chunks of rows."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.messages import BadInput, notice
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.text.words import PADDING

#: Each column of each chunk has a fixed cost, so even a wide table's chunk has CHUNK_ROWS.
CHUNK_CELLS = 2**18
CHUNK_ROWS = 1024
#: Work that takes longer than this many seconds shows its progress.
PATIENCE = 1.0


class Chunk(NamedTuple):
    #: Each row's number, as a spreadsheet would show it.
    rows: np.ndarray
    columns: list[pa.Array]
    #: A workbook's cells as it stores them, with one row for each column.
    stored: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Chunk":
        if kept.all():
            return self
        stored = None if self.stored is None else self.stored[:, kept]
        mask = pa.array(kept)
        return Chunk(self.rows[kept], [column.filter(mask) for column in self.columns], stored)

    @classmethod
    def joined(cls, chunks: list["Chunk"]) -> "Chunk":
        rows, columns, stored = zip(*chunks, strict=True)
        whole = [pa.concat_arrays(each) for each in zip(*columns, strict=True)]
        return cls(np.concatenate(rows), whole, None if stored[0] is None else np.hstack(stored))


class Opened(NamedTuple):
    layout: layout.Layout
    chunks: Iterator[Chunk]
    separator: str | None = None
    #: How many rows the file says that it has.
    rows: int | None = None


def progress(
    items: Iterable[Any], doing: str, total: int | None, rows: Callable[[Any], int]
) -> Iterator[Any]:
    """The same items, with a count of their rows if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from tqdm import tqdm

    with tqdm(
        None, doing, total, leave=False, unit=" rows", unit_scale=True, delay=PATIENCE
    ) as bar:
        for item in items:
            yield item
            bar.update(rows(item))


def checked_layout(
    name: str, rows: layout.SampledRows, wanted: list[str], options: ReadOptions
) -> layout.Layout:
    if max(map(len, rows), default=0) > limits.COLUMNS:
        raise BadInput(f"{name} has more than the limit of {limits.COLUMNS:,} columns.")
    if (found := layout.layout_of(rows, wanted, options.skip, options.header)) is None:
        raise BadInput(f"{name} is empty, or its first {layout.SAMPLED_ROWS} rows are.")
    return found


def _text(values: list[Any]) -> str:
    return "".join(str(value) for value in values if value is not None)


def _sheet_chunk(rows: dict[int, list[Any]]) -> Chunk:
    stored = np.array(list(rows.values()), object).T
    text = [pa.array(["" if cell is None else str(cell) for cell in column]) for column in stored]
    return Chunk(np.array(list(rows)), text, stored)


def _filled(chunk: Chunk, columns: list[pa.Array], padding: str) -> np.ndarray:
    found = np.zeros(len(chunk.rows), bool)
    for column in columns:
        if found.all():
            break
        found |= np.asarray(pc.binary_length(pc.utf8_trim(column, padding))) > 0
    return found


class Records:
    """Rows into chunks of one width. It counts every row, and leaves out the empty ones."""

    def __init__(self, name: str, found: layout.Layout, *, sheet: bool) -> None:
        self.name = name
        self.width = len(found.names)
        self.skipped = found.skipped
        named = [k + 1 for k, each in enumerate(found.names) if each]
        self.least = 0 if sheet else max(named, default=self.width)
        self.row = self.empty = 0

    def _left_out(self, count: int) -> None:
        self.empty += count
        if self.empty > limits.EMPTY_ROWS:
            raise BadInput(
                f"{self.name} has more than the limit of {limits.EMPTY_ROWS:,} empty rows."
            )

    def _misfit(self, row: int, cells: int) -> BadInput:
        return BadInput(
            f"{self.name}, row {row}, column {min(cells, self.width) + 1}: the row has {cells} "
            f"cells, but the table has {self.width} columns. Mend or delete the row; if the table "
            "is misread, use --sep or --skip."
        )

    def from_parts(self, parts: list[Chunk]) -> Iterator[Chunk]:
        """The next rows, numbered from 1, which come grouped by their number of cells."""
        fitted = []
        misfits = []
        for part in parts:
            rows = part.rows + self.row
            cells = len(part.columns)
            filled = _filled(part, part.columns, PADDING)
            is_data = rows > self.skipped
            self._left_out(int((is_data & ~filled).sum()))
            if not (kept := is_data & filled).any():
                continue
            bad = kept & (
                _filled(part, part.columns[self.width :], " \t\xa0") | (cells < self.least)
            )
            misfits += [(int(row), cells) for row in rows[bad][:1]]
            part = Chunk(rows, part.columns[: self.width]).where(kept)
            blanks = [pa.repeat("", len(part.rows)) for _ in range(self.width - cells)]
            fitted.append(Chunk(part.rows, part.columns + blanks))
        if misfits:
            raise self._misfit(*min(misfits))
        self.row += sum(len(part.rows) for part in parts)
        if len(fitted) > 1:
            whole = Chunk.joined(fitted)
            order = np.argsort(whole.rows)
            fitted = [Chunk(whole.rows[order], [column.take(order) for column in whole.columns])]
        yield from fitted

    def from_values(self, sheet: Iterator[list[Any]]) -> Iterator[Chunk]:
        """All the rows of a workbook's sheet, as it stores their cells."""
        held: dict[int, list[Any]] = {}
        for row, values in enumerate(islice(sheet, self.skipped, None), self.skipped + 1):
            if len(held) * self.width > CHUNK_CELLS:
                yield _sheet_chunk(held)
                held = {}
            if not _text(values).strip(PADDING):
                self._left_out(1)
            elif _text(values[self.width :]).strip():
                raise self._misfit(row, len(values))
            else:
                held[row] = values[: self.width] + [None] * (self.width - len(values))
        if held:
            yield _sheet_chunk(held)

    def finish(self) -> None:
        if self.empty:
            notice(f"{self.name}: empty rows left out: {self.empty:,}.")
