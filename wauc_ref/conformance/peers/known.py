"""The libraries that have an adapter, and how each is known to differ from the oracle.

A fault is a wrong number, or an error, on input that the library's documentation accepts. Any
other difference is a convention: the kit asks for something that the library never promised.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from wauc_ref.conformance.case import Answer, Case
from wauc_ref.conformance.judging import close, truth
from wauc_ref.conformance.peers import adapters
from wauc_ref.conformance.tolerances import METRIC


class Difference(NamedTuple):
    title: str
    #: "convention", "fault", or "unclassified" for one that is not listed here.
    kind: str
    reason: str
    #: Whether a failing answer is an instance of it.
    covers: Callable[[Case, Answer], bool]


class Peer(NamedTuple):
    #: Its name for pip, and its name in Python.
    package: str
    module: str
    functions: str
    adapter: Callable[[], SimpleNamespace]
    #: The arguments that it does not take.
    without: tuple[str, ...]
    differences: tuple[Difference, ...]
    #: Turns a case into one that it can be asked.
    adapted: Callable[[Case], Case] = lambda case: case


def _bad_input(*words: str) -> Callable[[Case, Answer], bool]:
    return lambda case, _: case.refused and any(word in case.exposes for word in words)


def _other_labels(case: Case, _: Answer) -> bool:
    return not set(case.arguments["y_true"]) <= {0, 1}


def _right_in_float32(case: Case, answer: Answer) -> bool:
    numeric = not case.refused and isinstance(answer.value, float)
    return numeric and close(answer.value, truth(case).value, METRIC["float32"])


def _right_for_float32_scores(case: Case, answer: Answer) -> bool:
    return _right_in_float32(replace(case, dtype="float32"), answer)


def _large_scores(case: Case, answer: Answer) -> bool:
    large = np.abs(case.arguments["y_score"]).max(initial=0) > 15
    return not case.refused and answer.kind == "result" and bool(large)


def _raises(text: str) -> Callable[[Case, Answer], bool]:
    return lambda _, answer: answer.kind == "error" and text in answer.value


def _with_hands_law(case: Case) -> Case:
    """Beta(a, 2) is the only kind of law that a positive severity ratio can give."""
    law = {"law": "beta", "a": 2 + len(case.arguments["y_true"]) % 3, "b": 2}
    bad_costs = case.refused and "costs" in case.exposes
    given = case.arguments | {"costs": law}
    return replace(case, arguments=given, refused=case.refused and not bad_costs)


def _convention(title: str, reason: str, covers: Callable[[Case, Answer], bool]) -> Difference:
    return Difference(title, "convention", reason, covers)


ONE_CLASS = _convention(
    "One class gives a value, not an error",
    "The AUC is undefined there, and the library returns a stand-in.",
    _bad_input("one class", "no rows"),
)
ZERO_AND_ONE = _convention(
    "Labels must be 0 and 1", "Other labels are not read as two classes.", _other_labels
)
UNCHECKED = _convention(
    "Bad input is not refused",
    "It is for the caller to give finite scores, and weights that are not negative.",
    _bad_input("a score of", "negative weight"),
)
AS_IN_SCIKIT_LEARN = (
    ONE_CLASS._replace(reason="It returns NaN, with a warning."),
    _convention(
        "The greater label is positive",
        "There is no `pos_label`, and any two labels are taken in their sorted order.",
        _bad_input("guesses"),
    ),
    _convention(
        "A negative weight is not refused",
        "Its sign is not checked.",
        _bad_input("negative weight"),
    ),
)
PEERS = {
    "scikit-learn": Peer(
        "scikit-learn",
        "sklearn",
        "`roc_auc_score`, also with `max_fpr`",
        adapters.scikit_learn,
        ("pos_label",),
        AS_IN_SCIKIT_LEARN,
    ),
    "torchmetrics": Peer(
        "torchmetrics",
        "torchmetrics",
        "`binary_auroc`, also with `max_fpr`",
        adapters.torchmetrics,
        ("pos_label", "sample_weight"),
        (
            ZERO_AND_ONE._replace(reason="That is documented, and others raise an error."),
            ONE_CLASS,
            UNCHECKED,
            _convention(
                "The result has single precision",
                "It is right to float32's tolerance, also for float64 scores.",
                _right_in_float32,
            ),
            Difference(
                "Large logits tie",
                "fault",
                "Logits are documented input. The sigmoid that is applied to them is documented "
                "too, but it rounds large ones to the same 0 or 1, and their order is lost.",
                _large_scores,
            ),
        ),
    ),
    "torcheval": Peer(
        "torcheval",
        "torcheval",
        "`binary_auroc`",
        adapters.torcheval,
        ("pos_label",),
        (ZERO_AND_ONE, ONE_CLASS, UNCHECKED),
    ),
    "hmeasure": Peer(
        "hmeasure",
        "hmeasure",
        "`h_score`, with each case's costs replaced by a law Beta(a, 2)",
        adapters.hmeasure,
        ("sample_weight", "prior"),
        (
            Difference(
                "Scores outside the labels' range are refused",
                "fault",
                "Its docstring accepts the output of `decision_function`. The error is a clear "
                "one, and no wrong number results.",
                _raises("y_score must contain"),
            ),
            Difference(
                "Text labels raise an error",
                "fault",
                "Its docstring accepts a string as `pos_label`.",
                _raises("ufunc"),
            ),
        ),
        _with_hands_law,
    ),
    "libauc": Peer(
        "libauc",
        "libauc",
        "`auc_roc_score` and the one-way `pauc_roc_score`, which call scikit-learn",
        adapters.libauc,
        ("pos_label",),
        AS_IN_SCIKIT_LEARN,
    ),
    "xgboost": Peer(
        "xgboost",
        "xgboost",
        "the metric `auc`, with the scores as `base_margin`",
        adapters.xgboost,
        ("pos_label",),
        (
            ZERO_AND_ONE,
            ONE_CLASS,
            UNCHECKED,
            _convention(
                "Scores are held in float32",
                "The result is right for the scores once they are rounded.",
                _right_for_float32_scores,
            ),
        ),
    ),
    "lightgbm": Peer(
        "lightgbm",
        "lightgbm",
        "the metric `auc`, with the scores as `init_score`",
        adapters.lightgbm,
        ("pos_label",),
        (ZERO_AND_ONE._replace(reason="Every label above 0 is positive."), ONE_CLASS, UNCHECKED),
    ),
}
