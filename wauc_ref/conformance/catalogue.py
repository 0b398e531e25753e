"""The fixed cases of protocol 1: some built for one bug each, and some drawn to mix them all."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from wauc_ref.conformance.case import Arguments, Case, rounded
from wauc_ref.conformance.drawing import CONVEX, SHARP, seeded
from wauc_ref.conformance.operations import OPERATIONS

INF = float("inf")
NAN = float("nan")
DRAWN = 30
Built = Iterator[tuple[str, Arguments]]

SAMPLE = {"y_true": [1, 0, 1, 0, 0], "y_score": [0.375, 0.25, 0.875, 0.625, 0.125]}
#: What each metric of scores takes beside its sample.
METRICS: dict[str, Arguments] = {
    "auc": {},
    "partial_auc": {"fpr_range": [0, 0.5]},
    "weighted_auc": {"weight": {"polynomial": [1, 0, 2]}},
    "roc_hull": {},
    "optimal_thresholds": {"costs": [0.2, 0.8]},
    "expected_cost": {"costs": [0.2, 0.9]},
    "h_measure": {"costs": [0.2, 0.9]},
    "wauc": {"costs": [0.2, 0.9]},
}


def _sample(y: list[Any], scores: list[float], **more: Any) -> Arguments:
    return {"y_true": y, "y_score": scores, **more}


def _samples(operation: str, dtype: str) -> Built:
    low = np.dtype(dtype).type(0.3)
    drawing = seeded("large")
    high = float(np.nextafter(low, np.dtype(dtype).type(1)))
    yield "the basic formula", SAMPLE
    yield "ties between the classes", _sample([1, 0, 1, 0], [0.5, 0.5, 0.75, 0.25])
    yield "ties broken by row order", _sample([0, 1, 0, 1, 0], [0.5, 0.5, 0.5, 0.75, 0.25])
    yield "equal scores cost nothing", _sample([1, 0, 0], [0.5] * 3)
    yield "a perfect ranking", _sample([0, 1], [0, 1])
    yield "an inverted ranking is flipped", _sample([1, 0, 0], [0.25, 0.5, 0.75])
    yield "adjacent floats are merged", _sample([0, 1], [float(low), high])
    yield "adjacent floats are merged", _sample([1, 0, 0, 1], [float(low), high, 0.125, 0.75])
    yield "tiny scores are merged", _sample([0, 1, 0, 1], [1e-30, 2e-30, 3e-30, 4e-30])
    yield "sample_weight ignored", SAMPLE | {"sample_weight": [3, 1, 1, 2, 1]}
    yield "weights rounded", SAMPLE | {"sample_weight": [0.25, 1.5, 0.75, 0.125, 2.25]}
    yield "a row of weight zero counts", SAMPLE | {"sample_weight": [1, 1, 1, 0, 1]}
    yield "labels -1 and +1", SAMPLE | {"y_true": [1, -1, 1, -1, -1]}
    yield "bool labels", SAMPLE | {"y_true": [True, False, True, False, False]}
    yield "pos_label ignored", SAMPLE | {"pos_label": 0}
    yield (
        "pos_label ignored",
        SAMPLE | {"y_true": ["bad", "good", "bad", "good", "good"], "pos_label": "bad"},
    )
    for rows in 300, 2500:
        y = [int(drawing.below(10) == 0) for _ in range(rows)]
        # So many levels that ties are rare, yet few enough thresholds for a slow implementation.
        scores = [
            (drawing.below(384) + 128 * label) / 512 + drawing.below(2) / 2**14 for label in y
        ]
        yield "long input is binned or cut short", _sample(y, scores)
    if operation != "wauc":
        yield "scores clipped to [0, 1]", SAMPLE | {"y_score": [3, -2, 7, 5, -4]}
        yield "large logits are squashed", SAMPLE | {"y_score": [43, 42, 47, 45, 41]}
        yield "a finite stand-in for infinity", _sample([1, 0, 0], [-2e9, 5e9, 3e9])


def _options(operation: str) -> Built:
    if operation == "partial_auc":
        for scale in "normalized", "raw", "mcclish":
            yield (
                "a fractional end of the range",
                SAMPLE | {"fpr_range": [0.1, 0.45], "scale": scale},
            )
        yield "both ends in one step", SAMPLE | {"fpr_range": [0.4, 0.45]}
        yield "a tie is not interpolated", _sample([1, 0], [0.5, 0.5], fpr_range=[0.2, 0.5])
        yield "the whole range is not AUC", SAMPLE | {"fpr_range": [0, 1]}
    if operation == "weighted_auc":
        yield "normalize ignored", SAMPLE | {"normalize": False}
    if operation == "roc_hull":
        yield "a point on an edge is kept", _sample([1, 0] * 3, [3, 3, 2, 2, 1, 1])
    if "costs" in METRICS[operation] or operation == "roc_hull":
        for prior in 0.05, 1e-4, 0.99:
            yield "prior ignored", SAMPLE | {"prior": prior}
    if "costs" not in METRICS[operation]:
        return
    yield "FN and FP swapped", SAMPLE | {"costs": 0.9}
    yield "costs averaged first", SAMPLE | {"costs": [0.1, 0.95]}
    yield "costs sorted or made unique", SAMPLE | {"costs": [0.9, 0.1, 0.9]}
    yield "costs of 0 and 1", SAMPLE | {"costs": [0, 0.3, 1]}
    yield (
        "extreme costs are clipped",
        _sample([1, 0, 1, 0], [0.125, 0.25, 0.5, 0.75], costs=[1e-4, 0.9999]),
    )
    yield "a tie between thresholds", SAMPLE | {"costs": 0.5}
    yield "a near-tie between thresholds", SAMPLE | {"costs": [0.4999, 0.5001]}
    yield (
        "many costs are thinned",
        SAMPLE | {"costs": [(k * 37 % 150 + 0.5) / 150 for k in range(150)]},
    )
    yield (
        "weights of the costs ignored",
        SAMPLE | {"costs": {"values": [0.2, 0.9], "weights": [3, 1]}},
    )
    yield "units of the costs dropped", SAMPLE | {"costs": {"ratios": [0.5, 12]}}
    yield (
        "units of the costs dropped",
        SAMPLE | {"costs": {"cost_fn": [20, 900], "cost_fp": [50, 40]}},
    )
    if operation != "optimal_thresholds":
        yield (
            "a law is sampled, not integrated",
            SAMPLE | {"costs": {"law": "beta", "a": 2, "b": 4}},
        )
        yield (
            "a law is sampled, not integrated",
            SAMPLE | {"costs": {"law": "uniform", "low": 0.2, "high": 0.9}},
        )
    if operation in ("expected_cost", "wauc"):
        for threshold in 0.375, 0.625:
            yield "flags on >=", SAMPLE | {"thresholds": threshold}
        yield "a threshold of zero is taken as none", SAMPLE | {"thresholds": 0}
        yield (
            "thresholds paired with the wrong costs",
            SAMPLE | {"costs": [0.9, 0.2], "thresholds": [0.3, 0.7]},
        )
        for threshold in INF, -INF, -0.5, 1.5:
            yield (
                "a threshold outside [0, 1]",
                _sample([1, 0, 1, 0], [0, 0, 1, 1], thresholds=threshold),
            )
    if operation == "wauc":
        yield "kernel has mass 0.707", _sample([1, 0], [0.75, 0.25], costs=0.5, thresholds=0.5)
        yield "kernel ignored", SAMPLE | {"kernel": "logistic"}
        yield "bandwidth ignored", SAMPLE | {"bandwidth": 0.05}


def _refusals(operation: str) -> Built:
    for bad in NAN, INF, -INF:
        yield f"accepts a score of {bad}", _sample([0, 1, 0], [0.25, 0.75, bad])
    for label in 0, 1:
        yield "accepts one class", _sample([label] * 2, [0.25, 0.75])
    yield "accepts one class", _sample([0, 1], [0.25, 0.75], sample_weight=[1, 0])
    yield "accepts three classes", _sample([0, 1, 2], [0.25, 0.5, 0.75])
    yield "guesses the positive label", _sample(["good", "bad"], [0.25, 0.75])
    yield "guesses the positive label", _sample([1, 2], [0.25, 0.75])
    yield "accepts unequal lengths", _sample([0, 1, 0], [0.25, 0.75])
    yield "accepts no rows", _sample([], [])
    yield "accepts a negative weight", SAMPLE | {"sample_weight": [1, 1, 1, -1, 3]}
    if "costs" in METRICS[operation]:
        for costs in 12.5, [0.5, -0.1], [0.5, NAN], []:
            yield "accepts costs outside [0, 1], or none", SAMPLE | {"costs": costs}
    if "costs" in METRICS[operation] or operation == "roc_hull":
        for prior in 0, 1.5:
            yield "accepts an impossible prior", SAMPLE | {"prior": prior}
    if operation in ("expected_cost", "wauc"):
        yield "accepts a NaN threshold", SAMPLE | {"thresholds": NAN}
        yield "accepts too many thresholds", SAMPLE | {"thresholds": [0.1, 0.2, 0.3]}
    if operation == "wauc":
        for scores in [-0.5, 0.5], [0.5, 3]:
            yield "accepts logits", _sample([0, 1], scores)
        yield "accepts a bandwidth of zero", SAMPLE | {"bandwidth": 0}
        yield "accepts an unknown kernel", SAMPLE | {"kernel": "box"}
    if operation == "partial_auc":
        for span in [0.3, 0.1], [0.2, 0.2], [0.5, 1.5]:
            yield "accepts an impossible range", SAMPLE | {"fpr_range": span}
        yield "accepts an unknown scale", SAMPLE | {"scale": "percent"}


def _others() -> Iterator[tuple[str, str, Arguments, bool]]:
    decided = {"y_true": [1, 0, 1], "flagged": [0, 1, 1], "cost_fn": 10, "cost_fp": 1}
    yield "realised_cost", "FN and FP swapped", decided | {"flagged": [0, 0, 1]}, False
    yield "realised_cost", "prices of rows are averaged", decided | {"cost_fn": [30, 5, 1]}, False
    yield (
        "realised_cost",
        "accepts scores as decisions",
        decided | {"flagged": [0.2, 0.7, 0.9]},
        True,
    )
    yield "realised_cost", "accepts a NaN price", decided | {"cost_fn": [NAN, 1, 1]}, True

    def constants(*values: float) -> Arguments:
        return dict(zip(("cost", "gap_weight", "bound_weight", "sharpness"), values, strict=True))

    four = _sample([1, 1, 0, 0], [0.4, 0.8, 0.2, 0.6])
    for cost in 0.9, 0.1:
        yield "solve_inner", "stops at a local minimum", four | constants(cost, 10, 20, 1000), False
    past_one = _sample([1, 1, 0, 0], [0.9, 0.99, 0.2, 0.6], reading="literal")
    yield "solve_inner", "searches only [0, 1]", past_one | constants(0.5, 1024, 32, 32), False
    yield "solve_inner", "lets the threshold go negative", four | constants(0.5, 5e-4, 10, 4), False
    yield "solve_inner", "accepts unbounded constants", four | constants(0.5, 128, 64, 64), True

    batch = {"prior": 0.3, "logits": [-0.5, 1.5, -1.25, 0.5], "target": [1, 1, 0, 0]}
    paper = batch | {"costs": 0.6, "inner": CONVEX[0], "state": [0.4375]}
    yield "wauc_loss", "kernel has mass 0.707", paper, False
    yield "wauc_loss", "overflows on large logits", paper | {"logits": [-100, 1.5, 100, 0.5]}, False
    yield (
        "wauc_inner_step",
        "no projection",
        paper | {"inner": CONVEX[1], "state": [1.5], "step_size": 1},
        False,
    )
    yield "wauc_hypergradient", "multiplies by the Hessian", paper, False
    yield (
        "wauc_hypergradient",
        "P and N detached",
        paper | {"inner": SHARP[1], "state": [0.625]},
        False,
    )
    yield (
        "wauc_hypergradient",
        "a sign in the sigmoid's curvature",
        paper | {"inner": SHARP[0], "state": [0.75]},
        False,
    )
    yield (
        "wauc_hypergradient",
        "a threshold at its bound moves",
        paper | {"inner": CONVEX[1], "state": [0]},
        False,
    )
    smoothed = batch | {
        "costs": [0, 0.6, 0.9, 1],
        "solved_on": {k: batch[k] for k in ("logits", "target")},
    }
    yield "cost_space_loss", "wrong defaults, or costs of 0 and 1 kept", smoothed, False
    yield (
        "cost_space_loss",
        "overflows on large logits",
        smoothed | {"logits": [-100, 1.5, 100, 0.5]},
        False,
    )
    yield (
        "cost_space_loss",
        "accepts costs with nothing to learn",
        smoothed | {"costs": [0, 1]},
        True,
    )

    ranked: Arguments = {
        "X": [[0.5], [0.25], [1], [-2]],
        "y": [1, 0, 0, 0],
        "coef": [1],
        "fpr_range": [0, 0.5],
    }
    changes: list[tuple[str, Arguments]] = [
        ("the last negative is not weighted", {}),
        ("no candidate before the range", {"X": [[0.5], [-1], [1], [-2]], "fpr_range": [0.4, 1]}),
        ("both ends in one step", {"fpr_range": [0.4, 0.6]}),
        ("a wrong subgradient at zero", {"coef": [0]}),
    ]
    for exposes, change in changes:
        yield "most_violated_constraint", exposes, ranked | change, False
    yield (
        "most_violated_constraint",
        "accepts a reversed range",
        ranked | {"fpr_range": [0.5, 0.1]},
        True,
    )


@cache
def catalogue(dtype: str) -> list[Case]:
    built = list(_others())
    for name, usual in METRICS.items():
        built += [
            (name, bug, usual | given, False)
            for bug, given in [*_samples(name, dtype), *_options(name)]
        ]
        built += [(name, bug, usual | given, True) for bug, given in _refusals(name)]
    for name in OPERATIONS:
        drawing = seeded(name)
        built += [(name, "a mix of options", drawing.arguments(name), False) for _ in range(DRAWN)]
    cases = [
        Case(name, rounded(given, dtype), bug, dtype, refused)
        for name, bug, given, refused in built
    ]
    unique: dict[str, Case] = {}
    for case in cases:
        unique.setdefault(case.id, case)  # the first keeps its bug's name
    return sorted(unique.values(), key=lambda case: list(OPERATIONS).index(case.operation))
