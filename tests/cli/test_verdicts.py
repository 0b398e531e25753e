"""Groups, time, deployed cut-offs, money, capacity, reasons and drift, through the commands."""

import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import wauc_ref
from tests.cli.running import JUDGE, figures, run
from tests.tables import COSTS, loans
from wauc_fast import CostSpaceClassifier, realised_cost

TRAIN = "--label bad --costs ratio:5,20 --model linear -o m"


@pytest.fixture
def panel(wauc):
    """Eight months of each customer, whose label is random, and whose `street` gives them away."""
    rng = np.random.default_rng(0)
    customer = np.arange(90).repeat(8)
    months = np.tile(pd.date_range("2024-01-01", periods=8, freq="MS").strftime("%Y-%m-%d"), 90)
    columns = {"customer": customer, "street": [f"s{k}" for k in customer], "month": months}
    columns["bad"] = (rng.random(90) < 0.3)[customer]
    pd.DataFrame(columns | {"spent": rng.normal(size=720)}).to_csv("f", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--drop customer", "--group customer"])
def test_groups_are_found_and_kept_together(wauc, panel, flags):
    found = figures(wauc, f"train f {TRAIN} {flags} --report r.html")
    assert found["auc_interval"][0] <= 0.5 <= found["auc_interval"][1]
    assert found["winner"] != "probability" and "is on both sides" in found["split"]
    assert ("--group" in Path("r.html").read_text()) == ("--group" not in flags)
    assert "customer" not in CostSpaceClassifier.load("m").feature_names_in_


@pytest.mark.slow
def test_time_holds_out_the_latest_rows(wauc, panel):
    found = figures(wauc, f"train f {TRAIN} --time month --category customer street")
    assert found["rows"] == 2 * 90 and "latest" in found["split"]
    assert (
        "on neither side"
        in figures(wauc, f"train f {TRAIN} --time month --group customer")["split"]
    )


@pytest.mark.slow
def test_a_test_file_and_a_scorecard_that_can_be_worked_by_hand(wauc, scored):
    columns = ["age", "income", "region", "bad"]
    scored[columns][:900].to_csv("f", index=False)
    scored[columns[::-1]][900:].to_csv("test", index=False)
    found = figures(wauc, f"train f {TRAIN} --test test --report r.html")
    chance = CostSpaceClassifier.load("m").predict_proba(test := scored[columns[:3]][900:])[:, 1]
    assert (
        found["auc"] == pytest.approx(wauc_ref.auc(scored.bad[900:], chance))
        and not found["warnings"]
    )

    page = Path("r.html").read_text()
    terms, knots = (
        [
            [html.unescape(cell) for cell in re.findall("<td>(.*?)</td>", row)]
            for row in table.split("</tr>")[1:-1]
        ]
        for table in re.findall("<table>(.*?)</table>", page, re.S)[-2:]
    )
    score = float(terms[0][1])
    for term, coefficient, if_missing, least, most in terms[1:]:
        name, _, level = term.partition("=")
        if level:
            score += float(coefficient) * (
                test[name].isna()
                if level == "(missing)"
                else test[name].str.lower() == level.lower()
            )
        else:
            value = test[name].fillna(float(if_missing))
            score += float(coefficient) * value.clip(float(least or "-inf"), float(most or "inf"))
    np.testing.assert_allclose(
        expit(np.interp(score, *np.array(knots, float).T)), chance, atol=1e-7
    )
    assert "12.5:1 (default)" in page and page.count("<img") == 4 and "WAUC" not in page


def test_deployed_cut_offs(wauc, scored):
    y = scored.bad
    p = scored.p
    scored.assign(p=p / 20, points=800 - 300 * p).to_csv("g", index=False)
    at_half = wauc_ref.expected_cost(y, p, COSTS, thresholds=0.5)
    assert figures(wauc, f"evaluate f {JUDGE} --cut 0.5")["deployed_cost"] == pytest.approx(at_half)
    right, shrunk = (figures(wauc, f"evaluate {name} {JUDGE} --probability") for name in "fg")
    assert right["cross_fitted_cost"] == shrunk["cross_fitted_cost"]
    assert shrunk["saving_interval"][0] > 0 and shrunk["observed_over_expected"] > 15
    low = "evaluate g --label bad --score points --costs ratio:5,20"
    refused = wauc(*low.split())
    assert refused.status == 2 and "use --low-is-positive 'points'" in refused.err
    found = figures(wauc, f"{low} --low-is-positive --cut 650 --capacity 10%")
    assert (found["deployed_cost"], found["auc"]) == pytest.approx((at_half, right["auc"]))
    for point in [*found["operating_points"], found["capacity"]]:
        assert point["flagged"] == pytest.approx((800 - 300 * p < point["cutoff"]).mean())


@pytest.mark.slow
def test_money_alone_weights_and_segments(wauc, scored):
    line = "evaluate f --label bad --score p --cost-fn amount --cost-fp 1 --probability"
    found = figures(wauc, f"{line} --weight times --by region")
    flagged = scored.p > 1 / (1 + scored.amount)
    lost = realised_cost(scored.bad, flagged, scored.amount, 1, sample_weight=scored.times)
    assert found["deployed_cost"] == pytest.approx(lost) and found["unit"] == "money per row"
    assert found["cross_fitted_cost"] == found["realised_cost"] and len(found["segments"]) == 3
    headlines = (run(wauc, each).out.splitlines()[5] for each in (line, line.rpartition(" ")[0]))
    assert [each.split("  ")[0] for each in headlines] == [
        "Cost at the deployed cut-offs",
        "Money lost per row",
    ]
    trained = figures(
        wauc, "train f --label bad --cost-fn amount --cost-fp 1 --model linear -o m --drop p times"
    )
    assert trained["realised_cost"] < trained["realised_cost_no_model"]


def test_several_files_and_unscored_rows(wauc, scored):
    expected = figures(wauc, f"evaluate f {JUDGE} --no-intervals")
    Path("parts/year=1").mkdir(parents=True)
    Path("parts/_SUCCESS").touch()
    scored[scored.bad == 0].to_parquet("parts/year=1/a.parquet")
    pd.concat([scored[scored.bad == 1], scored[:2].assign(p=np.nan)]).iloc[:, ::-1].to_csv(
        "parts/b.csv", index=False
    )
    assert "--skip-unscored" in wauc(*f"evaluate parts {JUDGE}".split()).err
    found = figures(wauc, f"evaluate parts {JUDGE} --no-intervals --skip-unscored")
    assert found["expected_cost"] == pytest.approx(expected["expected_cost"])
    assert found["warnings"][0].startswith("2 row(s) lack a score")
    scored[:9].assign(bad=[0] * 8 + [7]).to_csv("odd.csv", index=False)
    assert "odd.csv, row 10, column 'bad'" in wauc(*f"evaluate f odd.csv {JUDGE}".split()).err


def test_predict_at_capacity_with_reasons_from_several_files(wauc, clean, model):
    clean[:70].to_csv("a.csv", index=False)
    clean[70:].iloc[:, ::-1].to_csv("b.csv", index=False)
    found = pd.read_csv(
        io.StringIO(run(wauc, f"predict {model} a.csv b.csv --capacity 10% --reasons 2").out)
    )
    assert found.age.tolist() == clean.age.tolist()
    assert found.decision.tolist() == (found.probability.rank(ascending=False) <= 12).tolist()
    fitted = CostSpaceClassifier.load(model)
    parts = fitted.explain(clean[fitted.feature_names_in_])
    assert (
        found.reason_1.fillna("").tolist()
        == parts.idxmax(axis=1).where(parts.max(axis=1) > 0, "").tolist()
    )


@pytest.mark.slow
def test_predict_warns_of_a_new_positive_rate(wauc):
    (X, y, _) = loans(3000, 0)
    later, later_y, _ = loans(6000, 1)
    CostSpaceClassifier(COSTS, model="linear", random_state=0).fit(X, y).save("m")
    later.to_csv("same.csv", index=False)
    later[(later_y == 1) | (np.arange(6000) % 5 == 0)].to_csv("worse.csv", index=False)
    assert "Warning" not in run(wauc, "predict m same.csv").err
    advice = re.search(r"--prior [\d.]+\d", run(wauc, "predict m worse.csv").err)[0]
    assert "Warning" not in run(wauc, f"predict m worse.csv {advice}").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"evaluate f {JUDGE} --group one", "in one group"),
        (f"train f {TRAIN} --group one", "in one group"),
        (
            f"evaluate f {JUDGE} --group income",
            r"row \d+, column 'income': an empty cell is no group",
        ),
        (f"evaluate f {JUDGE} --cost-fn owed --cost-fp 1", "column 'owed'.*negative cost"),
        (f"evaluate f {JUDGE} --weight owed", "negative weight"),
        (f"train f {TRAIN} --test short.csv", "short.csv has no column 'age'"),
        (f"train f {TRAIN} --time one", "same time"),
        ("evaluate f --label bad --score p", "Give --costs"),
        (f"evaluate f f {JUDGE}", "given twice"),
        (f"evaluate f {JUDGE} --cut 1 2", "1 scores, but 2 values"),
    ],
)
def test_bad_input_is_named(wauc, scored, line, message):
    scored.assign(one=1, owed=-scored.age).to_csv("f", index=False)
    scored.assign(owed=1).drop(columns="age").to_csv("short.csv", index=False)
    outcome = wauc(*line.split())
    assert outcome.status == 2 and re.search(message, outcome.err.splitlines()[-1]), outcome.err


