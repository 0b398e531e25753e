"""Numbers as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.common.arrays import Floats
from wauc_fast.text.words import matches, tidy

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


def numerals(text: pa.Array) -> pa.Array:
    """Without currency signs, per cent signs and the like; decimal marks are still as written."""
    if pc.any(pc.match_substring_regex(text, r"[^-+.,\deE]|-$")).as_py():
        for pattern, replacement in REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def mark_of(text: pa.Array) -> str | None:
    """The decimal mark that more of these numerals can only be read with."""
    point, comma = (matches(text, _pattern(mark)) for mark in ".,")
    points = (point & ~comma).sum()
    commas = (comma & ~point).sum()
    if not points and not commas:
        return None
    return "." if points >= commas else ","


def as_numbers(text: pa.Array, mark: str) -> Floats:
    """NaN where a numeral is missing or is none."""
    valid = pc.if_else(pa.array(matches(text, _pattern(mark))), text, None)
    plain = pc.replace_substring_regex(valid, "[_,]" if mark == "." else "[_.]", "")
    return np.array(pc.replace_substring(plain, ",", ".").cast(pa.float64()))


def with_points(column: pa.Array) -> pa.Array:
    """Its numbers rewritten from decimal commas to points, and all else as it is."""
    swapped = pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
    return pc.if_else(matches(numerals(tidy(column)), _pattern(",")), swapped, column)


def truths(text: pa.Array) -> Floats:
    """1 for true or yes, 0 for false or no, and otherwise NaN."""
    words = [matches(text, f"(?i)^({word})$") for word in ("true|yes", "false|no")]
    return np.select(words, [1, 0], np.nan)
