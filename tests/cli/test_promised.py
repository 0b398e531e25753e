"""Promises, reviews, segments and the warnings of a report, through the commands."""

import base64
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.cli.running import JUDGE, figures, run
from tests.tolerances import assert_close
from wauc_fast import guaranteed_threshold

TRAIN = "--label y --costs ratio:10 --model linear --holdout 0 -o m"


def predicted(wauc, flags=""):
    outcome = run(wauc, f"predict m f {flags}")
    return pd.read_csv(io.StringIO(outcome.out), keep_default_na=False), outcome.err


def drawn(logits, **columns):
    y = np.random.default_rng(0).random(len(logits)) < expit(logits)
    pd.DataFrame(columns | {"y": 1 * y}).to_csv("f", index=False)
    return y


@pytest.mark.parametrize("low", [False, True])
def test_evaluate_says_what_a_promise_costs(wauc, scored, low):
    scored.assign(p=1 - scored.p if low else scored.p).to_csv("f", index=False)
    line = "evaluate f --label bad --score p --costs ratio:2 --probability"
    line += " --low-is-positive" if low else ""
    found = figures(wauc, f"{line} --recall 90% --report r.html")["promise"]
    kept = guaranteed_threshold(scored.bad, scored.p, recall=0.9)
    assert_close(found["recall"], kept.recall)
    assert_close(found["cost"], figures(wauc, f"{line} --cut {found['cutoff']}")["deployed_cost"])
    assert_close(found["cost_without"], figures(wauc, line)["deployed_cost"])
    own = figures(wauc, f"{line} --recall 90% --by times")
    assert min(each["recall"]["value"] for each in own["segments"]) > 0.85
    assert_close(own["operating_points"][0]["caught"], kept.recall)
    assert "breaks the promise" in run(wauc, f"{line} --recall 90% --cut 0.5").err
    assert "more than with no promise" in Path("r.html").read_text()
    assert "2,995 positive rows are needed" in wauc(*line.split(), "--recall", "99.9%").err


@pytest.mark.slow
def test_a_trained_promise_is_judged_saved_and_kept(wauc, scored):
    line = "train f --label bad --costs ratio:1 --model linear --drop p -o m --recall 85%"
    found = figures(wauc, line)
    assert_close(found["deployed_cost"], found["promise"]["cost"])
    assert found["operating_points"][0]["caught"] == pytest.approx(found["promise"]["recall"])
    assert "keep a recall" in predicted(wauc, f"--cut {found['promise']['cutoff']}")[1]
    rows, said = predicted(wauc)
    assert (rows.decision == (rows.probability > found["promise"]["cutoff"])).all()
    assert rows.decision[rows.bad == 1].mean() > 0.85 and "keep a recall" in said
    rows = predicted(wauc, "--cut 1%")[0]
    assert (rows.decision == (rows.probability > 0.01)).all()
    for flags in "--cut 50%", "--capacity 5%":
        outcome = wauc("predict", "m", "f", "-o", "out.csv", *flags.split())
        assert outcome.status == 2 and "does not keep" in outcome.err
    assert not Path("out.csv").exists()
    assert wauc("predict", "m", "f", "--cut", 0.5, "--cost", 0.5).status == 2


def test_a_higher_cut_off_is_not_taken_to_keep_a_precision(wauc):
    x = np.random.default_rng(1).normal(size=3000)
    y = drawn(np.where(x > 2.2, -9, 5 * x), x=x)  # the very highest are negatives
    cut = re.search(r"above (\S+) keeps", run(wauc, f"train f {TRAIN} --precision 80%").err)[1]
    for flags in f"--cut {cut}", "--capacity 40%":
        flagged = predicted(wauc, flags)[0].decision == 1
        assert y[flagged].mean() > 0.8 and flagged.mean() > 0.3
    assert flagged.mean() <= 0.4
    for flags in "--capacity 1%", "--cut 0.999", "--prior 0.1":
        assert wauc("predict", "m", "f", *flags.split()).status == 2
    judged = "evaluate f --label y --score x --costs 0.5 --precision 80% --no-intervals"
    assert "does not hold at 0.1" in wauc(*judged.split(), "--prior", 0.1).err


