"""Numbers that stand for an answer, such as -9 for "refused" and 999 for "never"."""

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.crowds import Landmarks

#: Each end of a column may have this many, as with 997, 998 and 999.
MOST_AT_AN_END = 4
#: They are apart from the other values by more than this many of the usual gaps between values,
#: and by more than this share of those gaps in all.
USUAL_GAPS = 5
SHARE_OF_WIDTH = 0.1


def _apart_at_the_top(values: Floats) -> int:
    """How many of the last of these rising values lie apart from the others."""
    gaps = np.diff(values)
    for count in range(min(MOST_AT_AN_END, len(values) - 2), 0, -1):
        others = gaps[:-count]
        if gaps[-count] > np.median(others) * max(USUAL_GAPS, SHARE_OF_WIDTH * len(others)):
            return count
    return 0


def sentinels_of(column: Landmarks) -> tuple[float, ...]:
    """Whole numbers that a crowd has, and that lie apart or are the only ones below zero."""
    values = column.values
    apart = np.zeros(len(values), bool)
    apart[len(values) - _apart_at_the_top(values) :] = True
    apart[: _apart_at_the_top(-values[~apart][::-1])] = True
    negative = values < 0
    if negative.sum() <= MOST_AT_AN_END and negative.mean() < SHARE_OF_WIDTH:
        apart |= negative
    return tuple(values[apart & column.shared & (values % 1 == 0)].tolist())
