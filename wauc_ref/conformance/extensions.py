"""Cases that are asked only on request, so that a client written before them keeps passing."""

from collections.abc import Callable, Iterator
from functools import cache

from wauc_ref.conformance.case import Arguments, Case, rounded
from wauc_ref.conformance.drawing import CONVEX, Drawing, seeded

PAPER = "wauc_inner_solution", "wauc_inner_step", "wauc_loss", "wauc_hypergradient"
COST_SPACE = "cost_space_loss", "cost_space_hypergradient"
DRAWN = 10
BATCH = {"prior": 0.3, "logits": [-0.5, 1.5, -1.25, 0.5], "target": [1, 1, 0, 0]}
FINE_GRID = {"costs": [0.6, 0.9], "grid_size": 641, "grid_limit": 8, "temperature": 0.2}

#: An operation, the bug that the case is built for, its arguments, and whether to refuse them.
Built = Iterator[tuple[str, str, Arguments, bool]]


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


EXTENSIONS: dict[str, Callable[[], Built]] = {
    "row_weights": _row_weights,
    "soft_targets": _soft_targets,
    "shift_logits": _shift_logits,
}


@cache
def extension(name: str, dtype: str) -> list[Case]:
    return [
        Case(operation, rounded(given, dtype), exposes, dtype, refused)
        for operation, exposes, given, refused in EXTENSIONS[name]()
    ]
