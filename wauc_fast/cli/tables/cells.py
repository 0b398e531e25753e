"""The kinds of column, and a column's distinct spellings."""

import numpy as np
import pyarrow as pa

from wauc_fast.text.words import level_key as level_key
from wauc_fast.text.words import tidy as tidy

#: Where this share of the cells are numbers or dates, the others are more likely slips than text.
MOSTLY = 0.8


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_date(column: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def spelled(column: pa.Array) -> pa.Array:
    """As text. pandas keeps a Period in Parquet as a count of periods, which is not its meaning."""
    if getattr(column.type, "extension_name", "").startswith("pandas."):
        values = column.to_pandas()
        return pa.array(list(map(str, values)), pa.string(), mask=values.isna().to_numpy())
    return column.cast(pa.string())


def levels(column: pa.Array, *, worded: bool = False) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the spellings found, or -1 if it is missing."""
    coded = column.cast(pa.string()).dictionary_encode()
    found = tidy(coded.dictionary, worded=worded).to_pylist()
    places = [-1 if cell is None else k for k, cell in enumerate(found)]
    known = np.array([*places, -1], np.int32)  # the last is for the nulls
    return known[np.asarray(coded.indices.fill_null(-1))], [cell or "" for cell in found]
