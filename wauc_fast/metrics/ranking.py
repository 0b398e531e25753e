"""Areas under the ROC curve, with a tied pair counting as a half."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from wauc_fast.common.arguments import as_amounts, as_choice, as_fpr_range
from wauc_fast.common.arrays import ArrayLike, Figure, beside, library, on_host, returned
from wauc_fast.metrics.core import Ranking, finite_scores, rank, working_copy
from wauc_fast.metrics.labelled import Labelled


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

    A tie counts as a half. Tensors in give a tensor out, on their device.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        label_dim: The axis that holds several labels, in both `y_true` and `y_score`. The result
            then has a figure for each, or NaN for one that lacks a class. A target of NaN or -100
            is left out.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(auc(y, score), 3)  # five of the six pairs
    0.833
    """
    if label_dim is not None:
        return Labelled(y_true, y_score, sample_weight, pos_label, label_dim).each(auc)
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    return returned(area_of(ranking), y_score, y_true)


def area_of(ranking: Ranking) -> Figure:
    positives, negatives = ranking
    beaten = sum(negatives.below(positives.scores, ties=ties) for ties in (False, True))
    return positives.mean(beaten) / (2 * negatives.mass)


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
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(partial_auc(y, score, (0, 1 / 3)), 2)  # one of two positives is above every negative
    0.5
    """
    low, high = as_fpr_range(fpr_range)
    as_choice(scale, "scale", ("normalized", "raw", "mcclish"))
    if label_dim is not None:
        labelled = Labelled(y_true, y_score, sample_weight, pos_label, label_dim)
        return labelled.each(partial(partial_auc, fpr_range=fpr_range, scale=scale))
    positives, negatives = rank(y_true, y_score, sample_weight, pos_label, validate)
    # A positive is caught along a ramp that spans the negatives tied with it, and stays caught.
    start, end = (
        negatives.above(positives.scores, ties=ties) / negatives.mass for ties in (False, True)
    )
    left = start.clip(low, high)
    right = end.clip(low, high)
    span = library(start).where(end > start, end - start, 1.0)
    area = positives.mean(high - right + (right - left) * ((left + right) / 2 - start) / span)
    if scale != "raw":
        area = area / (high - low)
    if scale == "mcclish":
        area = 1 - (1 - area) / (2 - low - high)
    return returned(area, y_score, y_true)


def weighted_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    weight: Callable[[Any], Any],
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """Eq. (3b) on the sample: each negative's pairs count `weight(its score)`.

    Args:
        y_true: (n,) labels.
        y_score: (n,) scores, higher for the positive class.
        weight: From thresholds to their weights. It receives a float64 array, or a tensor if the
            scores are one.
        normalize: Whether to divide by the negatives' mean weight, so that a perfect ranking gets
            1.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> round(weighted_auc(y, score, lambda s: s), 3)  # (0.1 + 0.2 + 0.6 / 2) / 0.9
    0.667
    """
    positives, negatives = rank(y_true, y_score, sample_weight, pos_label, validate)
    levels = finite_scores(negatives)
    try:
        values = weight(returned(levels, y_score))
    except (TypeError, ValueError, RuntimeError):  # written for one number at a time
        values = [weight(level) for level in on_host(levels).tolist()]
    values = as_amounts(working_copy(values), "weight(threshold)", len(levels), validate)
    values = beside(values, levels)
    beaten_by = sum(positives.above(negatives.scores, ties=ties) for ties in (False, True))
    area = negatives.mean(values * beaten_by) / (2 * positives.mass)
    if normalize:
        if validate and not values.any():
            raise ValueError("weight(threshold) is zero at every negative: cannot normalize.")
        area = area / negatives.mean(values)
    return returned(area, y_score, y_true)