def test_no_model_is_saved_with_a_promise_that_its_held_out_rows_refute(wauc):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.3
    day = np.arange(2000) // 10
    x = rng.normal(size=2000) + y * np.where(day < 150, 3, 1)
    pd.DataFrame({"day": day, "x": x, "y": y}).to_csv("f", index=False)
    line = "train f --label y --costs ratio:1 --model linear --time day --recall 90% -o m"
    outcome = wauc(*line.split())
    assert outcome.status == 2 and "refute the promise" in outcome.err and not Path("m").exists()


@pytest.mark.parametrize("low", [False, True])
def test_a_printed_cut_off_separates_saturated_probabilities(wauc, low):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.4
    p = expit(28 + (rng.normal(size=600) + 2 * (y != low)).round())
    pd.DataFrame({"p": p, "y": y}).to_csv("f", index=False)
    line = "evaluate f --label y --score p --costs 0.7 --probability"
    line += " --low-is-positive" if low else ""
    for promise in "--recall 80%", "--false-positive-rate 10%", "--precision 70%":
        said = figures(wauc, f"{line} {promise}")["promise"]
        flagged = p < said["cutoff"] if low else p > said["cutoff"]
        assert_close(flagged[y].mean(), said["recall"])


def test_three_actions(wauc, scored):
    line = "evaluate f --label bad --score p --probability --cost-fn amount --cost-fp 2"
    line += " --review-cost 0.4"
    found = figures(wauc, line)["review"]
    p = scored.p
    y = scored.bad
    action = np.argmin([p * scored.amount, 0.4 + 0 * p, (1 - p) * 2], axis=0)
    paid = np.choose(action, [y * scored.amount, 0.4, (1 - y) * 2])
    for k, each in enumerate(found["actions"].values()):
        assert_close(
            [each["share"], each["cost"]], [np.mean(action == k), np.mean(paid * (action == k))]
        )
    few = figures(wauc, f"{line} --capacity 2%")["review"]
    assert few["actions"]["review"]["share"] == pytest.approx(0.02)
    assert "with no review" in run(wauc, line).out


def test_predict_reviews_within_capacity(wauc, model, clean):
    clean.to_csv("f", index=False)
    Path("m").write_bytes(model.read_bytes())
    rows = predicted(wauc, "--cost ratio:10 --review-cost 0.3")[0]
    p = rows.probability
    assert (rows.action == np.select([p > 0.7, p > 0.03], ["flag", "review"], "clear")).all()
    few = predicted(wauc, "--cost-fn loss --cost-fp 50 --review-cost 0.01 --capacity 5%")[0]
    assert (few.action == "review").sum() == 6


def test_segments_are_folded_ordered_and_banded(wauc, scored):
    rows = np.arange(len(scored))
    kinds = {"sex": np.array(["F", "F", "f ", "M", "none"])[rows % 5], "month": 11 - rows**2 % 7}
    scored.assign(**kinds, years=rows % 50 + 18).to_csv("f", index=False)
    sex, month, years = (
        figures(wauc, f"evaluate f {JUDGE} --by {by}")["segments"] for by in (*kinds, "years")
    )
    assert {each["name"]: each["rows"] for each in sex} == {"F": 900, "M": 300, "none": 300}
    assert [each["name"] for each in month] == ["7", "9", "10", "11"]
    assert [each["name"] for each in years] == [f"{k} to {k + 9}" for k in range(18, 68, 10)]
    assert sex[0]["recall"]["interval"][0] < sex[0]["recall"]["value"]


def test_low_is_positive_can_name_its_columns(wauc, scored):
    scored.assign(points=-scored.p).to_csv("f", index=False)
    found = figures(wauc, f"compare f {JUDGE} --score points --low-is-positive points")
    p, points = found["models"].values()
    assert p["auc"] == points["auc"] > 0.6 and (p["flagged_if"], points["flagged_if"]) == (
        "above",
        "below",
    )
    assert "not among" in wauc("evaluate", "f", *JUDGE.split(), "--low-is-positive", "age").err
    assert "required: FILE" in wauc("evaluate", *JUDGE.split()).err


