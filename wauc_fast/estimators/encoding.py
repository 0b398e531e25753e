"""From a table with categories and missing values to a matrix of numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from wauc_fast.arrays import Floats

#: A category gets a column for at most this many of its commonest levels. The rest get none.
MAX_LEVELS = 100
MISSING = "(missing)"
#: Training is in float32, and needs room for products.
LARGEST = 1e30


def _with_plain_times(values: pd.Series) -> pd.Series:
    """Python's, Arrow's and periodic dates as NumPy's."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if values.dtype == object or (
        isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "mM"
    ):
        objects = values.astype(object)
        if (kind := types.infer_dtype(objects.dropna())) in ("date", "datetime", "timedelta"):
            objects = objects.where(objects.notna(), None)
            return (
                pd.to_timedelta(objects)
                if kind == "timedelta"
                else pd.to_datetime(objects, utc=True)
            )
    return values


def _is_numeric(values: pd.Series) -> bool:
    if values.dtype == object:
        kinds = "floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"
        return types.infer_dtype(values.dropna()) in kinds
    return types.is_numeric_dtype(values) or values.dtype.kind in "mM"


def _numbers(values: pd.Series, name: str) -> Floats:
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s", tz=values.dt.tz)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name!r} is complex.")
    try:
        parsed = values.dt.total_seconds() if values.dtype.kind == "m" else pd.to_numeric(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers, as it did in fit: {error}") from None
    numbers = parsed.to_numpy(np.float64, na_value=np.nan)
    if (wild := np.abs(numbers) > LARGEST).any():
        raise ValueError(
            f"Column {name!r} has {numbers[wild][0]:g} in row {values.index[wild][0]}. A number "
            f"must lie within {LARGEST:g} of zero, with no infinity. Use NaN for a missing value."
        )
    return np.asarray(numbers)


def _levels(values: pd.Series, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of names. 1 and 1.0 are the same level."""
    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string or a number, but column {name!r} "
            f"holds something else ({error})."
        ) from None
    names = [
        str(int(v))
        if isinstance(v, float | np.floating | int | np.bool) and float(v).is_integer()
        else str(v)
        for v in found
    ]
    return codes % (len(names) + 1), [*names, MISSING]


@dataclass(frozen=True)
class Column:
    name: str
    #: The levels that have a column of their own; None for a number.
    levels: list[str] | None = None
    #: What stands in for a missing number, and whether a second column says that it did.
    median: float = 0.0
    flags_missing: bool = False
    #: Whether the numbers are dates, in seconds since 1970.
    dated: bool = False

    @classmethod
    def fit(cls, name: str, values: pd.Series, rows: np.ndarray) -> Self:
        if _is_numeric(values := _with_plain_times(values)):
            numbers = _numbers(values.reset_index(drop=True), name)[rows]
            known = numbers[~np.isnan(numbers)]
            return cls(
                name,
                None,
                float(np.median(known)) if len(known) else 0.0,
                len(known) < len(numbers),
                values.dtype.kind == "M",
            )
        codes, names = _levels(values.iloc[rows], name)
        counts = pd.Series(np.bincount(codes, minlength=len(names)), names).groupby(level=0).sum()
        return cls(name, sorted(counts[counts > 1].nlargest(MAX_LEVELS).index))

    @property
    def outputs(self) -> list[str]:
        if self.levels is None:
            return [self.name, *[f"{self.name}={MISSING}"] * self.flags_missing]
        return [f"{self.name}={level}" for level in self.levels]

    def write(self, values: pd.Series, out: np.ndarray) -> None:
        """Numbers go in less their median, so that float32 keeps their detail."""
        if self.levels is None:
            values = _with_plain_times(values)
            if self.dated != (values.dtype.kind == "M") and values.notna().any():
                kind = "dates" if self.dated else "numbers"
                raise ValueError(f"Column {self.name!r} must hold {kind}, as it did in fit.")
            numbers = _numbers(values, self.name)
            out[:, 0] = np.nan_to_num(numbers - self.median)
            out[:, 1:] = np.isnan(numbers)[:, None]
        else:
            codes, names = _levels(values, self.name)
            out[:] = pd.Index(self.levels).get_indexer(names)[codes, None] == np.arange(
                out.shape[1]
            )


def fit_columns(table: pd.DataFrame, rows: np.ndarray) -> list[Column]:
    """Fitted on `rows`, but every row is checked."""
    return [Column.fit(str(name), values, rows) for name, values in table.items()]


def encode(
    columns: list[Column], table: pd.DataFrame, rows: np.ndarray, dtype: Any = np.float64
) -> np.ndarray:
    edges = np.cumsum([0, *(len(column.outputs) for column in columns)])
    matrix = np.empty((len(rows), edges[-1]), dtype)
    for k, (column, (_, values)) in enumerate(zip(columns, table.items(), strict=True)):
        column.write(values.iloc[rows].set_axis(rows), matrix[:, edges[k] : edges[k + 1]])
    return matrix


def offsets(columns: list[Column]) -> Floats:
    """What `encode` took off each of its outputs."""
    return np.array([c.median * (k == 0) for c in columns for k in range(len(c.outputs))])
