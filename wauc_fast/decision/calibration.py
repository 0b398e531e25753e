"""A rising map from a model's logits to the log-odds that the rows bear out.

The smoothed cost of a threshold is least where the smoothed odds of a positive equal FP:FN. So one
monotone curve of log-odds holds the best threshold for every cost and every prior.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, ndtri

from wauc_fast.common.arrays import Floats

#: The steepness of the smoothing sigmoid, per unit of log-odds.
SLOPE = 5.0
#: The rows of a class that must lie near a logit for the data there to outweigh the straight line.
PSEUDO_ROWS = 30.0
#: Twice the gain in log-likelihood below which the logits are taken at face value. A calibrated
#: model stays under it 19 times in 20.
EVIDENCE = 6.0
#: Scores that correlate less than this with the normal quantiles of their ranks count as skewed.
BELL_SHAPED = 0.95


class Curve(NamedTuple):
    """Piecewise linear through (logits, log_odds), both non-decreasing."""

    logits: Floats
    log_odds: Floats


def checked_curve(logits: ArrayLike, log_odds: ArrayLike) -> Curve:
    """A curve from a file. One that is not finite and rising would give wrong decisions."""
    curve = Curve(np.array(logits, dtype=np.float64), np.array(log_odds, dtype=np.float64))
    if (
        curve.logits.ndim != 1
        or curve.logits.shape != curve.log_odds.shape
        or len(curve.logits) < 2
    ):
        raise ValueError("its rule needs two or more logits, and as many log-odds")
    for name, values in curve._asdict().items():
        if not (np.isfinite(values).all() and (np.diff(values) >= 0).all()):
            raise ValueError(f"the {name} of its rule are not finite and rising")
    return curve


def crossings(curve: Curve, needed: Floats) -> Floats:
    """The logits above which the curve exceeds each of the `needed` log-odds."""
    logits, log_odds = curve
    after = np.searchsorted(log_odds, needed, "right")
    right = after.clip(1, len(logits) - 1)
    rise = np.maximum(log_odds[right] - log_odds[right - 1], 1e-300)
    along = (needed.clip(log_odds[0], log_odds[-1]) - log_odds[right - 1]) / rise
    inside = logits[right - 1] + along * (logits[right] - logits[right - 1])
    return np.select([after == 0, after == len(logits)], [-np.inf, np.inf], inside)


def _nodes(positive: np.ndarray, z: Floats, weights: Floats) -> Floats:
    """Dense where either class is, and never far apart."""
    levels = np.linspace(0, 1, 129)
    parts = [
        np.quantile(z[side], levels, weights=weights[side], method="inverted_cdf")
        for side in (positive, ~positive)
    ]
    return np.unique(np.concatenate([*parts, np.linspace(z.min(), z.max(), len(levels))]))


def _counts(nodes: Floats, z: Floats, weights: Floats) -> np.ndarray:
    """Each row's weight, shared between the nodes on either side of it."""
    place = np.interp(z, nodes, np.arange(len(nodes)))
    lower = np.minimum(place.astype(int), len(nodes) - 2)
    upper_share = weights * (place - lower)
    size = len(nodes)
    return np.bincount(lower, weights - upper_share, size) + np.bincount(
        lower + 1, upper_share, size
    )


def _deviance(log_odds: Floats, hits: Floats, rows: Floats) -> float:
    return float(2 * (rows @ np.logaddexp(0, log_odds) - hits @ log_odds))


def _line(nodes: Floats, positives: Floats, negatives: Floats) -> tuple[float, float]:
    """Platt's slope and intercept, drawn toward (1, 0) unless the evidence is against it."""
    rows = positives + negatives
    m = positives.sum()
    n = negatives.sum()
    hits = positives * (m + 1) / (m + 2) + negatives / (n + 2)  # finite if the classes separate
    centre = rows @ nodes / rows.sum()
    spread = np.sqrt(rows @ (nodes - centre) ** 2 / rows.sum())
    design = np.stack([(nodes - centre) / spread, np.ones_like(nodes)], 1)
    flat = fit = np.array([0, logit(hits.sum() / rows.sum())])
    for _ in range(100):
        p = expit(design @ fit)
        current = _deviance(design @ fit, hits, rows)
        hessian = design.T @ (design * (rows * p * (1 - p))[:, None])
        step = np.linalg.lstsq(hessian, design.T @ (hits - rows * p))[0]
        while _deviance(design @ (fit + step), hits, rows) > current:
            step /= 2
        fit = fit + step
        if np.abs(step).max() < 1e-9:
            break
    fit = fit if fit[0] > 0 else flat
    gain = _deviance(nodes, hits, rows) - _deviance(design @ fit, hits, rows)
    trust = 1 - (EVIDENCE / max(gain, EVIDENCE)) ** 2
    slope = fit[0] / spread
    intercept = fit[1] - centre * fit[0] / spread
    return 1 + trust * (slope - 1), trust * intercept


