"""A client passes under its own conventions, and under no others."""

import json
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
    laws = ["law"] * hasattr(client, "expected_cost")
    report = check(client, without=laws, conventions=[convention, convention])
    assert report.ok and f"Judged under: {convention}\n" in str(report), report


@pytest.mark.parametrize(
    ("convention", "operation"),
    [("flags_on_equal", "expected_cost"), ("c_weighs_false_alarms", "roc_hull")],
)
def test_the_oracle_fails_under_another_convention(convention, operation):
    assert not check(ref, operations=operation, conventions=convention)


def test_the_expected_answers_pass_where_floats_are_adjacent():
    both = "flags_on_equal", "c_weighs_false_alarms"
    cases = [c for c in catalogue("float32") if c.operation in ("roc_hull", "optimal_thresholds")]
    cases = [case for case in cases if "adjacent" in case.exposes]
    assert report_on([(case, expected_under(case, both)) for case in cases], "float32", (), both)


def test_the_flag(tmp_path, capsys):
    chosen, declared = ["--operations", "roc_hull"], ["--conventions", "c_weighs_false_alarms"]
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
