"""A fitted ensemble of small networks."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Array, Floats, is_tensor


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
        first = self.ramps.apply(X) @ self.layers[0][member] + self.layers[1][member]
        return self._after_first(first, member)

    def _after_first(self, hidden: np.ndarray, member: int | slice = slice(None)) -> np.ndarray:
        for weights, bias in zip(self.layers[2::2], self.layers[3::2], strict=True):
            hidden = np.maximum(hidden, 0) @ weights[member] + bias[member]
        return hidden[..., 0]

    def logits(self, X: Floats) -> Floats:
        return self.member_logits(X).mean(axis=0)

    def walk(self, X: Floats, start: Floats, spans: list[slice]) -> Iterator[Floats]:
        begun = self.ramps.apply(start[None])
        weights = self.layers[0]
        moves = self.ramps.apply(X) - begun
        first = np.repeat(begun @ weights + self.layers[1], len(X), axis=1)
        yield self._after_first(first).mean(axis=0)
        for span in spans:
            own = (span.start <= self.ramps.column) & (self.ramps.column < span.stop)
            first += moves[:, own] @ weights[:, own]
            yield self._after_first(first).mean(axis=0)

    def arrays(self) -> list[np.ndarray]:
        return [*self.ramps, *self.layers]

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        parts = len(Ramps._fields)
        return cls(Ramps(*arrays[:parts]), arrays[parts:])

    def is_sound(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays())
