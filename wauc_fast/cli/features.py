"""How `wauc train` reads each column, and what it says about it."""

import re
from typing import Any

import numpy as np
import pandas as pd

from wauc_fast import auc
from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.layout import name_key
from wauc_fast.cli.tables.table import Table
from wauc_fast.tabular.encoding import WrittenForms
from wauc_fast.text import words
from wauc_fast.text.dates import ANY_DATE, FISCAL_YEAR, DateReader

LEAKING_AUC = 0.99
ROW_NUMBERS = re.compile(r"|unnamed: ?0|index|__index_level_\d+__|row ?names?|#", re.I)


def _category(table: Table, chunk: Chunk, k: int) -> pd.Series:
    codes, found = cells.levels(table.text(chunk, k), worded=True)
    key = words.code_key if words.are_codes(found) else words.level_key
    keys = np.array([*map(key, found), None], object)
    return pd.Series(keys[codes], dtype="category")


def _typed(table: Table, chunk: Chunk, k: int) -> tuple[str, pd.Series]:
    values, unread = table.parsed(chunk, k)
    filled = (unread | ~np.isnan(values)).sum()
    remedy = f" Mend it, or read the column as text with --category {quoted(table.names[k])}."
    if unread.sum() <= (1 - cells.MOSTLY) * filled:
        numbers = table.checked(chunk, k, values, unread, needed=False, remedy=remedy)
        return "number", pd.Series(numbers)
    text = cells.tidy(table.text(chunk, k))
    form = table.options.date_format
    dated = DateReader(form).read(text).count() if form else 0
    if not words.matches(text, FISCAL_YEAR).any():
        dated = max(dated, words.matches(text, ANY_DATE).sum())
    if dated >= cells.MOSTLY * filled:
        return "date", table.dates(chunk, k, remedy)
    return "category", _category(table, chunk, k)


def _unusable(written: str, values: pd.Series, kind: str, is_index: bool) -> str | None:
    distinct = values.nunique()
    known = values.count()
    if distinct + (known < len(values)) < 2:
        return "the same in every row" if known else "empty"
    if distinct == len(values) and is_index and ROW_NUMBERS.fullmatch(written):
        return "row numbers"
    return (
        "text that differs in every row, like an id"
        if kind == "category" and distinct == known
        else None
    )


def _auc_alone(values: pd.Series, positive: np.ndarray) -> float:
    """How well one column ranks the rows: by its order, or by the rate at each of its values."""
    values = values.rank() if values.dtype.kind == "M" else values
    codes = pd.factorize(values)[0] + 1
    rankings = [] if values.dtype == "category" else [values.fillna(values.median()).to_numpy()]
    if codes.max() * 10 > len(codes):
        codes = np.sign(codes)  # too many values to rate each one, but a gap may still tell
    rankings.append((np.bincount(codes, positive) / np.bincount(codes).clip(1))[codes])
    return max(abs(auc(positive, each) - 0.5) + 0.5 for each in rankings)


def leak_warnings(X: pd.DataFrame, positive: np.ndarray) -> list[str]:
    """A column that tells the label may have been filled in afterwards, or may just be good."""
    areas = {name: _auc_alone(values, positive) for name, values in X.items()}
    return [
        f"{quoted(name)} may leak the label: alone it has an AUC of {area:.3f}. To leave it out, "
        f"use --drop {quoted(name)}."
        for name, area in areas.items()
        if area >= LEAKING_AUC
    ]


def _extent(values: pd.Series, kind: str) -> str:
    if kind == "category":
        return f"of {values.nunique():,} levels"
    form = "%Y-%m-%d" if kind == "date" else "g"
    return f"from {values.min():{form}} to {values.max():{form}}"


def _form(table: Table, k: int, values: pd.Series) -> dict[str, Any]:
    if values.dtype.kind != "M":
        return {"decimal_comma": values.dtype.kind == "f" and table.decimal_mark(k) == ","}
    reader = table.date_reader(k)
    return {"day_first": reader.day_first, "date_format": reader.date_format}


def read_features(
    table: Table,
    chunk: Chunk,
    left_out: dict[int, str],
    categories: list[str],
) -> pd.DataFrame:
    as_text = table.find_all(categories, "--category")
    features = {}
    notice(f"{table.name}: {len(chunk.rows):,} rows. Its columns are read as:")
    width = min(max(map(len, table.names)), 40)
    for k, name in enumerate(table.names):
        if not (reading := left_out.get(k)):
            kind, values = (
                ("category", _category(table, chunk, k))
                if k in as_text
                else _typed(table, chunk, k)
            )
            written = table.layout.names[k]
            is_index = (k == 0 and table.layout.has_header) or written.startswith("__index")
            if reason := _unusable(written, values, kind, is_index):
                reading = f"not used: {reason}"
            else:
                features[k] = values
                reading = f"{kind} {_extent(values, kind)}"
                if gaps := values.isna().sum():
                    reading += f", {gaps:,} missing"
        notice(f"  {name:<{width}}  {reading}")
    keys = pd.Series({k: name_key(table.names[k]) for k in features}, dtype=object)
    if (twins := keys[keys.duplicated(keep=False)]).size:
        places = some([f"{k + 1} ({quoted(table.names[k])})" for k in twins.index])
        raise BadInput(
            f"{table.name}: columns {places} share a name. Rename one, or --drop its position."
        )
    if not features:
        raise BadInput(f"{table.name} has no column to learn from.")
    frame = pd.DataFrame({table.names[k]: values for k, values in features.items()}, copy=False)
    frame.columns.name = WrittenForms(
        {table.names[k]: _form(table, k, values) for k, values in features.items()}
    )
    return frame
