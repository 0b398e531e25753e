"""Each column's part of a row's logit."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from wauc_fast.common.arrays import Floats


def parts_of(logits: Callable[[Floats], Floats], X: Floats, edges: np.ndarray) -> Floats:
    """(rows, columns), which add up to `logits(X) - logits(0)`. `edges` divide X into columns.

    Starting from the reference row, which is all zeros, the columns take the row's own values one
    at a time. A column's part is the step that this makes, averaged over the columns' order and its
    reverse. That is the Shapley value if no more than two columns interact at a time.
    """
    spans = list(enumerate(slice(*pair) for pair in pairwise(edges)))
    parts, reference = np.zeros((len(X), len(spans))), logits(np.zeros((1, X.shape[1])))[0]
    for order in spans, spans[::-1]:
        current, reached = np.zeros_like(X), np.full(len(X), reference)
        for k, span in order:
            if len(rows := np.flatnonzero(X[:, span].any(axis=1))):
                current[:, span] = X[:, span]
                after = logits(current[rows])
                parts[rows, k] += (after - reached[rows]) / 2
                reached[rows] = after
    return parts


def linear_parts(weights: Floats, X: Floats, edges: np.ndarray) -> Floats:
    """The same for a scorecard, whose parts are its terms."""
    return np.stack([X[:, a:b] @ weights[a:b] for a, b in pairwise(edges)], axis=1)
