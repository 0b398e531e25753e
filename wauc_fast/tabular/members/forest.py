"""Fitted boosted trees."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Floats

DEPTH = 4


class Forest(NamedTuple):
    """Complete trees, one a row, with their nodes level by level. Above a cut is to the right."""

    columns: np.ndarray
    cuts: np.ndarray
    leaves: Floats

    def logits(self, X: np.ndarray) -> Floats:
        by_column = np.ascontiguousarray(X.T, np.float32)
        total = np.zeros(len(X))
        step = max(1, 2**15 // len(X))
        for start in range(0, len(self.cuts), step):
            columns, cuts, leaves = (np.asarray(part[start : start + step]) for part in self)
            right = (by_column[columns] > cuts[..., None]).view(np.uint8)
            # From the bottom up, the leaf that each row would reach from each node.
            leaf = right[:, 2 ** (DEPTH - 1) - 1 :]
            for depth in reversed(range(DEPTH - 1)):
                turns = right[:, 2**depth - 1 : 2 ** (depth + 1) - 1]
                width = 2 ** (DEPTH - 1 - depth)
                leaf = leaf[:, ::2] + turns * (leaf[:, 1::2] + width - leaf[:, ::2])
            total += leaves.take(leaf[:, 0] + 2**DEPTH * np.arange(len(leaves))[:, None]).sum(0)
        return total

    def walk(self, X: Floats, start: Floats, spans: list[slice]) -> Iterator[Floats]:
        current = np.tile(start.astype(np.float32)[:, None], len(X)).T  # as `logits` reads it
        total = self.logits(current)
        yield total
        for span in spans:
            splits = (
                (span.start <= self.columns) & (self.columns < span.stop) & (self.cuts < np.inf)
            )
            moved = Forest(*(np.asarray(part)[splits.any(axis=1)] for part in self))
            before = moved.logits(current)
            current[:, span] = X[:, span]
            total = total + (moved.logits(current) - before)
            yield total

    def arrays(self) -> list[np.ndarray]:
        return list(self)

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        return cls(*arrays)

    def is_sound(self) -> bool:
        # A node that does not split has an infinite cut.
        return bool(np.isfinite(self.leaves).all() and not np.isnan(self.cuts).any())
