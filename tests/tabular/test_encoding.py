"""The terms that a column becomes: many levels, codes among numbers, and dates."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.tables import COSTS, Loans
from tests.tolerances import assert_close
from wauc_fast import CostSpaceClassifier
from wauc_fast.tabular import encoding
from wauc_fast.tabular.encoding import UnlikeTrainingWarning, encode, fit_columns, typical_row
from wauc_fast.tabular.unlike import warn_of_unlike


def scorecard(X, y):
    return CostSpaceClassifier(COSTS, model="linear", random_state=0).fit(X, y)


def column_of(values):
    return fit_columns(pd.DataFrame({"x": values}), np.arange(len(values)))[0]


def test_every_well_filled_level_is_kept_while_the_matrix_has_room(monkeypatch):
    shops = [f"s{k}" for k in range(300) for _ in range(10 + (k < 150))]
    assert len(column_of(shops).levels) == 300
    monkeypatch.setattr(encoding, "LEVEL_CELLS", 150 * len(shops))
    assert set(column_of(shops).levels) == {f"s{k}" for k in range(150)}


def minutes(rows, seed):
    """From 0 to 59, or -9 or 999, whose risks are not what a line through them would give."""
    rng = np.random.default_rng(seed)
    x = rng.choice([*range(60), -9, 999], rows, p=[*[0.8 / 60] * 60, 0.1, 0.1])
    logits = np.select([x == -9, x == 999], [0, -5], x / 10 - 6.5)
    return Loans(pd.DataFrame({"x": x}), rng.random(rows) < expit(logits), logits)


def test_each_code_has_its_own_term():
    model = scorecard(*minutes(3000, 0)[:2])
    unseen = minutes(20_000, 1)
    assert model.terms_ == ["x", "x=-9", "x=999"]
    assert unseen.cost_of(model) < 1.05 * unseen.least_cost()
    x = unseen.X.x
    terms = np.column_stack(
        [x.mask(x.isin([-9, 999]), model.columns_[0].median), x == -9, x == 999]
    )
    assert_close(model.logits(unseen.X), terms @ model.coef_[0] + model.intercept_)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(40), -1], (-1,)),
        ([*range(12), 96, 98], (96, 98)),
        ([1, 2, 3, 4, 5, 99], (99,)),
        ([0, *range(60, 120)], (0,)),
        ([0] * 70 + [*range(60, 120)], ()),
        ([0, 1], ()),
        ([-1, 0, 1], ()),
        (list(range(-20, 40)), ()),
        ([*range(50), 53], ()),
        ([1.1, 1.2, 1.3, 9.5], ()),
    ],
)
def test_which_values_are_codes(values, codes):
    assert column_of(np.repeat(values, 20)).sentinels == codes


def test_a_code_that_most_rows_have_is_typical_and_stands_in_for_a_new_gap():
    columns = [column_of(np.repeat([*range(20), *[999] * 80], 5))]
    new = pd.DataFrame({"x": [999, np.nan]})
    assert encode(columns, new, np.arange(2)).tolist() == [[0, 1], [0, 1]]
    assert typical_row(columns).tolist() == [0, 1]


def test_a_date_is_held_to_trainings_range():
    rng = np.random.default_rng(0)
    day = rng.integers(0, 100, 600)
    X = pd.DataFrame({"date": np.datetime64("2024-01-01") + day})
    model = scorecard(X, rng.random(600) < expit(day / 25 - 4))
    dates = pd.to_datetime(["2023-01-01", "2024-01-01", "2024-04-09", "2025-04-09"])
    before, first, last, after = model.logits(pd.DataFrame({"date": dates}))
    assert before == first < last - 2 and last == after


def test_trainings_own_outliers_are_no_news_but_a_new_unit_is():
    X = pd.DataFrame({"x": np.append(np.random.default_rng(0).random(200), [900, 2500, 30_000])})
    columns = fit_columns(X, np.arange(len(X)))
    warn_of_unlike(columns, X)
    with pytest.warns(UnlikeTrainingWarning, match="far outside"):
        warn_of_unlike(columns, 100 * X)


@pytest.mark.parametrize(("cell", "message"), [(None, "blank in 60 of 100"), ("?!", "60 of 100")])
def test_a_surge_of_blank_or_unknown_cells_is_named(cell, message):
    X = pd.DataFrame({"x": ["a", "b"] * 50})
    columns = fit_columns(X, np.arange(100))
    warn_of_unlike(columns, X.mask(X.index.to_series() < 5, cell, axis=0))
    with pytest.warns(UnlikeTrainingWarning, match=message):
        warn_of_unlike(columns, X.mask(X.index.to_series() < 60, cell, axis=0))