def _fenced(positive: np.ndarray, z: Floats, weights: Floats) -> Floats:
    """A few wild logits, as a linear model gives outliers, must not flatten the line."""
    ends = [
        np.quantile(z[side], [0.05, 0.95], weights=weights[side], method="inverted_cdf")
        for side in (positive, ~positive)
    ]
    low = np.min(ends)
    high = np.max(ends)
    return z.clip(low - (high - low) / 2, high + (high - low) / 2) if high > low else z


def fit_curve(positive: np.ndarray, z: Floats, weights: Floats) -> Curve:
    """Smoothed along the scores; or along their ranks, if they are skewed and that fits better."""
    fenced = _fenced(positive, z, weights)
    if fenced.min() == fenced.max():
        odds = np.log(weights[positive].sum() / weights[~positive].sum())
        return Curve(fenced[0] + np.array([-1.0, 1.0]), np.array([odds, odds]))
    nodes, counts = _binned(positive, fenced, weights)
    curve = _smoothed(nodes, *counts)
    rows = counts.sum(axis=0)
    spread = np.cov(nodes, _normal_ranks(rows), aweights=rows, ddof=0)
    if spread[0, 1] ** 2 >= BELL_SHAPED**2 * spread[0, 0] * spread[1, 1]:
        return curve
    nodes, counts = _binned(positive, z, weights)
    nodes = nodes[counts.any(axis=0)]
    counts = counts[:, counts.any(axis=0)]
    rows = counts.sum(axis=0)
    # The offset stops the line from taking these ranks for calibrated logits.
    by_rank = _smoothed(_normal_ranks(rows) + 1000, *counts).log_odds[1:-1]
    gain = _deviance(np.interp(nodes, *curve), counts[0], rows) - _deviance(
        by_rank, counts[0], rows
    )
    return Curve(nodes, by_rank) if gain > EVIDENCE else curve


def _binned(positive: np.ndarray, z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The nodes, and the weight at each: of the positives, then of the negatives."""
    nodes = _nodes(positive, z, weights)
    return nodes, np.stack(
        [_counts(nodes, z[side], weights[side]) for side in (positive, ~positive)]
    )


def _normal_ranks(rows: Floats) -> Floats:
    return ndtri(((rows.cumsum() - rows / 2) / rows.sum()).clip(1e-12, 1 - 1e-12))


def _smoothed(nodes: Floats, positives: Floats, negatives: Floats) -> Curve:
    slope, intercept = _line(nodes, positives, negatives)
    rows = positives + negatives
    line = slope * nodes + intercept

    # Correct the line by how many rows of each class lie nearby, against how many it expects.
    steepness = SLOPE * max(slope, float(np.cov(nodes, aweights=rows, ddof=0)) ** -0.5)
    apart = steepness * (nodes[:, None] - nodes)
    nearby = 4 * expit(apart) * expit(-apart)
    surplus = [
        np.log((nearby @ seen + PSEUDO_ROWS) / (nearby @ (rows * expit(odds)) + PSEUDO_ROWS))
        for seen, odds in ((positives, line), (negatives, -line))
    ]
    corrected = line + surplus[0] - surplus[1]
    information = rows * expit(corrected) * expit(-corrected) + 1e-12
    log_odds = isotonic_regression(corrected, weights=information).x

    # The line goes on past the rows for half their range; beyond that nothing is known.
    reach = np.ptp(nodes) / 2
    return Curve(
        np.concatenate([[nodes[0] - reach], nodes, [nodes[-1] + reach]]),
        np.concatenate([[log_odds[0] - slope * reach], log_odds, [log_odds[-1] + slope * reach]]),
    )
