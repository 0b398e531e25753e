import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import wauc_ref
from tests.tables import COSTS, loans
from wauc_fast import CostSpaceClassifier, compare, realised_cost
from wauc_ref import Costs

SCORED = "--label", "bad", "--score", "risk score"
HOSTILE = '<img src=x onerror="document.title=1"> $\\x$'


@pytest.mark.parametrize(
    ("spec", "law"),
    [
        ("0.9", 0.9),
        ("ratio:10", Costs.from_ratios(10)),
        ("ratio:5,20", Costs.from_ratio_range(5, 20)),
        ("beta:2,4", stats.beta(2, 4)),
        ("uniform:0.5,1", stats.uniform(0.5, 0.5)),
        ("normal:0.5,1", Costs.from_distribution(stats.norm(0.5, 1), clip=True)),
        ("0.5\n0.9\n", [0.5, 0.9]),
        ("Ratio;weight\n2,5;1\n10;3\n", Costs.from_ratios([2.5, 10], weights=[1, 3])),
        ("cost_fn,cost_fp\n100,7\n50,9\n", Costs.from_amounts([100, 50], [7, 9])),
    ],
)
def test_evaluate_gives_the_oracles_figures(wauc, clean, spec, law):
    clean.to_csv("f", index=False)
    Path("costs").write_text(spec)
    given = "costs" if "\n" in spec else spec
    found = json.loads(
        wauc("evaluate", "f", *SCORED, "--costs", given, "--prior", "5%", "--json").out
    )
    y = clean.bad
    s = clean["risk score"]
    assert found["partial_auc"] == pytest.approx(wauc_ref.partial_auc(y, s, (0, 0.1)))
    for name in "expected_cost", "h_measure", "wauc":
        assert found[name] == pytest.approx(getattr(wauc_ref, name)(y, s, law, prior=0.05))
    assert found["interval"][0] <= found["cross_fitted_cost"] <= found["interval"][1]


def test_compare_gives_the_librarys_verdict_and_money(wauc):
    _, y, z = loans(6000, 0)
    loss = np.resize([2.0, 40.0], len(y))
    pd.DataFrame({"y": y, "true": z, "blunt": z > 0, "loss": loss}).to_csv("f", index=False)
    command = [
        "compare",
        "f",
        "--label",
        "y",
        "--score",
        "true,blunt",
        "--costs",
        "ratio:5,20",
        "--cost-fn",
        "loss",
        "--cost-fp",
        "1",
    ]
    found = json.loads(wauc(*command, "--json").out)
    expected = compare(y, {"true": z, "blunt": z > 0}, COSTS)
    assert found["winner"] == "true" and found["models"]["true"]["wauc"] is None
    assert found["differences"][0]["interval"] == list(expected.differences[0].interval)
    best = realised_cost(y, z > -np.log(loss), loss, 1)
    assert found["models"]["true"]["realised_cost"] == pytest.approx(best, rel=0.04)
    assert re.search(
        "5 to 20 false alarms.*false alarms per row.*overall: true", wauc(*command).out, re.S
    )


@pytest.mark.slow
def test_train_reads_warns_and_reports_on_held_out_rows(wauc):
    X, y, _ = loans(800, 0)
    extra = {"customer_id": np.arange(800) * 7, "paid": np.where(y, "never", "on time"), "y": y}
    X.assign(**extra).to_csv("f", index=False)
    command = ["train", "f", "--label", "y", "--costs", "ratio:5,20", "-o", "m", "--json"]
    said = wauc(
        *command, "--model", "linear", "--loss", "wauc", "--inner", "convex", "--bandwidth", "0.45"
    ).err
    assert "'customer_id' is an id" in said and "'paid' may leak" in said
    assert re.search(r"income +number from .*, \d+ missing", said)
    assert "\r" not in said  # a progress bar is for terminals
    outcome = wauc(*command, "--drop", "paid", "--drop", "Customer ID", "--report", "r.html")
    found = json.loads(outcome.out)
    assert found["rows"] == 200 and found["own_thresholds_cost"] < found["trivial_cost"]
    assert all(p["cutoff"] == 1 / (1 + p["ratio"]) for p in found["operating_points"])
    assert "Warning" not in outcome.err and Path("r.html").exists()
    assert CostSpaceClassifier.load("m").feature_names_in_.tolist() == list(X)


