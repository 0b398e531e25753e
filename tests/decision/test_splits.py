"""No split cuts through a group or a set of copies, or judges the past by the future."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from wauc_fast.decision.copies import copy_sets
from wauc_fast.decision.splits import Layout, given_layout


@given(
    st.lists(st.tuples(st.integers(0, 12), st.booleans(), st.integers(0, 5)), max_size=60),
    st.booleans(),
)
def test_every_split_keeps_groups_together_and_respects_time(rows, timed):
    rows += [(20, True, 0), (21, True, 5), (22, False, 0), (23, False, 5)]
    group, y, time = map(np.array, zip(*rows, strict=True))
    layout = given_layout(y, group, time if timed else None)
    rng = np.random.default_rng(0)
    folds = layout.folds(5, rng)
    splits = [layout.held_out(0.3, rng), layout.for_promise(y, 1, rng)]
    splits += [(trained, folds.fold == k) for k, trained in enumerate(folds.trained)]
    for trained, held in splits:
        assert not set(group[trained]) & set(group[held])
        assert not timed or time[trained].max(initial=-1) < time[held].min(initial=6)
    assert all(set(y[side]) == {False, True} for split in splits[2:4] for side in split)


def test_times_may_be_dates_but_not_text():
    y = np.array([True, False, True])
    days = pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"])
    for dates in days, days.date, days.tz_localize("UTC"), days.to_period("M"):
        assert given_layout(y, time=pd.Series(dates)).time.argsort().tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="to_datetime"):
        given_layout(y, time=["b", "a", "c"])
    with pytest.raises(ValueError, match="time must be finite"):
        given_layout(y, time=[1, np.nan, 2])


@pytest.mark.parametrize(
    "form",
    [np.asarray, pd.DataFrame, sparse.csr_array, np.ndarray.tolist, lambda X: list(map(str, X))],
)
def test_copies_are_found_in_any_container(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).clip(-0.5)
    X = np.where(X > -0.5, X, 0) + [[1, 0, 0, 0]] * rng.random((300, 1))
    y = np.arange(300) < 10
    source = np.append(np.arange(300), rng.integers(10, size=700))  # oversampled 70 times
    assert copy_sets(form(X), y) is None
    assert (copy_sets(form(X[source]), y[source]) == source).all()


@pytest.mark.parametrize("levels", [(3, 2), (300, 2), (2,) * 10, (50,)])
def test_equal_rows_of_categories_are_no_copies(levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(3000, len(levels)))
    assert copy_sets(X, rng.random(3000) < 0.2) is None


def test_a_stacked_table_of_categories_has_its_copies_found():
    rng = np.random.default_rng(0)
    X = np.tile(rng.integers(2, size=(500, 9)), (4, 1))
    codes = copy_sets(X, np.tile(rng.random(500) < 0.2, 4))
    assert set(np.bincount(codes)) == {4}


def test_a_common_row_of_defaults_is_no_set_of_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 12)) * (rng.random((2000, 1)) < 0.7)
    assert copy_sets(X, rng.random(2000) < 0.2) is None


def test_copies_join_groups_but_do_not_chain_them_all():
    y = np.arange(200) % 4 < 2
    layout = Layout(y, np.arange(200) // 2, grouped=True)
    one_link = np.append([0, 1, 1], np.arange(2, 199))
    assert np.bincount(layout.joined(one_link).unit).max() == 4
    assert layout.joined((np.arange(200) + 1) // 2) is layout


@pytest.mark.parametrize(
    "form",
    [
        pd.get_dummies,
        lambda table: pd.get_dummies(table, drop_first=True).to_numpy(float) * 3 - 1,
        lambda table: sparse.csr_array(pd.get_dummies(table).to_numpy(float)),
        lambda table: table.join((table + " in words").add_suffix(" name")),
        lambda table: table.to_dict("records"),
    ],
    ids=["one-hot", "scaled", "sparse", "code and name", "records"],
)
def test_the_encoding_of_categories_neither_makes_copies_nor_hides_them(form):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.2
    few = pd.DataFrame(rng.integers(5, size=(2000, 4)), columns=list("abcd")).astype(str)
    assert copy_sets(form(few), y) is None
    many = pd.DataFrame(rng.integers(8, size=(1500, 9)), columns=list("abcdefghi")).astype(str)
    source = np.arange(2000) % 1500
    assert (copy_sets(form(many.iloc[source].reset_index(drop=True)), y[source]) == source).all()
