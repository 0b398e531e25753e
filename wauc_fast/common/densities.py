"""The paper's kernels, for arrays and for tensors."""

import math
from collections.abc import Callable
from typing import NamedTuple

from wauc_fast.common.arrays import Array, library


class Kernel(NamedTuple):
    density: Callable[[Array], Array]
    #: The derivative of the density's logarithm.
    log_slope: Callable[[Array], Array]


def _gaussian(x: Array) -> Array:
    return library(x).exp(x * x * -0.5) * (2 * math.pi) ** -0.5


def _logistic(x: Array) -> Array:
    tail = library(x).exp(-abs(x))
    return tail / (1 + tail) ** 2


KERNELS = {
    "gaussian": Kernel(_gaussian, lambda x: -x),
    "logistic": Kernel(_logistic, lambda x: library(x).tanh(x * -0.5)),
}
