"""Valid arguments for each operation, from a source of whole numbers.

The fixed catalogue draws from a seeded generator and the strategies from Hypothesis. Smaller
numbers give simpler arguments, so a failure shrinks. Every value is a short decimal or a dyadic
fraction, and so the same on every machine.
"""

import random
from collections.abc import Callable
from typing import Any

from wauc_ref.conformance.case import Arguments, Json

# Convex enough that one minimiser, and its response to the scores, are well defined in float32.
CONVEX: list[Arguments] = [
    {"kind": "softplus", "sharpness": 6, "ridge": 0.1},
    {
        "kind": "penalized",
        "gap_weight": 1.6,
        "bound_weight": 10,
        "sharpness": 2,
        "reading": "appendix",
    },
    {
        "kind": "penalized",
        "gap_weight": 2.5,
        "bound_weight": 9,
        "sharpness": 1.5,
        "reading": "literal",
    },
    {"kind": "softplus", "sharpness": 3, "ridge": 0.4},
]
#: Only the extension "convex" asks for these.
THEOREM: list[Arguments] = [
    {"kind": "convex", "gap_weight": 1.6, "bound_weight": 10, "sharpness": 2},
    {"kind": "convex", "gap_weight": 0.5, "bound_weight": 4, "sharpness": 2.25},
]
SHARP: list[Arguments] = [
    {"kind": "sigmoid", "slope": 7},
    {
        "kind": "penalized",
        "gap_weight": 4,
        "bound_weight": 8,
        "sharpness": 12,
        "reading": "appendix",
    },
    {"kind": "penalized", "gap_weight": 3, "bound_weight": 5, "sharpness": 9, "reading": "literal"},
    {
        "kind": "penalized",
        "gap_weight": 1,
        "bound_weight": 3,
        "sharpness": 50,
        "reading": "appendix",
    },
]


