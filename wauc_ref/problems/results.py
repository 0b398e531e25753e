"""What the problems return."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from wauc_ref.inputs import Floats

State = TypeVar("State")


@dataclass(frozen=True)
class InnerSolution(Generic[State]):
    """`value` and `lower_bound` are means over the costs, as in Eq. (13)."""

    state: State
    value: float
    lower_bound: float


@dataclass(frozen=True)
class Loss:
    value: float
    gradient: Floats


@dataclass(frozen=True)
class Hypergradient:
    """`direct` holds the inner state fixed; `implicit` is what its movement adds."""

    direct: Floats
    implicit: Floats

    @property
    def total(self) -> Floats:
        return self.direct + self.implicit
