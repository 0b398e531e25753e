"""Telling a cell of several lines from the rows between two stray quotes. Both are valid CSV."""

import re

import numpy as np
import pyarrow.compute as pc

from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.layout import is_number
from wauc_fast.text.words import is_missing, matches


def _is_like(line: list[str], row: list[str], width: int) -> bool:
    """Whether the line has a row's width, and numbers where this row has them."""
    if len(line) < width or any(cell.strip() for cell in line[width:]):
        return False
    pairs = zip(line, row, strict=False)
    facing = [cell for cell, own in pairs if is_number(own)]
    filled = [cell for cell in facing if not is_missing(cell)]
    return not facing or (bool(filled) and all(map(is_number, filled)))


def _holds_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether most of its lines would be rows, had the quotes around them been plain text."""
    # The separators in a cell of one line are properly quoted.
    cells = [cell if re.search("[\r\n]", cell) else cell.replace(separator, "_") for cell in row]
    lines = [line for line in re.split("[\r\n]", separator.join(cells)) if line.strip()]
    split_at = None if separator == " " else separator
    alike = sum(_is_like(line.split(split_at), row, width) for line in lines)
    return alike >= 2 and 2 * alike > len(lines)


def first_swallowing(part: Chunk, separator: str, width: int) -> int | None:
    """The first row with a cell that has swallowed other rows, in a table of `width` columns."""
    suspect = np.zeros(len(part.rows), bool)
    for column in part.columns:
        separators = np.asarray(pc.count_substring(column, separator))
        suspect |= matches(column, r"[\r\n]") & (separators >= width - 1)
    suspects = part.where(suspect)
    rows = zip(*(column.to_pylist() for column in suspects.columns), strict=True)
    for number, row in zip(suspects.rows.tolist(), rows, strict=True):
        if _holds_rows(list(row), separator, width):
            return int(number)
    return None
