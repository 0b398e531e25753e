"""A new positive rate, from scores that have no labels (Saerens, Latinne and Decaestecker 2002)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, expit, logit, ndtri

from wauc_fast.common.arrays import Floats

#: The rate is sought this far, in log-odds, from 1/2.
REACH = 20.0


#: A rule keeps this many quantiles of each class's logits.
QUANTILES = 200
#: The rows have changed if a change of rate alone gives such logits less often than this.
UNLIKELY = 0.025
#: The logits' mean and mean square may be off by about this much, in standard units, with no
#: change in the rows: the quantiles are coarse, and a rule may be fitted on other folds' models.
TOLERANCE = 0.02
CANNOT_TEST = (
    "This rule cannot test whether the rows have changed: it was saved before version 0.2, or saw "
    "one class. The estimate assumes that only the rate has. Fit it again to get the test."
)


class _Estimate(NamedTuple):
    prior: float
    interval: tuple[float, float]


class PriorEstimate(_Estimate):
    """`prior` and `interval` are right if only the rate has changed. It unpacks into those two."""

    #: The other reading, which is right if only the features have moved.
    mean_probability: float | None = None
    #: Whether the logits fit no mixture of the two classes. None if the rule cannot test that.
    rows_changed: bool | None = None

    def readings(self) -> str:
        low, high = self.interval
        return (
            f"If only the rate has changed, it is {self.prior:.1%} ({low:.1%} to {high:.1%}); "
            f"if only the features have, {self.mean_probability:.1%}."
        )


def class_quantiles(positive: np.ndarray, z: Floats, weights: Floats) -> Floats:
    """(2, QUANTILES): of the negatives' logits, and of the positives'."""
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    sides = ~positive, positive
    return np.array(
        [np.quantile(z[s], levels, weights=weights[s], method="inverted_cdf") for s in sides]
    )


def fits_no_mixture(z: Floats, weights: Floats, quantiles: Floats, fitted: Floats) -> bool:
    """A chi-squared test of two moments, at the rate that fits best.

    `fitted` is how many rows each class had. A shift of the features moves the logits' mean much as
    a new rate does, but not their spread.
    """
    low, high = quantiles[:, 2].min(), quantiles[:, -3].max()
    if low == high:
        return False
    centre = np.average(z.clip(low, high), weights=weights)
    tamed = quantiles.clip(low, high)
    scale = np.sqrt(np.average((z.clip(low, high) - centre) ** 2, weights=weights))
    scale = max(scale, tamed.std(axis=1).min(), 1e-9 * (high - low))

    def moments(values: Floats) -> Floats:
        standard = (values.clip(low, high) - centre) / scale
        return np.array([standard, standard**2])

    seen, by_class = np.average(moments(z), 1, weights), [moments(each) for each in tamed]
    means = np.array([each.mean(axis=1) for each in by_class])
    spreads = np.array([np.cov(each, ddof=0) for each in by_class])
    rates = np.concatenate([[0, 1], expit(np.linspace(-10, 10, 2001))])
    shares, gap = np.stack([1 - rates, rates], 1), means[1] - means[0]
    of_a_row = np.tensordot(shares, spreads, 1) + np.multiply.outer(
        shares.prod(axis=1), np.outer(gap, gap)
    )
    covariance = of_a_row / weights.sum() + np.tensordot(shares**2 / fitted, spreads, 1)
    covariance += TOLERANCE**2 * np.eye(2)
    misfit = (seen - shares @ means)[..., None]
    distances = (misfit * np.linalg.solve(covariance, misfit)).sum(axis=(1, 2))
    return bool(chdtrc(1, distances.min()) < UNLIKELY)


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
