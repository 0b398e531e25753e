"""A fitted linear model."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Floats

if TYPE_CHECKING:
    from wauc_fast.tabular.members.protocol import Trainer

#: A scorecard's logit stops counting this far from zero, in training and in a blend, so that an
#: outlier cannot rule either.
REACH = 14.0


class Scorecard(NamedTuple):
    #: One for each encoded column, then the bias.
    weights: Floats

    def logits(self, X: Floats) -> Floats:
        return X @ self.weights[:-1] + self.weights[-1]

    def arrays(self) -> list[np.ndarray]:
        return list(self)

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        return cls(*arrays)

    def is_sound(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    @staticmethod
    def trainer() -> "Trainer":
        from wauc_fast.tabular.members import scorecard_training

        return scorecard_training
