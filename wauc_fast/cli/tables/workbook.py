"""One sheet of an xlsx workbook."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.batches import Batch, Opened, Records, checked_layout
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.source import Source, require_modest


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


def open_workbook(source: Source, wanted: list[str], options: ReadOptions) -> Opened:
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
    found = checked_layout(name, _first_rows(sheet), wanted, options)

    def batches() -> Iterator[Batch]:
        records = Records(name, found, True)
        yield from records.from_rows(islice(_sheet_rows(sheet), found.skipped, None))
        records.finish()

    return Opened(found, batches())
