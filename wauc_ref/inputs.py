"""Checks that turn what a caller passes into arrays, or say why they cannot."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def column(values: ArrayLike, name: str) -> NDArray[Any]:
    """Shapes (n,) and (n, 1) are the same thing. Rows match by position, never by index."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) entries. Drop those rows or fill them.")
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have shape (n,) or (n, 1), but has shape {array.shape}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty.")
    return array


def numbers(values: ArrayLike, name: str, rows: int | None = None) -> NDArray[Any]:
    """A column of finite numbers, in a floating dtype that holds every one of them exactly."""
    array = column(values, name)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers with none missing, not {array.dtype}.")
    if rows is not None and len(array) != rows:
        raise ValueError(f"{name} has length {len(array)}, but there are {rows} labels.")
    if array.dtype.kind != "f":
        bits = max(abs(int(array.min())), abs(int(array.max()))).bit_length()
        if bits > np.finfo(np.longdouble).nmant + 1:
            raise ValueError(f"{name} has integers too large for a float. Subtract an offset.")
        array = array.astype(np.float64 if bits <= 53 else np.longdouble)
    for row in np.flatnonzero(~np.isfinite(array)):
        kind = "NaN" if np.isnan(array[row]) else "infinite"
        raise ValueError(f"{name} must be finite, but entry {row} is {kind}.")
    return array


def amounts(values: ArrayLike, name: str, rows: int | None = None) -> Floats:
    """Finite numbers that are not negative. A single number stands for every row."""
    if np.ndim(values) == 0:
        values = np.full(rows or 1, values)
    array = numbers(values, name, rows).astype(np.float64)
    if array.min() < 0:
        raise ValueError(f"{name} must not be negative, but reaches {array.min():.3g}.")
    return array


def _is_missing(label: object) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True


def positive_rows(y_true: ArrayLike, pos_label: object = None) -> Mask:
    """Which rows are positive. Only 0/1, -1/+1 and bool labels speak for themselves."""
    labels = column(y_true, "y_true").tolist()
    for row, label in enumerate(labels):
        if _is_missing(label):
            raise ValueError(f"y_true has a missing label (NaN or None) at entry {row}.")
    classes = set(labels)
    listed = sorted(classes, key=str)[:5]
    if len(classes) > 2:
        raise ValueError(
            f"y_true must have two classes, but has {len(classes)}, such as {listed}. For more, "
            "use multiclass_cost."
        )
    if pos_label is None:
        if not (classes <= {0, 1} or classes <= {-1, 1}):
            raise ValueError(f"y_true has the labels {listed}. Name the positive with pos_label.")
        pos_label = 1
    if len(classes) == 2 and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels {listed}.")
    return np.array([label == pos_label for label in labels])


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    weights = amounts(1.0 if sample_weight is None else sample_weight, "sample_weight", rows)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return weights


def require_both_classes(positive: Mask) -> None:
    if positive.all() or not positive.any():
        refuse_one_class("negative" if positive.all() else "positive")


def refuse_one_class(absent: str) -> NoReturn:
    raise ValueError(f"Only one class is present: no {absent} row has any weight.")


def as_integers(values: Floats) -> tuple[NDArray[np.object_], Fraction]:
    """Python integers, and the unit that makes them the values exactly. Their sums never round."""
    distinct, which = np.unique(values, return_inverse=True)
    ratios = [value.as_integer_ratio() for value in distinct.tolist()]
    common = max(denominator for _, denominator in ratios)  # each is a power of two
    whole = [numerator * (common // denominator) for numerator, denominator in ratios]
    return np.array(whole, dtype=object)[which], Fraction(1, common)


@dataclass(frozen=True)
class Sample:
    """Scores by class. Weights are Python integers in a common unit, so their sums are exact."""

    positives: NDArray[Any]
    negatives: NDArray[Any]
    positive_weights: NDArray[np.object_]
    negative_weights: NDArray[np.object_]

    def prior(self, given: Any) -> Fraction:
        """The positive rate in deployment: the sample's own unless one is given."""
        if given is not None:
            return Fraction(open_unit(given, "prior"))
        mass = sum(self.positive_weights)
        return Fraction(mass, mass + sum(self.negative_weights))

    def require_unit_scores(self, purpose: str) -> None:
        scores = np.concatenate([self.positives, self.negatives])
        if scores.min() < 0 or scores.max() > 1:
            raise ValueError(
                f"y_score must lie in [0, 1] for {purpose}, but spans [{scores.min():.3g}, "
                f"{scores.max():.3g}]. If these are logits, apply a sigmoid first."
            )


def read_sample(
    y_true: ArrayLike,
    y_score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> Sample:
    positive = positive_rows(y_true, pos_label)
    scores = numbers(y_score, "y_score", len(positive))
    weights = row_weights(sample_weight, len(positive))
    # A row of weight zero is a row repeated no times: it must not even place a threshold.
    positive = positive[weights > 0]
    scores = scores[weights > 0]
    weights = weights[weights > 0]
    require_both_classes(positive)
    whole = as_integers(weights)[0]
    return Sample(scores[positive], scores[~positive], whole[positive], whole[~positive])


@dataclass(frozen=True)
class Batch:
    """The rows that have any weight. `positive` is a share if the targets are soft."""

    logits: Floats
    positive: NDArray[Any]
    weights: Floats
    #: Which of the caller's rows these are.
    kept: Mask

    def spread(self, values: Floats) -> Floats:
        """One value for each of the caller's rows: 0 for those of no weight."""
        every = np.zeros(len(self.kept))
        every[self.kept] = values
        return every


def weighted_batch(
    logits: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, soft: bool = False
) -> Batch:
    """A row of weight 0 is absent, whatever its logit and its target."""
    z = column(logits, "logits")
    y = column(target, "target")
    if len(z) != len(y):
        raise ValueError(f"logits has length {len(z)}, but there are {len(y)} labels.")
    weights = amounts(1.0 if weight is None else weight, "weight", len(y))
    kept = weights > 0
    if not kept.any():
        raise ValueError("weight is zero for every row.")
    positive = numbers(y[kept], "target").astype(np.float64) if soft else positive_rows(y[kept])
    if soft and not 0 <= positive.min() <= positive.max() <= 1:
        raise ValueError(f"Soft targets must lie in [0, 1], but span [{y.min()}, {y.max()}].")
    return Batch(numbers(z[kept], "logits").astype(np.float64), positive, weights[kept], kept)


def open_unit(value: float, name: str) -> float:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, but is {value}.")
    return float(value)


def positive_number(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, but is {value}.")
    return float(value)


def whole_number(value: int, name: str, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")
    return int(value)


def one_of(value: str, name: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}.")
    return value


def read_fpr_range(fpr_range: tuple[float, float]) -> tuple[float, float]:
    if np.shape(fpr_range) != (2,) or not 0 <= fpr_range[0] < fpr_range[1] <= 1:
        raise ValueError(
            f"fpr_range must be a pair (low, high) with 0 <= low < high <= 1, but is {fpr_range}."
        )
    return float(fpr_range[0]), float(fpr_range[1])
