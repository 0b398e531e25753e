"""Noticing that the rows being scored are not like those of training."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from wauc_fast.tabular.encoding import Column, UnlikeTrainingWarning, by_position, other_order

#: Far outside is this many widths of the training range beyond it, or this many times below it.
FAR = 10
#: A long tail puts the odd row far outside. This share of the rows is no longer a tail.
MANY = 0.01
#: A surge of odd rows is at least SURGE_ROWS, and their share is up by SURGE since training.
SURGE = 0.2
SURGE_ROWS = 10
#: Blank or unknown cells are warned of only if rows like training's have as many less often.
CHANCE = 1e-3


def _surged(odd: int, rows: int, usual_share: float) -> bool:
    """Whether all of the rows are odd, or far more of them than in training."""
    many = odd == rows or (odd >= SURGE_ROWS and odd / rows >= usual_share + SURGE)
    return bool(odd and many and bdtrc(odd - 1, rows, usual_share) < CHANCE)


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
        column = self.column
        self.rows += len(read)
        if column.levels is not None:
            self.blank += int(np.count_nonzero(read == column.blank_place))
            self.unknown += int(np.count_nonzero(read == column.UNKNOWN))
            return
        self.blank += int(np.count_nonzero(np.isnan(read)))
        if column.sentinels:
            read = read[~np.isin(read, column.sentinels)]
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
        column = self.column
        filled = self.rows - self.blank
        if not column.outputs or not self.rows:
            return None
        if self.overturned:
            return other_order(column.name)
        if _surged(self.blank, self.rows, column.blank_share):
            where = f"{self.blank:,} of {self.rows:,} rows" if filled else "every row"
            return (
                f"Column {column.name!r} is blank in {where}, against {column.blank_share:.0%} in "
                "training. Check its source."
            )
        if _surged(self.unknown, filled, column.rare_share):
            known = ", ".join(map(repr, (column.levels or [])[:5]))
            return (
                f"Column {column.name!r} has no level known from training, such as {known}, in "
                f"{self.unknown:,} of {self.rows:,} row(s), where it counts for nothing. Check its "
                "coding."
            )
        # The range leaves out a long tail, so there the odd row far outside is no news.
        too_many = max(SURGE_ROWS, SURGE * filled) if column.long_tailed else MANY * filled
        if self.far and self.far >= too_many:
            return self._outside(self.far)
        if self.tiny and self.tiny * 2 >= filled:
            return self._outside(self.tiny)
        return None

    def remark(self) -> str | None:
        """What is odd about some of its rows."""
        column = self.column
        said = []
        if self.unknown and column.outputs:
            what = "has a new or rare category, which counts as none"
            said.append(f"In {self.unknown:,} row(s), {column.name!r} {what}.")
        if self.far and not column.long_tailed:
            said.append(self._outside(self.far))
        if (
            self.blank
            and column.levels is None
            and column.blank_share < 1
            and not column.flags_missing
        ):
            what = "is missing, and counts as its median"
            said.append(f"In {self.blank:,} row(s), {column.name!r} {what}.")
        return " ".join(said) or None


def warn_of_unlike(columns: list[Column], table: pd.DataFrame) -> None:
    """One `UnlikeTrainingWarning` for each column that is not as it was in training."""
    for column, (_, values) in zip(columns, by_position(table).items(), strict=True):
        tally = Tally(column)
        tally.add(column.read(values))
        if message := tally.warning():
            warnings.warn(message, UnlikeTrainingWarning, stacklevel=2)
