"""Known bugs, each as a way to reproduce a wrong answer. The one that reproduces most is named."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import wauc_ref
from wauc_ref.conformance.case import Answer, Arguments, Case, is_law_spec
from wauc_ref.conformance.judging import Result, difference, read_result
from wauc_ref.conformance.operations import prepared
from wauc_ref.costs import finite_costs
from wauc_ref.inputs import Floats, positive_rows
from wauc_ref.problems.results import Hypergradient

# So that a report stays quick, only this many of an operation's smallest failures are examined.
EXAMINED = 10
ROOT_HALF = 0.5**0.5


class Suspect(NamedTuple):
    name: str
    #: The question that the bug answers in place of the one asked.
    asks: Callable[[Arguments], Arguments] = dict
    #: What undoes the bug's effect on the result.
    undo: Callable[[Arguments, Result], Result] = lambda _, found: found
    problem: type = wauc_ref.WAUCProblem


def _without(*names: str) -> Callable[[Arguments], Arguments]:
    return lambda given: {key: value for key, value in given.items() if key not in names}


def _setting(name: str, value: Callable[[Arguments], Any]) -> Callable[[Arguments], Arguments]:
    return lambda given: given | {name: value(given)}


def _with_costs(change: Callable[[Any], Any]) -> Callable[[Arguments], Arguments]:
    return _setting(
        "costs", lambda given: change(finite_costs(prepared(wauc_ref, given["costs"], "", "costs")))
    )


def _swapped(given: Arguments) -> Arguments:
    costs = given.get("costs", given)
    if "cost" in given:
        return given | {"cost": 1 - given["cost"]}
    if not isinstance(costs, dict) or "values" in costs:
        return _with_costs(lambda c: {"values": 1 - c.values, "weights": c.weights})(given)
    if "ratios" in costs:
        return given | {"costs": {"cost_fn": 1, "cost_fp": costs["ratios"]}}
    if "low" in costs:
        return given | {"costs": costs | {"low": 1 - costs["high"], "high": 1 - costs["low"]}}
    one, other = ("a", "b") if "a" in costs else ("cost_fn", "cost_fp")
    traded = costs | {one: costs[other], other: costs[one]}
    return traded if costs is given else given | {"costs": traded}


def _sampled(given: Arguments) -> Arguments:
    return _with_costs(lambda c: c.values)(given) if is_law_spec(given["costs"]) else given


def _averaged(costs: Any) -> Arguments:
    return {"cost_fn": [costs.weights @ costs.cost_fn], "cost_fp": [costs.weights @ costs.cost_fp]}


def _nudged(by: float) -> Callable[[Arguments], Arguments]:
    """Move the positives off their ties, by less than any case's gaps."""

    def scores(given: Arguments) -> Any:
        positive = positive_rows(given["y_true"], given.get("pos_label"))
        return np.where(positive, np.nextafter(given["y_score"], by), given["y_score"])

    return _setting("y_score", scores)


def _lowered(_: Arguments, found: Result) -> Result:
    name = "thresholds" if "thresholds" in found else "result"
    return found | {name: found[name] - 2e-7 * np.nan_to_num(np.abs(found[name]) + 1, posinf=0)}


def _scaled(factor: Callable[[Arguments], float]) -> Callable[[Arguments, Result], Result]:
    """Undo a factor on the kernel. The loss is one minus a multiple of it."""

    def undo(given: Arguments, found: Result) -> Result:
        by = factor(given)
        if "parameters" in found:
            start = np.array(given["parameters"])
            decayed = start * (1 - given["step_size"] * given.get("weight_decay", 0))
            return found | {"parameters": decayed + (found["parameters"] - decayed) / by}
        return {k: 1 - (1 - v) / by if k == "value" else v / by for k, v in found.items()}

    return undo


def _per_logit(given: Arguments, found: Result) -> Result:
    slope = expit(given["logits"]) * expit(np.negative(given["logits"]))
    return {name: values if name == "value" else values * slope for name, values in found.items()}


def _other_reading(given: Arguments) -> Arguments:
    settings = given.get("inner", given)
    other = settings | {
        "reading": "appendix" if settings.get("reading") == "literal" else "literal"
    }
    return other if settings is given else given | {"inner": other}


class _Inverted(wauc_ref.WAUCProblem):
    def _curvatures(self, *arguments: Any) -> Floats:
        return 1 / super()._curvatures(*arguments)


class _Multiplied(_Inverted):
    def hypergradient(self, *arguments: Any, **options: Any) -> Hypergradient:
        return super().hypergradient(*arguments, weight=options.get("weight"))


class _Detached(wauc_ref.WAUCProblem):
    def objectives(self, *arguments: Any) -> list[Any]:
        found: list[Any] = super().objectives(*arguments)
        for objective in found:
            objective._indicator_slope = np.zeros_like
        return found


def _implicit_times(factor: float) -> type:
    class Weighted(wauc_ref.WAUCProblem):
        def hypergradient(self, *arguments: Any, **options: Any) -> Hypergradient:
            found = super().hypergradient(*arguments, **options)
            return Hypergradient(found.direct, factor * found.implicit)

    return Weighted


def _mean_step(given: Arguments) -> Arguments:
    name = "inner_step_size" if "inner_step_size" in given else "step_size"
    return given | {
        name: given[name] / len(finite_costs(prepared(wauc_ref, given["costs"], "", "costs")))
    }


def _bandwidth(given: Arguments) -> float:
    return float(given.get("bandwidth", 0.2))


