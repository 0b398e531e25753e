"""The extensions' cases that span several steps: a loss on a series of batches, and a whole run."""

from collections.abc import Callable, Iterator
from typing import Any

from wauc_ref.conformance.case import Arguments
from wauc_ref.conformance.drawing import CONVEX, SHARP, THEOREM, Drawing, seeded
from wauc_ref.conformance.run import STEP_SIZES
from wauc_ref.problems.stateful import UNKNOWN_TARGET

#: An operation, the bug that the case is built for, its arguments, and whether to refuse them.
Built = Iterator[tuple[str, str, Arguments, bool]]

STATEFUL = "wauc_series", "cost_space_series"
SERIES = *STATEFUL, "partial_auc_series"
INNERS = CONVEX[0], CONVEX[1], THEOREM[0], SHARP[0], SHARP[1], CONVEX[3]
RUN_STEPS = 12


def _settings(drawing: Drawing, operation: str, number: int) -> Arguments:
    if operation == "partial_auc_series":
        return {"fpr_range": drawing.fpr_range()}
    given = drawing.problem()[0]
    if operation.startswith("wauc"):
        inner = INNERS[number % len(INNERS)]
        given |= {"inner": inner, "damping": 2 if inner in SHARP else drawing.one_of(0, 0, 0.5)}
        return given | drawing.kernel() | drawing.perhaps(inner_step_size=(0.1, 0.04))
    given |= {"grid_size": 321, "grid_limit": 8, "temperature": drawing.one_of(0.2, 0.5)}
    given |= {"shift_logits": bool(drawing.below(2))} | drawing.perhaps(sampling_prior=(0.5,))
    return given | drawing.perhaps(inner_step_size=(0.6, 0.2), bce_weight=(0, 0.6))


def _batch(drawing: Drawing, y: list[int], weighted: bool) -> Arguments:
    """No two logits are 0 or 1 apart, so that the partial AUC's subgradient is unique."""
    z = [(drawing.below(65) - 40) / 16 + label + (k + 1) / 2**14 for k, label in enumerate(y)]
    return {"logits": z, "target": y} | ({"row_weights": drawing.weights(y)} if weighted else {})


def _series(
    name: str,
    operations: tuple[str, ...],
    change: Callable[[Drawing, Arguments], Arguments] = lambda _, given: given,
    count: int = 6,
) -> Built:
    """Ordinary series of five batches, with `change` made to each case."""
    for operation in operations:
        drawing = seeded(f"{name} {operation}")
        for number in range(count):
            batches = [_batch(drawing, drawing.labels(), number % 4 == 1) for _ in range(5)]
            given = _settings(drawing, operation, number) | {"batches": batches}
            yield operation, name.replace("_", " "), change(drawing, given), False


def state() -> Built:
    def with_validation(drawing: Drawing, given: Arguments) -> Arguments:
        given["batches"][drawing.below(4)]["training"] = False
        return given

    def with_a_long_batch(drawing: Drawing, given: Arguments) -> Arguments:
        y = [0, 1, *(int(drawing.below(5) == 0) for _ in range(1000))]
        given["batches"][1] = _batch(drawing, y, "row_weights" in given["batches"][0])
        given["batches"][1]["logits"][:4] = 40, -40, 4.5, 5.5
        return given

    yield from _series("state", STATEFUL)
    yield from _series("a call in eval mode", STATEFUL, with_validation)
    yield from _series("a long batch", STATEFUL, with_a_long_batch, count=4)


def partial_auc_loss() -> Built:
    yield from _series("the partial AUC's bound", ("partial_auc_series",), count=12)


def focused() -> Built:
    def asked(_: Drawing, given: Arguments) -> Arguments:
        return given | {"surrogate": "focused"}

    def between_two_negatives(drawing: Drawing, given: Arguments) -> Arguments:
        batches = [_batch(drawing, [1, 1, *[0] * 10], weighted=False) for _ in range(2)]
        ends = drawing.one_of([0, 0.3], [0.1, 0.7], [0.3, 0.6], [0.7, 1])
        return {"fpr_range": ends, "surrogate": "focused", "batches": batches}

    operation = ("partial_auc_series",)
    yield from _series("the focused surrogate", operation, asked, count=12)
    yield from _series("an end between two negatives", operation, between_two_negatives)
    yield from _as_focused(one_class())


def focused_labels() -> Built:
    yield from _as_focused(unknown_labels())
    yield from _as_focused(labels())


def _as_focused(cases: Built) -> Built:
    for operation, exposes, given, refused in cases:
        if operation == "partial_auc_series":
            yield operation, exposes, given | {"surrogate": "focused"}, refused


def one_class() -> Built:
    def change(drawing: Drawing, given: Arguments) -> Arguments:
        for batch in given["batches"][drawing.below(2) :: 2]:
            batch["target"] = [drawing.below(2)] * len(batch["target"])
        return given

    yield from _series("a batch of one class", SERIES, change)


def unknown_labels() -> Built:
    def change(drawing: Drawing, given: Arguments) -> Arguments:
        for batch in given["batches"]:
            for target in UNKNOWN_TARGET, float("nan"):
                row = drawing.below(len(batch["target"]))
                added = {"logits": drawing.one_of(3, float("nan")), "target": target}
                for name, values in batch.items():
                    values.insert(row, added.get(name, 2))
        return given

    yield from _series("an unknown label counts", SERIES, change)


def labels() -> Built:
    def change(drawing: Drawing, given: Arguments) -> Arguments:
        for batch in given["batches"]:
            y = batch["target"]
            more = [
                _batch(drawing, each, "row_weights" in batch) for each in (y[::-1], y[1:] + y[:1])
            ]
            for name in batch:
                batch[name] = [
                    [*row] for row in zip(*(b[name] for b in (batch, *more)), strict=True)
                ]
        if "prior" in given:
            given["prior"] = [given["prior"], 0.15, 0.4]
            if drawing.below(2):
                given["costs"] = {"by_label": [drawing.problem()[0]["costs"] for _ in range(3)]}
        return given

    yield from _series("the labels are mixed up", SERIES, change)


def runs() -> Built:
    for operation in "wauc_run", "cost_space_run":
        drawing = seeded(operation)

        def batch(drawing: Drawing = drawing) -> Arguments:
            parts = [drawing.rows() for _ in range(3)]
            return {name: [row for part in parts for row in part[name]] for name in parts[0]}

        for number, optimizer in enumerate(["sgd"] * 6 + ["momentum", "adam"] * 2):
            given: dict[str, Any] = _settings(drawing, operation, number if number < 6 else 0)
            given = {k: v for k, v in given.items() if k != "shift_logits"}
            given |= {"optimizer": optimizer} if optimizer != "sgd" else {}
            given |= {"hidden": 2} if number % 2 else {}
            size = 9 if "hidden" in given else 3
            given |= {
                "parameters": [(drawing.below(16) - 7.5) / 8 for _ in range(size)],
                "weight_decay": 0.05,
                "step_size": STEP_SIZES[optimizer],
                "inner_step_size": given.get("inner_step_size", 0.1),
                "steps": [
                    {"inner_batches": [batch(), batch()], "outer_batch": batch()}
                    for _ in range(RUN_STEPS)
                ],
            }
            yield operation, "what one step hands to the next", given, False
