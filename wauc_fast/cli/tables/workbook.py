"""One sheet of a workbook. openpyxl streams xlsx, and calamine reads .xls whole."""

import html
import io
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import IO, Any, NamedTuple

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.chunks import Chunk, Opened, Records, checked_layout
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.source import Source, require_modest

#: How a workbook writes the characters that XML cannot hold, and the underscore before such a code.
ESCAPED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.I)
STRICT = re.compile(rb"purl\.oclc\.org/ooxml/(\w+)/")
UNSAVED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>'
)
HIDDEN_ROW = re.compile(rb'<row (?=[^>]*\bhidden="(?:1|true)")[^>]*\br="(\d+)"')
HIDDEN_COLUMNS = re.compile(
    rb'<col (?=[^>]*\bhidden="(?:1|true)")(?=[^>]*\bmin="(\d+)")[^>]*\bmax="(\d+)"'
)


class Unsaved(str):
    """A formula that no spreadsheet has worked out. It is refused only if its column is read."""


class Markup(NamedTuple):
    """What openpyxl's stream of values does not show. Rows count from 1, and columns from 0."""

    #: By row, and then by column. openpyxl gives these as empty cells.
    unsaved: dict[int, dict[int, Unsaved]]
    hidden_rows: set[int]
    hidden_columns: set[int]


class Sheet(NamedTuple):
    title: str
    visible: bool
    values: Callable[[], Iterator[list[Any]]]
    markup: Callable[[], Markup] = lambda: Markup({}, set(), set())


def _markup(sheet: Any) -> Markup:
    from openpyxl.utils import column_index_from_string

    found = Markup({}, set(), set())
    with sheet._get_source() as xml:
        tail = b""  # a tag may lie across two blocks
        while block := xml.read(2**22):
            text = tail + block
            tail = block[-(2**16) :]
            if b"<f" in text:
                for letters, row, formula in UNSAVED.findall(text):
                    k = column_index_from_string(letters.decode()) - 1
                    cell = Unsaved(f"={html.unescape(formula.decode())}")
                    found.unsaved.setdefault(int(row), {})[k] = cell
            if b'hidden="1"' in text or b'hidden="true"' in text:
                found.hidden_rows.update(map(int, HIDDEN_ROW.findall(text)))
                for first, last in HIDDEN_COLUMNS.findall(text):
                    found.hidden_columns.update(range(limits.COLUMNS)[int(first) - 1 : int(last)])
    return found


def _xlsx_sheet(sheet: Any) -> Sheet:
    markup = cache(partial(_markup, sheet))

    def values() -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # the size that a file declares is often wrong
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            formulas = markup().unsaved.get(number, {})
            yield [formulas.get(k) or _decoded(value) for k, value in enumerate(row)]

    return Sheet(sheet.title, sheet.sheet_state == "visible", values, markup)


def _xlsx_sheets(stream: IO[bytes]) -> list[Sheet]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    return list(map(_xlsx_sheet, book.worksheets))


def _decoded(value: object) -> object:
    if isinstance(value, str) and "_x" in value:
        return ESCAPED.sub(lambda code: chr(int(code[1], 16)), value)
    return value


def _from_strict(stream: IO[bytes], copy: IO[bytes]) -> IO[bytes]:
    """Strict OOXML differs in its namespaces. Calamine reads it, but loses its error cells."""
    with zipfile.ZipFile(stream) as strict, zipfile.ZipFile(copy, "w") as usual:
        for name in strict.namelist():
            with strict.open(name) as part, usual.open(name, "w", force_zip64=True) as out:
                out.write(STRICT.sub(rb"schemas.openxmlformats.org/\1/2006/", part.read(2**20)))
                shutil.copyfileobj(part, out)
    return copy


