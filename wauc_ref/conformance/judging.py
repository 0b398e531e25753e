"""Whether a result is right. Where several are, any of them passes."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

import wauc_ref
from wauc_ref.conformance.case import Answer, Case, from_json
from wauc_ref.conformance.operations import EVERY_OPERATION, RUNS, SCALARS, ask, prepared, run_of
from wauc_ref.conformance.run import compared
from wauc_ref.conformance.tolerances import DERIVED, LARGE, METRIC, Tolerance, binning
from wauc_ref.costs import finite_costs
from wauc_ref.inner.penalized import PenalizedObjective, printed_value, read_task
from wauc_ref.inputs import Floats, read_sample
from wauc_ref.metrics.rates import rule_at
from wauc_ref.svm.structure import bound_by_sorting, read_problem

Result = dict[str, Floats]
METRICS = *SCALARS, "optimal_thresholds", "roc_hull", "net_benefit", "multiclass_cost"


def tolerance_for(case: Case) -> Tolerance:
    if case.operation.startswith("cost_space"):
        get = case.arguments.get
        step = 2 * get("grid_limit", 16) / (get("grid_size", 129) - 1)
        return Tolerance(binning(get("slope", 2.5), step) + DERIVED[case.dtype].relative, 1e-6)
    if "repeat" in case.arguments:
        return LARGE[case.dtype]
    if case.operation in METRICS and "law" not in case.features:
        return METRIC[case.dtype]
    return DERIVED[case.dtype]


def close(found: Any, expected: Any, tolerance: Tolerance) -> bool:
    found = np.ravel(found)
    expected = np.ravel(expected)
    allowed = tolerance.relative * np.abs(expected).max(initial=0) + tolerance.absolute
    return found.shape == expected.shape and bool((np.abs(found - expected) <= allowed).all())


def _numbers(value: Any) -> Floats:
    array = np.array(from_json(value))
    if array.dtype.kind not in "iuf":
        raise ValueError("is not made of numbers")
    if np.isnan(array).any():
        raise ValueError("holds NaN")
    return array.astype(np.float64).ravel()


def read_result(operation: str, value: Any) -> Result:
    """A result that has no parts is kept under the name "result"."""
    _, _, fields, optional = EVERY_OPERATION[operation]
    if not fields:
        return {"result": _numbers(value)}
    if absent := [name for name in fields if not isinstance(value, dict) or name not in value]:
        raise ValueError(f"lacks {', '.join(absent)}")
    return {name: _numbers(value[name]) for name in fields + optional if name in value}


def _in_dtype(thresholds: Floats, dtype: str) -> Floats:
    """A threshold has to work when it is stored as the scores are."""
    with np.errstate(over="ignore"):
        return thresholds.astype(dtype)


def _thresholds(case: Case, found: Result, expected: Result) -> Result:
    given = prepared(wauc_ref, _once(case).arguments, case.dtype)
    costs = finite_costs(given.pop("costs")).values

    def paid(thresholds: Floats) -> Floats:
        pairs = zip(costs, _in_dtype(thresholds, case.dtype), strict=True)
        return np.array([wauc_ref.expected_cost(costs=c, thresholds=t, **given) for c, t in pairs])

    best = paid(expected["result"])
    ours = paid(found["result"])
    optimal = [close(*pair, tolerance_for(case)) for pair in zip(ours, best, strict=True)]
    return {"result": np.where(optimal, expected["result"], np.nan)}


def _hull(case: Case, found: Result, expected: Result) -> Result:
    given = prepared(wauc_ref, _once(case).arguments, case.dtype)
    given.pop("prior", None)
    sample = read_sample(**given)
    pairs = zip(_in_dtype(found["thresholds"], case.dtype), expected["thresholds"], strict=True)
    same = [rule_at(sample, ours)[1:] == rule_at(sample, theirs)[1:] for ours, theirs in pairs]
    return found | {"thresholds": np.where(same, expected["thresholds"], np.nan)}


def _same_flags(case: Case, found: Result, expected: Result) -> Result:
    scores = prepared(wauc_ref, case.arguments, case.dtype)["y_score"]
    ours, theirs = (scores > _in_dtype(each["threshold"], case.dtype) for each in (found, expected))
    return {"threshold": np.where(np.array_equal(ours, theirs), expected["threshold"], np.nan)}


def _minimiser(objective: Any, found: float, expected: float, tolerance: Tolerance) -> float:
    """These objectives are often flat, so a threshold is judged by its value."""
    inside = objective.domain[0] <= found <= objective.domain[1] and np.isfinite(found)
    reached = inside and close(objective.value(found), objective.value(expected), tolerance)
    return expected if reached else np.nan


def _equation_12(case: Case, found: Result, expected: Result) -> Result:
    given = prepared(wauc_ref, case.arguments, case.dtype)
    tolerance = tolerance_for(case)
    names = "y_true", "y_score", "cost", "prior", "pos_label"
    task = read_task(*(given.pop(name, None) for name in names))
    settings = wauc_ref.Penalized(**given)
    (threshold,) = found["threshold"]
    objective = PenalizedObjective(settings, task)
    judged = {
        "threshold": np.array(
            [_minimiser(objective, threshold, expected["threshold"][0], tolerance)]
        )
    }
    if np.isfinite(judged["threshold"]).all():
        best = dict(zip("PN", objective.indicators(threshold), strict=True))
        for name in best.keys() & found.keys():
            value = printed_value(settings, task, threshold, **best | {name: found[name]})
            optimal = found[name].min() >= 0 and close(value, expected["value"], tolerance)
            judged[name] = expected[name] if optimal else found[name] * np.nan
    return found | judged


def _inner_solution(case: Case, found: Result, expected: Result) -> Result:
    given = prepared(wauc_ref, case.arguments, case.dtype)
    batch = given.pop("logits"), given.pop("target"), given.pop("row_weights", None)
    parts = zip(
        wauc_ref.WAUCProblem(**given).objectives(*batch),
        found["state"],
        expected["state"],
        strict=True,
    )
    return found | {"state": np.array([_minimiser(*part, tolerance_for(case)) for part in parts])}


def _constraint(case: Case, found: Result, expected: Result) -> Result:
    given = prepared(wauc_ref, case.arguments, case.dtype)
    tolerance = tolerance_for(case)
    w = given.pop("coef").astype(np.float64)
    problem = read_problem(**{"bound": "tight", "pos_label": None} | given)
    # Minus the direction is a subgradient if S rises along every line at least as fast as it says.
    lines = np.random.default_rng(0).normal(size=(100, len(w)))
    step = 1e-5
    rises = np.array([bound_by_sorting(problem, w + step * line) for line in lines])
    surplus = (rises - expected["value"]) / step + lines @ found["direction"]
    if surplus.min() < -10 * tolerance.relative * (1 + np.abs(expected["direction"]).max()):
        return found | {"direction": found["direction"] * np.nan}
    touches = close(1 + found["loss"] - found["direction"] @ w, 1 + expected["value"], tolerance)
    loss = expected["loss"] if touches else expected["loss"] * np.nan
    return found | {"direction": expected["direction"], "loss": loss}


#: Each replaces the members of a set of right answers by the oracle's own, and the rest by NaN.
SETS: dict[str, Callable[[Case, Result, Result], Result]] = {
    "optimal_thresholds": _thresholds,
    "roc_hull": _hull,
    "guaranteed_threshold": _same_flags,
    "solve_inner": _equation_12,
    "wauc_inner_solution": _inner_solution,
    "most_violated_constraint": _constraint,
}


@lru_cache(maxsize=4096)
def _truth(operation: str, text: str, dtype: str) -> Answer:
    return ask(wauc_ref, Case(operation, from_json(json.loads(text)), "", dtype))


def truth(case: Case) -> Answer:
    """The oracle's answer. It is kept, since a diagnosis asks for the same ones many times."""
    return _truth(case.operation, _once(case).text, case.dtype)


