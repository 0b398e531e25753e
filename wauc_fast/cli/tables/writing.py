"""Writing batches as CSV, TSV, Parquet or xlsx, so that a spreadsheet takes text as text."""

import csv
import gzip
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from types import SimpleNamespace
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.messages import BadInput, notice
from wauc_fast.cli.tables import cells, limits
from wauc_fast.files import atomic_write

#: A column is an Arrow array; or for a workbook, a list of values that keep their types.
Batches = Iterable[list[Any]]
FORMULA, SIGNED_NUMBER = (
    r"^\s*[=+\-@]\s*\S|^[\t\r]",
    r"^\s*[-+][$€£]?[\d.,' ]+([eE][-+]?\d+)?\s?[%€]?\s*$|^\s*--\s*$",
)
#: A spreadsheet stores these as numbers without changing how they read.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})|-?(0|[1-9]\d*)\.\d+(e[-+]?\d+)?")
STORED_KINDS = int, float, Decimal, date, time, timedelta


def _as_text(column: pa.Array) -> pa.Array:
    try:
        if pa.types.is_duration(column.type):
            raise pa.ArrowNotImplementedError  # Arrow would write a count of ticks
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:  # lists, records and bytes, from Parquet
        return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])


def _write_text(stream: IO[bytes], names: list[str], batches: Batches, separator: str) -> None:
    guarded = 0
    for columns in chain([[pa.array([name]) for name in names]], batches):
        safe, lines = [], list[str]()
        for column in map(_as_text, columns):
            if (risky := cells.matches(column, FORMULA)).any():
                risky = risky & ~cells.matches(column, SIGNED_NUMBER)
                column = pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
            guarded += int(risky.sum())
            safe.append(column.to_pylist())
        # Ending lines with \r\n makes the writer quote both characters.
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
        writer.writerows(zip(*safe, strict=True))
        stream.write("".join(line[:-2] + "\n" for line in lines).encode())
    stream.flush()
    if guarded:
        notice(
            f"Cells given a leading ' so that no spreadsheet runs them as formulas: {guarded:,}."
        )


def _write_parquet(stream: IO[bytes], names: list[str], batches: Batches) -> None:
    import pyarrow.parquet

    tables = (pa.table(columns, names) for columns in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _values(column: Any) -> list[Any]:
    """Text from a CSV file has no types, so what is plainly a number becomes one."""
    if not isinstance(column, pa.Array):
        return list(column)
    if not cells.is_text(column):
        return list(column.to_pylist())
    return [float(c) if c and PLAIN_NUMBER.fullmatch(c) else c for c in column.to_pylist()]


def _write_workbook(stream: IO[bytes], names: list[str], batches: Batches) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(value: Any, row: int, k: int) -> Any:
        text = "" if value is None else str(value)
        if (
            row > limits.SHEET_ROWS
            or k > limits.SHEET_COLUMNS
            or len(text) > limits.SHEET_CELL
            or ILLEGAL_CHARACTERS_RE.search(text)
        ):
            raise BadInput(
                f"Row {row} and column {k} of the output do not fit a sheet. Write CSV or Parquet."
            )
        if isinstance(value, STORED_KINDS) and not getattr(value, "tzinfo", None):
            return value
        made = WriteOnlyCell(sheet, text or None)
        made.data_type = "s"
        return made

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    lists = (zip(*map(_values, columns), strict=True) for columns in batches)
    try:
        for row, texts in enumerate(chain([names], chain.from_iterable(lists)), 1):
            sheet.append([cell(text, row, k) for k, text in enumerate(texts, 1)])
    except BaseException:
        sheet.close()  # or its half-written XML complains when it is collected
        raise
    book.save(stream)


def format_of(path: str) -> str:
    return path.lower().removesuffix(".gz").rpartition(".")[2]


def write_table(path: str, names: list[str], batches: Batches) -> None:
    """In the format that the path's ending names; "-" is CSV on standard output."""
    ending = format_of(path)
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == "-" else stack.enter_context(atomic_write(path))
        if path.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        if ending == "parquet":
            _write_parquet(stream, names, batches)
        elif ending == "xlsx":
            _write_workbook(stream, names, batches)
        else:
            _write_text(stream, names, batches, "\t" if ending == "tsv" else ",")
