"""Every split of rows: the hold-out, the inner folds, and the rows of a promise.

What is judged must not have been seen. So a group, or a set of copies, stays on one side, and
where rows have a time, the judged ones are later than those that were trained on.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from wauc_fast.common.arguments import as_column, as_reals, require_finite
from wauc_fast.common.arrays import Floats, on_host

#: Joining sets of rows must not chain more than this share of a table into one.
LONGEST_CHAIN = 0.1
#: A promise is made on this share of the rows or, if it needs more of them, on up to half.
PROMISE_SHARE = 0.25


class Sides(NamedTuple):
    """Two masks. Under a time order, some rows of a group may be on neither side."""

    trained: np.ndarray
    held: np.ndarray


class Folds(NamedTuple):
    #: The fold that judges each row, or -1 for none.
    fold: np.ndarray
    #: For each fold, the rows that its model trains on.
    trained: list[np.ndarray]


@dataclass(frozen=True)
class Layout:
    """How the rows of a table depend on one another, and the splits that respect that."""

    positive: np.ndarray
    #: Rows with the same code stay together. None if every row stands alone.
    unit: np.ndarray | None = None
    #: Whether the units are groups, such as customers, and not only copies.
    grouped: bool = False
    time: Floats | None = None

    def of(self, rows: np.ndarray) -> Self:
        """The layout of some of the rows."""
        unit = None if self.unit is None else np.unique(self.unit[rows], return_inverse=True)[1]
        time = None if self.time is None else self.time[rows]
        return replace(self, positive=self.positive[rows], unit=unit, time=time)

    def joined(self, codes: np.ndarray | None, *, grouped: bool = False) -> Self:
        """Also keep together the rows that share one of `codes`, if that still allows a split."""
        if codes is None:
            return self
        unit = codes if self.unit is None else _connected(self.unit, codes)
        if self.unit is not None:
            largest = max(np.bincount(self.unit).max(), np.bincount(codes).max())
            if np.bincount(unit).max() > max(1.25 * largest, LONGEST_CHAIN * len(unit)):
                return self
        if min(len(np.unique(unit[side])) for side in (self.positive, ~self.positive)) < 2:
            return self
        return replace(self, unit=unit, grouped=self.grouped or grouped)

    @property
    def units(self) -> np.ndarray:
        """`unit`, or else a code of its own for each row."""
        return np.arange(len(self.positive)) if self.unit is None else self.unit

    def held_out(self, share: float, rng: np.random.Generator) -> Sides:
        """About `share` of the rows: the latest, or else that share of each class."""
        if self.time is not None:
            return self._latest(self.time, share, rng)
        if self.unit is not None:
            groups_by_class(self.unit, self.positive)
        has_positive = np.bincount(self.units, self.positive) > 0
        held = np.zeros(len(has_positive), bool)
        of_positives = round(share * has_positive.sum())
        of_others = math.ceil(share * len(held)) - of_positives
        for stratum, count in (has_positive, of_positives), (~has_positive, of_others):
            members = rng.permutation(np.flatnonzero(stratum))
            held[members[: min(max(count, 1), len(members) - 1)]] = True
        return Sides(~held[self.units], held[self.units])

    def for_promise(self, concerned: np.ndarray, fewest: int, rng: np.random.Generator) -> Sides:
        """Hold out `PROMISE_SHARE`, or more if that has under `fewest` units of `concerned` rows.

        The draw is not by class, since a precision must be shown on rows as they come.
        """
        if self.time is not None and np.ptp(self.time):
            for share in np.linspace(PROMISE_SHARE, 0.5, 6):
                sides = self._latest(self.time, share, rng)
                if len(np.unique(self.units[sides.held & concerned])) >= fewest:
                    break
            return sides
        place = rng.permutation(self.units.max() + 1)[self.units]
        enough = np.unique(place[concerned])[:fewest].max(initial=-1) + 1
        held = place < max(PROMISE_SHARE * (self.units.max() + 1), enough)
        return Sides(~held, held)

    def folds(self, most: int, rng: np.random.Generator) -> Folds:
        """Up to `most` folds. With one row of a class, the only fold trains on what it judges."""
        if self.time is not None and np.ptp(self.time):
            return self._forward_folds(self.time, most, rng)
        if self.unit is None:
            count = int(min(most, self.positive.sum(), (~self.positive).sum()))
            order = np.lexsort([rng.random(len(self.positive)), self.positive])
            fold = np.argsort(order) % count
        else:
            count = int(min(most, *(groups_by_class(self.unit, self.positive) > 0).sum(axis=0)))
            fold = group_folds(self.unit, self.positive, count, rng)
        return Folds(fold, [np.flatnonzero((fold != k) | (count == 1)) for k in range(count)])

    def unseen_by(self, rows: np.ndarray, judged: np.ndarray) -> np.ndarray:
        """Those of `rows` that share no unit with any of the `judged` rows."""
        return rows if self.unit is None else rows[~np.isin(self.unit[rows], self.unit[judged])]

    def has_both_classes(self, rows: np.ndarray) -> bool:
        return bool(self.positive[rows].any() and not self.positive[rows].all())

    def _latest(self, time: Floats, share: float, rng: np.random.Generator) -> Sides:
        """In whole dates."""
        dates, counts = np.unique(time, return_counts=True)
        if len(dates) < 2:
            raise ValueError("Every row has the same time, so none is later than the others.")
        later = 1 - counts.cumsum()[:-1] / len(time)
        late = time > dates[np.argmin(np.abs(later - share))]
        return self._apart(~late, late, rng)

    def _forward_folds(self, time: Floats, most: int, rng: np.random.Generator) -> Folds:
        """The later half is cut into periods, each judged by a model of all that came before."""
        rarer = self.positive == (self.positive.mean() < 0.5)
        starts = np.quantile(time[rarer], np.linspace(0.5, 1, most + 1)[:-1], method="lower")
        starts = np.unique(np.minimum(starts, time[time < time.max()].max()))
        fold = np.full(len(time), -1)
        trained: list[np.ndarray] = []
        for start, end in pairwise([*starts, np.inf]):
            sides = self._apart(time <= start, (time > start) & (time <= end), rng)
            if all(map(self.has_both_classes, sides)):
                fold[sides.held] = len(trained)
                trained.append(np.flatnonzero(sides.trained))
        if not trained:
            raise ValueError(
                "No time divides the rows so that the earlier and the later ones each have both "
                "classes. Get more rows, or leave the time out."
            )
        return Folds(fold, trained)

    def _apart(self, early: np.ndarray, late: np.ndarray, rng: np.random.Generator) -> Sides:
        """A unit with early and late rows goes to one side, and its other rows to neither."""
        if self.unit is None:
            return Sides(early, late)
        has_early = np.bincount(self.unit, early) > 0
        has_late = np.bincount(self.unit, late) > 0
        has_positive = np.bincount(self.unit, self.positive) > 0
        judged = has_late & ~has_early
        # Halving each kind of unit leaves positives on both sides.
        for kind in has_positive, ~has_positive:
            both_sides = rng.permutation(np.flatnonzero(has_early & has_late & kind))
            judged[both_sides[1::2]] = True
        return Sides(early & ~judged[self.unit], late & judged[self.unit])


def given_layout(positive: np.ndarray, groups: Any = None, time: Any = None) -> Layout:
    """From a caller's groups and times, either of which may be None."""
    order = None if time is None else _as_times(time, len(positive))
    if groups is None:
        return Layout(positive, time=order)
    unit = as_codes(groups, "groups", len(positive))[0]
    groups_by_class(unit, positive)
    return Layout(positive, unit, True, order)


def _as_times(time: Any, rows: int) -> Floats:
    import pandas as pd

    values = pd.Series(as_column(on_host(time), "time", rows))
    kind = pd.api.types.infer_dtype(values)
    if kind in ("date", "datetime", "datetime64", "period", "timedelta64"):
        values = values.rank(method="dense")
    elif kind == "string":
        raise ValueError("time must hold numbers or dates, not text. Use pandas.to_datetime.")
    return require_finite(as_reals(values, "time"), "time")


def _connected(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes under which rows are together if either coding has them together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = first.max() + 1
    nodes = offset + second.max() + 1
    links = coo_array((np.ones(len(first), bool), (first, offset + second)), (nodes, nodes))
    return np.unique(connected_components(links, False)[1][first], return_inverse=True)[1]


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
    has = counts[order] > 0
    fold = np.zeros(len(counts), np.int8)
    mixed = order[has.all(axis=1)]
    fold[mixed] = np.arange(len(mixed)) % folds
    for side in 0, 1:
        pure = order[has[:, side] & ~has[:, 1 - side]]
        fold[pure] = (len(mixed) + np.arange(len(pure))) % folds
    return fold[group]
