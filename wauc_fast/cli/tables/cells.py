"""What a column's text means: missing values, numbers and categories."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.arrays import Floats

MISSING = {
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"),
    *(
        "?",
        "-",
        "--",
        ".",
        "\u2013",
        "\u2014",
        "#n/a",
        "#na",
        "#nv",
        "#div/0!",
        "#value!",
        "#num!",
        "#ref!",
    ),
}
PADDING = " \t\r\n\xa0\u202f\u200b\ufeff'\""
#: With one mark and three digits after it, a number may be a thousand times what it seems.
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}(e-2)?$"
REWRITES = (
    (r'^="(.*)"?$', r"\1"),
    (r"^[$€£¥]\s*-$|^-\s*[$€£¥]$", "0"),  # the zero of Excel's accounting format
    (r"[\x{2212}\x{2013}]", "-"),
    (r"^([-+(]?)[$€£¥]\s*|[\s\x{a0}]?[$€£¥]$", r"\1"),
    (r"^(\d[\d.,]*)-$", r"-\1"),
    (r"^\((.*\d.*)\)$", r"-\1"),
    (r"(\d)[ '\x{a0}\x{202f}\x{2019}](\d{3})\b", r"\1_\2"),
    (r"(_\d{3})[ '\x{a0}\x{202f}\x{2019}](\d{3})\b", r"\1_\2"),
    (r"[\s\x{a0}\x{202f}]?%$", "e-2"),  # exact, where a division would round
)


def _pattern(mark: str) -> str:
    group = "[_,]" if mark == "." else "[_.]"
    whole = rf"([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def tidy(column: pa.Array) -> pa.Array:
    """Text without its padding, and null where it spells a missing value."""
    text = pc.utf8_trim(column.cast(pa.string()), PADDING)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)


def numerals(text: pa.Array) -> pa.Array:
    """Without currency signs, per cent signs and the like; decimal marks are still as written."""
    if pc.any(pc.match_substring_regex(text, r"[^-+.,\deE]|-$")).as_py():
        for pattern, replacement in REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def mark_of(text: pa.Array) -> str | None:
    """The decimal mark that more of these numerals can only be read with."""
    point, comma = (matches(text, _pattern(mark)) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if not points + commas else "." if points >= commas else ","


def as_numbers(text: pa.Array, mark: str) -> Floats:
    """NaN where a numeral is missing or is none."""
    valid = pc.if_else(pa.array(matches(text, _pattern(mark))), text, None)
    plain = pc.replace_substring_regex(valid, "[_,]" if mark == "." else "[_.]", "")
    return np.array(pc.replace_substring(plain, ",", ".").cast(pa.float64()))


def with_points(column: pa.Array) -> pa.Array:
    """Its numbers rewritten from decimal commas to points, and all else as it is."""
    swapped = pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
    return pc.if_else(matches(numerals(tidy(column)), _pattern(",")), swapped, column)


def is_date(column: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def level_key(cell: str) -> str:
    """Spellings that are one category: "Yes" and " yes", or "1", "1.0" and "1,00"."""
    key = " ".join(unicodedata.normalize("NFC", cell).strip(PADDING).split()).casefold()
    return whole[1] if (whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]0+(?:e\+?0+)?)?", key)) else key


def levels(column: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the spellings found, or -1 if it is missing."""
    coded = column.cast(pa.string()).dictionary_encode()
    found = tidy(coded.dictionary).to_pylist()
    known = np.array(
        [*(k if cell is not None else -1 for k, cell in enumerate(found)), -1], np.int32
    )
    return known[np.asarray(coded.indices.fill_null(-1))], [cell or "" for cell in found]