def _once(case: Case) -> Case:
    """Repeating every row changes no metric, so a large case has the answer of its small one."""
    if "repeat" not in case.arguments:
        return case
    return replace(case, arguments={k: v for k, v in case.arguments.items() if k != "repeat"})


def wrong_parts(case: Case, found: Result, expected: Result) -> dict[str, str]:
    """What is wrong with each part of a well-formed result that is wrong."""
    wrong = {
        name: f"{name} has {len(values)} entries, not {len(expected[name])}"
        for name, values in found.items()
        if len(values) != len(expected[name])
    }
    if wrong:
        return wrong
    if case.operation in SETS:
        found = SETS[case.operation](case, found, expected)
    for name, values in found.items():
        # A step is judged by itself, since it may be small beside the parameters.
        start = case.arguments[name] if name == "parameters" else 0
        pair = values - start, expected[name] - start
        if not (np.array_equal(*pair) or _finite_and_close(case, *pair)):
            wrong[name] = f"{name} is wrong"
    return wrong


def difference(case: Case, found: Result) -> str | None:
    """Which part of a well-formed result is wrong, if any."""
    answer = truth(case)
    if answer.kind != "result":
        return f"the oracle gave {answer.value}"
    expected = read_result(case.operation, answer.value)
    wrong = wrong_parts(case, found, expected)
    if all(len(values) == len(expected[name]) for name, values in found.items()):
        if case.operation in RUNS:
            return _run_difference(case, found["result"])
        if "batches" in case.arguments:
            return _series_difference(case, found, expected)
    return next(iter(wrong.values()), None)


def _run_difference(case: Case, found: Floats) -> str | None:
    setup, steps = run_of(case.operation, prepared(wauc_ref, case.arguments, case.dtype))
    report = compared(setup, steps, found.reshape(len(steps), -1), case.dtype)
    return None if report.ok else f"step {report.step} is the first that is wrong, in {report.part}"


def _series_difference(case: Case, found: Result, expected: Result) -> str | None:
    """Each batch is judged at its own scale."""
    ends = np.cumsum([0, *(np.size(batch["logits"]) for batch in case.arguments["batches"])])
    for k in range(len(ends) - 1):
        for name, own in ("values", slice(k, k + 1)), ("gradients", slice(*ends[k : k + 2])):
            if not _finite_and_close(case, found[name][own], expected[name][own]):
                return f"batch {k + 1} is the first that is wrong, in its {name[:-1]}"
    return None


def _finite_and_close(case: Case, found: Floats, expected: Floats) -> bool:
    return bool(np.isfinite([found, expected]).all()) and close(
        found, expected, tolerance_for(case)
    )


def objection(case: Case, answer: Answer) -> str | None:
    """Why an answer fails, or None if it passes."""
    if answer.kind in ("missing", "unsupported"):
        return "no answer"
    if answer.kind == "fault":
        return str(answer.value)
    if case.refused:
        return None if answer.kind == "error" else "it must be refused"
    if answer.kind == "error":
        return "valid input was refused"
    try:
        found = read_result(case.operation, answer.value)
    except ValueError as error:
        return f"the result {error}"
    return difference(case, found)
