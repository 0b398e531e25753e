"""The paper's kernels, for arrays and for tensors."""

import math
from collections.abc import Callable
from typing import NamedTuple

from wauc_fast.common.arrays import Array, library


class Kernel(NamedTuple):
    density: Callable[[Array], Array]
    #: The derivative of the density's logarithm.
    log_slope: Callable[[Array], Array]
    #: From the bandwidth to the most that each derivative by a score exceeds the last.
    steepness: Callable[[float], float]


def _gaussian(x: Array) -> Array:
    return library(x).exp2(x * x * (-0.5 / math.log(2))) * (2 * math.pi) ** -0.5  # exp is slower


def _logistic(x: Array) -> Array:
    tail = library(x).exp(-abs(x))
    return tail / (1 + tail) ** 2


KERNELS = {
    # A Gaussian is steepest in its tail, and a score may be a whole unit from its threshold.
    "gaussian": Kernel(_gaussian, lambda x: -x, lambda m: (1 / m + 1) / m),
    "logistic": Kernel(_logistic, lambda x: library(x).tanh(x * -0.5), lambda m: 2 / m),
}
