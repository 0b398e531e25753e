"""Areas under the ROC curve, with a tied pair counting as a half."""

from collections.abc import Callable
from typing import Any

from wauc_fast.common.arguments import as_amounts, as_choice, as_fpr_range
from wauc_fast.common.arrays import beside, library, on_host, returned
from wauc_fast.metrics.core import Ranking, finite_scores, rank, working_copy


def auc(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    pos_label: object = None,
    validate: bool = True,
) -> Any:
    """The probability that a random positive scores above a random negative."""
    ranking = rank(y_true, y_score, sample_weight, pos_label, validate)
    return returned(area_of(ranking), y_score, y_true)


def area_of(ranking: Ranking) -> Any:
    positives, negatives = ranking
    beaten = sum(negatives.below(positives.scores, ties=ties) for ties in (False, True))
    return positives.mean(beaten) / (2 * negatives.mass)


def partial_auc(
    y_true: Any,
    y_score: Any,
    fpr_range: tuple[float, float],
    *,
    scale: str = "normalized",
    sample_weight: Any = None,
    pos_label: object = None,
    validate: bool = True,
) -> Any:
    """The area over a range of false-positive rates.

    It is divided by the range's width ("normalized"), left as it is ("raw"), or mapped so that
    chance is 1/2 and perfect is 1 ("mcclish").
    """
    low, high = as_fpr_range(fpr_range)
    as_choice(scale, "scale", ("normalized", "raw", "mcclish"))
    positives, negatives = rank(y_true, y_score, sample_weight, pos_label, validate)
    # A positive is caught along a ramp that spans the negatives tied with it, and stays caught.
    start, end = (
        negatives.above(positives.scores, ties=ties) / negatives.mass for ties in (False, True)
    )
    left, right = start.clip(low, high), end.clip(low, high)
    span = library(start).where(end > start, end - start, 1.0)
    area = positives.mean(high - right + (right - left) * ((left + right) / 2 - start) / span)
    if scale != "raw":
        area = area / (high - low)
    if scale == "mcclish":
        area = 1 - (1 - area) / (2 - low - high)
    return returned(area, y_score, y_true)


def weighted_auc(
    y_true: Any,
    y_score: Any,
    weight: Callable[[Any], Any],
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    pos_label: object = None,
    validate: bool = True,
) -> Any:
    """Eq. (3b) exactly: each negative's pairs count `weight(its score)`.

    With `normalize` a perfect ranking gets 1. `weight` receives a float64 array, or a tensor if
    the scores are one.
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
