"""Reading what a caller gives for several classes, and working through it in blocks."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from wauc_fast.common.arguments import as_amounts, as_column
from wauc_fast.common.arrays import Floats, on_host

#: Priors must sum to 1 within this, which allows for their rounding to bfloat16.
PRIOR_SLACK = 0.005
#: A row of probabilities may have been rounded, so it need only sum to 1 within this.
PROBABILITY_SLACK = 0.02
#: A block has about this many numbers, so that it stays in the processor's cache.
BLOCK = 2**15


def as_numbers(values: Any, name: str) -> np.ndarray:
    """An array on the host. Floats keep their dtype, and are not copied."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) entries. Fill them.")
    try:
        array = np.asarray(on_host(values))
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers, of one shape throughout.") from None


def all_finite(array: np.ndarray, name: str, remedy: str = "") -> np.ndarray:
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        kind = "NaN" if np.isnan(array[tuple(place)]) else "infinite"
        raise ValueError(f"{name} must be finite, but entry {place} is {kind}.{remedy}")
    return array


def as_class_table(values: Any, name: str, classes: int | None = None) -> np.ndarray:
    """(rows, classes). `classes=None` takes any number from two."""
    table = as_numbers(values, name)
    if table.ndim != 2 or table.shape[1] < 2 or classes not in (None, table.shape[1]):
        raise ValueError(
            f"{name} must have shape (rows, {classes or 'classes'}), with a column for each class, "
            f"but has shape {table.shape}."
        )
    return table


def first_improper_row(table: np.ndarray) -> int | None:
    """The first row that is not probabilities which sum to 1."""
    for rows, block in blocks(table):
        proper = (block.min(axis=0) >= 0) & (np.abs(block.sum(axis=0) - 1) <= PROBABILITY_SLACK)
        if not proper.all():
            return int(rows.start + np.argmin(proper))
    return None


def as_classes(y_true: Any, rows: int, classes: int) -> np.ndarray:
    """Each row's class, which is the number of its column."""
    labels = as_column(on_host(y_true), "y_true", rows)
    if labels.dtype.kind in "biuf":
        known = np.isin(labels, np.arange(classes))
    else:
        known = np.array([isinstance(each, Real) and each in range(classes) for each in labels])
    if not known.all():
        row = int(np.argmin(known))
        raise ValueError(
            f"y_true must number the classes from 0 to {classes - 1}, in the order of their "
            f"columns, but entry {row} is {labels[row : row + 1].tolist()[0]!r}. Map each label to "
            "its column's number, and drop the rows that have none."
        )
    return labels.astype(np.intp)


def refuse_unsorted_index(prior: Any) -> None:
    """`value_counts` puts the commonest class first, and shares are read by position."""
    if not getattr(getattr(prior, "index", None), "is_monotonic_increasing", True):
        raise ValueError(
            "prior is read by position, but its index is out of order, as value_counts leaves it. "
            "Pass prior.sort_index(); or, if it is in the columns' order, prior.to_numpy()."
        )


def as_class_prior(prior: Any, classes: int) -> Floats:
    refuse_unsorted_index(prior)
    shares = as_amounts(on_host(prior), "prior")
    if len(shares) != classes:
        raise ValueError(f"prior has {len(shares)} values, but there are {classes} classes.")
    if abs(shares.sum() - 1) > PRIOR_SLACK:
        raise ValueError(
            f"prior must sum to 1, but sums to {shares.sum():.6g}. Divide it by its sum."
        )
    return shares / shares.sum()


def row_shares(y: np.ndarray, weights: Floats, prior: Floats | None) -> Floats:
    """Each row's share of a population whose classes have the shares `prior`, or the rows' own."""
    if prior is None:
        return weights / weights.sum()
    mass = np.bincount(y, weights, len(prior))
    absent = np.flatnonzero((prior > 0) & (mass == 0))
    if len(absent):
        raise ValueError(
            f"Class {absent[0]} has a prior above 0, but no row to show what it costs. Add some of "
            "its rows, or give it a prior of 0."
        )
    return weights / np.where(mass > 0, mass, 1)[y] * prior[y]


def blocks(table: np.ndarray) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows, each with a float64 copy of shape (classes, rows).

    NumPy sums over the classes far faster in that layout, where each class's values lie together.
    """
    size = max(64, BLOCK // table.shape[1])
    for start in range(0, len(table), size):
        rows = slice(start, start + size)
        yield rows, np.array(table[rows].T, dtype=np.float64, order="C")
