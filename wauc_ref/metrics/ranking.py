"""Areas under the ROC curve. A tied pair counts as a half."""

from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Sample, amounts, one_of, read_fpr_range, read_sample
from wauc_ref.metrics.rates import every_rule


def _pairs_won(sample: Sample) -> list[Fraction]:
    """For each negative, its share of all pairs, counting those whose positive scores higher."""
    weights = sample.positive_weights
    pairs = weights.sum() * sample.negative_weights.sum()
    return [
        Fraction(weight, 2 * pairs)
        * (2 * weights[sample.positives > score].sum() + weights[sample.positives == score].sum())
        for score, weight in zip(sample.negatives, sample.negative_weights, strict=True)
    ]


def auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float:
    """Eq. (3a): the chance that a positive outscores a negative. A tie is a half.

    - `y_true`: (n,) labels. `pos_label` names the positive, unless they are 0/1, -1/+1 or bool.
    - `y_score`: (n,) scores, higher for the positive class.
    - `sample_weight`: (n,). A weight counts as that many repeats of its row.
    - `validate` is there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(auc(y, score), 3)  # five of the six pairs
    0.833
    """
    return float(sum(_pairs_won(read_sample(y_true, y_score, sample_weight, pos_label))))


def weighted_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    weight: Callable[[Any], Any],
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float:
    """Eq. (3b) on the sample, for a given weight function of the threshold.

    `normalize` divides by the mean weight of the negatives, so that a perfect ranking gets 1.

    The other arguments are as in `auc`.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(weighted_auc(y, score, lambda s: s), 3)  # (0.1 + 0.2 + 0.6 / 2) / 0.9
    0.667
    """
    sample = read_sample(y_true, y_score, sample_weight, pos_label)
    thresholds = sample.negatives.astype(np.float64)
    try:
        given = weight(thresholds)
    except (TypeError, ValueError):  # written for one number at a time
        given = [weight(threshold) for threshold in thresholds]
    density = [Fraction(p) for p in amounts(given, "weight(threshold)", len(thresholds))]
    area = sum(p * won for p, won in zip(density, _pairs_won(sample), strict=True))
    if not normalize:
        return float(area)
    mass = sum(p * w for p, w in zip(density, sample.negative_weights, strict=True))
    if mass == 0:
        raise ValueError("weight(threshold) is zero at every negative's score: cannot normalize.")
    return float(area * sample.negative_weights.sum() / mass)


def partial_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    fpr_range: tuple[float, float],
    *,
    scale: Literal["normalized", "raw", "mcclish"] = "normalized",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> float:
    """The area between two false-positive rates.

    `scale` is "raw", "normalized" (over the range's width) or "mcclish" (chance is 1/2).

    `fpr_range` is (low, high), within [0, 1]. The other arguments are as in `auc`.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(partial_auc(y, score, (0, 1 / 3)), 2)  # one of two positives is above every negative
    0.5
    """
    one_of(scale, "scale", ("normalized", "raw", "mcclish"))
    low, high = map(Fraction, read_fpr_range(fpr_range))
    area = Fraction(0)
    for a, b in pairwise(every_rule(read_sample(y_true, y_score, sample_weight, pos_label))):
        left, right = max(a.fpr, low), min(b.fpr, high)
        if left < right:
            along = ((left + right) / 2 - a.fpr) / (b.fpr - a.fpr)
            area += (right - left) * (a.tpr + along * (b.tpr - a.tpr))
    perfect, chance = high - low, (high**2 - low**2) / 2
    if scale == "mcclish":
        return float((1 + (area - chance) / (perfect - chance)) / 2)
    return float(area / perfect if scale == "normalized" else area)
