"""A fitted linear model."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from wauc_fast.common.arrays import Floats

#: A scorecard's logit stops counting this far from zero, in training and in a blend, so that an
#: outlier cannot rule either.
REACH = 14.0


class Scorecard(NamedTuple):
    #: One for each encoded column, then the bias.
    weights: Floats
    #: (2, terms): the range that each is clipped to, which is infinite unless it had outliers.
    caps: Floats | None = None

    def logits(self, X: Floats) -> Floats:
        return self._capped(X) @ self.weights[:-1] + self.weights[-1]

    def _capped(self, X: Floats) -> Floats:
        return X if self.caps is None else X.clip(*self.caps)

    def walk(self, X: Floats, start: Floats, spans: list[slice]) -> Iterator[Floats]:
        moves = self._capped(X) - self._capped(start)
        total = np.full(len(X), self.logits(start))
        yield total
        for span in spans:
            total = total + moves[:, span] @ self.weights[span]
            yield total

    def arrays(self) -> list[np.ndarray]:
        return [each for each in self if each is not None]

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        return cls(*arrays)

    def is_sound(self) -> bool:
        return bool(
            np.isfinite(self.weights).all()
            and (self.caps is None or np.less_equal(*self.caps).all())
        )
