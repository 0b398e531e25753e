"""Known bugs, each as a way to reproduce a wrong answer."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import wauc_ref
from wauc_ref.conformance.case import Arguments, Case, Json, is_law_spec
from wauc_ref.conformance.conventions import (
    CONVENTIONS,
    at_observed_scores,
    lowered_thresholds,
    mirrored_costs,
)
from wauc_ref.conformance.diagnosis.observed import costs_of, positives_of
from wauc_ref.conformance.diagnosis.slips import SLIPS
from wauc_ref.conformance.judging import Result
from wauc_ref.conformance.operations import offers
from wauc_ref.inputs import Floats

ROOT_HALF = 0.5**0.5


class Suspect(NamedTuple):
    name: str
    #: The question that the bug answers in place of the one asked.
    asks: Callable[[Arguments], Arguments] = dict
    #: What undoes the bug's effect on the result.
    undo: Callable[[Case, Result], Result] = lambda _, found: found
    #: What answers the question.
    oracle: Any = wauc_ref
    #: Patterns for the names of the operations that it is tried on.
    operations: tuple[str, ...] = ("*",)

    def touches(self, operation: str) -> bool:
        named = any(fnmatchcase(operation, pattern) for pattern in self.operations)
        return named and offers(self.oracle, operation)


def _without(*names: str) -> Callable[[Arguments], Arguments]:
    return lambda given: {key: value for key, value in given.items() if key not in names}


def _setting(name: str, value: Callable[[Arguments], Any]) -> Callable[[Arguments], Arguments]:
    return lambda given: given | {name: value(given)}


def _with_costs(change: Callable[[Any], Any]) -> Callable[[Arguments], Arguments]:
    return _setting("costs", lambda given: change(costs_of(given)))


def _some_costs(chosen: Callable[[Any], Any]) -> Callable[[Arguments], Arguments]:
    """`chosen` gives, from the values of c, the places of those that are used."""

    def asks(given: Arguments) -> Arguments:
        places = np.arange(len(costs_of(given)))[chosen(costs_of(given).values)]
        form = given["costs"]

        def taken(values: Any) -> Json:
            return np.array(values)[places].tolist() if np.size(values) > 1 else values

        if is_law_spec(form) or not len(places):
            return given
        costs = {k: taken(v) for k, v in form.items()} if isinstance(form, dict) else taken(form)
        paired = {"thresholds": taken(given["thresholds"])} if "thresholds" in given else {}
        return given | paired | {"costs": costs}

    return asks


def _swapped(given: Arguments) -> Arguments:
    costs = given.get("costs", given)
    if isinstance(costs, dict) and "ratios" in costs:
        return given | {"costs": {"cost_fn": 1, "cost_fp": costs["ratios"]}}
    if isinstance(costs, dict) and "cost_fn" in costs:
        traded = costs | {"cost_fn": costs["cost_fp"], "cost_fp": costs["cost_fn"]}
        return traded if costs is given else given | {"costs": traded}
    return mirrored_costs(given)


def _inverse_ratios(given: Arguments) -> Arguments:
    return _swapped(given) if "ratios" in given["costs"] else given


def _law(change: Callable[[Arguments], Arguments]) -> Callable[[Arguments], Arguments]:
    return lambda given: change(given) if is_law_spec(given["costs"]) else given


def _saturated(dtype: str, *, always: bool) -> Callable[[Arguments], Arguments]:
    def scores(given: Arguments) -> Floats:
        s = np.array(given["y_score"])
        return expit(s.astype(dtype)) if always or s.min() < 0 or s.max() > 1 else s

    return _setting("y_score", scores)


def _batches(change: Callable[[Arguments], Any]) -> Callable[[Arguments], Arguments]:
    return _setting("inner_batches", change)


def _series(**changes: Callable[[Arguments], Any]) -> Callable[[Arguments], Arguments]:
    def neumann(given: Arguments) -> Arguments:
        return given["neumann"] | {key: way(given["neumann"]) for key, way in changes.items()}

    return _setting("neumann", neumann)


def _whole_negatives(low: Any, high: Any) -> Callable[[Arguments], Arguments]:
    def span(given: Arguments) -> list[float]:
        count = (~positives_of(given)).sum()
        ends = np.round(np.array(given["fpr_range"]) * count, 9)
        return [float(low(ends[0]) / count), float(high(ends[1]) / count)]

    return _setting("fpr_range", span)


def _other_class(given: Arguments) -> Arguments:
    name = [key for key in ("y_true", "y", "target") if key in given].pop()
    return _without("pos_label")(given) | {name: (1 - positives_of(given)).tolist()}


def _averaged(costs: Any) -> Arguments:
    return {"cost_fn": [costs.weights @ costs.cost_fn], "cost_fp": [costs.weights @ costs.cost_fp]}


def _nudged(by: float) -> Callable[[Arguments], Arguments]:
    """Move the positives off their ties, by less than any case's gaps."""

    def scores(given: Arguments) -> Floats:
        own = np.array(given["y_score"], dtype=np.float64)
        return np.where(positives_of(given), np.nextafter(own, by), own)

    return _setting("y_score", scores)


