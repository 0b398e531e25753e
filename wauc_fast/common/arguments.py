"""Reading arguments: a cheap test on the good path, and a careful message on the bad one."""

import math
import sys
import warnings
from collections.abc import Collection
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from wauc_fast.common.arrays import Array, Floats, float64, is_tensor, library, on_host

Choice = TypeVar("Choice", bound=str)


def as_column(values: Any, name: str, rows: int | None = None) -> Array:
    """Shape (n,), from (n,) or (n, 1). Rows match by position, never by a pandas index."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) entries. Drop those rows or fill them.")
    array = values.detach() if is_tensor(values) else np.asarray(values)
    if array.ndim == 0 or tuple(array.shape[1:]) not in ((), (1,)):
        shape = tuple(array.shape)
        raise ValueError(f"{name} must have shape (n,) or (n, 1), but has shape {shape}.")
    if not len(array):
        raise ValueError(f"{name} is empty.")
    if rows not in (None, len(array)):
        raise ValueError(f"{name} has length {len(array)}, but there are {rows} rows.")
    return array.reshape(-1)


def warn_of_unaligned(**named: Any) -> None:
    """If two pandas objects hold the same index labels in different orders.

    One may have been sorted by mistake, or shuffled alike and given a fresh index: nothing tells.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    kinds = pandas.Series, pandas.DataFrame
    indexes = [(name, each.index) for name, each in named.items() if isinstance(each, kinds)]
    for (first, ours), (second, theirs) in pairwise(indexes):
        if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
            continue
        if ours.isin(theirs).all() and theirs.isin(ours).all():
            warnings.warn(
                f"{first} and {second} have the same index labels in different orders, but rows "
                f"are matched by position. To match them by label, pass {second}.loc[{first}.index]"
                "; if the positions are right, pass .to_numpy().",
                UserWarning,
                stacklevel=4,
            )
            return


def _beyond_float64(tensor: Array) -> bool:
    """Whether it has integers that float64 would round, as far as its values can be seen."""
    torch = library(tensor)
    if tensor.is_floating_point() or tensor.element_size() < 8 or torch.compiler.is_compiling():
        return False
    if tensor.is_meta or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
        return False
    return bool((tensor.double().to(tensor.dtype) != tensor).any())


def as_reals(values: Any, name: str, rows: int | None = None, *, exact: bool = True) -> Array:
    """A column in a floating dtype that holds it exactly: its own, if it has one.

    Without `exact`, a tensor's integers may be rounded, which saves waiting for its device.
    """
    array = as_column(values, name, rows)
    if is_tensor(array):
        if array.is_complex():
            raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
        if exact and _beyond_float64(array):
            raise ValueError(f"{name} has integers too large for a float. Subtract an offset.")
        return array if array.is_floating_point() else array.double()
    if array.dtype == object:
        array = np.array(array.tolist())
    if array.dtype.kind == "f":
        return array
    if array.dtype.kind not in "biu":
        raise ValueError(f"{name} must hold real numbers with none missing, not {array.dtype}.")
    size = max(int(array.max()), -int(array.min()))
    for dtype in np.float64, np.longdouble:
        if size < 2 ** (np.finfo(dtype).nmant + 1):
            return array.astype(dtype)
    raise ValueError(f"{name} has integers too large for a float. Subtract an offset.")


def require_finite(array: Array, name: str) -> Array:
    if not library(array).isfinite(array).all():
        values = on_host(array)
        row = int(np.argmin(np.isfinite(values)))
        kind = "NaN" if np.isnan(values[row]) else "infinite"
        raise ValueError(f"{name} must be finite, but entry {row} is {kind}.")
    return array


def as_amounts(values: Any, name: str, rows: int | None = None, validate: bool = True) -> Array:
    """Finite float64 numbers, none negative. One number is repeated for every row."""
    if not is_tensor(values) and np.asarray(values).ndim == 0:
        values = np.full(rows or 1, values)
    elif is_tensor(values) and values.ndim == 0:
        values = values.expand(rows or 1)
    array = float64(as_reals(values, name, rows, exact=False))
    if validate and require_finite(array, name).min() < 0:
        raise ValueError(f"{name} must not be negative, but reaches {float(array.min()):.3g}.")
    return array


def as_weights(sample_weight: Any, rows: int, validate: bool = True) -> Array:
    weights = as_amounts(sample_weight, "sample_weight", rows, validate)
    if validate and not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return weights


def as_cost_values(values: Any, name: str = "costs") -> Floats:
    c = require_finite(float64(as_reals(np.atleast_1d(on_host(values)), name)), name)
    if c.max() > 1:
        raise ValueError(
            f"{name} must lie in [0, 1], but one is {c.max():g}. For a ratio FN:FP, use "
            f"Costs.from_ratios({c.max():g})."
        )
    if c.min() < 0:
        raise ValueError(f"{name} must lie in [0, 1], but one is {c.min():g}.")
    return c


