"""A saved model reads a row in one way, for the command and for Python, and says if it is odd."""

import io
import json
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables import loans
from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.main import main
from wauc_fast.cli.model_inputs import ModelInputs
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.tabular.encoding import UnlikeTrainingWarning, fit_columns
from wauc_fast.tabular.unlike import warn_of_unlike

STORED = Path(__file__).parents[1] / "stored"
TRAIN = "--label y --costs ratio:1 --model linear --holdout 0 --category icd -o"
USUAL = {"grade": "A", "icd": "250", "rate": "5%", "opened": "13/01/2024", "vip": "True"}
SPELLINGS = {
    "grade": ["A", "a", " B ", "b", "new", "", "NA"],
    "icd": ["250", "250.0", "250.00", "250.000", "401.9"],
    "rate": ["5%", "0.2", "12.5 %", "", "n/a"],
    "opened": ["03/02/2024", "13/01/2024", "2024-01-20", "15JAN2024", "2024-02", ""],
    "vip": ["True", "FALSE", ""],
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("spelled")
    grade, icd, rate, day, vip = rng.integers(0, [2, 4, 20, 50, 2], (300, 5)).T
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    table = {
        "grade": np.array(["A", "B"])[grade],
        "icd": np.array(["250", "250.0", "250.00", "401.9"])[icd],
        "rate": [f"{3 + each}%" for each in rate],
        "opened": days.strftime("%d/%m/%Y"),
        "vip": vip == 1,
        "y": (grade + icd / 2 + rate / 10 + day / 25 + vip + rng.normal(size=300) > 3.7) * 1,
    }
    pd.DataFrame(table).to_csv(folder / "f", index=False)
    assert main(["train", str(folder / "f"), *TRAIN.split(), str(folder / "m")]) == 0
    return folder / "m"


def rows(**columns):
    return pd.DataFrame(USUAL | columns)


@pytest.mark.filterwarnings("ignore::wauc_fast.tabular.encoding.UnlikeTrainingWarning")
@settings(max_examples=10, deadline=None)
@given(
    drawn=st.lists(
        st.fixed_dictionaries({k: st.sampled_from(each) for k, each in SPELLINGS.items()}),
        max_size=8,
    )
)
def test_the_command_and_python_agree(saved, drawn):
    X = pd.DataFrame([USUAL, *drawn])
    source = saved.with_name("in")
    target = saved.with_name("out")
    X.to_csv(source, index=False)
    assert main(["predict", str(saved), str(source), "-o", str(target)]) == 0
    found = pd.read_csv(target)
    model = CostSpaceClassifier.load(saved)
    for frame in X, pd.read_csv(source, dtype={"icd": str}):
        np.testing.assert_allclose(found.probability, model.predict_proba(frame)[:, 1], rtol=1e-12)


def test_codes_keep_their_zeros_and_dates_their_order(saved):
    model = CostSpaceClassifier.load(saved)
    assert model.columns_[1].levels == ["250", "250.0", "250.00", "401.9"]
    chance = model.predict_proba(rows(opened=["03/02/2024", "2024-02-03", "2024-03-02"]))[:, 1]
    assert chance[0] == chance[1] != chance[2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"grade": ["1", "2"]}, "'grade' has no level known"),
        ({"grade": ["", ""]}, "'grade' is blank in every row"),
        ({"rate": ["", ""]}, "'rate' is blank in every row"),
        ({"rate": ["5%", "5"]}, "'rate' is far outside its training range, 0.03 to 0.22"),
        ({"rate": ["0.05%", "0.1%"]}, "'rate' is far outside"),
        ({"opened": ["1970-01-01"]}, "'opened' is far outside its training range, 2024-01-0"),
    ],
)
def test_an_unlike_column_is_named_once(wauc, saved, columns, message):
    rows(**columns).to_csv("f", index=False)
    said = wauc("predict", saved, "f").err
    assert said.count(message) == said.count(repr(*columns)) == 1
    with pytest.warns(UnlikeTrainingWarning, match=message) as caught:
        CostSpaceClassifier.load(saved).predict(rows(**columns))
    assert len(caught) == 1


