"""A client passes under its own conventions, and under no others."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import wauc_ref as ref
from tests.conformance.planted import PLANTED
from wauc_ref.cli import main
from wauc_ref.conformance import check
from wauc_ref.conformance.catalogue import catalogue
from wauc_ref.conformance.conventions import expected_under
from wauc_ref.conformance.report import report_on


def false_alarm_costs(y, s, costs, **options):
    if not hasattr(costs, "unit"):
        costs = 1 - np.asarray(costs)
    elif costs.unit == "normalized cost":
        costs = ref.Costs(1 - costs.values, costs.weights)
    return ref.optimal_thresholds(y, s, costs, **options)


@pytest.mark.parametrize(
    ("client", "convention"),
    [
        (PLANTED["at or above"][0], "flags_on_equal"),
        (PLANTED["observed thresholds"][0], "flags_on_equal"),
        (SimpleNamespace(optimal_thresholds=false_alarm_costs), "c_weighs_false_alarms"),
        (PLANTED["from zero"][0], "ranges_from_zero"),
    ],
)
def test_a_client_passes_under_its_convention(client, convention):
    laws = ["law"] if hasattr(client, "expected_cost") else []
    report = check(client, without=laws, conventions=[convention, convention])
    assert report.ok and f"Judged under: {convention}\n" in str(report), report


@pytest.mark.parametrize(
    ("convention", "operation"),
    [
        ("flags_on_equal", "expected_cost"),
        ("c_weighs_false_alarms", "roc_hull"),
        ("observed_thresholds", "wauc"),
    ],
)
def test_the_oracle_fails_under_another_convention(convention, operation):
    assert not check(ref, operations=operation, conventions=convention)


def test_the_expected_answers_pass_where_floats_are_adjacent():
    both = "flags_on_equal", "c_weighs_false_alarms"
    cases = [c for c in catalogue("float32") if c.operation in ("roc_hull", "optimal_thresholds")]
    cases = [case for case in cases if "adjacent" in case.exposes]
    assert report_on([(case, expected_under(case, both)) for case in cases], "float32", (), both)


def test_the_flag(tmp_path, capsys):
    chosen = ["--operations", "roc_hull"]
    declared = ["--conventions", "c_weighs_false_alarms"]
    assert main(["vectors", *chosen, *declared]) == 0
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    answers = tmp_path / "answers"
    answers.write_text("\n".join(json.dumps({"id": v["id"], **v["expected"]}) for v in lines))
    assert main(["check", "--answers", str(answers), *chosen, *declared]) == 0
    assert main(["check", "--answers", str(answers), *chosen]) == 1
    assert "cause: c is the weight of a false alarm" in capsys.readouterr().out
    assert main(["vectors", "--conventions", "mine"]) == 2


@pytest.mark.parametrize("convention", ["flags_on_equal", "c_weighs_false_alarms"])
def test_a_convention_that_is_declared_but_not_followed_is_named(convention):
    (failure,) = check(ref, operations=["expected_cost"], conventions=[convention]).failures
    assert failure.cause == f"it does not follow the declared {convention}"


def test_observed_thresholds_are_a_convention_of_wauc_alone(package):
    observed = partial(package.wauc, thresholds="observed")
    client = SimpleNamespace(wauc=observed, expected_cost=package.expected_cost)
    assert (report := check(client, conventions="observed_thresholds")), report


def test_observed_thresholds_are_named_where_they_are_not_declared():
    client = SimpleNamespace(wauc=partial(ref.wauc, thresholds="observed"))
    (failure,) = check(client, without="law").failures
    assert failure.cause == "thresholds are observed scores"
    with pytest.raises(ValueError, match="does not go with flags_on_equal"):
        check(client, conventions=["observed_thresholds", "flags_on_equal"])


def test_a_bug_is_still_named_under_observed_thresholds():
    def without_a_prior(*given, prior=None, **options):
        return ref.wauc(*given, **{"thresholds": "observed"} | options)

    client = SimpleNamespace(wauc=without_a_prior)
    (failure,) = check(client, without="law", conventions="observed_thresholds").failures
    assert failure.cause == "prior ignored"
