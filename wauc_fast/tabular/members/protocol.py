"""What a blend needs from each kind of model. A new kind is then one entry in `MEMBERS`."""

from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from wauc_fast.common.arrays import Floats

if TYPE_CHECKING:
    from wauc_fast.tabular.task import Task


class Member(Protocol):
    """A fitted model as plain arrays. Scoring needs only NumPy, and is the same on any device."""

    def logits(self, X: Floats) -> Floats:
        """(rows,), from the encoded (rows, terms)."""

    def arrays(self) -> list[np.ndarray]:
        """All that the model file stores of it."""

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self: ...

    def is_sound(self) -> bool:
        """Whether training could have given these numbers. Loading refuses it otherwise."""

    @staticmethod
    def trainer() -> "Trainer":
        """Imported only now, since training may need torch."""


class Trainer(Protocol):
    """The module that trains one kind of member."""

    def fit(self, task: "Task") -> tuple[Member, Floats]:
        """The model, and the out-of-fold logits of `task.judged`."""

    def total_steps(self, task: "Task") -> int:
        """How far `fit` moves the progress bar, through `task.tick`."""
