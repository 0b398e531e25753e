"""Keeping what belongs to one person out of a model and a report.

Both are passed around more freely than the table. So a value of a column is stored only if a
crowd of rows has it. Any other number that is stored lies between two of the column's values.
"""

import math

import numpy as np

from wauc_fast.common.arrays import Floats

#: A crowd is this many rows, from this many groups if the rows have groups.
CROWD_ROWS = 10
CROWD_GROUPS = 5
#: A small table could learn nothing under that rule, so one in this many of its rows will do.
SMALL_TABLE_PART = 10


class Crowds:
    """Which sets of a table's rows are crowds. `people` is each row's group, as an integer."""

    def __init__(self, rows: int, people: np.ndarray | None = None) -> None:
        self.least_rows = min(CROWD_ROWS, math.ceil(rows / SMALL_TABLE_PART))
        self.least_groups = 0
        self.groups = 0
        self.people = None
        if people is not None:
            found, self.people = np.unique(people, return_inverse=True)
            self.groups = len(found)
            part = math.ceil(self.groups / SMALL_TABLE_PART)
            self.least_groups = min(CROWD_GROUPS, max(part, 2), self.groups)

    def among(self, codes: np.ndarray, kinds: int) -> np.ndarray:
        """For each code below `kinds`, whether its rows are a crowd. Rows of code -1 have none."""
        coded = codes >= 0
        enough = np.bincount(codes[coded], minlength=kinds) >= self.least_rows
        if self.people is not None:
            pairs = np.unique(codes[coded].astype(np.int64) * self.groups + self.people[coded])
            enough &= np.bincount(pairs // self.groups, minlength=kinds) >= self.least_groups
        return enough

    def is_crowd(self, rows: np.ndarray) -> bool:
        """`rows` is a mask."""
        return bool(self.among(np.where(rows, 0, -1), 1)[0])

    def first_reached(self, codes: np.ndarray) -> int:
        """The least code such that the rows with it or a lower one are a crowd. One must exist."""
        coded = codes >= 0
        reached = np.partition(codes[coded], self.least_rows - 1)[self.least_rows - 1]
        if self.people is not None:
            lowest = np.full(self.groups, codes.max())
            np.minimum.at(lowest, self.people[coded], codes[coded])
            reached = max(reached, np.sort(lowest)[self.least_groups - 1])
        return int(reached)


def round_between(low: Floats, high: Floats) -> Floats:
    """The midpoint, to the first digit of the gap: 48,250 for 48,211.3 and 48,290.2."""
    gap = np.maximum(high - low, 1e-300)
    step = 10 ** np.floor(np.log10(0.99 * gap))  # under the gap, so neither end is reached
    return np.round((low + high) / 2 / step) * step


class Landmarks:
    """The numbers that may be stored of one column. Its known `values` must be a crowd."""

    def __init__(self, values: np.ndarray, crowds: Crowds) -> None:
        known = ~np.isnan(values)
        place = np.full(len(values), -1)
        distinct, place[known] = np.unique(values[known], return_inverse=True)
        #: The distinct values in rising order, and whether a crowd has each.
        self.values = distinct.astype(np.float64)
        self.shared = crowds.among(place, len(distinct))
        # Beyond these two places there are too few rows to speak of.
        top = len(distinct) - 1
        self._first = crowds.first_reached(place)
        self._last = top - crowds.first_reached(np.where(known, top - place, -1))
        if self._first > self._last:
            self._first = self._last = (self._first + self._last) // 2
        #: The column's range, less its few most extreme rows.
        self.low, self.high = self.near(np.array([-np.inf, np.inf])).tolist()

    def near(self, wanted: Floats) -> Floats:
        """For each number: the next value if a crowd has it, or else a round number beside it."""
        place = np.searchsorted(self.values, wanted).clip(self._first, self._last)
        found = self.values[place]
        own = ~self.shared[place]
        below = np.minimum(place[own], max(self._last - 1, 0))
        found[own] = round_between(self.values[below], self.values[below + 1])
        return found

    def cuts(self, wanted: Floats) -> Floats:
        """Round float32 cuts that divide the rows alike, but leave a crowd on either side."""
        if self._first == self._last:
            return np.full(len(wanted), np.inf, np.float32)
        below = (np.searchsorted(self.values, wanted, "right") - 1).clip(
            self._first, self._last - 1
        )
        low = self.values[below]
        high = self.values[below + 1]
        cuts = round_between(low, high).astype(np.float32)
        return np.where(cuts < high, cuts, low.astype(np.float32))  # no float32 lies between
