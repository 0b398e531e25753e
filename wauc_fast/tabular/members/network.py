"""A fitted ensemble of small networks."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Array, Floats, is_tensor

if TYPE_CHECKING:
    from wauc_fast.tabular.members.protocol import Trainer


class Ramps(NamedTuple):
    """Each input of the network rises across one bin of one column, and is flat elsewhere."""

    column: Array
    low: Array
    high: Array
    gain: Array
    centre: Array

    def apply(self, X: Array) -> Array:
        """For arrays or tensors."""
        if is_tensor(X):
            inputs = X.gather(-1, self.column.expand(*X.shape[:-1], -1))
            return inputs.clamp_(self.low, self.high).sub_(self.centre).mul_(self.gain)
        return (X.take(self.column, -1).clip(self.low, self.high) - self.centre) * self.gain


class Network(NamedTuple):
    ramps: Ramps
    #: Weights and biases in turn, each with one entry for every member of the ensemble.
    layers: list[np.ndarray]

    def member_logits(self, X: np.ndarray, member: int | slice = slice(None)) -> np.ndarray:
        hidden = self.ramps.apply(X)
        for depth in range(0, len(self.layers), 2):
            hidden = np.maximum(hidden, 0) if depth else hidden
            hidden = hidden @ self.layers[depth][member] + self.layers[depth + 1][member]
        return hidden[..., 0]

    def logits(self, X: Floats) -> Floats:
        return self.member_logits(X).mean(axis=0)

    def arrays(self) -> list[np.ndarray]:
        return [*self.ramps, *self.layers]

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        parts = len(Ramps._fields)
        return cls(Ramps(*arrays[:parts]), arrays[parts:])

    def is_sound(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays())

    @staticmethod
    def trainer() -> "Trainer":
        from wauc_fast.tabular.members import network_training

        return network_training