class Drawing:
    def __init__(self, below: Callable[[int], int], most_rows: int = 12) -> None:
        self.below = below
        self.most_rows = most_rows

    def one_of(self, *options: Json) -> Json:
        return options[self.below(len(options))]

    def perhaps(self, **options: tuple[Any, ...]) -> Arguments:
        """Each option half of the time."""
        return {name: self.one_of(*values) for name, values in options.items() if self.below(2)}

    def labels(self) -> list[int]:
        y = [int(self.below(5) > 2) for _ in range(self.below(self.most_rows - 1))]
        for label in 0, 1:
            y.insert(self.below(len(y) + 1), label)
        return y

    def unit_scores(self, y: list[int]) -> list[float]:
        levels = self.one_of(4, 8, 64, 1024)
        return [(self.below(levels * 3 // 4 + 1) + label * levels // 4) / levels for label in y]

    def sample(self, *, unit: bool) -> Arguments:
        y = self.labels()
        scale, shift = (
            (1, 0) if unit else self.one_of((1, 0), (16, -8), (4, 25), (2**-20, 0), (4096, -5000))
        )
        given = {"y_true": y, "y_score": [scale * s + shift for s in self.unit_scores(y)]}
        return given | self.weights_and_labels(y)

    def weights(self, y: list[int]) -> list[float]:
        """Some are zero, but each class keeps some weight."""
        weights = [self.one_of(1, 2, 0.25, 0, 7.5) for _ in y]
        return [w + (row in (y.index(0), y.index(1))) for row, w in enumerate(weights)]

    def weights_and_labels(self, y: list[int]) -> Arguments:
        given: Arguments = {"sample_weight": self.weights(y)} if self.below(2) else {}
        names = self.one_of(*[(0, 1)] * 5, (-1, 1), (False, True), ("good", "bad"), (1, 0), (1, 2))
        named = names in [("good", "bad"), (1, 0), (1, 2)]
        return (
            given
            | {"y_true": [names[label] for label in y]}
            | ({"pos_label": names[1]} if named else {})
        )

    def cost(self) -> float:
        return float(self.one_of(0.7, 0.31, 0.93, 0.57, 0.13, 0.83))

    def costs(self, *, laws: bool) -> tuple[Any, int]:
        """Costs in some form, and how many there are."""
        values = [
            self.cost(),
            *(self.one_of(self.cost(), self.cost(), 0, 1) for _ in range(self.below(4))),
        ]
        sizes = [self.one_of(1, 3, 0.5, 19) for _ in values]
        forms = [
            values[0] if len(values) == 1 else values,
            values,
            {"values": values, "weights": sizes},
            {"ratios": [round(size * 2.37, 3) for size in sizes]},
            {
                "cost_fn": [round(v * 100 + 1, 3) for v in values],
                "cost_fp": [17 * size for size in sizes],
            },
        ]
        if laws and self.below(5) == 4:
            beta = {"law": "beta", "a": 1 + self.below(4), "b": 1 + self.below(4)}
            return self.one_of(beta, {"law": "uniform", "low": 0.3, "high": 0.95}), 1
        return self.one_of(*forms), len(values)

    def fpr_range(self) -> list[float]:
        low = self.one_of(0, 0.25, 0.1, 0.33, 0.5)
        return [low, min(1, round(low + self.one_of(0.5, 0.07, 0.25, 0.41, 1), 2))]

    def priced(self, operation: str) -> Arguments:
        given = self.sample(unit=operation == "wauc") | self.perhaps(prior=(0.2, 0.6, 0.003, 0.97))
        if operation == "roc_hull":
            return given
        given["costs"], count = self.costs(laws=operation != "optimal_thresholds")
        if operation in ("expected_cost", "wauc") and self.below(2):
            choices = [*given["y_score"], 0.3, 1.25, -0.25, float("inf"), float("-inf")]
            drawn = [self.one_of(*choices) for _ in range(count)]
            given["thresholds"] = drawn if count > 1 and self.below(2) else drawn[0]
        return given | (self.kernel() if operation == "wauc" else {})

    def kernel(self) -> Arguments:
        return self.perhaps(bandwidth=(0.1, 0.35), kernel=("logistic", "gaussian"))

    def decisions(self) -> Arguments:
        y = self.labels()
        prices = [self.one_of(base, [base + self.below(9) for _ in y]) for base in (7.5, 0)]
        given = {
            "flagged": [self.below(2) for _ in y],
            "cost_fn": prices[0],
            "cost_fp": prices[1] or 2,
        }
        return given | self.weights_and_labels(y)

    def batch(self) -> Arguments:
        y = self.labels()
        return {"logits": [(self.below(65) - 40) / 16 + label for label in y], "target": y}

    def rows(self) -> Arguments:
        y = self.labels()
        return {
            "X": [[(self.below(9) - 5) / 4 + label / 2 for _ in range(2)] for label in y],
            "target": y,
        }

    def descent(self) -> Arguments:
        given: Arguments = {
            "parameters": [
                (self.below(9) + 1) / 8,
                (self.below(9) - 4) / 8,
                (self.below(9) - 4) / 4,
            ]
        }
        given |= {"inner_batches": [self.rows() for _ in range(1 + self.below(3))]}
        sizes = {"step_size": self.one_of(0.5, 2), "inner_step_size": self.one_of(0.1, 0.04)}
        return given | {"outer_batch": self.rows()} | sizes | self.perhaps(weight_decay=(0.05,))

    def problem(self) -> tuple[Arguments, int]:
        costs, count = self.costs(laws=False)
        return {"costs": costs, "prior": self.one_of(0.3, 0.08, 0.55)}, count

    def paper(self, operation: str) -> Arguments:
        given, count = self.problem()
        smooth = operation in ("wauc_hypergradient", "saccl_step")
        given |= {"inner": self.one_of(*CONVEX, *([] if smooth else SHARP))}
        given |= self.kernel() | self.perhaps(sigmoid_slope=(3, 10))
        solves = operation == "wauc_inner_solution" or (
            operation == "wauc_hypergradient" and self.below(3) == 2
        )
        if not solves:
            given["state"] = [(17 + 2 * self.below(40)) / 128 for _ in range(count)]
        if operation != "saccl_step":
            return (
                given
                | self.batch()
                | ({"step_size": self.one_of(0.1, 0.6)} if "step" in operation else {})
            )
        if self.below(2):
            depth = self.below(5)
            given["neumann"] = {"terms": 5, "depth": depth, "lipschitz": self.one_of(8, 12)}
            if depth and self.below(2):
                given["neumann"]["batches"] = [self.rows() for _ in range(depth)]
        return given | self.descent()

    def cost_space(self, operation: str) -> Arguments:
        given = self.problem()[0] | {
            "grid_size": 641,
            "grid_limit": 8,
            "temperature": self.one_of(0.2, 0.05),
        }
        given |= self.perhaps(sampling_prior=(0.5,), slope=(1.5,), bce_weight=(0, 0.6))
        if operation != "cost_space_hypergradient" or self.below(2):
            given["solved_on"] = self.batch()
        return given | (self.descent() if operation == "cost_space_step" else self.batch())

    def ranking_problem(self) -> Arguments:
        y = [0, 1, *(self.below(2) for _ in range(self.below(3))), *[0] * self.below(3)]
        X = [[(self.below(9) - 4) / 4 for _ in range(2)] for _ in y]
        given = {
            "X": X,
            "y": y,
            "coef": [(self.below(9) - 2) / self.one_of(2, 3.2) for _ in range(2)],
        }
        return (
            given
            | {"fpr_range": self.fpr_range()}
            | ({"bound": "struct"} if self.below(4) == 3 else {})
        )

    def arguments(self, operation: str) -> Arguments:
        match operation:
            case "auc":
                return self.sample(unit=False)
            case "partial_auc":
                given = self.sample(unit=False) | {"fpr_range": self.fpr_range()}
                return given | self.perhaps(scale=("raw", "mcclish"))
            case "weighted_auc":
                weight = {"polynomial": [1, self.one_of(3, 0, -0.5), self.one_of(1, 8)]}
                return (
                    self.sample(unit=self.below(3) < 2)
                    | {"weight": weight}
                    | self.perhaps(normalize=(False,))
                )
            case "realised_cost":
                return self.decisions()
            case "solve_inner":
                y = self.labels()
                inner = self.one_of(*CONVEX[1:3], *SHARP[1:])
                given = {"y_true": y, "y_score": self.unit_scores(y), "cost": self.cost()}
                return given | {name: value for name, value in inner.items() if name != "kind"}
            case "most_violated_constraint":
                return self.ranking_problem()
        if operation.startswith("cost_space"):
            return self.cost_space(operation)
        return (
            self.paper(operation)
            if operation.startswith(("wauc_", "saccl"))
            else self.priced(operation)
        )


def seeded(seed: str, most_rows: int = 12) -> Drawing:
    source = random.Random(seed)  # Python promises the same `random()` sequence in every version
    return Drawing(lambda limit: int(source.random() * limit), most_rows)
