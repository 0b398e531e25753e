"""Conventions that a client may declare. It gets the same questions, and they are read its way."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wauc_ref.conformance.case import Answer, Arguments, Case, Json, from_json, to_json
from wauc_ref.conformance.judging import Result, read_result, truth
from wauc_ref.conformance.operations import listed
from wauc_ref.inputs import one_of


class Convention(NamedTuple):
    #: The client's question in the oracle's terms.
    question: Callable[[Arguments], Arguments] = dict
    #: The client's result in the oracle's terms, and the other way round.
    read: Callable[[Case, Result], Result] = lambda _, result: result
    written: Callable[[Case, Result], Result] = lambda _, result: result
    covers: Callable[[Arguments], bool] = lambda _: True
    #: The one operation that it changes, if not all.
    only: str | None = None


def lowered_thresholds(given: Arguments) -> Arguments:
    """To reach t is to exceed the float below t."""
    if "thresholds" not in given:
        return given
    return given | {"thresholds": np.nextafter(given["thresholds"], -np.inf).tolist()}


def _moved_thresholds(towards: float) -> Callable[[Case, Result], Result]:
    def moved(case: Case, result: Result) -> Result:
        name = {"optimal_thresholds": "result", "roc_hull": "thresholds"}.get(case.operation)
        if name is None:
            return result
        with np.errstate(over="ignore"):
            stored = result[name].astype(case.dtype)
        # Only a threshold that equals a score depends on the convention.
        on_a_score = np.isin(stored, case.arguments["y_score"])
        stored[on_a_score] = np.nextafter(stored[on_a_score], stored.dtype.type(towards))
        return result | {name: stored.astype(np.float64)}

    return moved


def mirrored_costs(given: Arguments) -> Arguments:
    """Every c becomes 1 - c. Ratios and amounts name their mistake, so they stay."""

    def mirrored(costs: Json) -> Json:
        if not isinstance(costs, dict):
            return (1 - np.array(costs)).tolist()
        if "values" in costs:
            return costs | {"values": mirrored(costs["values"])}
        if "low" in costs:
            return costs | {"low": 1 - costs["high"], "high": 1 - costs["low"]}
        return costs | {"a": costs["b"], "b": costs["a"]} if "a" in costs else costs

    return given | {name: mirrored(given[name]) for name in ("cost", "costs") if name in given}


def _mirrored_hull(case: Case, result: Result) -> Result:
    if case.operation != "roc_hull":
        return result
    return result | {"cost_low": 1 - result["cost_high"], "cost_high": 1 - result["cost_low"]}


def at_observed_scores(given: Arguments) -> Arguments:
    return {"thresholds": "observed"} | given


CONVENTIONS = {
    "flags_on_equal": Convention(
        lowered_thresholds, _moved_thresholds(-np.inf), _moved_thresholds(np.inf)
    ),
    "c_weighs_false_alarms": Convention(mirrored_costs, _mirrored_hull, _mirrored_hull),
    "ranges_from_zero": Convention(covers=lambda given: given.get("fpr_range", [0])[0] == 0),
    "observed_thresholds": Convention(at_observed_scores, only="wauc"),
}


def declared(names: Iterable[str]) -> tuple[str, ...]:
    """Each once, since to mirror the costs twice would undo it."""
    given = {one_of(name, "Each convention", CONVENTIONS) for name in listed(names)}
    if {"observed_thresholds", "flags_on_equal"} <= given:
        raise ValueError(
            "observed_thresholds does not go with flags_on_equal: the oracle's observed threshold "
            "is the highest score that is not flagged. Declare flags_on_equal alone, and leave "
            "wauc out of the operations."
        )
    return tuple(name for name in CONVENTIONS if name in given)


def covered(cases: list[Case], conventions: Iterable[str]) -> list[Case]:
    chosen = [CONVENTIONS[name] for name in declared(conventions)]
    return [case for case in cases if all(each.covers(case.arguments) for each in chosen)]


def _converted(case: Case, answer: Answer, convert: Callable[[Case, Result], Result]) -> Answer:
    if answer.kind == "result" and not case.refused:
        with suppress(ValueError):  # a malformed result is left for the judge
            result = read_result(case.operation, from_json(answer.value))
            if (changed := convert(case, result)) is not result:
                return Answer("result", to_json(changed.get("result", changed)))
    return answer


def in_our_terms(case: Case, answer: Answer, conventions: Iterable[str]) -> tuple[Case, Answer]:
    for name in declared(conventions):
        convention = CONVENTIONS[name]
        if convention.only in (None, case.operation):
            case = replace(case, arguments=convention.question(case.arguments))
            answer = _converted(case, answer, convention.read)
    return case, answer


def expected_under(case: Case, conventions: Iterable[str]) -> Answer:
    answer = truth(in_our_terms(case, Answer("missing"), conventions)[0])
    for name in declared(conventions):
        answer = _converted(case, answer, CONVENTIONS[name].written)
    return answer
