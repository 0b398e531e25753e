"""What a `DecisionRule` learns from one label's rows."""

import numpy as np

from wauc_fast.common.arguments import as_positive
from wauc_fast.common.arrays import Floats
from wauc_fast.decision.calibration import Curve, fit_curve
from wauc_fast.decision.drift import Fitted, class_quantiles
from wauc_fast.metrics.ranking import auc

#: Scores are surely reversed if their AUC is under this, and `SURELY` standard errors under 1/2.
REVERSED_AUC = 0.45
SURELY = 4.0


def auc_if_reversed(positive: np.ndarray, scores: Floats, weights: Floats) -> float | None:
    """The AUC of scores that surely rank the positives lowest. None for any others."""
    area = float(auc(positive, scores, sample_weight=weights))
    error = np.sqrt(np.sum(1 / _effective_rows(positive, weights)) / 12)  # if the AUC were 1/2
    return area if area < min(REVERSED_AUC, 0.5 - SURELY * error) else None


def _effective_rows(
    positive: np.ndarray, weights: Floats, unit: np.ndarray | None = None
) -> Floats:
    """How many independent rows of equal weight each class is worth (Kish's formula)."""
    found = []
    for side in ~positive, positive:
        own = weights[side] / weights[side].max()
        own = own if unit is None else np.bincount(unit[side], own)
        found.append(own.sum() ** 2 / (own @ own))
    return np.array(found)


def fit_label(
    positive: np.ndarray,
    z: Floats,
    weights: Floats,
    times: np.ndarray | float = 1.0,
    unit: np.ndarray | None = None,
) -> Fitted:
    counts = weights / min(lighter_mean(positive, weights), 1) / times
    prior = float(counts[positive].sum() / counts.sum())
    # One number stands for both classes, so it is that of the class which is worth less.
    rows = np.min(_effective_rows(positive, counts, unit) / [1 - prior, prior])
    quantiles = class_quantiles(positive, z, counts)
    return Fitted(fit_curve(positive, z, counts), prior, float(f"{rows:.12g}"), quantiles)


def at_face_value(y: np.ndarray, pos_label: object) -> Fitted:
    """For a label that lacks a class. Its prior adds half a row to each."""
    positives = as_positive(y, pos_label).sum() if len(y) else 0
    ends = np.array([-50.0, 50.0])
    return Fitted(Curve(ends, ends), float((positives + 0.5) / (len(y) + 1)), len(y) + 1.0)


def lighter_mean(positive: np.ndarray, weights: Floats) -> float:
    """Smoothing counts rows, so no class may weigh less than its number of them."""
    return float(min(weights[positive].mean(), weights[~positive].mean()))
