"""Writing a workbook in which every cell reads back as it was, and none is a formula."""

import math
import re
import zipfile
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables import limits

#: What XML cannot hold or would change, and an underscore that would be taken for such a code.
UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}(?![0-9A-Za-z]))")
#: A spreadsheet keeps 15 digits, and dates from this year on.
EXACT = 10**15
FIRST_YEAR = 1900


def require_fit(rows: int, columns: int) -> None:
    if rows >= limits.SHEET_ROWS or columns > limits.SHEET_COLUMNS:
        raise BadInput(
            f"The output does not fit a sheet, which has a limit of {limits.SHEET_ROWS - 1:,} rows "
            f"under its header and {limits.SHEET_COLUMNS:,} columns. Write CSV or Parquet."
        )


def _numeral(value: Any) -> str | None:
    """None unless a spreadsheet's number holds it exactly. openpyxl would drop a 17th digit."""
    if type(value) is int:
        return str(value) if abs(value) < EXACT else None
    if type(value) is float:
        return repr(value) if math.isfinite(value) else None
    if isinstance(value, Decimal) and abs(value) < EXACT and Decimal(repr(float(value))) == value:
        return repr(float(value))
    return None


def _is_sheet_time(value: Any) -> bool:
    return (
        isinstance(value, date | time | timedelta)
        and getattr(value, "tzinfo", None) is None
        and getattr(value, "year", FIRST_YEAR) >= FIRST_YEAR
        and getattr(value, "microsecond", 0) % 1000 == getattr(value, "nanosecond", 0) == 0
    )


def write_workbook(stream: IO[bytes], rows: Iterable[Iterable[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.writer.excel import ExcelWriter

    def cell(value: Any, row: int, k: int) -> object:
        if value is None or value == "" or value != value:
            return None
        if isinstance(value, bool) or _is_sheet_time(value):
            return value
        numeral = _numeral(value)
        text = numeral or UNWRITABLE.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value))
        if len(text) > limits.SHEET_CELL:
            raise BadInput(
                f"Row {row} and column {k} of the output do not fit a sheet. Write CSV or Parquet."
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type = "n" if numeral else "s"
        return made

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    try:
        for row, values in enumerate(rows, 1):
            sheet.append([cell(value, row, k) for k, value in enumerate(values, 1)])
    finally:
        sheet.close()  # or its half-written XML complains when it is collected
    # `book.save` would leave its archive open when the disk is full.
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).write_data()
