"""Dividing rows so that what is judged was not seen: by class, by group and by time."""

from typing import Any

import numpy as np

from wauc_fast.common.arguments import as_column
from wauc_fast.common.arrays import Floats, on_host


def as_codes(values: Any, name: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into the distinct values, which come in the order in which they appear."""
    import pandas as pd

    listed = np.array(values, object) if isinstance(values, list | tuple) else on_host(values)
    codes, distinct = pd.factorize(as_column(listed, name, rows))
    if (codes < 0).any():
        raise ValueError(
            f"{name} is missing in {(codes < 0).sum():,} row(s), first at entry "
            f"{int(np.argmin(codes))}. Give every row one, or leave those rows out."
        )
    return codes, np.asarray(distinct)


def groups_by_class(group: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """(groups, 2): how many negatives and positives each has. Each class must be in two groups."""
    counts = np.bincount(2 * group + positive, minlength=2 * (group.max() + 1)).reshape(-1, 2)
    if counts.any(axis=1).sum() < 2:
        raise ValueError("All rows are in one group, so none can be held out. Check the groups.")
    for name, present in zip(("negative", "positive"), (counts > 0).sum(axis=0), strict=True):
        if present < 2:
            raise ValueError(f"The {name} rows are all in one group, but two at least are needed.")
    return counts


def group_folds(
    group: np.ndarray, positive: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. A group stays together, and folds 0 and 1 each get both classes."""
    counts = groups_by_class(group, positive)
    order = rng.permutation(len(counts))
    # Dealing from the largest down keeps the folds about equal in each class.
    order = order[np.argsort(-(counts[order] @ [1, 2**31]), kind="stable")]
    has, fold = counts[order] > 0, np.zeros(len(counts), np.int8)
    mixed = order[has.all(axis=1)]
    fold[mixed] = np.arange(len(mixed)) % folds
    for side in 0, 1:
        pure = order[has[:, side] & ~has[:, 1 - side]]
        fold[pure] = (len(mixed) + np.arange(len(pure))) % folds
    return fold[group]


def held_out_groups(
    group: np.ndarray, positive: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The rows of about `share` of the groups: of those with a positive, and of the rest."""
    counts = groups_by_class(group, positive)
    held = np.zeros(len(counts), bool)
    for stratum in counts[:, 1] > 0, (counts[:, 1] == 0) & (counts[:, 0] > 0):
        members = rng.permutation(np.flatnonzero(stratum))
        least = min(1, len(members) - 1)
        held[members[: np.clip(round(share * len(members)), least, len(members) - 1)]] = True
    return held[group]


def split_by_time(
    time: Floats,
    positive: np.ndarray,
    share: float,
    group: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to hold out: about the latest `share`, in whole dates.

    A group with rows on both sides of that date goes to one side, and its other rows to neither.
    """
    dates, counts = np.unique(time, return_counts=True)
    if len(dates) < 2:
        raise ValueError("Every row has the same time, so none is later than the others.")
    later = 1 - counts.cumsum()[:-1] / len(time)
    late = time > dates[np.argmin(np.abs(later - share))]
    if group is None:
        return ~late, late
    early_rows, late_rows = (np.bincount(group, side) > 0 for side in (~late, late))
    judged, has_positive = late_rows & ~early_rows, np.bincount(group, positive) > 0
    # Halving each kind of group leaves positives on both sides.
    for kind in has_positive, ~has_positive:
        both_sides = rng.permutation(np.flatnonzero(early_rows & late_rows & kind))
        judged[both_sides[1::2]] = True
    return ~late & ~judged[group], late & judged[group]
