"""A distribution over candidate thresholds: strongly convex, and within eta ln G of the best."""

import numpy as np
from scipy.special import entr, logsumexp, softmax

from wauc_ref.inputs import Floats


def value(distribution: Floats, candidate_costs: Floats, temperature: float) -> float:
    """<p, C> + eta <p, ln p>."""
    return float(distribution @ candidate_costs - temperature * entr(distribution).sum())


def minimiser(candidate_costs: Floats, temperature: float) -> Floats:
    return np.asarray(softmax(-candidate_costs / temperature))


def dual_value(candidate_costs: Floats, temperature: float) -> float:
    """The Lagrange dual's optimum, which no distribution goes below."""
    return float(-temperature * logsumexp(-candidate_costs / temperature))
