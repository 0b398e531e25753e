"""Cases beyond the catalogue, in named sets. `selection.py` decides which sets are asked."""

from collections.abc import Callable
from functools import cache

import numpy as np

from wauc_ref.conformance import classes, sequences
from wauc_ref.conformance.case import Arguments, Case, rounded
from wauc_ref.conformance.drawing import CONVEX, SHARP, THEOREM, Drawing, seeded
from wauc_ref.conformance.operations import SCALARS
from wauc_ref.conformance.sequences import Built

PAPER = "wauc_inner_solution", "wauc_inner_step", "wauc_loss", "wauc_hypergradient"
COST_SPACE = "cost_space_loss", "cost_space_hypergradient"
DRAWN = 10
BATCH = {"prior": 0.3, "logits": [-0.5, 1.5, -1.25, 0.5], "target": [1, 1, 0, 0]}
FINE_GRID = {"costs": [0.6, 0.9], "grid_size": 641, "grid_limit": 8, "temperature": 0.2}
LARGE_ROWS = 10**6


def _small(operation: str) -> Arguments:
    if operation in COST_SPACE:
        return BATCH | FINE_GRID | {"solved_on": {key: BATCH[key] for key in ("logits", "target")}}
    given = BATCH | {"costs": 0.6, "inner": CONVEX[0]}
    if operation != "wauc_inner_solution":
        given["state"] = [0.4375]
    return given | ({"step_size": 0.6} if operation == "wauc_inner_step" else {})


def _drawn(
    name: str, operations: tuple[str, ...], change: Callable[[Drawing, Arguments], Arguments]
) -> Built:
    """Ordinary cases, with `change` made to each of their batches."""
    for operation in operations:
        drawing = seeded(f"{name} {operation}")
        for _ in range(DRAWN):
            given = drawing.arguments(operation)
            if "solved_on" in given:
                given["solved_on"] |= change(drawing, given["solved_on"])
            yield operation, "a mix of options", given | change(drawing, given), False


def _weighted(drawing: Drawing, batch: Arguments) -> Arguments:
    return {"row_weights": drawing.weights(batch["target"])}


def _softened(drawing: Drawing, batch: Arguments) -> Arguments:
    return {"target": [abs(label - drawing.below(4) / 8) for label in batch["target"]]}


def _row_weights() -> Built:
    hidden = {"logits": [-0.5, float("nan"), -1.25, 0.5]}
    changes: list[tuple[str, list[float], Arguments]] = [
        ("row_weights ignored", [3, 1, 1, 5], {}),
        ("weights rounded", [0.25, 1.5, 0.75, 0.125], {}),
        ("divides by the rows, not by their weight", [8, 8, 8, 8], {}),
        ("a row of weight zero counts", [1, 0, 1, 1], {}),
        ("a row of weight zero spreads its NaN", [1, 0, 1, 1], hidden),
        ("accepts a negative weight", [3, -1, 1, 1], {}),
    ]
    for operation in PAPER + COST_SPACE:
        for exposes, weights, more in changes:
            given = _small(operation) | more | {"row_weights": weights}
            yield operation, exposes, given, min(weights) < 0
    yield from _drawn("row_weights", PAPER + COST_SPACE, _weighted)


def _soft_targets() -> Built:
    soft = {"soft_targets": True}
    for operation in COST_SPACE:
        given = _small(operation) | soft
        yield operation, "soft targets rounded", given | {"target": [0.75, 1, 0.375, 0]}, False
        yield operation, "accepts a target above 1", given | {"target": [1.5, 1, 0, 0]}, True
    for operation, exposes, given, refused in _drawn("soft_targets", COST_SPACE, _softened):
        yield operation, exposes, given | soft, refused


def _shift_logits() -> Built:
    shifted = {"shift_logits": True, "sampling_prior": 0.625}
    for operation in COST_SPACE:
        yield operation, "shift_logits ignored", _small(operation) | shifted, False
        rare = {"prior": 0.02, "costs": [0.5, 0.6]}
        yield operation, "no bound on a row's weight", _small(operation) | shifted | rare, False
    for operation, exposes, given, refused in _drawn("shift_logits", COST_SPACE, lambda *_: {}):
        yield operation, exposes, given | shifted, refused


