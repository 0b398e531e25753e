"""Reading dates from text."""

import pandas as pd
import pyarrow as pa
import pytest

from wauc_fast.text.dates import ANY_DATE, DateReader
from wauc_fast.text.words import matches


def test_a_later_batch_cannot_overturn_the_order_that_was_assumed():
    reader = DateReader(usually_day_first=True)
    assert reader.read(pa.array(["03/02/2024"]))[0].month == 2
    assert reader.read(pa.array(["03/25/2024"])).isna().all()
    other = DateReader(usually_day_first=True).read(pa.array(["03/02/2024", "03/25/2024"]))
    assert other.dt.month.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("15JAN2024", "2024-01-15"),
        ("15jan24:10:30:00", "2024-01-15 10:30"),
        *((month, "2024-03-01") for month in ("2024-03", "2024M03", "03/2024", "March 2024")),
    ],
)
def test_a_form_of_date(text, meant):
    assert matches(pa.array([text]), ANY_DATE).all()
    assert DateReader().read(pa.array([text]))[0] == pd.Timestamp(meant, tz="UTC")
