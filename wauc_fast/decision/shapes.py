"""Arrays of any shape, as one column of rows for each label of a `DecisionRule`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from wauc_fast.common.arrays import Array, Floats, is_tensor, on_host


def as_array(values: Any, name: str, *, host: bool = True) -> Array:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) entries. Drop those rows or fill them.")
    array = values.detach() if is_tensor(values) and not host else np.asarray(on_host(values))
    if array.ndim == 0:
        raise ValueError(f"{name} must have shape (n,) or more axes, but has shape ().")
    return array


def _is_column(shape: tuple[int, ...]) -> bool:
    return len(shape) > 0 and shape[1:] in ((), (1,))


def label_axis_of(logits: np.ndarray, label_dim: Any) -> int | None:
    if label_dim == "auto":
        return 1 if logits.ndim == 2 and logits.shape[1] > 1 else None
    if label_dim is not None and not (
        isinstance(label_dim, Integral) and -logits.ndim <= int(label_dim) < logits.ndim
    ):
        raise ValueError(f"label_dim={label_dim!r} is no axis of logits of shape {logits.shape}.")
    return label_dim if label_dim is None else int(label_dim)


def broadcast(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    if _is_column(values.shape) and _is_column(shape):
        if len(values) != shape[0] and values.size != 1:
            raise ValueError(f"{name} has length {len(values)}, but there are {shape[0]} rows.")
        values = values.reshape(-1, *shape[1:])
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        by_row = values.shape == shape[:1]
        hint = f" For one a row, pass {name}[:{', None' * (len(shape) - 1)}]." if by_row else ""
        raise ValueError(
            f"{name} has shape {values.shape}, which does not broadcast against logits of shape "
            f"{tuple(shape)}.{hint}"
        ) from None


def columns_of(
    y: np.ndarray, z: np.ndarray, sample_weight: Any, axis: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, Floats]]:
    """For each label: its labels, logits and weights."""
    if _is_column(y.shape) and _is_column(z.shape):
        if len(y) != len(z):
            raise ValueError(f"logits has length {len(z)}, but there are {len(y)} rows.")
        y = y.reshape(z.shape)
    if y.shape != z.shape:
        raise ValueError(
            f"logits has shape {z.shape}, but y_true has shape {y.shape}.{_hint(z.shape)}"
        )
    if not z.size:
        raise ValueError("y_true is empty.")
    given = np.ones(()) if sample_weight is None else np.asarray(on_host(sample_weight))
    parts = y, z, broadcast(given, z.shape, "sample_weight")
    by_label = (each[None] if axis is None else np.moveaxis(each, axis, 0) for each in parts)
    for own_y, own_z, weight in zip(*by_label, strict=True):
        yield own_y.ravel(), own_z.ravel(), weight.ravel()


def unknown_labels(y: np.ndarray, ignore_index: int, pos_label: object) -> np.ndarray:
    if y.dtype.kind not in "iuf":
        return np.zeros(len(y), bool)
    unknown, marked = np.isnan(y), y == ignore_index
    # With `pos_label`, the only other value is the negative class, whatever it is.
    if pos_label is not None and (
        pos_label == ignore_index or (unknown | marked | (y == pos_label)).all()
    ):
        return unknown
    return unknown | marked


def require_fitting_shape(
    shape: tuple[int, ...], axis: int | None, labels: int | None, elementwise: bool
) -> None:
    """Refuse logits that a rule was evidently not fitted for."""
    if axis is not None and not (-len(shape) <= axis < len(shape) and shape[axis] == labels):
        raise ValueError(
            f"The rule has {labels} labels on axis {axis}, but the logits have shape {shape}."
        )
    several = (len(shape) == 2 and shape[1] > 1) or _hint(shape)
    if axis is None and not elementwise and several:
        remedy = _hint(shape) or (
            " Fit the rule on logits of that shape. More than two exclusive classes are not "
            "supported: use one label for each class."
        )
        raise ValueError(
            f"The rule is for one logit a row, but the logits have shape {shape}.{remedy}"
        )


def _hint(shape: tuple[int, ...]) -> str:
    two = len(shape) > 1 and 2 in (shape[1], shape[-1])
    return " For a model with two outputs, use the second logit minus the first." if two else ""
