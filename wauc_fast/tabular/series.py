"""A data frame's column as numbers or as levels, whatever its dtype."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from wauc_fast.common.arrays import Floats
from wauc_fast.text import numbers as written
from wauc_fast.text import words

MISSING = "(missing)"
#: Training is in float32, and needs room for products.
LARGEST = 1e30


def with_plain_times(values: pd.Series) -> pd.Series:
    """Python's, Arrow's and periodic dates as NumPy's."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    arrow_times = isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "mM"
    if values.dtype == object or arrow_times:
        objects = values.astype(object)
        if (kind := types.infer_dtype(objects.dropna())) in ("date", "datetime", "timedelta"):
            objects = objects.where(objects.notna(), None)
            return (
                pd.to_timedelta(objects)
                if kind == "timedelta"
                else pd.to_datetime(objects, utc=True)
            )
    return values


def is_numeric(values: pd.Series) -> bool:
    if values.dtype == object:
        kinds = "floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"
        return types.infer_dtype(values.dropna()) in kinds
    return types.is_numeric_dtype(values) or values.dtype.kind in "mM"


def as_text(values: pd.Series) -> pa.Array:
    return words.tidy(pa.array(values.astype(object).where(values.notna(), "").map(str)))


def _spelled_numbers(values: pd.Series, name: str, usual_mark: str | None = None) -> Floats:
    """Text such as "5%" or "n/a", read as the commands read it."""
    text = as_text(values)
    numerals = written.numerals(text)
    mark = written.mark_of(numerals) or usual_mark
    numbers = written.as_numbers(numerals, mark or ".")
    numbers = np.where(np.isnan(numbers), written.truths(text), numbers)
    if mark is None:
        numbers[words.matches(numerals, written.EITHER_WAY) & words.matches(text, ",")] = np.nan
    if (bad := np.isnan(numbers) & np.asarray(text.is_valid())).any():
        raise ValueError(
            f"Column {name!r} must hold numbers, as it did in fit, but {values[bad].iloc[0]!r} in "
            f"row {values.index[bad][0]} is no number, or could be two."
        )
    return numbers


def as_numbers(values: pd.Series, name: str, decimal_comma: bool = False) -> Floats:
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s", tz=values.dt.tz)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name!r} is complex.")
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        numbers = np.asarray(values.to_numpy(), np.float64)
    elif decimal_comma and types.infer_dtype(values.dropna().astype(object)) == "string":
        numbers = _spelled_numbers(values, name, ",")
    else:
        try:
            numbers = pd.to_numeric(values).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            numbers = _spelled_numbers(values, name)
    if (wild := np.abs(numbers) > LARGEST).any():
        raise ValueError(
            f"Column {name!r} has {numbers[wild][0]:g} in row {values.index[wild][0]}. A number "
            f"must lie within {LARGEST:g} of zero, with no infinity. Use NaN for a missing value."
        )
    return np.asarray(numbers)


def as_levels(values: pd.Series, name: str, numbered: bool = True) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of names. 1 and 1.0 are one, and if `numbered` so is True."""
    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string or a number, but column {name!r} "
            f"holds something else ({error})."
        ) from None
    names = [
        str(int(v))
        if isinstance(v, float | np.floating | int | np.bool)
        and float(v).is_integer()
        and (numbered or not isinstance(v, bool | np.bool))
        else str(v)
        for v in found
    ]
    return codes % (len(names) + 1), [*names, MISSING]
