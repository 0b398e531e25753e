"""Areas under the ROC curve. A tied pair counts as a half."""

from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wauc_ref.inputs import Sample, amounts, as_integers, one_of, read_fpr_range, read_sample
from wauc_ref.metrics.labelled import Figure, for_each_label
from wauc_ref.metrics.rates import Curve, curve_of, weight_above


def _pairs_won(sample: Sample) -> tuple[NDArray[np.object_], int]:
    """Twice the weight of each negative's pairs in which the positive is higher, and of all."""
    above = weight_above(sample.positives, sample.positive_weights, sample.negatives)
    below = weight_above(-sample.positives, sample.positive_weights, -sample.negatives)
    above_or_tied = sample.positive_weights.sum() - below
    pairs = sample.positive_weights.sum() * sample.negative_weights.sum()
    return sample.negative_weights * (above + above_or_tied), 2 * pairs


def _area_up_to(curve: Curve, fpr: Fraction) -> Fraction:
    """The whole trapezoids before `fpr`, and the part of the one that holds it."""
    x = curve.alarms
    y = curve.caught
    end = fpr * curve.alarms[-1]
    k = bisect_right(x, end) - 1
    area = Fraction((np.diff(x[: k + 1]) * (y[:k] + y[1 : k + 1])).sum(), 2)
    if width := end - x[k]:
        area += width * (y[k] + (y[k + 1] - y[k]) * width / (x[k + 1] - x[k]) / 2)
    return area / (x[-1] * y[-1])


def auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    label_dim: int | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """Eq. (3a): the chance that a random positive scores above a random negative.

    A tie counts as a half.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        label_dim: The axis that holds several labels, in both `y_true` and `y_score`. The result
            then has a figure for each, or NaN for one that lacks a class. A target of NaN or -100
            is left out.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(auc(y, score), 3)  # five of the six pairs
    0.833
    """
    if label_dim is not None:
        return for_each_label(auc, y_true, y_score, sample_weight, pos_label, label_dim)
    won, pairs = _pairs_won(read_sample(y_true, y_score, sample_weight, pos_label))
    return float(Fraction(won.sum(), pairs))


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
    """Eq. (3b) on the sample: each negative's pairs count `weight(its score)`.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        weight: From thresholds to their weights. It receives a float64 array.
        normalize: Whether to divide by the negatives' mean weight, so that a perfect ranking gets
            1.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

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
    density, unit = as_integers(amounts(given, "weight(threshold)", len(thresholds)))
    won, pairs = _pairs_won(sample)
    area = Fraction(density @ won, pairs)
    if not normalize:
        return float(area * unit)
    mass = density @ sample.negative_weights
    if mass == 0:
        raise ValueError("weight(threshold) is zero at every negative's score: cannot normalize.")
    return float(area * sample.negative_weights.sum() / mass)


def partial_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    fpr_range: tuple[float, float],
    *,
    scale: Literal["normalized", "raw", "mcclish"] = "normalized",
    label_dim: int | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """The area under the ROC curve, over a range of false-positive rates.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        fpr_range: (low, high), within [0, 1].
        scale: "normalized" divides the area by the range's width, "raw" leaves it as it is, and
            "mcclish" maps it so that chance is 1/2 and a perfect ranking is 1.
        label_dim: The axis that holds several labels, in both `y_true` and `y_score`. The result
            then has a figure for each, or NaN for one that lacks a class. A target of NaN or -100
            is left out.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: Only there to match `wauc_fast`. The oracle always checks its input.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(partial_auc(y, score, (0, 1 / 3)), 2)  # one of two positives is above every negative
    0.5
    """
    if label_dim is not None:
        metric = partial(partial_auc, fpr_range=fpr_range, scale=scale)
        return for_each_label(metric, y_true, y_score, sample_weight, pos_label, label_dim)
    one_of(scale, "scale", ("normalized", "raw", "mcclish"))
    low, high = map(Fraction, read_fpr_range(fpr_range))
    curve = curve_of(read_sample(y_true, y_score, sample_weight, pos_label))
    area = _area_up_to(curve, high) - _area_up_to(curve, low)
    perfect = high - low
    chance = (high**2 - low**2) / 2
    if scale == "mcclish":
        return float((1 + (area - chance) / (perfect - chance)) / 2)
    return float(area / perfect if scale == "normalized" else area)