def _xls_sheets(stream: IO[bytes], name: str) -> list[Sheet]:
    import python_calamine as calamine

    stream.seek(0)
    try:
        book = calamine.load_workbook(stream)
    except calamine.CalamineError as error:
        raise BadInput(
            f"{name} has a password, or is a damaged xlsx or old .xls workbook ({error})."
        ) from None

    def plain(value: object) -> object:
        if type(value) is float and value.is_integer() and abs(value) < 2**53:
            return int(value)
        return None if value == "" else value

    def values(title: str) -> Iterator[list[Any]]:
        rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
        return (list(map(plain, row)) for row in rows)

    return [
        Sheet(s.name, s.visible == calamine.SheetVisibleEnum.Visible, partial(values, s.name))
        for s in book.sheets_metadata
        if s.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def _sheets(source: Source) -> list[Sheet]:
    stream = source.seekable()
    name = source.name
    if source.kind == "xls":
        return _xls_sheets(stream, name)
    with zipfile.ZipFile(stream) as archive:
        if not any(entry.startswith("xl/") for entry in archive.namelist()):
            raise BadInput(
                f"{name} is a ZIP file but no xlsx workbook. Unpack it, or save as xlsx."
            )
        unpacked = sum(entry.file_size for entry in archive.infolist())
        strict = False
        with suppress(KeyError), archive.open("xl/workbook.xml") as xml:
            strict = b"purl.oclc.org/ooxml/spreadsheetml" in xml.read(2**12)
    require_modest(name, unpacked, stream.seek(0, io.SEEK_END))
    if unpacked > limits.WHOLE_BYTES:
        raise BadInput(f"{name} unpacks to more than the limit of {limits.WHOLE_BYTES:,} bytes.")
    return _xlsx_sheets(_from_strict(stream, source.scratch()) if strict else stream)


def _first_rows(sheet: Sheet) -> layout.SampledRows:
    head = islice(sheet.values(), layout.SAMPLED_ROWS)
    rows = [["" if value is None else str(value) for value in row] for row in head]
    width = max((k + 1 for row in rows for k, cell in enumerate(row) if cell), default=0)
    return [row[:width] + [""] * (width - len(row)) for row in rows]


def _chosen(name: str, sheets: list[Sheet], wanted: list[str], asked: str | None) -> Sheet:
    if asked is not None:
        found = [s for s in sheets if layout.name_key(s.title) == layout.name_key(asked)]
    else:
        heads = {sheet: _first_rows(sheet) for sheet in sheets if sheet.visible}
        merit = {s: max(layout.hits(rows, wanted)) for s, rows in heads.items() if any(rows)}
        found = [sheet for sheet in merit if merit[sheet] == max(merit.values())] or sheets[:1]
    if len(found) != 1:
        titles = some([quoted(sheet.title) for sheet in sheets])
        raise BadInput(f"{name} has the sheets {titles}. Choose one with --sheet.")
    if len(sheets) > 1:
        notice(f"{name}: reading the sheet {quoted(found[0].title)}.")
    return found[0]


def _warn_of_hidden(name: str, rows: list[int], columns: list[str]) -> None:
    """A filter that was left on looks the same as rows that were meant to go, so all are read."""
    if rows:
        notice(
            f"Warning: {name}: {len(rows):,} hidden or filtered row(s) are read like the others: "
            f"{some(list(map(str, rows)), 5)}. To leave them out, copy the rest to a new sheet."
        )
    if columns:
        notice(f"{name}: hidden columns are read like the others: {some(columns)}.")


def open_workbook(source: Source, wanted: list[str], options: ReadOptions) -> Opened:
    sheet = _chosen(source.name, _sheets(source), wanted, options.sheet)
    found = checked_layout(source.name, _first_rows(sheet), wanted, options)

    def chunks() -> Iterator[Chunk]:
        records = Records(source.name, found, sheet=True)
        markup = sheet.markup()
        hidden: list[int] = []
        for chunk in records.from_values(sheet.values()):
            hidden += sorted(markup.hidden_rows.intersection(chunk.rows.tolist()))
            yield chunk
        records.finish()
        names = [name for k, name in enumerate(found.names) if name and k in markup.hidden_columns]
        _warn_of_hidden(source.name, hidden, list(map(quoted, names)))

    return Opened(found, chunks())
