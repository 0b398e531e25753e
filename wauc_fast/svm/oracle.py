"""The most violated constraint, by selection and binary search. No pair is ever formed."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wauc_fast.common.arrays import Floats

# A float32 X is widened this many values at a time, so that it is never copied whole.
BLOCK = 2**18


class Cut(NamedTuple):
    """S(w) >= loss - direction @ w for every w, with equality where the cut was made."""

    loss: float
    direction: Floats


class Oracle:
    """The bound S on one minus the partial AUC, for the rows of one X."""

    def __init__(
        self, X: Any, positive: np.ndarray, fpr_range: tuple[float, float], bound: str = "tight"
    ) -> None:
        self.X = X
        self.positives = np.flatnonzero(positive)
        self.negatives = np.flatnonzero(~positive)
        n = len(self.negatives)
        # In floating point 100 * 0.07 is a little over 7, which would take in an eighth negative.
        #: The range, in numbers of negatives.
        self.low, self.high = (float(f"{n * end:.15g}") for end in fpr_range)
        #: How many of the highest negatives the bound looks at.
        self.reach = self.high if bound == "tight" else n
        self.places = math.ceil(self.reach)
        self.feature_weights = np.minimum(self.reach - np.arange(self.places), 1)
        self.pairs = len(self.positives) * (self.high - self.low)
        is_float32 = not sparse.issparse(X) and X.dtype != np.float64
        rows = BLOCK // X.shape[1] + 1 if is_float32 else X.shape[0]
        self._blocks = [slice(start, start + rows) for start in range(0, X.shape[0], rows)]

    def scores(self, w: Floats) -> Floats:
        if len(self._blocks) == 1:
            return np.asarray(self.X @ w)
        return np.concatenate([self.X[block] @ w for block in self._blocks])

    def value(self, scores: Floats) -> float:
        """S at these scores of the rows."""
        s = np.sort(scores[self.positives])
        top = np.sort(np.partition(scores[self.negatives], -self.places)[-self.places :])
        return float(self._gain(self._depths(s, top), s, top).sum() / self.pairs)

    def cut(self, scores: Floats) -> Cut:
        """The tangent of S at these scores. A positive's depth counts the negatives above it."""
        s = scores[self.positives]
        t = scores[self.negatives]
        top = np.argpartition(t, -self.places)[-self.places :]
        top = top[np.argsort(t[top])]
        # Positives under all those negatives, or a margin above them, need no search.
        depth = self.places * (s < t[top[0]])
        among = np.flatnonzero((s >= t[top[0]]) & (s - 1 < t[top[-1]]))
        among = among[np.argsort(s[among])]  # sorted queries search much faster
        depth[among] = self._depths(s[among], t[top])
        reached = np.bincount(depth, minlength=self.places + 1)
        weights = np.zeros(len(scores))
        weights[self.positives] = np.minimum(depth, self.reach)
        weights[self.negatives[top[::-1]]] = self.feature_weights * (reached.cumsum()[:-1] - len(s))
        loss = reached @ (np.arange(len(reached)).clip(self.low, self.high) - self.low)
        return Cut(float(loss / self.pairs), self._combine(weights) / self.pairs)

    def _gain(self, depth: np.ndarray, s: Floats, top: Floats) -> Floats:
        """What each positive adds to S under that many of the negatives. `top` rises."""
        every = np.arange(self.places + 1)
        fixed = every.clip(self.low, self.high) - self.low
        fixed[1:] += np.cumsum(self.feature_weights * top[::-1])
        return fixed[depth] - np.minimum(depth, self.reach) * s

    def _depths(self, s: Floats, top: Floats) -> np.ndarray:
        """The depth that gains most, for each positive.

        The gain is concave in the depth before the range, within it and after it. So each of those
        stretches has one candidate, and the tight bound has no third stretch.
        """
        start = math.ceil(self.low)
        after = self.reach > self.high
        end = max(start, math.floor(self.high)) if after else self.places
        depth = (self.places - np.searchsorted(top, s - 1, "right")).clip(start, end)
        stretches = []
        if start > 0:
            stretches.append((0, math.floor(self.low)))
        if after:
            stretches.append((math.ceil(self.high), self.places))
        if stretches:
            above = self.places - np.searchsorted(top, s, "right")
            for other in (above.clip(*stretch) for stretch in stretches):
                depth = np.where(
                    self._gain(other, s, top) > self._gain(depth, s, top), other, depth
                )
        return depth

    def _combine(self, weights: Floats) -> Floats:
        """The weighted sum of the rows of X."""
        X = self.X
        if len(self._blocks) > 1:
            return np.sum([weights[block] @ X[block] for block in self._blocks], axis=0)
        rows = np.flatnonzero(weights != 0)
        if len(rows) < len(weights) / 4 and not sparse.issparse(X) and X.flags.c_contiguous:
            picker = sparse.csr_array((weights[rows], rows, [0, len(rows)]), (1, len(weights)))
            return np.asarray(picker @ X)[0]  # it reads only those rows
        return np.asarray(weights @ X)
