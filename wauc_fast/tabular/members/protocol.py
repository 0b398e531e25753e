"""What a blend needs from each kind of model. It is listed in `MEMBERS` and `TRAINERS`."""

from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np

from wauc_fast.common.arrays import Floats


class Member(Protocol):
    """A fitted model as plain arrays. Scoring needs only NumPy, and is the same on any device."""

    def logits(self, X: Floats) -> Floats:
        """(rows,), from the encoded (rows, terms)."""

    def walk(self, X: Floats, start: Floats, spans: list[slice]) -> Iterator[Floats]:
        """The logits of rows that begin as `start`, and then take X's values in each span in turn.

        A step must not cost more as the table gets wider.
        """

    def arrays(self) -> list[np.ndarray]:
        """All that the model file stores of it."""

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self: ...

    def is_sound(self) -> bool:
        """Whether training could have given these numbers. Loading refuses it otherwise."""
