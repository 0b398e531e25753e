"""The ids and the copies in a table. The classifiers and `wauc train` act on the same findings."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wauc_fast.decision.copies import copy_sets
from wauc_fast.decision.splits import Layout

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|number|no|nr)$|^id[\W_])|[a-z]I[Dd]$")
PERSON = "customer|cust|client|patient|user|member|person|employee|student|borrower|participant"
#: A name that can mean nothing but an id of people, and one that probably does.
PERSON_ID = re.compile(
    rf"({PERSON}|account|subject)[\W_]?(id|uuid|key|number|no|nr)"
    rf"|({PERSON})[\W_]?(name|e-?mail)|e-?mail([\W_]?address)?",
    re.IGNORECASE,
)
PERSON_NAME = re.compile(rf"{PERSON}|account|subject|{PERSON_ID.pattern}", re.IGNORECASE)
#: An id of rows has at least this many values, and this share of them are distinct.
LEAST_ROWS = 50
DISTINCT = 0.95
#: An id of groups has at least this many values that recur, and few rows for each on average.
LEAST_GROUPS = 30
ROWS_A_GROUP = 100
#: Under a name that leaves no doubt, this many values will do.
LEAST_NAMED_GROUPS = 10
#: No group holds more than this share of the rows. Such a value is a default, like 0.
LARGEST_SHARE = 0.1
#: A column names groups if its values explain this share of the label's variance, and may do so
#: from the second share up. Either must be `CLEAR` standard errors above none.
TELLING = 0.5
SUSPECT = 0.25
CLEAR = 4.0
#: How a caller of `fit` keeps a column as a feature, and how they group by it.
PYTHON_REMEDIES = "pass groups=range(len(y))", "pass it as groups"


@dataclass
class Screening:
    layout: Layout
    #: The positions of the columns that are ids, and so must not be learnt from.
    ids: list[int] = field(default_factory=list)
    #: The names of the columns whose values were found to group the rows.
    grouping: list[str] = field(default_factory=list)
    #: The names of those that may group them, or may be real categories.
    suspects: list[str] = field(default_factory=list)
    #: How many rows are copies of an earlier one.
    copies: int = 0

    def warnings(self, table: pd.DataFrame, to_keep: str, to_group: str) -> list[str]:
        """What was decided without the user's word. Each remedy is a format for a column's name."""
        ids = [str(table.columns[k]) for k in self.ids]
        said = [
            f"Column {name!r} is an id, so it is not learnt from. If it is a real measure, give it "
            "another name and a unit in which it is not a whole number."
            for name in ids
            if name not in self.grouping
        ]
        for name in self.grouping:
            dropped = ", and it is not learnt from" if name in ids else ""
            said.append(
                f"Column {name!r} seems to name a customer or the like, so its rows stay together"
                f"{dropped}. To confirm that, {to_group.format(name)}; if new rows will have the "
                f"same values, {to_keep.format(name)}."
            )
        said += [
            f"Rows with the same {name!r} tend to have the same label. If it names a customer or "
            f"the like, the model will seem far better than it is: {to_group.format(name)}."
            for name in self.suspects
        ]
        return said


def screen(
    table: pd.DataFrame,
    given: Layout,
    unused: Mapping[str, pd.Series] | None = None,
    trusted: Collection[str] = (),
) -> Screening:
    """Find the ids and the copies, and add what they imply to the `given` layout.

    Args:
        table: The features.
        given: The labels, and the caller's groups and times. With groups, no others are sought.
        unused: Columns that are no features, but may show groups.
        trusted: The names of columns that the user has declared to be features.
    """
    columns = {k: table.iloc[:, k] for k, name in enumerate(table) if name not in trusted}
    found = Screening(given, [k for k, values in columns.items() if _names_rows(values)])
    if len(found.ids) == table.shape[1]:
        found.ids = []
    features = table.iloc[:, [k for k in range(table.shape[1]) if k not in found.ids]]
    # A reference such as "L-1042" may be all that tells copies apart.
    recurring = [not _is_distinct_text(values) for _, values in features.items()]
    copies = copy_sets(features.loc[:, recurring] if any(recurring) else features, given.positive)
    # Copies would make every column look like an id of groups.
    firsts = np.arange(len(table)) if copies is None else np.unique(copies, return_index=True)[1]
    found.copies = len(table) - len(firsts)
    found.layout = given.joined(copies)

    def leave_out(k: int) -> None:
        if len(found.ids) + 1 < table.shape[1]:
            found.ids.append(k)

    for k, values in columns.items():
        if k in found.ids:
            continue
        if found.copies and _names_rows(values.iloc[firsts]):
            leave_out(k)
            continue
        names_groups = (
            not given.grouped and features.shape[1] > 1 and _groups(found, values, firsts)
        )
        # A number may be a real measure that never changes for a customer, so it stays.
        if names_groups and not _is_measure(values):
            leave_out(k)
    if not given.grouped:
        for name, values in (unused or {}).items():
            _groups(found, values.rename(name), firsts, unused=True)
    undated = features.loc[:, [dtype.kind != "M" for dtype in features.dtypes]]
    if 0 < undated.shape[1] < features.shape[1]:  # a date may be all that tells copies apart
        found.layout = found.layout.joined(copy_sets(undated, given.positive))
    return found


def _is_named_as_id(values: pd.Series) -> bool:
    name = str(values.name)
    return bool(ID_NAME.search(name) or PERSON_NAME.fullmatch(name))


def _is_measure(values: pd.Series) -> bool:
    return values.dtype.kind in "fiumM" and not _is_named_as_id(values)


def _is_distinct_text(values: pd.Series) -> bool:
    text = values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values
    return pd.api.types.infer_dtype(text) == "string" and text.is_unique


def _names_rows(values: pd.Series) -> bool:
    """Whole numbers, nearly all distinct, that count the rows or are named as an id.

    A counter leaves few numbers out, in steps of one or of any other size.
    """
    known = values.dropna().infer_objects()
    if known.dtype.kind not in "fiu" or len(known) < LEAST_ROWS:
        return False
    numbers = known.to_numpy(np.float64)
    if not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        return False
    step = np.gcd.reduce((numbers - numbers.min()).clip(max=2**62).astype(np.int64))
    counts_rows = np.ptp(numbers) < 2 * len(numbers) * float(step)
    return (counts_rows or _is_named_as_id(values)) and known.nunique() > DISTINCT * len(known)


def _groups(found: Screening, values: pd.Series, rows: np.ndarray, unused: bool = False) -> bool:
    """Whether `values` name groups, judged on `rows`. If so, they are added to `found`."""
    values = values.infer_objects()
    if values.dtype.kind in "mMc":
        return False
    comparable = values.map(str, na_action="ignore") if values.dtype == object else values
    codes = pd.factorize(comparable, sort=_is_measure(values))[0]
    rows = rows[codes[rows] >= 0]
    size = np.bincount(codes[rows])
    recurs = size > 1
    name = str(values.name)
    surely = bool(PERSON_ID.fullmatch(name))
    if recurs.sum() < (LEAST_NAMED_GROUPS if surely else LEAST_GROUPS):
        return False
    by_name = _is_named_as_id(values) if unused else bool(PERSON_NAME.fullmatch(name))
    defaults = np.flatnonzero(size > LARGEST_SHARE * len(codes))
    if len(defaults) and not PERSON_NAME.fullmatch(name):
        return False
    if recurs.sum() >= LEAST_GROUPS:  # among so many, a value like "guest" names nobody
        codes = np.where(np.isin(codes, defaults), -1, codes)
    if not by_name:
        if 2 * size[recurs].sum() < len(codes) - found.copies:
            return False
        if len(rows) > ROWS_A_GROUP * len(size):
            return False
        rate = np.bincount(codes[rows], found.layout.positive[rows]) / size.clip(1)
        explained = _explained(rate[size > 0], size[size > 0], _is_measure(values))
        if SUSPECT <= explained < TELLING and not _is_measure(values):
            found.suspects.append(name)
        if explained < TELLING:
            return False
    alone = codes.max() + 1 + np.arange(len(codes))  # a row with no value is in no group
    joined = found.layout.joined(pd.factorize(np.where(codes < 0, alone, codes))[0], grouped=True)
    if joined is found.layout:
        found.suspects.append(name)
        return False
    found.layout = joined
    found.grouping.append(name)
    return True


def _explained(rate: np.ndarray, size: np.ndarray, ordered: bool) -> float:
    """The share of the label's variance that the very value explains; 0 if chance could give it.

    It compares how often two rows differ in label: with one value, and with different ones. Rows
    with neighbouring values of a real measure agree about as often as rows with the same value,
    so `ordered` values are compared with their neighbours.
    """
    recurs = size > 1
    mean = rate[recurs].mean()
    other = np.roll(rate, 1)[recurs] if ordered else mean
    rate = rate[recurs]
    within = 2 * rate * (1 - rate) * size[recurs] / (size[recurs] - 1)
    gain = rate * (1 - other) + other * (1 - rate) - within
    # With a handful of one class, rows agree whatever their values.
    rarer = min(mean, 1 - mean) * size[recurs].sum()
    if rarer < LEAST_GROUPS or gain.mean() <= CLEAR * gain.std() / np.sqrt(len(gain)):
        return 0.0
    return float(gain.mean() / (2 * mean * (1 - mean)))
