"""From a table with categories and missing values to a matrix of numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular import series
from wauc_fast.tabular.crowds import Crowds, Landmarks
from wauc_fast.tabular.sentinels import sentinels_of
from wauc_fast.tabular.series import MISSING
from wauc_fast.text import words
from wauc_fast.text.dates import DateReader

#: A category keeps at most MAX_LEVELS of its commonest levels. The matrix is dense, so in a long
#: table the categories share LEVEL_CELLS cells, though each may always keep MIN_LEVELS.
MAX_LEVELS = 1000
MIN_LEVELS = 100
LEVEL_CELLS = 2**28


class UnlikeTrainingWarning(UserWarning):
    """A column is far more often blank or unknown than in training, or far outside its range.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", UnlikeTrainingWarning)  # scoring such rows now raises
    """


def other_order(name: str) -> str:
    return (
        f"Column {name!r} has a date whose day and month are not in the order of training, so "
        "all its dates are read in the other order. Check them."
    )


@dataclass(frozen=True, eq=False)
class WrittenForms:
    """How a file wrote each column of dates or numbers, for `fit_columns`.

    A reader sets it as the name of its frame's `columns`. Unlike `attrs`, that outlives
    `pd.DataFrame(frame)`.
    """

    by_name: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Column:
    """How one column is read, and the terms that it becomes. A model file stores every field."""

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
    #: The range of the numbers in training, less the few most extreme; None if it is not known.
    low: float | None = None
    high: float | None = None
    #: The share of training's rows that were missing, and of the others that had a rare level.
    blank_share: float = 0.0
    rare_share: float = 0.0
    #: The commonest level, where that is known; or the sentinel that most rows have, if any.
    commonest: str | None = None
    #: Numbers that stand for an answer. Each has a term of its own, and counts as the median.
    sentinels: tuple[float, ...] = ()
    #: Whether training had numbers beyond the range by more than its width.
    long_tailed: bool = False

    UNKNOWN: ClassVar[int] = -1

    @classmethod
    def of_numbers(
        cls, name: str, numbers: Floats, crowds: Crowds, *, dated: bool, **form: Any
    ) -> Self:
        """`form` is the column's entry in `WrittenForms`."""
        blank = np.isnan(numbers)
        if not crowds.is_crowd(~blank):
            return cls(name, dated=dated, blank_share=float(blank.mean()), **form)
        marks = Landmarks(numbers, crowds)
        middle = np.median(numbers[~blank])
        # Where most rows have zero, as of capital gains, zero is an amount.
        sentinels = tuple(each for each in sentinels_of(marks) if not each == middle == 0)
        ordinary = ~blank & ~np.isin(numbers, sentinels)
        if sentinels and crowds.is_crowd(ordinary):
            numbers = np.where(ordinary, numbers, np.nan)
            marks = Landmarks(numbers, crowds)
        else:
            sentinels = ()
        overhang = max(marks.low - marks.values[0], marks.values[-1] - marks.high)
        return cls(
            name,
            median=marks.near(np.array([np.nanmedian(numbers)])).item(),
            flags_missing=crowds.is_crowd(blank),
            dated=dated,
            low=marks.low,
            high=marks.high,
            blank_share=float(blank.mean()),
            commonest=f"{middle:.0f}" if middle in sentinels else None,
            sentinels=sentinels,
            long_tailed=bool(overhang > marks.high - marks.low),
            **form,
        )

    @classmethod
    def of_levels(cls, name: str, values: pd.Series, crowds: Crowds, most: int) -> Self:
        """A level is kept if a crowd has it, and it is among the `most` commonest."""
        codes, spellings = series.as_levels(values, name)
        merged, names = pd.factorize(pd.Index(spellings), sort=True)  # 1 and "1" are spelled alike
        codes = merged[codes]
        counts = pd.Series(np.bincount(codes, minlength=len(names)), names)
        levels = counts[crowds.among(codes, len(names)) & (counts > 1)].nlargest(most).index
        filled = counts.drop(MISSING)
        return cls(
            name,
            sorted(levels),
            codes=words.are_codes(spellings),
            blank_share=float(counts[MISSING] / len(values)),
            rare_share=float(filled.drop(levels, errors="ignore").sum() / max(filled.sum(), 1)),
            commonest=next(iter(levels), None),
        )

    @property
    def outputs(self) -> list[str]:
        """The names of its terms."""
        if self.levels is not None:
            return [f"{self.name}={level}" for level in self.levels]
        flags = [f"{sentinel:.0f}" for sentinel in self.sentinels]
        if self.flags_missing:
            flags.append(MISSING)
        return [self.name, *(f"{self.name}={flag}" for flag in flags)]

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
        text = series.as_text(values)
        reader = self.date_reader()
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
            codes, names = series.as_levels(
                values, self.name, not {"0", "1"}.isdisjoint(self._exact)
            )
            return np.array([self._place(name) for name in names])[codes]
        values = series.with_plain_times(values)
        if self.dated != (values.dtype.kind == "M") and values.notna().any():
            if not self.dated:
                raise ValueError(f"Column {self.name!r} must hold numbers, as it did in fit.")
            values = self._dates(values)
        return series.as_numbers(values, self.name, self.decimal_comma)

    def write(self, values: pd.Series, out: np.ndarray) -> None:
        """Numbers go in less their median, so that float32 keeps their detail."""
        read = self.read(values)
        if self.levels is not None:
            out[:] = read[:, None] == np.arange(out.shape[1])
            return
        no_number = np.isnan(read)
        if self.flags_missing:
            out[:, -1] = no_number
        elif self.commonest is not None:  # that code is the median of the whole column
            read = np.where(no_number, float(self.commonest), read)
        for k, sentinel in enumerate(self.sentinels, 1):
            out[:, k] = read == sentinel
            no_number |= read == sentinel
        out[:, 0] = np.where(no_number, 0, read - self.median)


