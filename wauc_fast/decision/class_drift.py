"""The classes' new shares, from logits that have no labels.

The estimate is the one of greatest likelihood, at which the EM algorithm of Saerens, Latinne and
Decaestecker (2002) ends. It is only as good as the calibration, which on real models can be well
off. So the intervals come from an equation that needs no calibration: the new rows' mean
probabilities are a mixture of the means that each class had among the fitted rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.bootstrap import unseen
from wauc_fast.decision.scaling import Scaling, chances

#: The estimate needs a square table of the classes, which a rule keeps only up to this many.
MOST_CLASSES = 2000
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


def _even_shares(scaling: Scaling) -> Floats:
    return np.full(len(scaling.prior), 1 / len(scaling.prior))


def confusion_of(y: np.ndarray, logits: np.ndarray, scaling: Scaling) -> Floats:
    """Row k is the sum of the probabilities, at even shares, over the rows of class k."""
    sums = np.zeros((len(scaling.prior),) * 2)
    biases = scaling.biases_at(_even_shares(scaling))
    for rows, block in chances(logits, scaling.temperature, biases):
        np.add.at(sums, y[rows], (block / block.sum(axis=0)).T)
    return sums.round(8)  # most of a large table is then 0, which keeps its file small


def estimated_priors(
    logits: np.ndarray, scaling: Scaling, confusion: Floats, level: float
) -> ClassPriors:
    even = _even_shares(scaling)
    evidence = scaling.probabilities(logits, even)
    likeliest = _most_likely(evidence, (scaling.prior + even) / 2)

    # (rows, classes): the weights by which the new rows stand for each class.
    membership = evidence / (evidence @ likeliest)[:, None] + TINY
    membership /= membership.sum(axis=0)
    # Each class's mean takes one row's worth from the new rows, so that a class with none has one.
    counts = confusion.sum(axis=1)
    means = (confusion + membership.T @ evidence) / (counts + 1)[:, None]
    # The ridge gives classes that cannot be told apart a huge inverse, and so intervals of (0, 1).
    inverse = np.linalg.inv(means + 1e-9 * np.eye(len(means)))
    # Within class k, the votes average to 1 in column k and to 0 in the others.
    votes = evidence @ inverse
    solved = votes.mean(axis=0)

    shares = np.maximum(solved, likeliest)
    believed = membership.T @ votes
    within_classes = (membership.T @ votes**2 - believed**2).clip(0)
    # That variance trusts the calibration. If it overlooks that some share of a class looks like
    # another, the variance is too small by about that share, which is also the error in the mean.
    within_classes += np.abs(believed - np.eye(len(means)))
    variance = votes.var(axis=0) / len(votes) + shares**2 / counts.clip(1) @ within_classes
    # How far one more row would move a share: a new one, or a fitted one that is mistaken.
    step = np.hypot(np.ptp(inverse, axis=0) / len(votes), shares / (counts + 1))

    def ends(confidence: float) -> Floats:
        sampled = ndtri((1 + confidence) / 2) * np.sqrt(variance)
        reach = np.hypot(sampled, unseen(confidence) * step)
        return np.array([solved - reach, solved + reach]).clip(0, 1)

    # Where the fitted rows speak against the likeliest share, it gives way.
    prior = likeliest.clip(*ends(0.95))
    prior /= prior.sum()
    low, high = ends(level)
    return ClassPriors(prior, (np.minimum(low, prior), np.maximum(high, prior)))