OPTIONS = [
    "sample_weight",
    "prior",
    "thresholds",
    "scale",
    "normalize",
    "bandwidth",
    "kernel",
    "sigmoid_slope",
    "neumann",
    "weight_decay",
    "sampling_prior",
    "slope",
    "temperature",
    "bce_weight",
    "bound",
    "row_weights",
    "shift_logits",
]
SUSPECTS = [
    Suspect(
        "flags on >=", _setting("thresholds", lambda g: np.nextafter(g["thresholds"], -np.inf))
    ),
    Suspect("flags on >=", undo=_lowered),
    Suspect("FN and FP swapped", _swapped),
    Suspect("a tied score never counts as an error", _nudged(np.inf)),
    Suspect("ties count against the positive", _nudged(-np.inf)),
    *(Suspect(f"{name} ignored", _without(name)) for name in OPTIONS),
    Suspect("pos_label ignored", _setting("pos_label", lambda g: max(g["y_true"]))),
    Suspect("classes weighted equally", _setting("prior", lambda _: 0.5)),
    Suspect("prior read as the negatives' share", _setting("prior", lambda g: 1 - g["prior"])),
    Suspect("a law is sampled, not integrated", _sampled),
    Suspect("costs averaged first", _with_costs(_averaged)),
    Suspect("weights of the costs ignored", _with_costs(lambda c: c.values)),
    Suspect(
        "units of the costs dropped",
        _with_costs(lambda c: {"values": c.values, "weights": c.weights}),
    ),
    Suspect("scores clipped to [0, 1]", _setting("y_score", lambda g: np.clip(g["y_score"], 0, 1))),
    Suspect("scores rounded to float32", _setting("y_score", lambda g: np.float32(g["y_score"]))),
    Suspect(
        "scores ranked the wrong way", _setting("y_score", lambda g: np.negative(g["y_score"]))
    ),
    Suspect("range starts at zero", _setting("fpr_range", lambda g: [0, g["fpr_range"][1]])),
    Suspect("area not normalised", _setting("scale", lambda _: "raw")),
    Suspect("the struct bound, not the tight one", _setting("bound", lambda _: "struct")),
    Suspect(
        "kernel has mass 0.707",  # e^(-x^2), without the half
        _setting("bandwidth", lambda g: _bandwidth(g) * ROOT_HALF),
        _scaled(lambda _: ROOT_HALF),
    ),
    Suspect("kernel has mass 0.707", undo=_scaled(lambda _: ROOT_HALF)),
    Suspect("kernel not divided by the bandwidth", undo=_scaled(_bandwidth)),
    Suspect("gradient by the score, not the logit", undo=_per_logit),
    Suspect("the other reading of Eq. (12)", _other_reading),
    Suspect(
        "inner loss is the sigmoid-smoothed cost", _setting("inner", lambda _: {"kind": "sigmoid"})
    ),
    Suspect("inner step on the mean over costs", _mean_step),
    Suspect("only one inner step", _setting("inner_batches", lambda g: g["inner_batches"][:1])),
    Suspect(
        "inner steps reuse the outer batch",
        _setting("inner_batches", lambda g: [g["outer_batch"]] * len(g["inner_batches"])),
    ),
    Suspect("implicit term dropped", problem=_implicit_times(0)),
    Suspect("implicit term has the wrong sign", problem=_implicit_times(-1)),
    Suspect("multiplies by the Hessian", problem=_Multiplied),
    Suspect("stray inverse in the Neumann series", problem=_Inverted),
    Suspect("P and N detached", problem=_Detached),
]


def _reproduces(suspect: Suspect, case: Case, found: Result) -> bool:
    oracle: Any = wauc_ref
    if suspect.problem is not wauc_ref.WAUCProblem:
        oracle = SimpleNamespace(WAUCProblem=suspect.problem, saccl_step=wauc_ref.saccl_step)
    try:
        with np.errstate(all="ignore"):
            asked = replace(case, arguments=suspect.asks(case.arguments))
            return difference(asked, suspect.undo(case.arguments, found), oracle) is None
    except (KeyError, TypeError, ValueError):  # the bug cannot arise in this operation
        return False


def _results(failures: list[tuple[Case, Answer]]) -> Iterator[tuple[Case, Result]]:
    for case, answer in failures:
        if answer.kind == "result" and not case.refused:
            try:
                yield case, read_result(case.operation, answer.value)
            except ValueError:
                continue


def likely_cause(
    failures: list[tuple[Case, Answer]], passes: list[tuple[Case, Answer]]
) -> tuple[str, bool]:
    """For one operation's failures, smallest first: a cause, and whether it reproduces them."""

    def score(suspect: Suspect, results: list[tuple[Case, Result]]) -> int:
        return sum(_reproduces(suspect, *each) for each in results)

    examined = list(_results(failures))[:EXAMINED]
    scores = [score(suspect, examined) for suspect in SUSPECTS]
    if max(scores) > len(examined) / 2:
        best = [each for each, n in zip(SUSPECTS, scores, strict=True) if n == max(scores)]
        if len(best) > 1:  # the true bug also gets right what the implementation got right
            right = list(_results(sorted(passes, key=lambda each: len(each[0].text))))
            best.sort(key=lambda suspect: -score(suspect, right[: 6 * EXAMINED]))
        return best[0].name, True
    case, answer = failures[0]
    if answer.kind == "fault":
        return str(answer.value), True
    if answer.kind in ("missing", "unsupported"):
        return "answers are missing", False
    if answer.kind == "error":
        return "it raises on valid input", True
    wrong = sum(not case.refused for case, _ in failures)
    return ("the basic formula" if wrong > len(passes) else case.exposes), False
