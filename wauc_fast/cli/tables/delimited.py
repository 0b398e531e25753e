"""CSV and TSV. Arrow is the only parser, and is given only rows whose quotes are in order."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.chunks import Chunk, Opened, Records, checked_layout
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.source import Source
from wauc_fast.cli.tables.stray_quotes import first_swallowing

#: Each column of each block has a fixed cost, so the blocks of a wide table are larger.
BLOCK_CHARACTERS = 2**21
BLOCK_COLUMNS = 64
LARGEST_BLOCK = 2**26
#: Over a twentieth of control characters is no text. Packed data have a twelfth.
CONTROL = r"[\x00-\x08\x0e-\x19]"
SNIFFED = 4096


def _block(stream: IO[str], name: str, size: int) -> str:
    limit = limits.LINE_CHARACTERS
    text = stream.read(size) + stream.readline(limit)
    start = 0
    while len(text) - start >= limit:
        start = 1 + max(text.rfind(end, start, start + limit) for end in "\r\n")
        if not start:
            raise BadInput(f"{name} has a line over the limit of {limit:,} characters.")
    return text


def _replaced(data: bytes, pattern: str, replacement: str) -> bytes:
    found = pc.replace_substring_regex(pa.array([data], pa.binary()), pattern, replacement)
    return bytes(found[0].as_py())


def _sound_rows(data: bytes, separator: str) -> tuple[bytes, bytes]:
    """The leading rows that close their quotes, with no spaces before a quote; and the rest.

    Arrow would let one stray quote close another, and swallow the rows between. So a quote that
    runs over lines must close at the end of its cell.
    """
    if b'"' not in data and separator != " ":
        return data, b""
    sep = rf"\x{ord(separator):02x}"
    quoted = '"(?:[^"]|"")*"' + ("" if separator == " " else " *")
    # Text after the closing quote, on the same line; or no opening quote.
    other = rf'(?:(?:"(?:[^"\r\n]|"")*"[^"\r\n{sep}]|[^ "\r\n{sep}])[^\r\n{sep}]*)?'
    cell = f" *(?:{quoted}|{other})"
    rest = _replaced(data, rf"\A(?:(?:{cell}{sep})*{cell}[\r\n])*", "")
    data = data[: len(data) - len(rest)]
    if separator == " ":
        data = _replaced(data, rf" *({quoted}|{other})([ \r\n])", r"\1\2")
    elif b' "' in data:
        data = _replaced(data, rf"(?: *({quoted})|( *{other}))([\r\n{sep}])", r"\1\2\3")
    return data, rest


def _parsed(data: bytes, separator: str, width: int) -> list[Chunk]:
    """The rows, numbered from 1, in one chunk for each number of cells. Most have `width`."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    def columns(data: bytes, width: int) -> list[pa.Array]:
        names = [str(k) for k in range(width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    # Arrow gives an empty line all its cells, so a block of them is not read at full width.
    if width > 8 and max(data.count(b"\n"), data.count(b"\r")) * width > 2 * len(data):
        width = 1
    usual = columns(data, width)
    found = []
    for cells, texts in list(others.items()):
        if cells > limits.COLUMNS:  # never a row of a table, so only its size is kept
            odd = [pa.repeat("?", len(texts))] * (limits.COLUMNS + 1)
        else:
            odd = columns("\n".join([*texts.values(), ""]).encode(), cells)
        found.append(Chunk(np.array(list(texts)), odd))
    count = len(usual[0]) + sum(len(each.rows) for each in found)
    aside = np.array([row for texts in others.values() for row in texts], int)
    return [Chunk(np.delete(np.arange(1, count + 1), aside - 1), usual), *found]


def _first_rows(head: str, separator: str) -> layout.SampledRows:
    """A tentative reading: the separator may be wrong, and the last row cut short."""
    lines = layout.SAMPLED_ROWS * (3 if '"' in head else 1)
    ends = [end.end() for end in islice(re.finditer(r"\r\n?|\n|$", head), lines)]
    data = b"".join(_sound_rows(head[: ends[-1]].encode() + b"\n", separator))
    rows: dict[int, list[str]] = {}
    for chunk in _parsed(data, separator, 1):
        cells = pa.concat_arrays(chunk.columns).to_pylist()
        count = len(chunk.rows)
        rows |= {row: cells[k::count] for k, row in enumerate(chunk.rows.tolist())}
    return [rows[row] for row in sorted(rows)[: layout.SAMPLED_ROWS]]


def _refuse_swallowed_rows(
    data: bytes, parts: list[Chunk], separator: str, records: Records
) -> None:
    if b'"' not in data:
        return
    if max(data.count(b"\n"), data.count(b"\r")) <= sum(len(part.rows) for part in parts):
        return  # no cell runs over lines
    found = (first_swallowing(part, separator, records.width) for part in parts)
    if rows := [row for row in found if row is not None]:
        raise BadInput(
            f"{records.name}, row {records.row + min(rows)}: a quoted cell holds lines that look "
            "like rows, which would be lost. Remove its stray quotes. If it really is one cell, "
            "save the table as xlsx or Parquet."
        )


def open_text(source: Source, wanted: list[str], options: ReadOptions) -> Opened:
    stream = source.text(options.encoding)
    name = source.name
    head = _block(stream, name, BLOCK_CHARACTERS).lstrip("\ufeff")
    start = head[:SNIFFED].replace(options.sep or ",", ",")
    if options.encoding is None and len(re.findall(CONTROL, start)) * 20 > len(start):
        raise BadInput(
            f"{name} is not text, a workbook or Parquet: it holds NUL bytes or other control "
            "codes. If it is packed by anything but gzip, unpack it. If it is text, give "
            "its --encoding."
        )
    separator, rows = layout.separator_of(head, options.sep, wanted, _first_rows)
    found = checked_layout(name, rows, wanted, options)
    records = Records(name, found, sheet=False)
    size = min(BLOCK_CHARACTERS * (1 + records.width // BLOCK_COLUMNS), LARGEST_BLOCK)

    def chunks() -> Iterator[Chunk]:
        first = head + _block(stream, name, size - BLOCK_CHARACTERS)
        rest = b""
        for block in chain([first], iter(lambda: _block(stream, name, size), "")):
            data = rest + block.removesuffix("\x1a").encode()  # the end-of-file mark of DOS
            if data and not data.endswith((b"\n", b"\r")):
                data += b"\n"
            data, rest = _sound_rows(data, separator)  # a quoted cell may end in the next block
            parts = _parsed(data, separator, records.width) if data else []
            _refuse_swallowed_rows(data, parts, separator, records)
            yield from records.from_parts(parts)
            if len(rest) > limits.LINE_CHARACTERS:
                raise BadInput(
                    f"{name}, row {records.row + 1}: a quoted cell runs past the limit of "
                    f"{limits.LINE_CHARACTERS:,} characters, or its quote is not closed."
                )
        if rest:
            raise BadInput(
                f"{name}, row {records.row + 1}: a quote is not closed where it should be, at the "
                "end of its cell. Close it, or remove it."
            )
        records.finish()

    return Opened(found, chunks(), separator)