def _missing(label: Any) -> bool:
    return label is None or (label == label) is not True  # NaN gives False, pandas.NA itself


def _refuse_labels(labels: list[Any], pos_label: object) -> NoReturn:
    for row, label in enumerate(labels):
        if _missing(label):
            raise ValueError(f"y_true has a missing label (NaN or None) at entry {row}.")
    found = sorted(set(labels), key=str)
    if len(found) > 2:
        raise ValueError(
            f"y_true must have two classes, but has {len(found)}, such as {found[:5]}. For more, "
            "use multiclass_cost and MulticlassRule."
        )
    if pos_label is None:
        raise ValueError(f"y_true has the labels {found}. Name the positive with pos_label.")
    raise ValueError(f"pos_label={pos_label!r} is not one of the labels {found}.")


def as_positive(y_true: Any, pos_label: object = None, validate: bool = True) -> Array:
    """Which rows are positive. Only 0/1, -1/+1 and bool labels need no `pos_label`."""
    labels = as_column(y_true, "y_true")
    xp = library(labels)
    if labels.dtype == xp.bool and pos_label is None:
        return labels
    try:
        positive = labels == (1 if pos_label is None else pos_label)
        if not validate or positive.all():
            return positive
        other = labels[xp.argmin(positive.view(xp.uint8))]
        other = other.item() if hasattr(other, "item") else other
        named = not _missing(other) if pos_label is not None else other in (0, -1)
        if named and (positive | (labels == other)).all():
            return positive
    except TypeError:  # comparing with pandas.NA
        pass
    _refuse_labels(labels.tolist(), pos_label)


def refuse_one_class(has_positives: bool) -> NoReturn:
    absent = "negative" if has_positives else "positive"
    raise ValueError(f"Only one class is present: no {absent} row has any weight.")


def _require_same_ranking(positive: Array, exact: Array, rounded: Floats, name: str) -> None:
    """Rounding keeps the order, so all it can spoil is to tie a positive with a negative."""
    shared = np.intersect1d(rounded[positive], rounded[~positive])
    if len(np.unique(exact[np.isin(rounded, shared)])) > len(shared):
        raise ValueError(
            f"{name} has values near {shared[-1]:.3g} that are too close together for float64, "
            "which would tie rows of different classes. Subtract an offset."
        )


def labelled_scores(
    y_true: Any, y_score: Any, sample_weight: Any, pos_label: object, name: str = "y_score"
) -> tuple[Array, Floats, Floats]:
    """Checked labels, float64 scores and weights on the host, less the rows of weight zero."""
    warn_of_unaligned(**{"y_true": y_true, name: y_score, "sample_weight": sample_weight})
    positive = as_positive(on_host(y_true), pos_label)
    exact = as_reals(on_host(y_score), name, len(positive))
    scores = require_finite(float64(exact), name)
    if sample_weight is None:
        positive, scores, weights = positive.copy(), scores.copy(), np.ones(len(positive))
    else:
        weights = as_weights(on_host(sample_weight), len(positive))
        positive, exact, scores, weights = (
            a[weights > 0] for a in (positive, exact, scores, weights)
        )
    if exact.itemsize > scores.itemsize:
        _require_same_ranking(positive, exact, scores, name)
    if positive.all() or not positive.any():
        refuse_one_class(positive.any())
    return positive, scores, weights


def _number(value: Any, name: str) -> float:
    if not isinstance(value, Real) and getattr(value, "shape", None) != ():
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    return float(value)


def as_rate(value: Any, name: str) -> float:
    if not 0 < (rate := _number(value, name)) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, but is {value}.")
    return rate


def as_positive_number(value: Any, name: str, *, or_zero: bool = False) -> float:
    number = _number(value, name)
    if not (0 < number < math.inf or (or_zero and number == 0)):
        kind = "finite and not negative" if or_zero else "positive and finite"
        raise ValueError(f"{name} must be {kind}, but is {value}.")
    return number


def as_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")
    return int(value)


def as_choice(value: Choice, name: str, choices: Collection[str]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}.")
    return value


def as_fpr_range(fpr_range: Any) -> tuple[float, float]:
    if np.shape(fpr_range) == (2,):
        low, high = (_number(end, "fpr_range") for end in fpr_range)
        if 0 <= low < high <= 1:
            return low, high
    raise ValueError(
        f"fpr_range must be a pair (low, high) with 0 <= low < high <= 1, but is {fpr_range}."
    )