@pytest.mark.parametrize("street", ["s{}", "{}"])
def test_a_column_that_names_customers_groups_the_rows(wauc, street):
    rng = np.random.default_rng(0)
    customer = np.arange(90).repeat(8)
    columns = {"street": [street.format(k) for k in customer], "x": rng.normal(size=720)}
    bad = (rng.random(90) < 0.4)[customer]
    columns["age"] = np.round(30 + 15 * bad + 5 * rng.normal(size=720))  # a real, strong measure
    pd.DataFrame(columns | {"bad": bad}).to_csv("f", index=False)
    found = figures(wauc, f"train f {TRAIN}")
    said = [text for text in found["warnings"] if "--group" in text]
    assert len(said) == 1 and "'street'" in said[0] and found["groups"] == 23


def test_ids_and_segments_are_not_learnt_from(wauc, scored):
    table = scored[["age", "region", "bad"]].sort_values("bad").assign(loan_id=np.arange(1500))
    table.to_csv("f", index=False)
    assert "'loan_id' is an id" in run(wauc, f"train f {TRAIN} --by region").err
    assert CostSpaceClassifier.load("m").terms_ == ["age"]


@pytest.mark.slow
def test_copies_of_training_rows_do_not_judge_a_model(wauc, scored):
    table = scored[["age", "income", "bad"]].dropna()
    table[:400].to_csv("f", index=False)
    table[300:700].to_csv("test", index=False)
    assert figures(wauc, f"train f {TRAIN} --test test")["rows"] == 300
    assert "cannot judge" in wauc(*f"train f {TRAIN} --test f".split()).err


