"""The paper's two kernels, each with its derivative. Both have mass 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from wauc_ref.inputs import Floats


class Kernel(NamedTuple):
    density: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats]


def gaussian(x: Floats) -> Floats:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def logistic(x: Floats) -> Floats:
    """1 / (e^x + 2 + e^-x), which is also the derivative of the sigmoid."""
    return expit(x) * expit(-x)


KERNELS = {
    "gaussian": Kernel(gaussian, lambda x: -x * gaussian(x)),
    "logistic": Kernel(logistic, lambda x: -np.tanh(x / 2) * logistic(x)),
}
