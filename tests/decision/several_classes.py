"""A population of several classes, on which the right probabilities are known."""

import numpy as np

PRIOR = np.array([0.6, 0.25, 0.1, 0.05])
#: Rare classes are dear to miss, and the last action is a review.
MATRIX = np.column_stack([(1 - np.eye(4)) * PRIOR[:, None] ** -0.5, np.full(4, 0.6)])


def evidence(y, rng, gap=2.0):
    """Each class's log-likelihood. Adding the logarithm of a prior gives calibrated logits."""
    return gap * (rng.normal(size=(len(y), 4)) + gap * np.eye(4)[y])


def sample(rows, seed=0, prior=PRIOR, gap=2.0):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, rows, p=prior)
    return y, evidence(y, rng, gap)
