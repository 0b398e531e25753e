"""Noticing that the rows being scored are not like those of training."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wauc_fast.tabular.encoding import Column, UnlikeTrainingWarning, by_position, other_order

#: Far outside is this many widths of the training range beyond it, or this many times below it.
FAR = 10
#: A long tail puts the odd row far outside. This share of the rows is no longer a tail.
MANY = 0.01
#: All rows blank, or all unknown, is remarked on if rows like training's do so less often.
CHANCE = 1e-3


@dataclass
class Tally:
    """One column's odd rows, over any number of batches."""

    column: Column
    rows: int = 0
    blank: int = 0
    unknown: int = 0
    far: int = 0
    tiny: int = 0
    overturned: bool = False

    def add(self, read: np.ndarray) -> None:
        """`read` is what `Column.read` returned."""
        column, self.rows = self.column, self.rows + len(read)
        if column.levels is not None:
            self.blank += int(np.count_nonzero(read == column.blank_place))
            self.unknown += int(np.count_nonzero(read == column.UNKNOWN))
            return
        self.blank += int(np.count_nonzero(np.isnan(read)))
        low, high = column.low, column.high
        if low is not None and high is not None and low < high:
            margin = FAR * (high - low)
            self.far += int(np.count_nonzero((read < low - margin) | (read > high + margin)))
            if low * FAR**2 > high:  # the range keeps clear of zero, as with 3 to 22 per cent
                self.tiny += int(np.count_nonzero((read > 0) & (read < low / FAR)))

    def _outside(self, rows: int) -> str:
        column = self.column
        low, high = (
            np.datetime64(int(end or 0), "s").astype("M8[D]") if column.dated else f"{end:g}"
            for end in (column.low, column.high)
        )
        return (
            f"Column {column.name!r} is far outside its training range, {low} to {high}, in "
            f"{rows:,} of {self.rows:,} row(s). Check its unit."
        )

    def warning(self) -> str | None:
        """What suggests that the column as a whole has changed."""
        column, filled = self.column, self.rows - self.blank
        if not column.outputs or not self.rows:
            return None
        if self.overturned:
            return other_order(column.name)
        if not filled:
            if column.blank_share**self.rows < CHANCE:
                return f"Column {column.name!r} is blank in every row, unlike in training."
        elif self.unknown == filled and column.rare_share**filled < CHANCE:
            known = ", ".join(map(repr, (column.levels or [])[:5]))
            return (
                f"Column {column.name!r} has no level known from training, such as {known}, so it "
                "counts for nothing. Check its coding."
            )
        elif self.far >= MANY * filled:
            return self._outside(self.far)
        elif self.tiny * 2 >= filled:
            return self._outside(self.tiny)
        return None

    def remark(self) -> str | None:
        """What is odd about some of its rows."""
        name = repr(self.column.name)
        if self.unknown:
            what = "has a new or rare category, which counts as none"
            return f"In {self.unknown:,} row(s), {name} {what}."
        said = [self._outside(self.far)] if self.far else []
        if self.blank and self.column.levels is None and not self.column.flags_missing:
            said.append(f"In {self.blank:,} row(s), {name} is missing, and counts as its median.")
        return " ".join(said) or None


def warn_of_unlike(columns: list[Column], table: pd.DataFrame) -> None:
    """One `UnlikeTrainingWarning` for each column that is not as it was in training."""
    for column, (_, values) in zip(columns, by_position(table).items(), strict=True):
        (tally := Tally(column)).add(column.read(values))
        if message := tally.warning():
            warnings.warn(message, UnlikeTrainingWarning, stacklevel=2)
