"""From a table with categories and missing values to a matrix of numbers."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from wauc_fast.common.arrays import Floats
from wauc_fast.text import numbers as written
from wauc_fast.text import words
from wauc_fast.text.dates import DateReader

#: A category gets a column for at most this many of its commonest levels. The rest get none.
MAX_LEVELS = 100
MISSING = "(missing)"
#: Training is in float32, and needs room for products.
LARGEST = 1e30


class UnlikeTrainingWarning(UserWarning):
    """A column is all blank, has no known level, or lies far outside its range in training."""


def other_order(name: str) -> str:
    return (
        f"Column {name!r} has a date whose day and month are not in the order of training, so "
        "all its dates are read in the other order. Check them."
    )


@dataclass(frozen=True, eq=False)
class WrittenForms:
    """How a file wrote each column of dates or numbers, for `Column.fit`.

    A reader sets it as the name of its frame's `columns`. Unlike `attrs`, that outlives
    `pd.DataFrame(frame)`.
    """

    by_name: dict[str, dict[str, Any]]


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


def _text(values: pd.Series) -> pa.Array:
    return words.tidy(pa.array(values.astype(object).where(values.notna(), "").map(str)))


def _spelled_numbers(values: pd.Series, name: str, usual_mark: str | None = None) -> Floats:
    """Text such as "5%" or "n/a", read as the commands read it."""
    text = _text(values)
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


def _numbers(values: pd.Series, name: str, decimal_comma: bool = False) -> Floats:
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


def _levels(values: pd.Series, name: str, numbered: bool = True) -> tuple[np.ndarray, list[str]]:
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
    #: How training's file wrote those dates, where it showed or the user said.
    day_first: bool | None = None
    date_format: str | None = None
    #: Whether training's file wrote these numbers with decimal commas, so that 2.500 is 2500.
    decimal_comma: bool = False
    #: Whether 250 and 250.0 are two levels.
    codes: bool = False
    #: The range of the numbers in training; None if it is not known.
    low: float | None = None
    high: float | None = None
    #: The share of training's rows that were missing, and of the others that had a rare level.
    blank_share: float = 0.0
    rare_share: float = 0.0
    #: The level of most rows, where that is known.
    commonest: str | None = None

    UNKNOWN: ClassVar[int] = -1

    @classmethod
    def fit(cls, name: str, values: pd.Series, rows: np.ndarray, **form: Any) -> Self:
        if _is_numeric(values := _with_plain_times(values)):
            numbers = _numbers(values, name)[rows]
            known = numbers[~np.isnan(numbers)]
            if not len(known):
                return cls(name, None, 0.0, True, values.dtype.kind == "M", blank_share=1.0)
            return cls(
                name,
                median=float(np.median(known)),
                flags_missing=len(known) < len(numbers),
                dated=values.dtype.kind == "M",
                low=float(known.min()),
                high=float(known.max()),
                blank_share=1 - len(known) / len(numbers),
                **form,
            )
        codes, names = _levels(values.iloc[rows], name)
        counts = pd.Series(np.bincount(codes, minlength=len(names)), names).groupby(level=0).sum()
        levels, filled = counts[counts > 1].nlargest(MAX_LEVELS).index, counts.drop(MISSING)
        return cls(
            name,
            sorted(levels),
            codes=words.are_codes(names),
            blank_share=float(counts[MISSING] / len(rows)),
            rare_share=float(filled.drop(levels, errors="ignore").sum() / max(filled.sum(), 1)),
            commonest=next(iter(levels), None),
        )

    @property
    def outputs(self) -> list[str]:
        if self.levels is None:
            return [self.name, *[f"{self.name}={MISSING}"] * self.flags_missing]
        return [f"{self.name}={level}" for level in self.levels]

    @cached_property
    def blank_place(self) -> int:
        """A missing value's place among the levels, or a place that matches none of them."""
        return self._exact.get(MISSING, self.UNKNOWN - 1)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: k for k, level in enumerate(self.levels or [])}

    @cached_property
    def _folded(self) -> dict[str, int]:
        known = {self._key(level): k for level, k in self._exact.items()}
        return {word: known[n] for word, n in (("true", "1"), ("false", "0")) if n in known} | known

    def _key(self, spelling: str) -> str:
        return words.code_key(spelling) if self.codes else words.level_key(spelling)

    def _place(self, spelling: str) -> int:
        """A level comes before a missing value, since a level may be called "None"."""
        if (found := self._exact.get(spelling, self._folded.get(self._key(spelling)))) is not None:
            return found
        blank = spelling == MISSING or words.is_missing(spelling)
        return self.blank_place if blank else self.UNKNOWN

    def date_reader(self, date_format: str | None = None) -> DateReader:
        return DateReader(date_format, self.date_format, self.day_first)

    def _dates(self, values: pd.Series) -> pd.Series:
        text, reader = _text(values), self.date_reader()
        dates = reader.read(text).set_axis(values.index)
        if reader.overturned:
            warnings.warn(other_order(self.name), UnlikeTrainingWarning, stacklevel=2)
        if (bad := dates.isna().to_numpy() & np.asarray(text.is_valid())).any():
            raise ValueError(
                f"Column {self.name!r} must hold dates, as it did in fit, but "
                f"{values[bad].iloc[0]!r} in row {values.index[bad][0]} is no date, or could be "
                "two. Convert it with pandas.to_datetime."
            )
        return dates

    def read(self, values: pd.Series) -> np.ndarray:
        """Each row's number, or NaN; for a category, its place among the levels."""
        if self.levels is not None:
            codes, names = _levels(values, self.name, not {"0", "1"}.isdisjoint(self._exact))
            return np.array([self._place(name) for name in names])[codes]
        values = _with_plain_times(values)
        if self.dated != (values.dtype.kind == "M") and values.notna().any():
            if not self.dated:
                raise ValueError(f"Column {self.name!r} must hold numbers, as it did in fit.")
            values = self._dates(values)
        return _numbers(values, self.name, self.decimal_comma)

    def write(self, values: pd.Series, out: np.ndarray) -> None:
        """Numbers go in less their median, so that float32 keeps their detail."""
        read = self.read(values)
        if self.levels is None:
            missing = np.isnan(read)
            out[:, 0] = np.where(missing, 0, read - self.median)
            out[:, 1:] = missing[:, None]
        else:
            out[:] = read[:, None] == np.arange(out.shape[1])


