"""The fitted models as plain arrays. Scoring needs only NumPy, and is the same on any device."""

from typing import NamedTuple

import numpy as np

from wauc_fast.arrays import Array, Floats, is_tensor

DEPTH = 4
#: A scorecard's logit stops counting this far from zero, in training and in a blend, so that an
#: outlier cannot rule either.
REACH = 14.0


class Scorecard(NamedTuple):
    #: One for each encoded column, then the bias.
    weights: Floats

    def logits(self, X: Floats) -> Floats:
        return X @ self.weights[:-1] + self.weights[-1]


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


class Forest(NamedTuple):
    """Complete trees, one a row, with their nodes level by level. Above a cut is to the right."""

    columns: np.ndarray
    cuts: np.ndarray
    leaves: Floats

    def logits(self, X: np.ndarray) -> Floats:
        by_column, total = np.ascontiguousarray(X.T, np.float32), np.zeros(len(X))
        step = max(1, 2**15 // len(X))
        for start in range(0, len(self.cuts), step):
            columns, cuts, leaves = (np.asarray(part[start : start + step]) for part in self)
            right = (by_column[columns] > cuts[..., None]).view(np.uint8)
            # From the bottom up, the leaf that each row would reach from each node.
            leaf = right[:, 2 ** (DEPTH - 1) - 1 :]
            for depth in reversed(range(DEPTH - 1)):
                turns, width = (
                    right[:, 2**depth - 1 : 2 ** (depth + 1) - 1],
                    2 ** (DEPTH - 1 - depth),
                )
                leaf = leaf[:, ::2] + turns * (leaf[:, 1::2] + width - leaf[:, ::2])
            total += leaves.take(leaf[:, 0] + 2**DEPTH * np.arange(len(leaves))[:, None]).sum(0)
        return total


Member = Scorecard | Network | Forest


class Blend(NamedTuple):
    """A weighted mean of logits. Both have the keys "linear", "network" or "trees"."""

    members: dict[str, Member]
    shares: dict[str, float]

    def mix(self, logits: dict[str, Floats]) -> Floats:
        reach = REACH if len(self.shares) > 1 else np.inf
        parts = (share * logits[name].clip(-reach, reach) for name, share in self.shares.items())
        return np.asarray(sum(parts))

    def logits(self, X: Floats) -> Floats:
        return self.mix({name: member.logits(X) for name, member in self.members.items()})