def test_ordinary_rows_get_no_warning_even_one_at_a_time():
    X = loans(3000, 0).X.assign(wealth=np.random.default_rng(0).lognormal(0, 2, 3000))
    columns = fit_columns(X, np.arange(2000))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for part in X[2000:], *(X[k : k + 1] for k in range(2000, 2050)):
            warn_of_unlike(columns, part)
    assert not caught


def test_the_tally_runs_over_several_tables(saved, tmp_path):
    inputs = ModelInputs(CostSpaceClassifier.load(saved))
    for grades in ["", ""], ["A", "new"]:
        rows(grade=grades).to_csv(tmp_path / "f", index=False)
        with ExitStack() as stack:
            table = Table(str(tmp_path / "f"), inputs.wanted, ReadOptions(), stack)
            inputs.read(table, table.first)
    (said,) = inputs.warnings()
    assert said.startswith("In 1 row(s), 'grade' has a new or rare category")


@pytest.mark.parametrize("name", ["model_1_command", "model_2"])
def test_a_stored_model_gives_what_the_command_gave(wauc, name):
    then = json.loads((STORED / f"{name}_answers.json").read_text())
    X = pd.DataFrame(then["rows"])
    path = STORED / f"{name}.wauc"
    X.to_csv("f", index=False)
    found = pd.read_csv(io.StringIO(wauc("predict", path, "f").out)).probability
    for chance in found, CostSpaceClassifier.load(path).predict_proba(X)[:, 1]:
        np.testing.assert_allclose(chance, then["probability"], rtol=1e-9)


def trained_on(wauc, cells, *flags):
    """The label is whether a cell is in the second half."""
    rows = [f"{cell};{int(k >= len(cells) / 2)}" for k, cell in enumerate(cells)]
    Path("t").write_text("\n".join(["c;y", *rows * 3]))
    line = "train t --label y --costs 0.5 --model linear --holdout 0 -o m"
    outcome = wauc(*line.split(), *flags)
    assert outcome.status == 0, outcome.err
    return CostSpaceClassifier.load("m")


def test_the_model_knows_its_decimal_mark(wauc):
    model = trained_on(
        wauc, [f"{k:,}".replace(",", ".") for k in range(0, 3000, 100)], "--decimal=,"
    )
    expected = model.predict_proba(pd.DataFrame({"c": [950, 2500]}))[:, 1]
    assert (model.predict_proba(pd.DataFrame({"c": ["950", "2.500"]}))[:, 1] == expected).all()
    for content in "c;k\n950;0,5\n2.500;0,7\n", "c,k\n950,a\n2.500,b\n":
        Path("f").write_text(content)
        found = pd.read_csv(io.StringIO(wauc("predict", "m", "f").out)).probability
        np.testing.assert_allclose(found, expected)
    Path("f").write_text("c,k\n2.500,0.5\n")
    assert "--decimal" in wauc("predict", "m", "f").err


def test_dates_in_the_other_order_are_warned_of(wauc):
    model = trained_on(wauc, [f"25/{month:02}/2024" for month in range(1, 13)])
    (new := pd.DataFrame({"c": ["03/07/2024", "03/25/2024"]})).to_csv("f", index=False)
    assert "other order" in wauc("predict", "m", "f").err
    with pytest.warns(UserWarning, match="other order"):
        model.predict(new)


def test_fiscal_years_are_no_months(wauc):
    model = trained_on(wauc, [f"{year}-{year % 100 + 1:02}" for year in range(2007, 2013)])
    assert len(model.columns_[0].levels) == 6


def test_scores_that_a_float_would_tie_are_refused(wauc):
    pd.DataFrame({"y": np.arange(20) > 9, "s": 2**60 + np.arange(20)}).to_csv("f", index=False)
    line = "evaluate f --label y --score s --costs 0.5"
    assert "too large" in wauc(*line.split()).err