def _convex() -> Built:
    for operation in PAPER:
        given = _small(operation) | {"inner": THEOREM[0]}
        lifted = {"logits": [4.5, 1.5, -1.25, 5], "costs": 0.9}
        lifted |= {"state": [0.0625]} if "state" in given else {}
        yield operation, "the basic formula", given, False
        yield operation, "P and N never leave zero", given | lifted, False
        broken = {"inner": THEOREM[0] | {"gap_weight": 1.7}}
        yield operation, "accepts constants that break Theorem 5.3", given | broken, True
    for operation in (*PAPER, "saccl_step"):
        drawing = seeded(f"convex {operation}")
        for _ in range(DRAWN):
            given = drawing.arguments(operation) | {"inner": drawing.one_of(*THEOREM)}
            yield operation, "a mix of options", given, False


def _net_benefit() -> Built:
    sample = {"y_true": [1, 0, 1, 0, 0], "y_score": [0.375, 0.25, 0.875, 0.625, 0.125]}
    changes: list[tuple[str, Arguments, bool]] = [
        ("the odds are inverted", {}, False),
        ("flags on >=", {"thresholds": [0.375, 0.625]}, False),
        ("a threshold of zero", {"thresholds": 0, "y_score": [0, 0, 0.5, 0.5, 1]}, False),
        ("a negative benefit is clipped", {"y_true": [0, 0, 0, 1, 0], "thresholds": 0.75}, False),
        ("thresholds sorted or made unique", {"thresholds": [0.75, 0.2, 0.75]}, False),
        ("prior ignored", {"prior": 0.05}, False),
        ("sample_weight ignored", {"sample_weight": [3, 1, 0.5, 2, 0]}, False),
        ("accepts a threshold of 1", {"thresholds": 1}, True),
        ("accepts a negative threshold", {"thresholds": -0.25}, True),
        ("accepts a NaN threshold", {"thresholds": float("nan")}, True),
        ("accepts logits", {"y_score": [3, -2, 7, 5, -4]}, True),
    ]
    for exposes, change, refused in changes:
        yield "net_benefit", exposes, sample | {"thresholds": 0.2} | change, refused
    drawing = seeded("net_benefit")
    for _ in range(2 * DRAWN):
        given = drawing.sample(unit=True) | drawing.perhaps(prior=(0.2, 0.6, 0.003))
        choices = [0.1, 0.3, 0.9, *(score for score in given["y_score"] if score < 1)]
        given["thresholds"] = [drawing.one_of(*choices) for _ in range(1 + drawing.below(3))]
        yield "net_benefit", "a mix of options", given, False


