"""A new positive rate, from scores that have no labels (Saerens, Latinne and Decaestecker 2002)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri

from wauc_fast.common.arrays import Floats

#: The rate is sought this far, in log-odds, from 1/2.
REACH = 20.0


class PriorEstimate(NamedTuple):
    prior: float
    interval: tuple[float, float]


def estimated_prior(
    log_odds: Floats, weights: Floats, fitted_prior: float, fitted_rows: float, level: float
) -> PriorEstimate:
    """The rate of greatest likelihood, which is where their EM algorithm ends.

    `log_odds` are calibrated for `fitted_prior`, on `fitted_rows` labelled rows. The interval
    counts the luck of both samples.
    """
    evidence, shares = log_odds - logit(fitted_prior), weights / weights.sum()

    def surplus(odds: float) -> float:
        """The log-likelihood's slope in the rate, which falls as the rate rises."""
        return float(shares @ expit(evidence + odds) - expit(odds)) / (expit(odds) * expit(-odds))

    if np.abs(evidence).max() < 1e-9:
        return PriorEstimate(fitted_prior, (0.0, 1.0))
    inside = surplus(-REACH) > 0 > surplus(REACH)
    odds = brentq(surplus, -REACH, REACH) if inside else np.copysign(REACH, surplus(0))

    def margin(rate: float) -> float:
        """How far the slope at `rate` lies beyond what chance gives, if that is the true rate."""
        chance = expit(evidence + logit(rate))
        slope = (chance - rate) / (rate * (1 - rate))
        mean = shares @ slope
        variance = shares @ (slope - mean) ** 2 / weights.sum()
        for own, member, fitted in (
            (rate, chance, fitted_prior),
            (1 - rate, 1 - chance, 1 - fitted_prior),
        ):
            within = shares * member / (shares @ member)
            variance += own**2 * (within @ (slope - within @ slope) ** 2) / (fitted * fitted_rows)
        return float(abs(mean) - ndtri((1 + level) / 2) * np.sqrt(variance))

    def end(direction: int) -> float:
        """Outward from the estimate, the first rate that the scores speak against."""
        last = odds
        for step in 2.0 ** np.arange(-12, 6):
            tried = float(np.clip(odds + direction * step, -REACH, REACH))
            if margin(expit(tried)) > 0:
                crosses = margin(expit(last)) <= 0
                return float(
                    expit(brentq(lambda x: margin(expit(x)), last, tried) if crosses else tried)
                )
            last = tried
        return float(direction > 0)

    if not inside:  # the likelihood is greatest at a rate of 0 or 1
        return PriorEstimate(1.0, (end(-1), 1.0)) if odds > 0 else PriorEstimate(0.0, (0.0, end(1)))
    return PriorEstimate(float(expit(odds)), (end(-1), end(1)))
