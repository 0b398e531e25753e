"""Calibrating several classes by one temperature and a bias for each.

The form is that of Alexandari, Kundaje and Shrikumar, "Maximum Likelihood with Bias-Corrected
Calibration is Hard-To-Beat at Label Shift Adaptation" (2020). It is fitted by penalised likelihood.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from wauc_fast.common.arrays import Floats
from wauc_fast.common.classes import blocks

#: The standard deviations of normal priors on each bias, and on the temperature's logarithm. They
#: keep a class with no rows, and classes that never overlap, from driving either to infinity.
BIAS_SPREAD = 2.0
TEMPERATURE_SPREAD = 1.0
#: Beyond this log-loss a row counts ever less, so that one wild logit cannot flatten the rule.
WILD_LOSS = 15.0


class Scaling(NamedTuple):
    """The probabilities are `softmax(logits / temperature + biases)`, at the shares `prior`."""

    temperature: float
    biases: Floats
    prior: Floats

    def biases_at(self, prior: Floats | None) -> Floats:
        """By Bayes' rule, new shares add the logarithm of their ratio to the old."""
        if prior is None:
            return self.biases
        with np.errstate(divide="ignore"):
            return self.biases + np.log(prior / self.prior)

    def probabilities(self, logits: np.ndarray, prior: Floats | None = None) -> Floats:
        return softmax(logits, self.temperature, self.biases_at(prior))


def chances(
    logits: np.ndarray, temperature: float, biases: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows, and their (classes, rows) probabilities, each row's up to a factor."""
    for rows, block in blocks(logits):
        with np.errstate(invalid="ignore"):  # an infinite logit at a prior of 0, refused below
            block *= 1 / temperature
            block += biases[:, None]
        top = block.max(axis=0)
        if not np.isfinite(top).all():
            row = rows.start + np.argmin(np.isfinite(top))
            raise ValueError(f"logits must be finite, but row {row} has a NaN or an infinity.")
        block -= top
        yield rows, np.exp(block, out=block)


def softmax(logits: np.ndarray, temperature: float, biases: Floats) -> Floats:
    found = np.empty(logits.shape)
    for rows, block in chances(logits, temperature, biases):
        found[rows] = (block / block.sum(axis=0)).T
    return found


class Likelihood(NamedTuple):
    loss: float
    #: The loss's derivatives, by the temperature's logarithm and by each bias.
    by_log_temperature: float
    by_bias: Floats
    #: Each class's probability, summed over the rows.
    expected: Floats


def _likelihood(
    y: np.ndarray, logits: np.ndarray, temperature: float, biases: Floats
) -> Likelihood:
    loss = 0.0
    by_log_temperature = 0.0
    by_bias = np.zeros(len(biases))
    expected = np.zeros(len(biases))
    for rows, tempered in blocks(logits):
        own = y[rows], np.arange(tempered.shape[1])
        tempered *= 1 / temperature
        shifted = tempered + biases[:, None]
        shifted -= shifted.max(axis=0)
        chance = np.exp(shifted)
        total = chance.sum(axis=0)
        log_loss = np.log(total) - shifted[own]
        # Past WILD_LOSS the loss grows as a logarithm, whose slope is this weight.
        weight = WILD_LOSS / np.maximum(log_loss, WILD_LOSS)
        loss += np.minimum(log_loss, WILD_LOSS).sum() - WILD_LOSS * np.log(weight).sum()
        mean_logit = np.einsum("kr,kr->r", chance, tempered) / total
        by_log_temperature += weight @ (tempered[own] - mean_logit)
        by_bias += chance @ (weight / total) - np.bincount(y[rows], weight, len(biases))
        expected += chance @ (1 / total)
    return Likelihood(loss, by_log_temperature, by_bias, expected)


def _first_temperature(logits: np.ndarray) -> float:
    """1, unless a typical row's logits are far flatter or steeper than a classifier's are."""
    some = np.sort(logits[:: len(logits) // 1000 + 1].astype(np.float64), axis=1)
    # Steepness is judged by the runner-up, since most classes may be masked by a logit of -1e9.
    over_second = np.median(some[:, -1] - some[:, -2])
    if over_second > 50:
        return float(over_second / 50)
    over_median = np.median(some[:, -1] - np.median(some, axis=1))
    return float(over_median / 0.1) if 0 < over_median < 0.1 else 1.0


def fit_scaling(y: np.ndarray, logits: np.ndarray) -> Scaling:
    """`y` numbers the columns of `logits`, which are finite. A class may have no rows."""
    counts = np.bincount(y, minlength=logits.shape[1])
    first = _first_temperature(logits)
    spreads = np.append(TEMPERATURE_SPREAD, np.full(len(counts), BIAS_SPREAD))
    # The search runs in rough standard errors, so that common and rare classes converge alike.
    unit = (np.append(len(y), counts) / 3 + spreads**-2) ** -0.5

    def at(parameters: Floats) -> Likelihood:
        return _likelihood(y, logits, first * np.exp(parameters[0]), parameters[1:])

    def penalised(point: Floats) -> tuple[float, Floats]:
        parameters = point * unit
        found = at(parameters)
        pull = parameters / spreads**2
        gradient = np.append(found.by_log_temperature, found.by_bias) + pull
        return found.loss + pull @ parameters / 2, gradient * unit

    bounds = [(-50 / unit[0], 50 / unit[0])] + [(None, None)] * len(counts)  # so exp stays finite
    options = {"gtol": 1e-3, "ftol": 1e-14}
    start = np.zeros(len(unit))
    solved = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    parameters = solved.x * unit
    # The mean probabilities, and not the counts, are the shares that the biases stand for. A class
    # that the rows know nothing of gets half a row.
    shares = np.maximum(at(parameters).expected, 0.5)
    return Scaling(float(first * np.exp(parameters[0])), parameters[1:], shares / shares.sum())