def _merged(given: Arguments) -> Floats:
    """Each score becomes the first that `np.isclose` takes it for."""
    scores = np.array(given["y_score"])
    return scores[np.isclose(scores[:, None], scores).argmax(axis=1)]


def _zero_as_absent(given: Arguments) -> Arguments:
    return given if np.any(given["thresholds"]) else _without("thresholds")(given)


def _scaled(factor: Callable[[Arguments], float]) -> Callable[[Case, Result], Result]:
    """Undo a factor on the kernel. The loss is one minus a multiple of it."""

    def undo(case: Case, found: Result) -> Result:
        by = factor(given := case.arguments)
        if "parameters" in found:
            start = np.array(given["parameters"])
            decayed = start * (1 - given["step_size"] * given.get("weight_decay", 0))
            return found | {"parameters": decayed + (found["parameters"] - decayed) / by}
        return {k: 1 - (1 - v) / by if k == "value" else v / by for k, v in found.items()}

    return undo


def _per_logit(case: Case, found: Result) -> Result:
    slope = expit(case.arguments["logits"]) * expit(np.negative(case.arguments["logits"]))
    return {name: values if name == "value" else values * slope for name, values in found.items()}


def _other_reading(given: Arguments) -> Arguments:
    settings = given.get("inner", given)
    other = settings | {
        "reading": "appendix" if settings.get("reading") == "literal" else "literal"
    }
    return other if settings is given else given | {"inner": other}


def _mean_step(given: Arguments) -> Arguments:
    name = "inner_step_size" if "inner_step_size" in given else "step_size"
    return given | {name: given[name] / len(costs_of(given))}


def _bandwidth(given: Arguments) -> float:
    return float(given.get("bandwidth", 0.2))


def _unweighted_prior(given: Arguments) -> Arguments:
    kept = np.array(given["sample_weight"]) > 0
    return {"prior": positives_of(given)[kept].mean()} | given


def _reversed_if_poor(given: Arguments) -> Floats:
    area = wauc_ref.auc(
        positives_of(given), given["y_score"], sample_weight=given.get("sample_weight")
    )
    return np.array(given["y_score"]) * (1 if area >= 0.5 else -1)


