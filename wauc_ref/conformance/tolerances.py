"""How near the oracle's answer a right one must be."""

from typing import NamedTuple


class Tolerance(NamedTuple):
    """`relative` is to the largest expected entry."""

    relative: float
    absolute: float


# Sums of a few thousand terms lose about three digits; the rest is room for any order of summing.
METRIC = {"float64": Tolerance(1e-10, 1e-13), "float32": Tolerance(2e-5, 1e-6)}
# A running sum of a million terms in float64 loses one more. One in float32 is meant to fail.
LARGE = {"float64": Tolerance(1e-9, 1e-10), "float32": METRIC["float32"]}
# Quadrature, root finding and a division by a curvature each lose two or three more.
DERIVED = {"float64": Tolerance(1e-7, 2e-9), "float32": Tolerance(1e-3, 1e-5)}
#: A cost-space result this near the oracle's was not binned.
UNBINNED = {"float64": 1e-10, "float32": 3e-6}
#: A result that is steadily too large or too small may use this share of the room for binning.
STEADY_SHARE = 0.1


def binning(slope: float, grid_step: float) -> float:
    """What the chords of a table of sigmoids may err by."""
    return (slope * grid_step) ** 2 / 8