def by_position(table: pd.DataFrame) -> pd.DataFrame:
    """Errors number the rows from 0."""
    plain = table.copy(deep=False)
    plain.index = pd.RangeIndex(len(table))
    return plain


def fit_columns(table: pd.DataFrame, rows: np.ndarray) -> list[Column]:
    """Fitted on `rows`, but every row is checked."""
    forms = table.columns.name.by_name if isinstance(table.columns.name, WrittenForms) else {}
    return [
        Column.fit(str(name), values, rows, **forms.get(name, {}))
        for name, values in by_position(table).items()
    ]


def encode(
    columns: list[Column], table: pd.DataFrame, rows: np.ndarray, dtype: Any = np.float64
) -> np.ndarray:
    edges = np.cumsum([0, *(len(column.outputs) for column in columns)])
    matrix, table = np.empty((len(rows), edges[-1]), dtype), by_position(table)
    if len(rows) and (np.diff(rows) == 1).all():
        table = table.iloc[rows[0] : rows[-1] + 1]  # a view, where taking rows would copy them
    else:
        table = table.iloc[rows]
    for k, (column, (_, values)) in enumerate(zip(columns, table.items(), strict=True)):
        column.write(values, matrix[:, edges[k] : edges[k + 1]])
    return matrix


def typical_row(columns: list[Column]) -> Floats:
    """Encoded: each category at its commonest level, and each number missing or at its median."""
    row: list[bool] = []
    for column in columns:
        if column.levels is None:
            row += [False, *[column.blank_share > 0.5] * column.flags_missing]
        else:
            row += [level == column.commonest for level in column.levels]
    return np.array(row, np.float64)


def offsets(columns: list[Column]) -> Floats:
    """What `encode` took off each of its outputs."""
    return np.array([c.median * (k == 0) for c in columns for k in range(len(c.outputs))])
