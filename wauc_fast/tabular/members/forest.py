"""Fitted boosted trees."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Floats

if TYPE_CHECKING:
    from wauc_fast.tabular.members.protocol import Trainer

DEPTH = 4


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

    def arrays(self) -> list[np.ndarray]:
        return list(self)

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        return cls(*arrays)

    def is_sound(self) -> bool:
        # A node that does not split has an infinite cut.
        return bool(np.isfinite(self.leaves).all() and not np.isnan(self.cuts).any())

    @staticmethod
    def trainer() -> "Trainer":
        from wauc_fast.tabular.members import forest_training

        return forest_training
