"""The cases of the extension "multiclass": several classes, and a law of cost matrices."""

from wauc_ref.conformance.case import Arguments
from wauc_ref.conformance.drawing import Drawing, seeded
from wauc_ref.conformance.sequences import Built

DRAWN = 20
MATRIX = [[0, 1, 4], [6, 0, 1], [20, 3, 0]]
SAMPLE: Arguments = {
    "y_true": [0, 1, 2, 0, 1],
    "y_probability": [
        [0.75, 0.125, 0.125],
        [0.5, 0.25, 0.25],
        [0.25, 0.625, 0.125],
        [1, 0, 0],
        [0.125, 0.125, 0.75],
    ],
    "costs": {"matrices": [MATRIX]},
}


def _priced(*matrices: list[list[int]] | list[list[float]], **more: list[int]) -> Arguments:
    return {"costs": {"matrices": list(matrices), **more}}


def _probabilities(drawing: Drawing, classes: int) -> list[float]:
    """Sixteenths, which sum to 1 in any precision, and often tie."""
    counts = [0] * classes
    for _ in range(4):
        counts[drawing.below(classes)] += 3
        counts[drawing.below(classes)] += 1
    return [count / 16 for count in counts]


def _drawn(drawing: Drawing) -> Arguments:
    classes = 2 + drawing.below(3)
    actions = classes + drawing.below(2)
    y = [*range(classes), *(drawing.below(classes) for _ in range(drawing.below(8)))]
    matrices = [
        [[drawing.one_of(0, 1, 2, 7.5, 20, -1) for _ in range(actions)] for _ in range(classes)]
        for _ in range(1 + drawing.below(3))
    ]
    given = {"y_true": y, "y_probability": [_probabilities(drawing, classes) for _ in y]}
    costs: Arguments = {"matrices": matrices}
    if drawing.below(2):
        costs["weights"] = [drawing.one_of(1, 3, 0.5) for _ in matrices]
    weights = [drawing.one_of(1, 2, 0.25, 7.5) for _ in y]
    options = drawing.perhaps(sample_weight=(weights,), prior=(_probabilities(drawing, classes),))
    return given | {"costs": costs} | options


def multiclass() -> Built:
    other = [[0, 9, 9], [1, 0, 1], [1, 1, 0]]
    tie = {"y_true": [1, 0], "y_probability": [[0.75, 0.25], [1, 0]]} | _priced([[0, 1], [3, 0]])
    absent = {"y_true": [0, 1, 1, 0, 1]}
    valid: list[tuple[str, Arguments]] = [
        ("takes the likeliest class, or transposes the matrix", {}),
        ("an extra action is dropped", _priced([[*row, 0.5] for row in MATRIX])),
        ("gains are clipped", _priced([[price - 2 for price in row] for row in MATRIX])),
        ("the matrices are averaged first", _priced(MATRIX, other)),
        ("weights of the matrices ignored", _priced(MATRIX, other, weights=[1, 3])),
        ("a tie does not go to the first action", tie),
        ("prior ignored, or applied to the probabilities", {"prior": [0.125, 0.125, 0.75]}),
        ("sample_weight ignored", {"sample_weight": [3, 1, 0.5, 2, 0]}),
        ("refuses a class with no row", absent),
    ]
    refused: list[tuple[str, Arguments]] = [
        ("accepts logits", {"y_probability": [[2, -1, 0.5]] * 5}),
        ("accepts a NaN probability", {"y_probability": [[0.5, 0.5, float("nan")]] * 5}),
        ("accepts classes numbered from 1", {"y_true": [1, 2, 3, 1, 2]}),
        ("accepts a matrix of other classes", _priced([[0, 1], [3, 0]])),
        ("accepts a prior that does not sum to 1", {"prior": [0.5, 0.5, 0.5]}),
        ("accepts a prior on a class with no row", absent | {"prior": [0.25, 0.25, 0.5]}),
        ("accepts a negative weight", {"sample_weight": [3, 1, -1, 2, 1]}),
    ]
    for exposes, change in valid:
        yield "multiclass_cost", exposes, SAMPLE | change, False
    for exposes, change in refused:
        yield "multiclass_cost", exposes, SAMPLE | change, True
    drawing = seeded("multiclass")
    for _ in range(DRAWN):
        yield "multiclass_cost", "a mix of options", _drawn(drawing), False
