"""Missing values, and the spellings that are one category."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = {
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"),
    *("?", "-", "--", ".", "\u2013", "\u2014"),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
    *("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"),
    *("#getting_data", "#error!"),
}
#: In a column of text these are answers, such as to "Any claims?", and not gaps.
ANSWERS = {"none", "nil"}
PADDING = " \t\r\n\xa0\u202f\u200b\ufeff'\""


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def tidy(column: pa.Array, *, worded: bool = False) -> pa.Array:
    """Text without its padding, and null where it spells a missing value."""
    text = pc.utf8_trim(column.cast(pa.string()), PADDING)
    return pc.if_else(
        pc.is_in(pc.utf8_lower(text), pa.array(MISSING - ANSWERS if worded else MISSING)),
        None,
        text,
    )


def is_missing(cell: str) -> bool:
    return cell.strip(PADDING).lower() in MISSING


def code_key(cell: str) -> str:
    """Spellings that differ only in case and spacing: "Yes" and " yes"."""
    return " ".join(unicodedata.normalize("NFC", cell).strip(PADDING).split()).casefold()


def level_key(cell: str) -> str:
    """As `code_key`, and "1", "1.0" and "1,00" are one as well."""
    key = code_key(cell)
    return whole[1] if (whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]0+(?:e\+?0+)?)?", key)) else key


def are_codes(spellings: Iterable[str]) -> bool:
    """A column that has both 250 and 250.0 holds codes, in which the zeros count."""
    keys = set(map(code_key, spellings))
    return len(set(map(level_key, keys))) < len(keys)