OPTIONS = (
    *("sample_weight", "prior", "thresholds", "scale", "normalize", "bandwidth", "kernel"),
    *("sigmoid_slope", "neumann", "weight_decay", "sampling_prior", "slope", "temperature"),
    *("bce_weight", "bound", "row_weights", "shift_logits", "solved_on", "state", "groups"),
)
KERNEL = "wauc*", "saccl_step"
SUSPECTS = [
    Suspect("flags on >=", lowered_thresholds, CONVENTIONS["flags_on_equal"].read),
    Suspect(
        "c is the weight of a false alarm",
        mirrored_costs,
        CONVENTIONS["c_weighs_false_alarms"].read,
    ),
    Suspect("thresholds are observed scores", at_observed_scores, operations=("wauc",)),
    Suspect("FN and FP swapped", _swapped),
    Suspect("a tied score never counts as an error", _nudged(np.inf)),
    Suspect(
        "a tied score never counts as an error",
        lambda given: _nudged(np.inf)(given) if "thresholds" in given else given,
    ),
    Suspect("ties count against the positive", _nudged(-np.inf)),
    *(Suspect(f"{name} ignored", _without(name)) for name in OPTIONS),
    Suspect("pos_label ignored", _setting("pos_label", lambda g: max(g["y_true"]))),
    Suspect("classes weighted equally", _setting("prior", lambda _: 0.5)),
    Suspect("prior read as the negatives' share", _setting("prior", lambda g: 1 - g["prior"])),
    Suspect("a law is sampled, not integrated", _law(_with_costs(lambda c: c.values))),
    Suspect("costs averaged first", _with_costs(_averaged)),
    Suspect("weights of the costs ignored", _setting("costs", lambda g: g["costs"]["values"])),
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
        operations=KERNEL,
    ),
    Suspect("kernel has mass 0.707", undo=_scaled(lambda _: ROOT_HALF), operations=KERNEL),
    Suspect("kernel not divided by the bandwidth", undo=_scaled(_bandwidth), operations=KERNEL),
    Suspect("gradient by the score, not the logit", undo=_per_logit),
    Suspect("the other reading of Eq. (12)", _other_reading),
    Suspect(
        "inner loss is the sigmoid-smoothed cost", _setting("inner", lambda _: {"kind": "sigmoid"})
    ),
    Suspect("inner step on the mean over costs", _mean_step),
    Suspect("only one inner step", _batches(lambda g: g["inner_batches"][:1])),
    Suspect("only the last inner batch is used", _batches(lambda g: g["inner_batches"][-1:])),
    Suspect("the last inner batch is left out", _batches(lambda g: g["inner_batches"][:-1])),
    Suspect("the first inner batch is left out", _batches(lambda g: g["inner_batches"][1:])),
    Suspect("no inner step is taken", _batches(lambda g: g["inner_batches"][:0])),
    Suspect("the inner batches are taken in reverse", _batches(lambda g: g["inner_batches"][::-1])),
    Suspect(
        "inner steps reuse the first batch",
        _batches(lambda g: g["inner_batches"][:1] * len(g["inner_batches"])),
    ),
    Suspect(
        "inner steps reuse the outer batch",
        _batches(lambda g: [g["outer_batch"]] * len(g["inner_batches"])),
    ),
    Suspect(
        "the outer step uses the last inner batch",
        _setting("outer_batch", lambda g: g["inner_batches"][-1]),
    ),
    Suspect(
        "inner steps use step_size",
        _setting("inner_step_size", lambda g: g["step_size"]),
        operations=("saccl_step", "cost_space_step"),
    ),
    Suspect(
        "the outer step uses inner_step_size", _setting("step_size", lambda g: g["inner_step_size"])
    ),
    Suspect("the Neumann series ignores its own batches", _series(batches=lambda _: [])),
    Suspect(
        "the Neumann series is one factor short", _series(depth=lambda n: max(n["depth"] - 1, 0))
    ),
    Suspect(
        "the batch's share of positives stands for the prior",
        _setting("prior", lambda g: positives_of(g).mean()),
        operations=("wauc_*", "saccl*", "cost_space*"),
    ),
    Suspect(
        "every Neumann factor uses the first batch",
        _series(batches=lambda n: n["batches"][:1] * n["depth"]),
    ),
    Suspect(
        "every Neumann factor uses the last batch",
        _series(batches=lambda n: n["batches"][-1:] * n["depth"]),
    ),
    Suspect("the classes are swapped", _other_class),
    Suspect(
        "the first row's label is taken as positive",
        _setting("pos_label", lambda g: g["y_true"][0]),
    ),
    Suspect("only the first cost is used", _some_costs(lambda c: slice(1))),
    Suspect("only the last cost is used", _some_costs(lambda c: slice(-1, None))),
    Suspect("the first cost is left out", _some_costs(lambda c: slice(1, None))),
    Suspect("the last cost is left out", _some_costs(lambda c: slice(-1))),
    Suspect("costs of 0 and 1 are left out", _some_costs(lambda c: (c > 0) & (c < 1))),
    Suspect("repeated costs count once", _some_costs(lambda c: np.unique(c, return_index=True)[1])),
    Suspect("the costs are sorted", _some_costs(np.argsort)),
    Suspect("ratios are read as FP:FN", _inverse_ratios),
    Suspect("a law is mirrored, as 1 - c", _law(mirrored_costs)),
    Suspect("a law is replaced by its mean", _law(_with_costs(_averaged))),
    Suspect(
        "every law is taken as uniform on [0, 1]",
        _law(_setting("costs", lambda _: {"law": "beta", "a": 1, "b": 1})),
    ),
    *(
        Suspect("a sigmoid saturates, so that large scores tie", _saturated(dtype, always=always))
        for dtype in ("float64", "float32")
        for always in (True, False)
    ),
    Suspect("close scores count as tied", _setting("y_score", _merged)),
    Suspect("a threshold of 0 is taken as none given", _zero_as_absent),
    Suspect("scores rounded to float16", _setting("y_score", lambda g: np.float16(g["y_score"]))),
    Suspect(
        "scores cut at 1/2 into labels",
        _setting("y_score", lambda g: 1.0 * (np.array(g["y_score"]) > 0.5)),
    ),
    Suspect("range ends at one", _setting("fpr_range", lambda g: [g["fpr_range"][0], 1])),
    Suspect(
        "fpr_range ignored",
        _setting("fpr_range", lambda g: [0, 1]),
        operations=("partial*", "most*"),
    ),
    Suspect(
        "the range is read as specificities",
        _setting("fpr_range", lambda g: [1 - end for end in g["fpr_range"][::-1]]),
    ),
    *(
        Suspect("the range is rounded to whole negatives", _whole_negatives(low, high))
        for low in (np.floor, np.ceil, np.round, float)
        for high in (np.floor, np.ceil, np.round, float)
    ),
    Suspect("the default prior ignores sample_weight", _unweighted_prior),
    Suspect(
        "scores are reversed when the AUC is below 1/2", _setting("y_score", _reversed_if_poor)
    ),
    *(Suspect(name, oracle=oracle) for name, oracle in SLIPS),
]
