"""Which rows `wauc train` holds out, and whether they are really new to the model."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from wauc_fast import auc
from wauc_fast.cli.cases import Cases
from wauc_fast.cli.features import ID_NAME
from wauc_fast.cli.messages import BadInput, quoted
from wauc_fast.decision.splits import as_codes, held_out_groups, split_by_time

#: Each class needs this many rows on either side of the hold-out.
LEAST_ROWS = 2
#: Values that tell rows apart number at least this many, and one for every so many rows.
LEAST_VALUES, ROWS_A_VALUE = 30, 100
#: It is worth a warning if this share of the held-out rows recur in training.
RECURRING = 0.1
#: A column that is not named like an id counts as one if looking it up ranks this well.
TELLING_AUC = 0.8


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    words: str


def split_rows(cases: Cases, time: np.ndarray | None, share: float, options: Namespace) -> Split:
    y, rng = cases.positive, np.random.default_rng(options.seed)
    group = None if cases.group is None else as_codes(cases.group, "--group", len(y))[0]
    together = f" No {quoted(options.group)} is on both sides." * (group is not None)
    if time is not None:
        train, test = map(np.flatnonzero, split_by_time(time, y, share, group, rng))
        how = f"The latest rows by {quoted(options.time)} were held out.{together}"
        unused = len(y) - len(train) - len(test)
        how += f" For that, {unused:,} rows were on neither side." * bool(unused)
    elif group is not None:
        held = held_out_groups(group, y, share, rng)
        train, test = np.flatnonzero(~held), np.flatnonzero(held)
        how = f"Whole groups were held out at random.{together}"
    else:
        if (rarer := min(y.sum(), (~y).sum())) * min(share, 1 - share) < LEAST_ROWS:
            raise BadInput(
                f"One class has {rarer} row(s), too few to hold out {share:.0%}. Use --holdout 0."
            )
        rows = np.arange(len(y))
        train, test = train_test_split(rows, test_size=share, stratify=y, random_state=options.seed)
        how = "Rows were held out at random."
    for name, side in ("training", train), ("held-out", test):
        units = side if group is None else group[side]
        rarer = min(len(np.unique(units[y[side] == each])) for each in (False, True))
        if rarer < 1 + (time is not None or group is not None):
            what = "rows" if group is None else f"groups ({group.max() + 1} in all)"
            raise BadInput(
                f"One class has {rarer} of the {name} {what}, which is too few. Change --holdout."
            )
    return Split(
        train, test, f"{how} It trained on {len(train):,} rows, and was judged on {len(test):,}."
    )


def _recurring(codes: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """The share of held-out rows whose code is in training too, if the codes tell rows apart."""
    if len(np.unique(codes)) < max(LEAST_VALUES, len(codes) / ROWS_A_VALUE):
        return 0.0
    return float((np.isin(codes[test], codes[train]) & (codes[test] >= 0)).mean())


def _looked_up(
    codes: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, shift: int = 0
) -> float:
    """The AUC of giving each held-out row the training rate of its code, plus `shift`."""
    size = codes.max() + 2 + shift
    hits, rows = (np.bincount(codes[train] + 1, each, size) for each in (y[train], None))
    return float(auc(y[test], ((hits + y.mean()) / (rows + 1))[codes[test] + 1 + shift]))


def _names_its_rows(values: pd.Series, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> bool:
    """A value of a real measure tells about as much as the next one up. That of an id does not."""
    codes = pd.factorize(values, sort=True)[0]
    if _recurring(codes, train, test) < RECURRING:
        return False
    own = _looked_up(codes, y, train, test)
    if own < TELLING_AUC or values.dtype == "category":
        return own >= TELLING_AUC
    return _looked_up(codes, y, train, test, 1) < (own + 0.5) / 2


def leak_warnings(
    X: pd.DataFrame,
    dropped: dict[str, pd.Series],
    y: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
) -> list[str]:
    """Signs that rows come in groups, which the split has cut through."""
    found = []
    for name, text in dropped.items():
        codes = pd.factorize(text)[0]
        if (share := _recurring(codes, train, test)) < RECURRING:
            continue
        worded = pd.to_numeric(text.dropna().head(100), errors="coerce").isna().any()
        dated = text.dropna().head(100).str.fullmatch(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}.*").all()
        telling = _looked_up(codes, y, train, test) >= TELLING_AUC
        if (worded and not dated) or ID_NAME.search(name) or telling:
            found.append(
                f"{share:.0%} of the held-out rows have a {quoted(name)} that is also in training, "
                f"so the figures may be far too good. Use --group {quoted(name)}."
            )
    found += [
        f"Looking up {quoted(name)} among the training rows gives the label away. If it names a "
        f"customer or the like, the figures are far too good: use --group {quoted(name)}."
        for name in X
        if _names_its_rows(X[name], y, train, test)
    ]
    # A date may be all that tells a customer's rows apart.
    hashes = [pd.util.hash_pandas_object(X[name], index=False).to_numpy() for name in X]
    hashes = [each * np.uint64(2 * k + 1) for k, each in enumerate(hashes)]
    whole, dates = (
        np.sum(hashes, axis=0),
        [h for h, n in zip(hashes, X, strict=True) if X[n].dtype.kind == "M"],
    )
    keys = [whole, whole - np.sum(dates, axis=0)] if dates else [whole]
    if (share := max(_recurring(pd.factorize(key)[0], train, test) for key in keys)) >= RECURRING:
        found.append(
            f"{share:.0%} of the held-out rows have the very features of a training row, dates "
            "aside. If those are one customer's rows, the figures may be far too good: use --group."
        )
    return found
