"""The type that a column gets in Parquet or a workbook. Text becomes numbers only without loss."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.tables import cells
from wauc_fast.text.words import matches

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", re.A)
#: Ways of printing numbers: as integers; or as floats, with three as "3" or as "3.0".
STYLES = frozenset({"whole", "3", "3.0"})


class Typed(NamedTuple):
    """A column from Parquet or a workbook: its text is text, even where it looks like a number."""

    values: pa.Array | Sequence[Any]


def as_text(column: pa.Array) -> pa.Array:
    if not pa.types.is_duration(column.type):  # Arrow would write a count of ticks
        with suppress(pa.ArrowException):  # lists, records and bytes, from Parquet
            return cells.spelled(column)
    return pa.array(
        [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
    )


def as_array(column: Any) -> pa.Array:
    """A workbook's column of mixed kinds becomes text."""
    values = column.values if isinstance(column, Typed) else column
    if isinstance(values, pa.Array):
        return values
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _blank_as_null(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(text, ""), None, text)


def _styles(text: pa.Array) -> set[str]:
    """Those of `STYLES` that would give back exactly this text."""
    text = _blank_as_null(text).drop_null()
    found: set[str] = set()
    if not len(text):
        return set(STYLES)
    with suppress(pa.ArrowInvalid):
        if text.cast(pa.int64()).cast(pa.string()).equals(text):
            found.add("whole")
    with suppress(pa.ArrowInvalid):
        numbers = text.cast(pa.float64())
        odd = pc.not_equal(numbers.cast(pa.string()), text)
        if not pc.all(pc.is_finite(numbers)).as_py():
            return found
        spelled = text.filter(odd).to_pylist()  # Arrow and Python differ in exponents, and in .0
        if all(cell == repr(float(cell)) for cell in spelled):
            if not any(cell.endswith(".0") for cell in spelled):
                found.add("3")
            if not pc.any(pc.utf8_is_digit(pc.utf8_ltrim(text, "-"))).as_py():
                found.add("3.0")
    return found


class ColumnType:
    """Settled over all of a column's chunks, since its last row can make it text."""

    def __init__(self) -> None:
        self._type = pa.null()
        self._styles = set(STYLES)
        self._filled = False
        #: Whether it has a whole number that a float would round; and a fraction such as 12.50.
        self._huge = self._padded = False

    def add(self, column: Any) -> None:
        array = as_array(column)
        if isinstance(column, Typed) or not cells.is_text(array):
            self._styles = set()
        elif self._styles:
            self._styles &= _styles(array.cast(pa.string()))
            self._filled = self._filled or _blank_as_null(array).null_count < len(array)
        if pa.types.is_integer(array.type):
            self._huge |= any(abs(end or 0) > 2**53 for end in pc.min_max(array).as_py().values())
        elif cells.is_text(array) and not self._styles:
            self._padded = self._padded or bool(matches(array, r"^-?\d+\.\d*0$").any())
        if array.type != self._type:
            both = [pa.schema({"": kind}) for kind in (self._type, array.type)]
            try:
                self._type = pa.unify_schemas(both, promote_options="permissive").types[0]
            except pa.ArrowException:
                self._type = pa.string()
        if self._huge and pa.types.is_floating(self._type):
            self._type = pa.string()

    @property
    def _is_spelled_numbers(self) -> bool:
        return self._filled and bool(self._styles)

    def array(self, column: Any) -> pa.Array:
        array = as_array(column)
        if self._is_spelled_numbers:
            return _blank_as_null(array).cast("int64" if "whole" in self._styles else "float64")
        return as_text(array) if self._type == pa.string() else array.cast(self._type)

    def values(self, column: Any) -> Sequence[Any]:
        """A sheet's cells each have their own type, so a number among words is still one."""
        if isinstance(column, Typed):
            if not isinstance(kept := column.values, pa.Array):
                return kept
            if isinstance(kept, pa.ExtensionArray):
                kept = as_text(kept)
            try:
                return list(kept.to_pylist())
            except OverflowError:  # a date after the year 9999
                return list(as_text(kept).to_pylist())
        if self._padded:  # a sum over numbers and text would leave the text out in silence
            return list(column.to_pylist())
        if self._is_spelled_numbers and "whole" in self._styles:
            return list(self.array(column).to_pylist())
        return [self._number(cell) for cell in column.to_pylist()]

    def _number(self, cell: object) -> object:
        if not (isinstance(cell, str) and len(cell) < 30 and PLAIN_NUMBER.fullmatch(cell)):
            return cell
        if cell.lstrip("-").isdigit():
            return cell if cell == "-0" else int(cell)
        exact = repr(float(cell)) == cell and not cell.endswith(".0")
        return float(cell) if exact or self._is_spelled_numbers else cell
