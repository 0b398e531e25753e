"""CSV and TSV: by Arrow where a block is regular, and row by row where it is not."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.batches import Batch, Opened, Records, checked_layout
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.source import Source

BLOCK_CHARACTERS = 2**21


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


def open_text(source: Source, wanted: list[str], options: ReadOptions) -> Opened:
    csv.field_size_limit(limits.LINE_CHARACTERS + BLOCK_CHARACTERS)
    stream, name = source.text(options.encoding), source.name
    head = (stream.read(BLOCK_CHARACTERS) + _line(stream, name)).lstrip("\ufeff")
    separator = options.sep or layout.separator_of(head, wanted)
    found = checked_layout(name, layout.first_rows(head, separator), wanted, options)
    records, rest = Records(name, found, False), io.StringIO(head, newline="")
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
