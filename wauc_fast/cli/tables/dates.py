"""Dates in text. The order of day and month is never guessed."""

import pandas as pd
import pyarrow as pa

_TIME = r"([T ]\d\d?:\d\d.*)?$"
YEAR_FIRST = r"^\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
NAMED_MONTH = r"^(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Z][a-z]{2,8} \d\d?, ?)(\d\d){1,2}" + _TIME
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d" + _TIME
ANY_DATE = "|".join([YEAR_FIRST, NAMED_MONTH, YEAR_LAST + _TIME, SHORT_YEAR])
#: Rewrites of YEAR_LAST, for a day that comes first and a month that does.
ORDERS: tuple[str, ...] = r"\3-\2-\1", r"\3-\1-\2"


def _parsed(text: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.as_unit("us")


def _year_first(text: pd.Series) -> pd.Series:
    """Times such as "11:46 PM" need the slow parser, which would also swap a month of 13."""
    found, month = _parsed(text, "ISO8601"), text.str.match(r"\d{4}.(0?[1-9]|1[0-2])\D", na=False)
    return found.fillna(_parsed(text.where(found.isna() & month), "mixed"))


class DateReader:
    """For one column. A day above 12 settles the order, and it holds for later batches."""

    def __init__(self, date_format: str | None) -> None:
        self.date_format, self.orders = date_format, ORDERS

    def read(self, column: pa.Array) -> pd.Series:
        """NaT where the text is missing, or no date, or could be two dates."""
        text = pd.Series(column.to_pylist(), dtype=object).fillna("")
        found = _year_first(text.where(text.str.match(YEAR_FIRST), ""))
        if self.date_format is not None:
            return found.fillna(_parsed(text, self.date_format))
        found = found.fillna(_parsed(text.where(text.str.match(NAMED_MONTH)), "mixed"))
        unsure = text.where(text.str.match(YEAR_LAST), "")
        ways = {o: _year_first(unsure.str.replace(YEAR_LAST, o, regex=True)) for o in self.orders}
        most = max(way.count() for way in ways.values())
        self.orders = tuple(order for order, way in ways.items() if way.count() == most)
        first, last = ways[self.orders[0]], ways[self.orders[-1]]
        return found.fillna(first.where(first == last))
