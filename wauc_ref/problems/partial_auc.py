"""The tight bound of SVMpAUC-tight on a batch of scores, by trying each positive at every depth."""

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import read_fpr_range, weighted_batch
from wauc_ref.problems.results import Loss


class PartialAUCProblem:
    """The oracle for `wauc_fast.PartialAUCLoss`. It has no state, and is 0 if a class is absent.

    >>> PartialAUCProblem((0.0, 0.5)).loss([-2.0, 0.0, 0.25], [0, 0, 1]).value  # 1 - (0.25 - 0)
    0.75
    """

    def __init__(self, fpr_range: tuple[float, float]) -> None:
        self.fpr_range = read_fpr_range(fpr_range)

    def loss(
        self, logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None
    ) -> Loss:
        """The bound, and a subgradient. A row's `weight` counts as that many repeats."""
        batch, (alpha, beta) = weighted_batch(logits, target, weight), self.fpr_range
        z, w = batch.logits, batch.weights
        positives, negatives = np.flatnonzero(batch.positive), np.flatnonzero(~batch.positive)
        negatives = negatives[np.argsort(-z[negatives], kind="stable")]
        value, gradient = 0.0, np.zeros(len(z))
        if len(positives) and len(negatives):
            # Each negative spans a stretch of false-positive rates.
            ends = np.append(0, np.cumsum(w[negatives])) / w[negatives].sum()
            in_range, up_to_beta = np.diff(ends.clip(alpha, beta)), np.diff(ends.clip(0, beta))
            for i in positives:
                paid = np.append(0, np.cumsum(in_range - up_to_beta * (z[i] - z[negatives])))
                depth, share = paid.argmax(), w[i] / w[positives].sum() / (beta - alpha)
                value += share * paid[depth]
                gradient[negatives[:depth]] += share * up_to_beta[:depth]
                gradient[i] -= share * up_to_beta[:depth].sum()
        return Loss(float(value), batch.spread(gradient))
