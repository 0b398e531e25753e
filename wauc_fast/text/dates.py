"""Dates in text. The order of day and month is never guessed."""

import pandas as pd
import pyarrow as pa

_TIME = r"([T ]\d\d?:\d\d.*)?$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
YEAR_FIRST = r"^\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
NAMED_MONTH = r"^(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Z][a-z]{2,8} \d\d?, ?)(\d\d){1,2}" + _TIME
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d" + _TIME
#: Forms that are rewritten as one of those above. A period stands for its first day.
REWRITES = {
    rf"^(\d\d?)({_MONTH})(\d{{4}}|\d\d)(?:[: ](\d\d?:\d\d.*))?$": r"\1 \2 \3 \4",  # 15JAN2024
    r"^((?:19|20)\d\d)[-/M](0[1-9]|1[0-2])$": r"\1-\2-01",  # 2024-01
    r"^(0[1-9]|1[0-2])/((?:19|20)\d\d)$": r"\2-\1-01",  # 01/2024
    rf"^({_MONTH})(?i:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[- ]?(\d{{4}})$": r"1 \1 \2",
    **{rf"^(\d{{4}})-?Q{k + 1}$": rf"\1-{3 * k + 1:02}-01" for k in range(4)},  # 2024Q1
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": r"\1",  # a week, as pandas writes it
}
ANY_DATE = "|".join([YEAR_FIRST, NAMED_MONTH, YEAR_LAST + _TIME, SHORT_YEAR, *REWRITES])
#: 2012-13, beside which 2011-12 is no month.
FISCAL_YEAR = r"^(19|20)\d\d[-/](00|1[3-9]|[2-9]\d)$"
#: Rewrites of YEAR_LAST, by whether the day comes first.
ORDERS = {True: r"\3-\2-\1", False: r"\3-\1-\2"}


def _parsed(text: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.as_unit("us")


def _year_first(text: pd.Series) -> pd.Series:
    """Times such as "11:46 PM" need the slow parser, which would also swap a month of 13."""
    found = _parsed(text, "ISO8601")
    month = text.str.match(r"\d{4}.(0?[1-9]|1[0-2])\D", na=False)
    return found.fillna(_parsed(text.where(found.isna() & month), "mixed"))


class DateReader:
    """For one column. A day above 12 settles the order, and it holds for later batches.

    `date_format` is the user's word on this column. `usual_format` and `usually_day_first` are
    what a model learnt in training, and decide only what the column itself leaves open.
    """

    def __init__(
        self,
        date_format: str | None = None,
        usual_format: str | None = None,
        usually_day_first: bool | None = None,
    ) -> None:
        self.date_format = date_format
        self._usual_format = usual_format
        self._orders = list(ORDERS)
        self._usual_order = usually_day_first

    @property
    def day_first(self) -> bool | None:
        """None while nothing has settled it."""
        if (form := self.date_format) and "%d" in form and "%m" in form:
            return form.index("%d") < form.index("%m") if form[:2] in ("%d", "%m") else None
        return self._orders[0] if len(self._orders) == 1 else None

    @property
    def overturned(self) -> bool:
        """Whether the column itself has settled on the order that training did not have."""
        return self._usual_order is not None and self._usual_order not in self._orders

    def read(self, column: pa.Array) -> pd.Series:
        """NaT where the text is missing, or no date, or could be two dates."""
        written = pd.Series(column.to_pylist(), dtype=object).fillna("")
        found = _year_first(written.where(written.str.match(YEAR_FIRST), ""))
        if self.date_format is not None:
            return found.fillna(_parsed(written, self.date_format))
        text = written[found.isna()]
        for pattern, replacement in REWRITES.items():
            text = text.str.replace(pattern, replacement, regex=True).str.rstrip()
        found = found.fillna(_year_first(text.where(text.str.match(YEAR_FIRST), "")))
        found = found.fillna(_parsed(text.where(text.str.match(NAMED_MONTH)), "mixed"))
        unsure = text.str.match(YEAR_LAST).astype(bool)
        found = found.fillna(self._year_last(text[unsure]))
        if self._usual_format is None:
            return found
        return found.fillna(_parsed(written[text.index[~unsure]], self._usual_format))

    def _year_last(self, text: pd.Series) -> pd.Series:
        ways = {
            order: _year_first(text.str.replace(YEAR_LAST, ORDERS[order], regex=True))
            for order in self._orders
        }
        most = max(way.count() for way in ways.values())
        self._orders = [order for order, way in ways.items() if way.count() == most]
        first = ways[self._orders[0]]
        last = ways[self._orders[-1]]
        if self._usual_order in self._orders and not first.equals(last):
            # Settled for good: a later row in the other order would mean that these were misread.
            self._orders = [bool(self._usual_order)]
            return ways[self._orders[0]]
        return first.where(first == last)
