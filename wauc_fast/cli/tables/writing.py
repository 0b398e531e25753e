"""Writing chunks as CSV, TSV, Parquet or xlsx, so that a spreadsheet takes text as text."""

import gzip
import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.messages import BadInput, notice
from wauc_fast.cli.tables.chunks import progress
from wauc_fast.cli.tables.column_types import ColumnType, as_array, as_text
from wauc_fast.cli.tables.sheet_writing import require_fit, write_workbook
from wauc_fast.common.atomic import atomic_write, scratch_of
from wauc_fast.text.words import matches

#: A column is an Arrow array, or `Typed`.
Chunks = Iterable[list[Any]]
FORMATS = {"": "csv", ".txt": "csv", ".tab": "tsv"}
FORMATS |= {f".{name}": name for name in ("csv", "tsv", "parquet", "xlsx")}
FORMULA = r"^\s*[=+\-@]\s*\S|^[\t\r]"
SIGNED_NUMBER = r"^\s*[-+][$€£]?[\d.,' ]+([eE][-+]?\d+)?\s?[%€]?\s*$|^\s*--\s*$"
NUMERALS = b"0123456789.e-"


def _guarded(text: pa.Array, separator: str) -> tuple[pa.Array, int]:
    """Cells as CSV holds them, and how many were given a ' so as not to be formulas."""
    characters = bytes(text.buffers()[2] or b"")
    if not characters.translate(None, NUMERALS) and _are_numbers(text):  # spares the searches
        return text, 0
    if (risky := matches(text, FORMULA)).any():
        risky = risky & ~matches(text, SIGNED_NUMBER)
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    if (special := matches(text, f'["\r\n{separator}]')).any():
        doubled = pc.replace_substring(text, '"', '""')
        text = pc.if_else(special, pc.binary_join_element_wise('"', doubled, '"', ""), text)
    return text, int(risky.sum())


def _are_numbers(text: pa.Array) -> bool:
    """Only those with a leading minus could be formulas."""
    try:
        text.filter(pc.starts_with(text, "-")).cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _write_text(stream: IO[bytes], names: list[str], chunks: Chunks, separator: str) -> None:
    guarded = 0
    for columns in chain([[pa.array([name], pa.string()) for name in names]], chunks):
        safe = []
        for column in columns:
            text = as_text(as_array(column))
            text, count = _guarded(text.fill_null("") if text.null_count else text, separator)
            safe.append(text)
            guarded += count
        lines = pc.binary_join_element_wise(*safe, separator).cast(pa.binary()).to_pylist()
        stream.write(b"\n".join([*lines, b""]))
    stream.flush()
    if guarded:
        notice(
            f"Cells given a leading ' so that no spreadsheet runs them as formulas: {guarded:,}."
        )


def _write_typed(stream: IO[bytes], names: list[str], chunks: Chunks, ending: str) -> None:
    """The chunks wait on disk until each column's type is known, and the rows are known to fit."""
    types = [ColumnType() for _ in names]
    sizes: list[int] = []
    with tempfile.TemporaryFile() as waiting:
        for columns in chunks:
            sizes.append(len(as_array(columns[-1])))
            if ending == "xlsx":
                require_fit(sum(sizes), len(names))
            for kind, column in zip(types, columns, strict=True):
                kind.add(column)
            pickle.dump(columns, waiting)
        waiting.seek(0)
        again = (zip(types, pickle.load(waiting), strict=True) for _ in sizes)
        if ending == "xlsx":
            lists = (zip(*(kind.values(c) for kind, c in each), strict=True) for each in again)
            rows = progress(chain.from_iterable(lists), "Writing", sum(sizes), lambda _: 1)
            write_workbook(stream, chain([names], rows))
        else:
            tables = (pa.table([kind.array(c) for kind, c in each], names) for each in again)
            _write_parquet(stream, progress(tables, "Writing", sum(sizes), len))


def _write_parquet(stream: IO[bytes], tables: Iterator[pa.Table]) -> None:
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def format_of(path: str) -> str:
    """One of "csv", "tsv", "parquet" and "xlsx". A name with no ending, such as "-", is CSV."""
    if (ending := PurePath(path.lower().removesuffix(".gz")).suffix) not in FORMATS:
        raise BadInput(
            f"Cannot write {path}: the ending {ending} names no format that wauc writes. Use .csv, "
            ".tsv, .parquet or .xlsx, with or without .gz."
        )
    return FORMATS[ending]


def write_table(path: str, names: list[str], chunks: Chunks) -> None:
    """In the format that the path's ending names; "-" is CSV on standard output."""
    ending = format_of(path)
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == "-" else stack.enter_context(atomic_write(path))
        if ending == "xlsx" and str(getattr(stream, "name", "")).endswith(".partial"):
            # openpyxl keeps the sheet in a named temporary file, which an error would leave.
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = str(scratch_of(stream.name))
        if path.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        if ending == "xlsx" and isinstance(stream, gzip.GzipFile):  # ZIP seeks, and gzip cannot
            _write_typed(
                whole := stack.enter_context(tempfile.TemporaryFile()), names, chunks, ending
            )
            whole.seek(0)
            shutil.copyfileobj(whole, stream)
        elif ending in ("parquet", "xlsx"):
            _write_typed(stream, names, chunks, ending)
        else:
            _write_text(stream, names, chunks, "\t" if ending == "tsv" else ",")
