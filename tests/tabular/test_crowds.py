"""Nothing that only a few rows have is stored in a model or shown in a report."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.tables import COSTS
from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.main import main
from wauc_fast.cli.segments import RARE, segments_of
from wauc_fast.decision.splits import Layout
from wauc_fast.tabular.crowds import Crowds, Landmarks, round_between
from wauc_fast.tabular.encoding import encode, fit_columns
from wauc_fast.tabular.members import forest_training, scorecard_training
from wauc_fast.tabular.members.ramps import fit_ramps
from wauc_fast.tabular.task import Task


def customers(rows_each):
    """Each has an address and an income of their own, and the last is by far the richest."""
    rng = np.random.default_rng(0)
    person = np.arange(100).repeat(rows_each)
    income = np.append(np.sort(rng.lognormal(10, 0.5, 99)), 987_654.321)
    X = pd.DataFrame(
        {
            "email": [f"person{k}@example.org" for k in person],
            "town": np.where(person % 2, "York", "Bath"),
            "income": income[person],
            "spent": rng.normal(size=len(person)),
        }
    )
    bad = rng.random(100) < expit(2 * np.log(income / 30_000))
    return X, bad[person], person


@pytest.mark.parametrize(("rows_each", "grouped"), [(3, False), (3, True), (30, True)])
def test_a_level_needs_many_rows_from_several_groups(rows_each, grouped):
    X, _, person = customers(rows_each)
    email, town, *_ = fit_columns(X, np.arange(len(X)), person if grouped else None)
    assert email.levels == [] and town.levels == ["Bath", "York"]


@pytest.mark.parametrize(("rows_each", "grouped"), [(1, False), (12, True)])
def test_no_stored_number_is_one_persons_or_lies_in_a_tail(rows_each, grouped):
    X, y, person = customers(rows_each)
    X = X[["income"]]
    rows = np.arange(len(X))
    people = person if grouped else None
    (column,) = fit_columns(X, rows, people)
    matrix = encode([column], X, rows, np.float32)
    task = Task(
        X=matrix,
        positive=y,
        weights=np.ones(len(y)),
        costs=COSTS,
        loss="cost_space",
        paper_settings={},
        device=None,
        rng=np.random.default_rng(0),
        tick=lambda *_: None,
        layout=Layout(y, person, True) if grouped else None,
        columns=[column],
    )
    ramps = fit_ramps(task)
    forest, _ = forest_training.fit(task)
    stored = {
        "range and median": np.array([column.low, column.median, column.high]) - column.median,
        "knots": np.append(ramps.low, ramps.high),
        "cuts": forest.cuts[np.isfinite(forest.cuts)],
    }
    if not grouped:  # twelve rows of the richest are no outliers to the scorecard
        stored["cap"] = scorecard_training.capped(task)[1][1]
    incomes = np.unique(X.income) - column.median
    for name, numbers in stored.items():
        assert len(numbers), name
        assert np.abs(numbers[:, None] - incomes).min() > 0.01, name
        assert incomes[4] < numbers.min() and numbers.max() < incomes[-5], name


def test_a_number_or_a_gap_that_few_rows_have_gets_no_coefficient():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "is_ann": 0.0, "anns_score": np.nan})
    y = X.x > 1
    X.loc[X.x.idxmin(), :] = np.nan, 1, 7
    model = CostSpaceClassifier(COSTS, model="linear", random_state=0).fit(X, y | X.x.isna())
    assert model.terms_ == list(X) and model.coef_[0, 0] > 0
    assert model.coef_[0, 1:].tolist() == [0, 0]


@pytest.mark.slow
def test_the_commands_model_and_report_name_nobody(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, person = customers(4)
    X.assign(customer=person, y=y).to_csv("f", index=False)
    line = "train f --label y --costs 0.7 --model linear --group customer -o m --report r.html"
    assert main(line.split()) == 0
    with zipfile.ZipFile("m") as archive:
        header = archive.read("model.json").decode()
    for text in header, Path("r.html").read_text():
        assert "york" in text and "example.org" not in text and "987654" not in text


def test_a_round_number_lies_strictly_between_and_a_shared_value_is_kept():
    low = np.random.default_rng(0).normal(size=1000) * np.logspace(-9, 9, 1000)
    high = low + np.abs(low) * np.logspace(1, -6, 1000)
    found = round_between(low, high)
    assert ((low < found) & (found < high)).all()
    assert round_between(np.array([48_211.3, 3]), np.array([48_290.2, 4])).tolist() == [48_250, 3.5]
    ages = Landmarks(np.append(np.arange(18.0, 66).repeat(10), 104), Crowds(481))
    assert (ages.low, ages.high) == (18, 65)


def test_a_tiny_table_still_learns():
    X = pd.DataFrame({"x": [0.0, 1, 2, 3], "kind": list("aabb")})
    x, kind = fit_columns(X, np.arange(4))
    assert (x.low, x.high, kind.levels) == (0, 3, ["a", "b"])


def test_small_segments_are_pooled_and_bands_show_no_extreme():
    X, _, person = customers(12)
    towns = np.where(person == 7, "Rockall", X.town).astype(object)
    assert set(segments_of(towns, person).names) == {"Bath", "York", RARE}
    assert len(set(segments_of(X.email.to_numpy(), person).names)) == 100  # by the groups
    bands = segments_of(X.income.map(str).to_numpy(), person)
    assert bands.order[0].startswith("up to ") and bands.order[4].startswith("over ")
    assert "987654" not in "".join(bands.order)
    assert pd.Series(bands.names).value_counts().tolist() == [240] * 5


def test_long_codes_stay_apart_as_segments():
    shops = np.array([str(4000123412341231 + k % 3) for k in range(60)], object)
    assert segments_of(shops).names.tolist() == shops.tolist()
