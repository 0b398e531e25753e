"""The kernel estimate of one class's density of scores (Definition 5.1), at many thresholds."""

import math

import numpy as np

from wauc_fast.common.arrays import Array, is_tensor, library
from wauc_fast.common.densities import Kernel
from wauc_fast.metrics.core import Sorted, finite_scores

#: This many kernel values are evaluated at a time.
BLOCK = 2**20
#: Over a bin this narrow, a kernel differs from a cubic by under 1e-15 of its peak.
BINS_PER_BANDWIDTH = 1024


def kernel_density(side: Sorted, thresholds: Array, kernel: Kernel, bandwidth: float) -> Array:
    """For each threshold, the class's mean of K((score - threshold) / m) / m."""
    if is_tensor(thresholds):
        # Many costs share a threshold, but finding out which would mean waiting for the device.
        return _by_blocks(side, thresholds, kernel, bandwidth)
    if len(side.scores) * bandwidth > 16 * BINS_PER_BANDWIDTH:
        side = _condensed(side, bandwidth / BINS_PER_BANDWIDTH)
    distinct, which = np.unique(thresholds, return_inverse=True)
    return _by_blocks(side, distinct, kernel, bandwidth)[which]


def _by_blocks(side: Sorted, thresholds: Array, kernel: Kernel, bandwidth: float) -> Array:
    scores = finite_scores(side)
    size = math.ceil(BLOCK / len(scores))
    means = []
    for start in range(0, len(thresholds), size):
        offsets = scores - thresholds[start : start + size, None]
        means.append(side.mean(kernel.density(offsets / bandwidth)))
    return library(scores).concatenate(means) / bandwidth


def _condensed(side: Sorted, step: float) -> Sorted:
    """Four weighted points for each bin, with the same first four moments as its rows."""
    place = finite_scores(side) / step
    bins = np.floor(place)
    starts = np.append(0, np.flatnonzero(bins[1:] != bins[:-1]) + 1)
    within = place - bins
    power = np.ones(len(place)) if side.weights is None else side.weights
    moments = []
    for _ in range(4):
        moments.append(np.add.reduceat(power, starts))
        power = power * within
    nodes = (1 + np.polynomial.chebyshev.chebpts1(4)) / 2
    shares = np.linalg.solve(np.vander(nodes, increasing=True).T, moments)
    return Sorted((step * (bins[starts, None] + nodes)).ravel(), shares.T.ravel())