def test_a_report_warns_of_wrong_probabilities_and_of_a_losing_cut_off(wauc, scored):
    assert not figures(wauc, f"evaluate f {JUDGE} --probability")["warnings"]
    scored.assign(p=scored.p / 1.5).to_csv("f", index=False)
    run(wauc, f"evaluate f {JUDGE} --probability --cut 0.5 --report r.html")
    assert re.search(
        "understates the risk.*costs more on these rows", Path("r.html").read_text(), re.S
    )


def test_the_terminal_shows_one_cost_and_few_stretches(wauc, scored):
    noise = np.random.default_rng(1).normal(size=len(scored))  # 0 drew the incomes
    scored.assign(q=scored.p + noise).to_csv("f", index=False)
    lines = run(wauc, "compare f --label bad --score p q --costs ratio:1,200").out.splitlines()
    assert sum("cost" in line.lower() for line in lines[4:12]) == 1
    assert 1 <= sum(line.startswith("  FN:FP") for line in lines) <= 3


def test_a_control_character_in_a_name_leaves_the_charts_well_formed(wauc, scored):
    scored.rename(columns={"p": "p\x01\x0b"}).to_csv("f", index=False)
    run(
        wauc,
        f"evaluate f --label bad --score {list(scored).index('p') + 1} --costs 0.9 --report r.html",
    )
    charts = re.findall(r'base64,([^"]+)', Path("r.html").read_text())
    assert charts and all(len(ElementTree.fromstring(base64.b64decode(each))) for each in charts)


def test_none_is_a_level_and_reasons_start_from_a_typical_row(wauc):
    rows = np.arange(900)
    claims = np.array(["none", "", "many"])[rows % 3]
    late = rows % 5
    channel = np.where(rows % 11, "branch", "staff")
    logits = 3 * (claims == "") + 0.4 * late + 5 * (channel == "branch") - 8
    drawn(logits, claims=claims, late=late, channel=channel)
    run(wauc, f"train f {TRAIN}")
    found = predicted(wauc, "--reasons 1")[0]
    chance = found.groupby("claims").probability.mean()
    assert chance[""] > 3 * chance["none"] and "channel" not in set(found.reason_1)


def test_wild_logits_are_no_drift_but_moved_rows_are(wauc):
    x = np.random.default_rng(1).normal(size=8000)
    rare = np.append([1e6] * 4, np.zeros(7996))  # too sparse to be capped
    drawn(x - 3 + rare.clip(0, 9), x=x, rare=rare)
    run(wauc, f"train f {TRAIN}")
    assert "positive" not in predicted(wauc)[1]
    drawn(x, x=x - 0.4, rare=rare)
    assert "the rows have changed" in predicted(wauc)[1]


def test_a_printed_cut_off_keeps_its_promise_among_ties(wauc, scored):
    low = 1 - (7 * scored.p).round() / 7
    scored.assign(p=low).to_csv("f", index=False)
    for rate in 0.01, 0.03, 0.1, 0.3:
        line = f"evaluate f {JUDGE} --low-is-positive --false-positive-rate {rate} --no-intervals"
        found = figures(wauc, line)["promise"]
        assert_close((low < found["cutoff"])[scored.bad == 0].mean(), found["false_positive_rate"])


def test_rows_of_weight_zero_are_no_part_of_a_promises_cost(wauc, scored):
    weighted = scored.assign(w=np.sign(np.arange(len(scored)) % 4))
    weighted.to_csv("all", index=False)
    weighted[weighted.w > 0].to_csv("counted", index=False)
    line = "--label bad --score p --costs ratio:2 --weight w --recall 80%"
    whole, counted = (figures(wauc, f"evaluate {name} {line}") for name in ("all", "counted"))
    assert_close(whole["deployed_cost"], counted["deployed_cost"])
    assert_close(whole["deployed_cost"], whole["promise"]["cost"])
