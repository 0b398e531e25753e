"""CSV, workbooks and Parquet, each as a layout and a stream of batches."""

import csv
import io
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.cells import PADDING
from wauc_fast.cli.tables.source import Source, require_modest

BLOCK_CHARACTERS, BATCH_CELLS = 2**21, 2**18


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


def _layout(name: str, rows: layout.Rows, wanted: list[str], options: Namespace) -> layout.Layout:
    if max(map(len, rows), default=0) > limits.COLUMNS:
        raise BadInput(f"{name} has more than the limit of {limits.COLUMNS:,} columns.")
    if (found := layout.layout_of(rows, wanted, options.skip, options.header)) is None:
        raise BadInput(f"{name} is empty, or its first {layout.SAMPLED_ROWS} rows are.")
    return found


class _Records:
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

    def from_rows(self, records: Iterable[list[str]]) -> Iterator[Batch]:
        held: dict[int, list[str]] = {}
        for cells in chain(records, [None]):
            if held and (cells is None or len(held) * self.width > BATCH_CELLS):
                columns = list(zip(*held.values(), strict=True))
                stored = (
                    [[getattr(c, "value", None) for c in each] for each in columns]
                    if self.sheet
                    else None
                )
                text = [pa.array(each, pa.string()) for each in columns]
                yield Batch(
                    np.array(list(held)), text, np.array(stored, object) if stored else None
                )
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


def _line(stream: IO[str], name: str) -> str:
    if len(line := stream.readline(limits.LINE_CHARACTERS)) == limits.LINE_CHARACTERS:
        raise BadInput(
            f"{name} has a line over the limit of {limits.LINE_CHARACTERS:,} characters."
        )
    return line


def _regular(block: str, separator: str, width: int) -> list[pa.Array] | None:
    """The block's columns if Arrow can read it: every quote closed, and every row whole."""
    if block.count('"') % 2 or max(block.count("\n"), block.count("\r")) * width > 2 * len(block):
        return None
    names, data = [str(k) for k in range(width)], block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def open_text(source: Source, wanted: list[str], options: Namespace) -> Opened:
    csv.field_size_limit(limits.LINE_CHARACTERS + BLOCK_CHARACTERS)
    stream, name = source.text(options.encoding), source.name
    head = (stream.read(BLOCK_CHARACTERS) + _line(stream, name)).lstrip("\ufeff")
    separator = options.sep or layout.separator_of(head, wanted)
    found = _layout(name, layout.first_rows(head, separator), wanted, options)
    records, rest = _Records(name, found, False), io.StringIO(head, newline="")
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    list(islice(csv.reader(rest, **dialect), found.skipped))

    def irregular(block: str) -> Iterator[list[str]]:
        """A quoted cell may run on past the block's end."""
        lines = io.StringIO(block, newline="")
        reader = csv.reader(
            chain(lines, iter(lambda: _line(stream, name), "")), strict=True, **dialect
        )
        try:
            while lines.tell() < len(block):
                yield next(reader)
        except csv.Error as error:
            raise BadInput(
                f"{name}, row {records.row + 1}: a quote is not closed where it should be "
                f"({error})."
            ) from None

    def batches() -> Iterator[Batch]:
        later = iter(lambda: stream.read(BLOCK_CHARACTERS) + _line(stream, name), "")
        for block in filter(None, chain([rest.read()], later)):
            block = block.removesuffix("\x1a")  # the end-of-file mark of DOS
            columns = None if separator == " " else _regular(block, separator, records.width)
            yield from (
                records.from_columns(columns) if columns else records.from_rows(irregular(block))
            )
        records.finish()

    return Opened(found, batches(), separator)


class _Cell(str):
    """A cell's text, which remembers its value."""

    value: Any


def _cell_text(value: Any) -> str:
    text = _Cell("" if value is None else value)
    text.value = value
    return text


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a file declares is often wrong
    return ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))


def _first_rows(sheet: Any) -> layout.Rows:
    rows = list(islice(_sheet_rows(sheet), layout.SAMPLED_ROWS))
    width = max((k + 1 for row in rows for k, cell in enumerate(row) if cell), default=0)
    return [row[:width] + [""] * (width - len(row)) for row in rows]


def _sheet(name: str, book: Any, wanted: list[str], asked: str | None) -> Any:
    sheets = book.worksheets
    if asked is not None:
        found = [
            sheet for sheet in sheets if layout.name_key(sheet.title) == layout.name_key(asked)
        ]
    else:
        heads = {s: _first_rows(s) for s in sheets if s.sheet_state == "visible"}
        merit = {
            s: max(layout.hits(r, wanted) for r in rows) for s, rows in heads.items() if any(rows)
        }
        found = [sheet for sheet in merit if merit[sheet] == max(merit.values())] or sheets[:1]
    if len(found) != 1:
        titles = some([quoted(sheet.title) for sheet in sheets])
        raise BadInput(f"{name} has the sheets {titles}. Choose one with --sheet.")
    if len(sheets) > 1:
        notice(f"{name}: reading the sheet {quoted(found[0].title)}.")
    return found[0]


def open_workbook(source: Source, wanted: list[str], options: Namespace) -> Opened:
    import openpyxl

    stream, name = source.seekable(), source.name
    with zipfile.ZipFile(stream) as archive:
        if not any(entry.startswith("xl/") for entry in archive.namelist()):
            raise BadInput(
                f"{name} is a ZIP file but no xlsx workbook. Unpack it, or save as xlsx."
            )
        unpacked = sum(entry.file_size for entry in archive.infolist())
    require_modest(name, unpacked, stream.seek(0, io.SEEK_END))
    if unpacked > limits.WHOLE_BYTES:
        raise BadInput(f"{name} unpacks to more than the limit of {limits.WHOLE_BYTES:,} bytes.")
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    sheet = _sheet(name, book, wanted, options.sheet)
    found = _layout(name, _first_rows(sheet), wanted, options)

    def batches() -> Iterator[Batch]:
        records = _Records(name, found, True)
        yield from records.from_rows(islice(_sheet_rows(sheet), found.skipped, None))
        records.finish()

    return Opened(found, batches())


def open_parquet(source: Source, wanted: list[str], options: Namespace) -> Opened:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(source.seekable(), buffer_size=2**16, pre_buffer=False)
    names = file.schema_arrow.names
    if len(names) > limits.COLUMNS:
        raise BadInput(f"{source.name} has more than the limit of {limits.COLUMNS:,} columns.")

    def batches() -> Iterator[Batch]:
        row = 1
        for batch in file.iter_batches(max(256, BATCH_CELLS // len(names)), use_threads=False):
            plain = [
                c.dictionary_decode() if hasattr(c, "dictionary") else c for c in batch.columns
            ]
            yield Batch(row + np.arange(len(batch)), plain)
            row += len(batch)

    return Opened(layout.Layout(names, 0, 0, True), batches())


OPENERS = {"text": open_text, "xlsx": open_workbook, "parquet": open_parquet}