@pytest.mark.parametrize("flags", ["", "--cost ratio:3 --prior 0.05", "--cost-fn age --cost-fp 9"])
def test_predict_is_the_librarys_predict(wauc, clean, tmp_path, flags):
    X = clean[["income", "age", "region"]]
    model = CostSpaceClassifier(COSTS, model="linear", pos_label="a", random_state=0).fit(
        X, np.where(clean.bad, "a", "b")
    )
    model.save("m")
    X = X.assign(region=X.region.where(X.index % 30 > 0, "moon"))
    X.assign(code="007").iloc[:, ::-1].to_csv("f", index=False)
    outcome = wauc("predict", "m", "f", *flags.split())
    found = pd.read_csv(io.StringIO(outcome.out), dtype={"code": str})
    cost, prior = (
        (X.age / (X.age + 9), None) if "fn" in flags else (0.75, 0.05) if flags else (None, None)
    )
    assert found.decision.tolist() == model.predict(X, cost, prior).tolist()
    np.testing.assert_allclose(found.probability, model.predict_proba(X, prior)[:, 0])
    assert list(found)[:4] == ["code", "region", "age", "income"] and set(found.code) == {"007"}
    assert "new or rare category" in outcome.err


def test_output_keeps_text_as_text_in_every_format(wauc, clean, model):
    notes = np.resize(["=1+1", "@SUM(A1)", "-3.5", "+cmd|x", "007"], len(clean))
    clean.assign(**{"=note": notes}).to_csv("f", index=False)
    for name in "o.csv", "o.tsv.gz", "o.xlsx", "o.parquet":
        assert wauc("predict", model, "f", "-o", name).status == 0
    guarded = pd.read_csv("o.tsv.gz", sep="\t")
    assert guarded["'=note"][:5].tolist() == ["'=1+1", "'@SUM(A1)", "-3.5", "'+cmd|x", "007"]
    assert (
        guarded.equals(pd.read_csv("o.csv"))
        and (pd.read_parquet("o.parquet")["=note"] == notes).all()
    )
    cells = [
        (cell.value, cell.data_type) for cell in openpyxl.load_workbook("o.xlsx").active["G"][:6]
    ]
    assert cells == [
        (text, "s") if text != "-3.5" else (-3.5, "n") for text in ["=note", *notes[:5]]
    ]


def test_evaluate_reads_standard_input_and_loads_no_torch(clean):
    script = (
        "import sys; from wauc_fast.cli.main import main\n"
        "assert 'numpy' not in sys.modules and main() == 0\n"
        "assert not {'torch', 'sklearn', 'matplotlib', 'cvxpy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "evaluate", "-", *SCORED, "--costs", "0.9", "--json"]
    done = subprocess.run(command, input=clean.to_parquet(), capture_output=True, check=True)
    assert json.loads(done.stdout)["rows"] == len(clean)


@pytest.mark.slow
def test_the_report_in_a_browser(wauc):
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    _, y, z = loans(2000, 0)
    pd.DataFrame({"y": y, HOSTILE: expit(z), "rough": z > -1}).to_csv("f", index=False)
    command = "compare", "f", "--label", "y", "--score", HOSTILE, "rough", "--costs", "ratio:5,20"
    point = json.loads(wauc(*command, "--json", "--report", "r.html").out)["models"][HOSTILE][
        "operating_points"
    ][0]
    with api.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 400, "height": 800})
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address := Path("r.html").resolve().as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [address]
        assert (
            page.locator("img").count() == 2
            and page.evaluate("document.images[0].naturalWidth") > 0
        )
        assert page.locator("h3").first.inner_text() == f"{HOSTILE}, above the cut-off"
        assert f"{point['caught']:.1%}" in page.locator("tr").nth(1).inner_text()
        assert "5 to 20 false alarms" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()


def test_a_model_from_python_scores_alike_on_every_kind_of_column(wauc, clean):
    waited = pd.to_timedelta(clean.age, "D")
    tier = np.where(clean.age > 50, "None", "Gold")
    X = pd.DataFrame(
        {"tier": tier, "north": pd.Categorical(clean.region == "north"), "waited": waited}
    )
    X["day"] = (pd.Timestamp("2026-01-01") + waited).dt.date
    model = CostSpaceClassifier(COSTS, model="linear", random_state=0).fit(X, clean.bad)
    model.save("m")
    X.assign(note="a\rb").to_parquet("f")
    assert wauc("predict", "m", "f", "-o", "o.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("o.csv").probability, model.predict_proba(X)[:, 1])
