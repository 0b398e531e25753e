"""A sample whose least cost is worked by hand, and its mean over a law by SciPy's density.

The oracle integrates a law's quantiles and the fast path its distribution function, so the density
is a third route.
"""

from itertools import pairwise

import numpy as np
from scipy.integrate import quad

#: The high grade has three positives and a negative; the low one, a positive and two negatives.
SAMPLE = [1, 1, 1, 0, 1, 0, 0], [0.8, 0.8, 0.8, 0.8, 0.3, 0.3, 0.3]
#: The costs at which flagging each grade breaks even.
BREAKS = 1 / 4, 2 / 3


def least_cost(c):
    return (np.minimum(3 * c, 1 - c) + np.minimum(c, 2 * (1 - c))) / 7


def mean_least_cost(law, corners=()):
    """`corners` are where the density is not smooth."""
    low, high = np.clip(law.support(), 0, 1)
    edges = np.unique(np.clip([low, high, *BREAKS, *corners], low, high))
    options = {"epsabs": 1e-11, "epsrel": 1e-11, "limit": 200, "full_output": True}
    return sum(
        quad(lambda c: least_cost(c) * law.pdf(c), *ends, **options)[0] for ends in pairwise(edges)
    )
