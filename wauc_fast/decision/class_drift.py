"""The classes' new shares, from probabilities that have no labels.

The estimate is the one of greatest likelihood, at which the EM algorithm of Saerens, Latinne and
Decaestecker (2002) ends. Its intervals count the luck of the new rows and of the calibration.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.bootstrap import unseen
from wauc_fast.decision.scaling import BIAS_SPREAD, TEMPERATURE_SPREAD

TINY = 1e-300


class ClassPriors(NamedTuple):
    """Each class's share of some rows, if only the shares have changed."""

    #: (classes,), summing to 1.
    prior: Floats
    #: The lower ends and the upper ends, each (classes,). Each interval holds on its own.
    interval: tuple[Floats, Floats]


def _most_likely(ratios: Floats, start: Floats) -> Floats:
    """The shares q that maximise the mean of log(ratios @ q).

    Subtracting sum(q) makes them sum to 1 at the optimum. Searching over their square roots keeps
    them from being negative, and takes far fewer steps than EM where classes overlap.
    """

    def objective(roots: Floats) -> tuple[float, Floats]:
        mixture = ratios @ roots**2 + TINY
        slope = (1 / mixture) @ ratios / len(ratios)
        return roots @ roots - np.log(mixture).mean(), 2 * roots * (1 - slope)

    options = {"gtol": 1e-9, "ftol": 1e-15}
    roots = minimize(objective, np.sqrt(start), jac=True, method="L-BFGS-B", options=options).x
    return roots**2 / (roots @ roots)


def _calibration_errors(probabilities: Floats, weights: Floats) -> Floats:
    """The covariance of the errors in the log-probabilities' scale, and in each log-ratio.

    `weights` make the new rows stand for those that the rule was fitted on.
    """
    logs = np.log(probabilities + TINY)
    centred = logs - np.einsum("rk,rk->r", probabilities, logs)[:, None]
    weighted = probabilities * weights[:, None]
    counts = weighted.sum(axis=0) + BIAS_SPREAD**-2
    information = np.diag(np.append(TEMPERATURE_SPREAD**-2, counts))
    information[0, 0] += np.vdot(weighted, centred**2)
    information[0, 1:] = information[1:, 0] = (weighted * centred).sum(axis=0)
    information[1:, 1:] -= weighted.T @ probabilities
    # Luck in how many rows a class had moves its bias and its prior alike, and not their ratio.
    return np.linalg.inv(information) - np.diag(np.append(0, 1 / counts))


def estimated_priors(
    probabilities: Floats, fitted_prior: Floats, fitted_rows: int, level: float
) -> ClassPriors:
    """`probabilities` are calibrated for `fitted_prior`, on `fitted_rows` labelled rows."""
    rows = len(probabilities)
    ratios = probabilities / fitted_prior
    shares = _most_likely(ratios, probabilities.mean(axis=0) / 2 + fitted_prior / 2)
    mixture = ratios @ shares

    # The log-likelihood's slope in each share is 1 at the estimate, or less for a share of 0.
    scores = ratios / mixture[:, None]
    slope = scores.mean(axis=0)
    information = scores.T @ scores / rows

    # How an error of calibration would move those slopes.
    logs = np.log(probabilities + TINY)
    centred = logs - ((scores * logs) @ shares)[:, None]
    moves = np.column_stack(
        [(scores * centred).mean(axis=0), np.diag(slope) - information * shares]
    )
    errors = _calibration_errors(probabilities, fitted_rows / rows / mixture)
    of_calibration = moves @ errors @ moves.T

    # A class whose slope is surely under 1 is held near 0, though no row gives information on it.
    z = ndtri((1 + level) / 2)
    doubt = np.sqrt(scores.var(axis=0) / rows + np.diag(of_calibration).clip(0))
    held = rows * (1 - slope - z * doubt).clip(0) ** 2 / 4
    inverse = np.linalg.inv(information + np.diag(held + 1e-9))
    from_rows = (np.diag(inverse) - shares**2).clip(0) / rows
    from_calibration = np.diag(inverse @ of_calibration @ inverse).clip(0)

    reach = np.hypot(z * np.sqrt(from_rows + from_calibration), unseen(level) / rows)
    return ClassPriors(shares, ((shares - reach).clip(0), (shares + reach).clip(None, 1)))
