"""The paper's problem, Eq. (13): Eq. (9) outside, and one threshold per cost inside."""

from typing import Literal

import numpy as np
from scipy.special import expit

from wauc_ref.costs import CostsLike
from wauc_ref.inner import Inner
from wauc_ref.inner.penalized import ConvexPenalized
from wauc_ref.inputs import Batch, Floats, one_of, positive_number, require_both_classes
from wauc_ref.kernels import KERNELS, logistic
from wauc_ref.problems.results import Loss
from wauc_ref.problems.threshold import ThresholdProblem, per_logit


class WAUCProblem(ThresholdProblem):
    """The oracle for `wauc_fast.WAUCLoss`. Its state is an array of one threshold per cost.

    Eq. (9) needs both classes, so a batch that lacks one raises. Logits and targets are (n,), and a
    row's `weight` counts as that many repeats.

    Args:
        costs: The law of c, the weight of a missed positive.
        prior: The positive rate in deployment.
        inner: The problem that each threshold solves, from either package.
        bandwidth: The kernel's width, in units of the score (m in Eq. 9).
        kernel: The density that weighs the negatives near a threshold (K in Eq. 9).
        sigmoid_slope: How steeply a positive counts as caught (beta in Eq. 9).
        damping: As in `hypergradient`. It is 0 for every `inner`, whereas `WAUCLoss` damps those
            that are not convex; `twin` copies a loss's own.

    >>> logits, target = [-2.0, 0.0, 1.0], [0, 0, 1]
    >>> WAUCProblem([0.8, 0.9], prior=0.1).hypergradient(logits, target).total.shape
    (3,)
    """

    def __init__(
        self,
        costs: CostsLike,
        prior: float,
        *,
        inner: Inner = ConvexPenalized(),
        bandwidth: float = 0.45,
        kernel: Literal["gaussian", "logistic"] = "gaussian",
        sigmoid_slope: float = 7.0,
        damping: float = 0.0,
    ) -> None:
        super().__init__(costs, prior, inner, damping)
        self.bandwidth = positive_number(bandwidth, "bandwidth")
        self.kernel = one_of(kernel, "kernel", KERNELS)
        self.sigmoid_slope = positive_number(sigmoid_slope, "sigmoid_slope")

    def _outer(self, batch: Batch, thresholds: Floats) -> tuple[Loss, Floats]:
        """Eq. (9) as the double sum that it is printed as, and its derivative by each threshold."""
        require_both_classes(positive := batch.positive)
        kernel = KERNELS[self.kernel]
        m = self.bandwidth
        beta = self.sigmoid_slope
        scores = expit(batch.logits)
        pairs = np.outer(batch.weights[positive], batch.weights[~positive])
        value = 1.0
        gradient = np.zeros(len(batch.kept))
        by_threshold = []
        for probability, threshold in zip(self.costs.weights, thresholds, strict=True):
            u = beta * (scores[positive, None] - threshold)
            v = (scores[None, ~positive] - threshold) / m
            share = probability * pairs / pairs.sum()
            value -= np.sum(share * expit(u) * kernel.density(v) / m)
            by_positive = -np.sum(share * beta * logistic(u) * kernel.density(v) / m, axis=1)
            by_negative = -np.sum(share * expit(u) * kernel.derivative(v) / m**2, axis=0)
            gradient += per_logit(batch, by_positive, by_negative)
            by_threshold.append(-by_positive.sum() - by_negative.sum())
        return Loss(float(value), gradient), np.array(by_threshold)