def _promises() -> Built:
    sample = {"y_true": [0, 1] * 20, "y_score": [k / 8 for k in range(40)]}
    tied = {"y_score": [k // 6 for k in range(40)]}
    pairs = [k // 4 for k in range(40)]
    apart = {"y_true": [0] * 14 + [1, 0] * 3 + [1] * 20, "confidence": 0.8}
    yes_or_no = dict.fromkeys(("y_true", "y_score"), [1] * 40 + [0] * 10)
    groups = [0] * 20 + list(range(1, 42))
    one_large_group = {"y_true": [1] * 60 + [0], "y_score": groups, "groups": groups}
    changes: list[tuple[str, Arguments, bool]] = [
        ("the sample's own quantile", {"recall": 0.7}, False),
        ("the sample's own quantile", {"false_positive_rate": 0.3}, False),
        ("confidence ignored", {"recall": 0.7, "confidence": 0.6}, False),
        ("rows at the cut-off are not flagged", tied | {"recall": 0.7}, False),
        ("rows at the cut-off are flagged", tied | {"false_positive_rate": 0.3}, False),
        ("groups ignored", {"recall": 0.6, "groups": pairs}, False),
        ("groups ignored", {"false_positive_rate": 0.4, "groups": pairs}, False),
        ("no correction for the cut-offs tried", apart | {"precision": 0.7}, False),
        (
            "groups ignored",
            apart | {"precision": 0.5, "groups": [k // 2 for k in range(40)]},
            False,
        ),
        ("tied rows are not flagged together", yes_or_no | {"precision": 0.8}, False),
        ("the given rows refute the cut-off", one_large_group | {"recall": 0.8}, False),
        ("accepts too few rows", {"recall": 0.9}, True),
        ("accepts a precision that the rows do not show", {"precision": 0.6}, True),
        ("accepts two promises", {"recall": 0.7, "precision": 0.3}, True),
    ]
    for exposes, change, refused in changes:
        yield "guaranteed_threshold", exposes, sample | change, refused


def _corners() -> Built:
    """Valid input that the catalogue seldom or never draws."""
    ranking = "auc", "partial_auc", "weighted_auc", "roc_hull"
    for operation in (*ranking, "optimal_thresholds", "expected_cost", "h_measure", "wauc"):
        drawing = seeded(f"corners {operation}")
        for k in range(DRAWN):
            given = drawing.arguments(operation)
            scores = np.array(given["y_score"])
            given["y_score"] = (scores.max() + scores.min() - scores).tolist()
            given |= {"scale": "mcclish"} if operation == "partial_auc" and k % 2 else {}
            yield operation, "a ranking worse than chance", given, False
    for gap in 2.0**-14, 2.0**-26, 2.0**-36:  # to tell float16 and float32 from a tolerance
        yield "auc", "close scores are merged", {"y_true": [0, 1], "y_score": [1, 1 + gap]}, False
    for size in 2.0**40, 2.0**70:
        huge = {"y_true": [1, 0, 1, 0], "y_score": [-size, size / 2, size, 2 * size]}
        for operation in "optimal_thresholds", "expected_cost":
            yield operation, "a margin is lost in large scores", huge | {"costs": [0.1, 0.9]}, False
    for label in 0, 1:
        decided = {"y_true": [label] * 3, "flagged": [0, 1, 1], "cost_fn": 10, "cost_fp": 1}
        yield "realised_cost", "refuses one class", decided, False
    drawing = seeded("corners")
    for label in 0, 1, 0, 1:
        given = drawing.arguments("cost_space_step") | {"inner_step_size": 0.6}
        alone = {"X": [[0.5, -0.25], [-1, 0.75]], "target": [label] * 2}
        given["inner_batches"] = [alone, *given["inner_batches"]]
        yield "cost_space_step", "an inner batch of one class", given, False
    for state in 0.0625, 0.125, 0.875, 0.9375:
        concave = _small("wauc_hypergradient") | {"inner": SHARP[0], "state": [state]}
        yield "wauc_hypergradient", "a negative curvature", concave, False
    for bound in "tight", "struct":
        for lead in 0.125, 0.25, 1.0:  # of the positive over the negative before the range
            X = [[0.25 + lead], [0.25], [0.125], [-2]]
            ranked = {"X": X, "y": [1, 0, 0, 0], "coef": [0.5], "fpr_range": [0.4, 1]}
            exposes = "pairs are flipped one by one, in no valid order"
            yield "most_violated_constraint", exposes, ranked | {"bound": bound}, False


def _large() -> Built:
    """Sums of these weights round at every step, so a running sum in float32 drifts."""
    drawing = seeded("large")
    rows = 40
    y = [int(k % 4 == 0) for k in range(rows)]
    weights = [drawing.one_of(0.1, 0.37, 0.7, 1.3, 0.23) + k / 1000 for k in range(rows)]
    large = {"y_true": y, "sample_weight": weights, "repeat": LARGE_ROWS // rows}
    scored = large | {"y_score": [(drawing.below(48) + 16 * label) / 64 for label in y]}
    own: dict[str, Arguments] = {
        "auc": scored,
        "partial_auc": scored | {"fpr_range": [0, 0.41]},
        "weighted_auc": scored | {"weight": {"polynomial": [1, 0, 2]}},
        "roc_hull": scored,
        "realised_cost": large | {"flagged": y[1:] + y[:1], "cost_fn": 7.3, "cost_fp": weights},
    }
    for operation in (*SCALARS, "roc_hull", "optimal_thresholds"):
        given = own.get(operation, scored | {"costs": [0.57, 0.83]})
        yield operation, "a long sum loses precision", given, False
        unweighted = {name: value for name, value in given.items() if name != "sample_weight"}
        yield operation, "a long sum loses precision", unweighted, False


EXTENSIONS: dict[str, Callable[[], Built]] = {
    "row_weights": _row_weights,
    "soft_targets": _soft_targets,
    "shift_logits": _shift_logits,
    "net_benefit": _net_benefit,
    "promises": _promises,
    "multiclass": classes.multiclass,
    "corners": _corners,
    "convex": _convex,
    "large": _large,
    "state": sequences.state,
    "one_class": sequences.one_class,
    "unknown_labels": sequences.unknown_labels,
    "labels": sequences.labels,
    "partial_auc_loss": sequences.partial_auc_loss,
    "focused": sequences.focused,
    "focused_labels": sequences.focused_labels,
    "runs": sequences.runs,
}


@cache
def extension(name: str, dtype: str) -> list[Case]:
    return [
        Case(operation, rounded(given, dtype), exposes, dtype, refused)
        for operation, exposes, given, refused in EXTENSIONS[name]()
    ]
