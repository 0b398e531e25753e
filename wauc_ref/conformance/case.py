"""A question for an implementation, and its form in JSON."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

PROTOCOL = 1
DTYPES = ("float64", "float32")
#: The arguments that an implementation receives in the dtype under test.
IN_DTYPE = {"y_score", "y_probability", "logits", "X", "coef", "parameters"}
#: The class of each `inner.kind`.
INNER = {
    "penalized": "Penalized",
    "convex": "ConvexPenalized",
    "softplus": "Softplus",
    "sigmoid": "Sigmoid",
}
SPECIAL = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}

#: Numbers, strings, and lists and dictionaries of them. Its shape depends on the operation.
Json: TypeAlias = Any
Arguments = dict[str, Json]


def to_json(value: Any) -> Json:
    """Plain lists and numbers, with strings for the numbers that JSON lacks."""
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):  # settings, of either package
        kinds = [{"kind": kind} for kind, name in INNER.items() if name == type(value).__name__]
        settings = {name: item for name, item in asdict(value).items() if item is not None}
        return to_json(dict(*kinds, **settings))
    if hasattr(value, "cost_fn") and hasattr(value, "unit"):  # a `Costs`
        names = ("values",) if value.unit == "normalized cost" else ("cost_fn", "cost_fp")
        return to_json({name: getattr(value, name) for name in (*names, "weights")})
    if hasattr(value, "matrices"):  # a `CostMatrices`
        return to_json({"matrices": value.matrices, "weights": value.weights})
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def from_json(value: Any) -> Json:
    if isinstance(value, dict):
        return {key: from_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_json(item) for item in value]
    return SPECIAL.get(value, value) if isinstance(value, str) else value


def is_law_spec(costs: Any) -> bool:
    return isinstance(costs, dict) and "law" in costs


def rounded(value: Any, dtype: str, key: str = "") -> Json:
    """Arguments with the scores, and what they are compared with, made exact in `dtype`."""
    if isinstance(value, dict):
        return {name: rounded(item, dtype, name) for name, item in value.items()}
    if key in IN_DTYPE or key in ("thresholds", "state"):
        return np.array(value, dtype=dtype).tolist()
    return [rounded(item, dtype) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class Case:
    """One question: an `operation` with its `arguments`, and the kind of bug that it `exposes`.

    Args:
        operation: Its name in the protocol, such as "auc".
        arguments: By name. They may be arrays, tensors, `Costs` or inner settings, and are kept in
            the protocol's form.
        exposes: The bug that it is built to expose.
        dtype: "float64" or "float32".
        refused: Whether the right answer is an error.

    >>> case = Case("auc", {"y_true": [0, 1], "y_score": [0.5, 0.5]}, "a tie")
    >>> case.operation
    'auc'
    """

    operation: str
    arguments: Arguments
    exposes: str = "any bug"
    dtype: str = "float64"
    refused: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", from_json(to_json(self.arguments)))

    @cached_property
    def text(self) -> str:
        return json.dumps(to_json(self.arguments), sort_keys=True)

    @cached_property
    def id(self) -> str:
        """It follows from the question, so an answer can never be matched to another one."""
        return (
            f"{self.operation}-{hashlib.sha256((self.dtype + self.text).encode()).hexdigest()[:10]}"
        )

    @property
    def features(self) -> set[str]:
        """What an implementation needs for it: its arguments' names, "law" and "refusals"."""
        found = set(self.arguments)
        for batch in self.arguments.get("batches", []):
            found.update(batch)
        if is_law_spec(self.arguments.get("costs")):
            found.add("law")
        if self.refused:
            found.add("refusals")
        return found

    @property
    def inner_kind(self) -> str | None:
        """The inner problem that it needs, if any."""
        if self.operation == "solve_inner":
            return "penalized"
        return self.arguments.get("inner", {}).get("kind")

    def request(self) -> dict[str, Any]:
        """The case as a client receives it. See docs/protocol.md."""
        head = {"protocol": PROTOCOL, "id": self.id, "operation": self.operation}
        return head | {"dtype": self.dtype, "arguments": to_json(self.arguments)}


class Answer(NamedTuple):
    """`kind` is "result", "error", "unsupported", "missing", or "fault" for one seen on the way."""

    kind: str
    value: Any = None
