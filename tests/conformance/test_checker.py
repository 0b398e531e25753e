"""The checker passes what is right, fails what is wrong, and says why."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import find, given
from hypothesis import strategies as st

import wauc_fast
import wauc_ref
from tests.backends import needs_triton
from tests.conformance import fast_adapter
from tests.conformance.planted import PLANTED, wrapping
from wauc_ref import conformance
from wauc_ref.conformance import check, strategies
from wauc_ref.conformance.catalogue import extended, named_operations, select
from wauc_ref.conformance.operations import EVERY_OPERATION

test_as_pytest = conformance.as_pytest(wauc_fast, operations=["realised_cost"])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_fast_package_passes_every_operation(dtype):
    reports = [check(each, dtype=dtype, including="all") for each in (wauc_fast, fast_adapter)]
    assert all(reports), reports
    assert {name for report in reports for name in report.checked} == set(EVERY_OPERATION)


@pytest.mark.slow
def test_the_oracle_passes_and_refuses_what_it_must():
    report = check(wauc_ref, including="all")
    assert report.ok and not report.not_checked, report


@needs_triton
@pytest.mark.slow
@pytest.mark.parametrize(
    "entry", ["WAUCProblem", "CostSpaceProblem", "saccl_step", "cost_space_step"]
)
def test_the_kernels_pass(entry, monkeypatch):
    monkeypatch.setattr(fast_adapter, "BACKEND", "triton")
    for case in select(named_operations(entry), "float32", ["neumann"], extended("float32", "all")):
        if "grid_size" in case.arguments:  # the catalogue's grid is finer than the kernels hold
            case = replace(case, arguments=case.arguments | {"grid_size": 129})
        conformance.verify(fast_adapter, case)


def test_an_extension_is_asked_only_on_request():
    class Unweighted(wauc_ref.WAUCProblem):
        def loss(self, logits, target, state, weight=None):
            return super().loss(logits, target, state)

    client, options = SimpleNamespace(WAUCProblem=Unweighted), {"operations": ["wauc_loss"]}
    assert check(client, **options)
    (failure,) = check(client, including=["row_weights"], **options).failures
    assert failure.cause == "row_weights ignored"


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_planted_bugs(name):
    implementation, cause = PLANTED[name]
    report = check(implementation)
    assert not report.ok
    if cause is not None:
        assert cause in [failure.cause for failure in report.failures], report
        assert cause in str(report) and cause in report.to_json()


def test_any_optimal_threshold_passes():
    def highest_unflagged(thresholds, y, s, *_, **__):
        return [s[s <= t].max(initial=-1e30) for t in thresholds]

    assert check(wrapping("optimal_thresholds", highest_unflagged))


def test_any_subgradient_passes():
    def from_one_side(right, X, y, coef, span, **options):
        aside = coef + np.array([1e-9, 3e-10])[: len(coef)]
        return wauc_ref.most_violated_constraint(X, y, aside, span, **options)._replace(
            value=right.value
        )

    assert check(wrapping("most_violated_constraint", from_one_side))


def test_nothing_checked_is_no_pass():
    assert not check(object()) and not check(wauc_fast, operations=[])
    assert not check(SimpleNamespace(auc=wauc_fast.auc), operations=["auc", "wauc"])
    with pytest.raises(ValueError, match="no case"):
        conformance.as_pytest(object())
    with pytest.raises(ValueError, match="operation must be one of"):
        check(wauc_fast, operations=["acu"])


def test_the_report_says_what_was_left_out():
    report = check(PLANTED["no weights"][0], without=["sample_weight"])
    assert report.ok and list(report.checked) == ["partial_auc"]
    assert "sample_weight" in str(report) and "auc" in json.loads(report.to_json())["not_checked"]


@given(st.sampled_from(["wauc", "roc_hull", "expected_cost"]).flatmap(strategies.cases))
def test_drawn_cases_pass(case):
    conformance.verify(wauc_fast, case)


@pytest.mark.slow
def test_a_drawn_failure_shrinks():
    def fails(case):
        try:
            conformance.verify(PLANTED["no prior"][0], case)
        except AssertionError:
            return True
        return False

    assert len(find(strategies.cases("expected_cost"), fails).arguments["y_true"]) <= 3
    assert len(find(strategies.samples(), lambda sample: len(set(sample[1])) == 1)[0]) <= 3