def by_position(table: pd.DataFrame) -> pd.DataFrame:
    """Errors number the rows from 0."""
    plain = table.copy(deep=False)
    plain.index = pd.RangeIndex(len(table))
    return plain


def fit_columns(
    table: pd.DataFrame, rows: np.ndarray, people: np.ndarray | None = None
) -> list[Column]:
    """Fitted on `rows`, but every row is checked. `people` is the group of each row of `table`."""
    forms = table.columns.name.by_name if isinstance(table.columns.name, WrittenForms) else {}
    crowds = Crowds(len(rows), None if people is None else people[rows])
    columns = []
    for name, given in by_position(table).items():
        values = series.with_plain_times(given)
        if series.is_numeric(values):
            numbers = series.as_numbers(values, str(name))[rows]
            dated = values.dtype.kind == "M"
            form = forms.get(name, {})
            columns.append(Column.of_numbers(str(name), numbers, crowds, dated=dated, **form))
        else:
            columns.append(Column.of_levels(str(name), values.iloc[rows], crowds, MAX_LEVELS))
    wide = [k for k, column in enumerate(columns) if len(column.outputs) > MIN_LEVELS]
    for k in wide:
        most = max(MIN_LEVELS, LEVEL_CELLS // len(rows) // len(wide))
        if len(columns[k].outputs) > most:
            columns[k] = Column.of_levels(columns[k].name, table.iloc[rows, k], crowds, most)
    return columns


def term_edges(columns: Sequence[Column]) -> np.ndarray:
    """Where each column's terms start in the matrix, and where the last one's end."""
    return np.cumsum([0, *(len(column.outputs) for column in columns)])


def encode(
    columns: list[Column], table: pd.DataFrame, rows: np.ndarray, dtype: DTypeLike = np.float64
) -> np.ndarray:
    edges = term_edges(columns)
    matrix = np.empty((len(rows), edges[-1]), dtype)
    table = by_position(table)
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
        if column.levels is not None:
            row += [level == column.commonest for level in column.levels]
            continue
        blank = column.flags_missing and column.blank_share > 0.5
        row.append(False)
        row += [not blank and f"{each:.0f}" == column.commonest for each in column.sentinels]
        if column.flags_missing:
            row.append(blank)
    return np.array(row, np.float64)


def offsets(columns: list[Column]) -> Floats:
    """What `encode` took off each of its outputs."""
    return np.array([0 if k else c.median for c in columns for k in range(len(c.outputs))], float)
