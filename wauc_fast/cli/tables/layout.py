"""Where a table starts and what its columns are called, judged from its first rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from wauc_fast.text.words import MISSING

SampledRows = list[list[str]]
#: In the order that settles a tie, since a comma may also be a decimal mark.
SEPARATORS = "\t;|,"
SAMPLED_ROWS = 300
TITLE_ROWS = 50
NUMBER_LIKE = re.compile(
    r"""['"]?[-+(\u2212]?[$€£]? ?[.,]?\d[\d.,' \xa0]*(e[-+]?\d+)? ?[%€)]?['"]?""", re.I
)
PLAIN_DECIMAL = re.compile(r"-?\d+\.\d+")


class Layout(NamedTuple):
    #: Each column's name as written; "" if it has none.
    names: list[str]
    #: How many rows come before the data, and how many of those are titles.
    skipped: int
    titles: int
    has_header: bool


def name_key(name: str) -> str:
    """Names match whatever their case, quotes, spaces and underscores."""
    return re.sub(
        r"""[\s_'"\ufeff\u200b]+|(?<=\w)-""", "", unicodedata.normalize("NFKC", name)
    ).casefold()


def hits(rows: SampledRows, wanted: list[str]) -> list[int]:
    """How many of the names that the user asked for are in each row. Numbers are not names."""
    keys = {name_key(name) for name in wanted if not is_number(name)}
    longest = 10 * max(map(len, wanted), default=0) + 100

    def count(row: list[str]) -> int:
        cells = (c for c in row if len(c) < longest and not PLAIN_DECIMAL.fullmatch(c))
        return len(keys.intersection(map(name_key, cells)))

    return list(map(count, rows))


def _usual_width(rows: SampledRows) -> tuple[int, int]:
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def separator_of(
    text: str, given: str | None, wanted: list[str], first_rows: Callable[[str, str], SampledRows]
) -> tuple[str, SampledRows]:
    """The separator, and the first rows as it splits them."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', text, re.I)
    if known := given or (declared and declared[1]):
        return known, first_rows(text, known)

    def tried(separator: str) -> tuple[tuple[int, int], str, SampledRows]:
        rows = first_rows(text, separator)
        width, count = _usual_width(rows)
        found = hits(rows[:TITLE_ROWS], wanted)
        # One column, perhaps with decimal commas.
        alone = len(rows[found.index(max(found))]) == max(found) == 1
        return (max(found), count * (width > 1 and not alone)), separator, rows

    # Separators that do not occur all give the same one column, so the first stands for them.
    absent = [separator for separator in SEPARATORS if separator not in text]
    best = max((tried(s) for s in SEPARATORS if s not in absent[1:]), key=lambda each: each[0])
    if not any(best[0]) and (spaced := tried(" "))[0][0]:
        best = spaced
    return best[1:]


def is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(NUMBER_LIKE.fullmatch(cell.strip()))


def _is_title(row: list[str], width: int) -> bool:
    filled = [cell for cell in row if cell.strip()]
    if not filled or row[0].lower().startswith("sep="):
        return True
    few = len(filled) * 2 < width or len(row) == 1 < width
    return few and (len(row) < width - 1 or not any(map(is_number, filled)))


def _is_header(first: list[str], below: SampledRows) -> bool:
    if len(first) > 2 and first[1:] in (
        [str(k + s) for k in range(len(first) - 1)] for s in (0, 1)
    ):
        return first[0] in ("", "0")  # as pandas writes columns that have no names
    repeated = False
    for k, cell in enumerate(first):
        column = [row[k] for row in below if k < len(row) and row[k].strip().lower() not in MISSING]
        if cell.strip().lower() not in MISSING and not is_number(cell):
            if sum(map(is_number, column)) * 2 > len(column):
                return True
            repeated |= cell in column
    return not repeated and not any(is_number(c) or c.strip().lower() in MISSING for c in first)


def layout_of(
    rows: SampledRows, wanted: list[str], skip: int | None, header: bool | None
) -> Layout | None:
    """None if there is no row at all."""
    width = _usual_width(rows[skip:])[0]
    filled = [k for k in range(skip or 0, len(rows)) if any(cell.strip() for cell in rows[k])]
    if not filled:
        return None
    start = filled[0]
    if skip is None:
        start = next((k for k in filled if not _is_title(rows[k], width)), start)
        early = filled[:TITLE_ROWS]
        found = dict(zip(early, hits([rows[k] for k in early], wanted), strict=True))
        named = max(early, key=lambda k: (found[k], k >= start))
        start = named if header is not False and found[named] else start
    names = [cell.strip() for cell in rows[start]]
    below = rows[start + 1 :]
    if header is None:
        header = any(hits([names], wanted)) or _is_header(names, below)
    titles = sum(k < start and not rows[k][0].lower().startswith("sep=") for k in filled)
    if not header:
        return Layout([""] * width, start, titles, False)
    full = [row for row in below if len(row) == width]
    if (
        width == len(names) + 1
        and len({row[0] for row in full if row[-1].strip()}) == len(full) > 1
    ):
        names.insert(0, "")  # R leaves its row names out of the header
    return Layout(names, start + 1, titles, True)
