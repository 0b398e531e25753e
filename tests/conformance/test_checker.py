"""The checker passes what is right, fails what is wrong, and says why."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import find, given
from hypothesis import strategies as st

import wauc_fast
import wauc_ref
from tests.backends import needs_triton
from tests.conformance import fast_adapter
from tests.conformance.planted import PLANTED, problem, wrapping
from wauc_ref import conformance
from wauc_ref.conformance import check, strategies
from wauc_ref.conformance.operations import EVERY_OPERATION, MODULES
from wauc_ref.conformance.selection import Selection

test_as_pytest = conformance.as_pytest(wauc_fast, operations=["realised_cost"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", ["float64", pytest.param("float32", marks=pytest.mark.exhaustive)]
)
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
    "entry",
    [
        pytest.param("WAUCProblem", marks=pytest.mark.exhaustive),
        pytest.param("CostSpaceProblem", marks=pytest.mark.exhaustive),
        "saccl_step",
        "cost_space_step",
    ],
)
def test_the_kernels_pass(entry, monkeypatch):
    monkeypatch.setattr(fast_adapter, "BACKEND", "triton")
    chosen = Selection(entry, "float32", ["neumann"], including="all")
    for case in chosen.narrowed(chosen.pool()):
        if "grid_size" in case.arguments:  # the catalogue's grid is finer than the kernels hold
            case = replace(case, arguments=case.arguments | {"grid_size": 129})
        conformance.verify(fast_adapter, case)


class Unweighted(wauc_ref.WAUCProblem):
    def loss(self, logits, target, state, weight=None):
        return super().loss(logits, target, state)


class SilentOnWeights(wauc_ref.WAUCProblem):
    def loss(self, logits, target, state, **_):
        return super().loss(logits, target, state)


def test_an_extension_is_asked_if_a_signature_offers_it_or_on_request():
    def causes(kind, **options):
        report = check(SimpleNamespace(WAUCProblem=kind), operations="wauc_loss", **options)
        return [failure.cause for failure in report.failures]

    assert causes(Unweighted) == ["row_weights ignored"]
    assert causes(SilentOnWeights) == []
    assert causes(SilentOnWeights, including="row_weights") == ["row_weights ignored"]


def clipped_at_chance(right, *_, scale=None, **__):
    return max(right, 0.5) if scale == "mcclish" else right


BROKEN = {
    "partial_auc": wrapping("partial_auc", clipped_at_chance).partial_auc,
    "net_benefit": wrapping("net_benefit", lambda right, *_, **__: right.clip(0)).net_benefit,
    "multiclass_cost": lambda y, chances, costs, **options: wauc_ref.multiclass_cost(
        y, np.eye(chances.shape[1])[chances.argmax(1)], costs, **options
    ),
    "train": lambda setup, steps: (setup.parameters for _ in steps),
    "guaranteed_threshold": lambda *_, **__: 1 / 0,
    **dict.fromkeys(MODULES.values(), lambda *_, **__: torch.nn.BCEWithLogitsLoss()),
}


@pytest.mark.parametrize("name", BROKEN)
def test_whatever_is_offered_is_checked_by_default(name):
    report = check(SimpleNamespace(realised_cost=wauc_ref.realised_cost, **{name: BROKEN[name]}))
    failed = {failure.operation for failure in report.failures}
    assert failed and failed == set(report.checked) - {"realised_cost"}


def test_every_operation_has_cases_by_default():
    assert {case.operation for case in Selection().pool()} == set(EVERY_OPERATION)


def test_a_class_gets_the_protocols_defaults_only_if_it_takes_them():
    def fixed_bandwidth(costs, prior, *, inner):
        return wauc_ref.WAUCProblem(costs, prior, inner=inner, bandwidth=0.2)

    client = SimpleNamespace(WAUCProblem=fixed_bandwidth)
    assert check(client, operations="wauc_loss", without=["bandwidth", "kernel", "sigmoid_slope"])


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_planted_bugs(name):
    implementation, cause = PLANTED[name]
    # None of these bugs concerns a problem's weights, whose cases are slow to diagnose.
    without = ["row_weights"] if hasattr(implementation, "WAUCProblem") else []
    report = check(implementation, without=without)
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


class OnlySoftplus(wauc_ref.WAUCProblem):
    def __init__(self, costs, prior, *, inner, **options):
        super().__init__(costs, prior, inner=wauc_ref.Softplus(**vars(inner)), **options)


def test_one_inner_problem_is_enough():
    client = SimpleNamespace(WAUCProblem=OnlySoftplus)
    options = {"operations": "wauc_loss"}
    report = check(client, inners=["softplus"], **options)
    assert report.ok and "inner 'sigmoid'" in str(report)
    with pytest.warns(UserWarning, match="'slope' removes no case.*use inners"):
        assert not check(client, without=["slope"], **options)
    assert check(wauc_ref, inners="convex", **options).checked["wauc_loss"] == (13, 13)
    assert not check(wauc_ref, inners=[], **options)
    with pytest.raises(ValueError, match="inners must be one of"):
        check(client, inners=["Softplus"])


def test_a_function_that_is_never_called_gets_the_right_name():
    client = SimpleNamespace(realised_cost=wauc_ref.realised_cost, wauc_loss=print)
    with pytest.warns(UserWarning, match="wauc_loss is never called.*loss of a class WAUCProblem"):
        check(client)


@pytest.mark.parametrize(
    "auc",
    [lambda *a, **k: 1 / 0, lambda *a, **k: a.size, lambda: 0],
    ids=["division", "attribute", "signature"],
)
def test_an_accident_is_no_refusal(auc):
    assert check(SimpleNamespace(auc=auc)).checked["auc"][0] == 0


def test_a_case_takes_settings_costs_and_tensors(package):
    given = {"costs": package.Costs.from_ratios([2, 9], weights=[1, 3]), "prior": 0.3}
    given |= {"inner": package.ConvexPenalized(), "state": np.array([0.25, 0.5])}
    given |= {"logits": torch.tensor([0.5, -1], requires_grad=True), "target": (1, 0)}
    case = conformance.Case("wauc_hypergradient", given)
    assert json.loads(case.text)["inner"]["kind"] == "convex"
    conformance.verify(fast_adapter, case)


@given(
    strategies.cases(
        ["partial_auc", "expected_cost", "WAUCProblem"],
        without=["sample_weight", "pos_label", "law"],
        inners=["softplus"],
        conventions=["ranges_from_zero"],
    )
)
def test_drawn_cases_can_be_narrowed(case):
    assert not case.features & {"sample_weight", "pos_label", "law"}
    assert case.inner_kind in (None, "softplus") and case.arguments.get("fpr_range", [0])[0] == 0
    assert set(case.arguments.get("y_true", [])) <= {-1, 0, 1}


def test_a_running_sum_in_float32_fails_only_a_large_case():
    def partial_auc(y, s, span, sample_weight=None, scale="normalized"):
        order = np.argsort(-s, kind="stable")
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        sides = [np.float32(w * (positive == (y == 1)))[order] for positive in (False, True)]
        ends = np.flatnonzero(np.append(np.diff(s[order]), 1))
        steps = np.concatenate([np.diff(side.cumsum()[ends], prepend=0) for side in sides])
        rows = np.repeat([0, 1], len(ends)), np.tile(s[order][ends], 2)
        return wauc_ref.partial_auc(*rows, span, sample_weight=steps, scale=scale)

    client = SimpleNamespace(partial_auc=partial_auc)
    options = {"dtype": "float32", "without": ["pos_label", "refusals"]}
    assert check(client, **options)
    (failure,) = check(client, including="large", **options).failures
    assert failure.cause == "it fails only on a million rows"


def test_the_simplest_condition_is_named():
    def inner_step(self, z, y, state, *, step_size):
        right = wauc_ref.WAUCProblem.inner_step(self, z, y, state, step_size=step_size)
        return right + np.sin(99 * right) / 50 * (len(right) > 1)

    (failure,) = check(problem(inner_step=inner_step), operations="wauc_inner_step").failures
    assert any(fact.startswith("only cases with several costs fail") for fact in failure.evidence)


def test_the_convex_cases_lift_a_negative_too():
    def objectives(self, *batch):
        each = wauc_ref.WAUCProblem.objectives(self, *batch)
        for g in each:
            g.indicators = lambda t, g=g: [
                k * part for k, part in zip((1, 0), type(g).indicators(g, t), strict=True)
            ]
        return each

    assert not check(problem(objectives=objectives), operations="wauc_inner_step", inners="convex")
