"""Drawn instances of Eq. (12), from constants that collapse it to those of the repair."""

import numpy as np


def problem(seed, reading):
    """The positional and the keyword arguments of `solve_inner`."""
    rng = np.random.default_rng(seed)
    y = [0, 1, *rng.integers(2, size=rng.integers(9))]
    scores = rng.choice([rng.random(len(y)), rng.integers(5, size=len(y)) / 4])
    cost = rng.choice([0, 1, *rng.random(6)])
    gap_weight = 10 ** rng.uniform(-3, 3)
    coupling = gap_weight if reading == "appendix" else 1
    return (y, scores, cost), {
        "gap_weight": gap_weight,
        "bound_weight": (coupling + 1) * (1 + 10 ** rng.uniform(-2, 1)),
        "sharpness": 10 ** rng.uniform(0, 4),
        "reading": reading,
        "prior": rng.choice([None, rng.uniform(0.01, 0.99)]),
    }