def test_too_few_groups_to_hold_out(wauc, scored):
    assert "groups (3 in all)" in wauc(*f"train f {TRAIN} --group times".split()).err


def test_months_that_look_like_numbers_are_not_ordered_as_such(wauc):
    X, y, _ = loans(400, 0)
    months = np.resize(["03.2023", "04.2023", "01.2024", "02.2024"], 400)
    X.assign(bad=y, month=months).to_csv("f", index=False)
    line = f"train f {TRAIN} --time month"
    assert "--date-format" in wauc(*line.split()).err
    assert "from 02.2024 to 02.2024" in figures(wauc, f"{line} --date-format %m.%Y")["split"]


@pytest.mark.slow
def test_the_headline_tests_the_cut_offs_that_it_quotes(wauc):
    """The test rows rank as well as ever, but have drifted to where the model flags them all."""
    rng = np.random.default_rng(0)
    for name, drift in ("f", 0), ("later", 4):
        x = rng.normal(size=1000)
        bad = rng.random(1000) < expit(3 * x - 3)
        pd.DataFrame({"x": x + drift, "bad": bad}).to_csv(name, index=False)
    found = figures(wauc, f"train f {TRAIN} --test later --report r.html")
    assert found["winner"] == "probability"
    (gap,) = found["deployed_differences"]
    assert gap["difference"] == pytest.approx(found["deployed_cost"] - found["trivial_cost"])
    assert "more than chance" not in Path("r.html").read_text()


@pytest.mark.slow
def test_prices_that_the_features_do_not_show(wauc):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    large = rng.random(3000) < 0.15
    bad = rng.random(3000) < expit(np.where(large, 2 * b - 1, 2 * a - 3))
    fn = np.where(large, 5000, 200) * np.exp(0.5 * rng.normal(size=3000))
    fp = np.where(large, 600, 25)
    table = pd.DataFrame({"a": a, "b": b, "fn": fn, "fp": fp, "bad": bad})
    table.to_csv("f", index=False)
    table.assign(a=a + 1e-6).to_csv("near", index=False)
    prices = "--cost-fn fn --cost-fp fp"
    found = figures(
        wauc, f"train near --label bad {prices} --model linear -o m --test f --capacity 9%"
    )
    assert found["observed_over_expected"] == pytest.approx(1, abs=0.05)

    def predicted(flags):
        outcome = run(wauc, f"predict m f {flags}")
        decided = pd.read_csv(io.StringIO(outcome.out)).decision
        return realised_cost(bad, decided, fn, fp), outcome.err

    lost, said = predicted(prices)
    assert lost == pytest.approx(found["deployed_cost"]) and "Warning" not in said
    assert predicted("")[0] == lost
    default = CostSpaceClassifier.load("m").default_cost_
    assert predicted(f"--cost {default!r}")[0] == pytest.approx(found["default_cutoff_cost"])
    table.drop(columns="fn").to_csv("unpriced", index=False)
    assert (
        "give --cost" in (outcome := wauc("predict", "m", "unpriced")).err and outcome.status == 2
    )
    lost, said = predicted(f"{prices} --capacity 9%")
    assert lost == pytest.approx(found["capacity"]["cost"])
    positives = float(re.search(r"of the ([\d.]+) positives", said)[1])
    assert positives == pytest.approx(bad.sum(), rel=0.1)
    assert predicted(f"{prices} --capacity 99%")[0] == pytest.approx(found["deployed_cost"])


def test_the_report_names_what_was_asked_for(wauc, scored):
    line = (
        f"evaluate f {JUDGE} --cut 20 --weight times --cost-fn amount --cost-fp 1 --report r.html"
    )
    assert "treats every row alike" in run(wauc, line).err
    page = Path("r.html").read_text()
    assert all(text in page for text in ("above 20", "a miss costs amount", "times, in every"))


def test_a_group_is_the_same_as_a_whole_number_and_as_a_float(wauc, scored):
    for name, kind in ("a", int), ("b", float):
        scored.assign(g=(np.arange(1500) % 50).astype(kind)).to_csv(name, index=False)
    assert figures(wauc, f"evaluate a b {JUDGE} --group g")["groups"] == 50
