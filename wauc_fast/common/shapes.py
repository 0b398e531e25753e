"""Arrays of any shape, as one column of rows for each label."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from wauc_fast.common.arguments import warn_of_unaligned
from wauc_fast.common.arrays import Array, Floats, is_tensor, on_host

#: The target that marks a label as unknown, as NaN also does. It is torch's default.
IGNORE_INDEX = -100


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
        raise ValueError(f"label_dim={label_dim!r} is no axis of the shape {logits.shape}.")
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
            f"{name} has shape {values.shape}, which does not broadcast against scores of shape "
            f"{tuple(shape)}.{hint}"
        ) from None


def columns_of(
    y: np.ndarray, z: np.ndarray, sample_weight: Any, axis: int | None, name: str = "logits"
) -> Iterator[tuple[np.ndarray, np.ndarray, Floats]]:
    """For each label: its targets, scores and weights. `name` is what the caller calls `z`."""
    if _is_column(y.shape) and _is_column(z.shape):
        if len(y) != len(z):
            raise ValueError(f"{name} has length {len(z)}, but there are {len(y)} rows.")
        y = y.reshape(z.shape)
    if y.shape != z.shape:
        raise ValueError(
            f"{name} has shape {z.shape}, but y_true has shape {y.shape}."
            f"{two_outputs_hint(z.shape)}"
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
    unknown = np.isnan(y)
    marked = y == ignore_index
    # With `pos_label`, the only other value is the negative class, whatever it is.
    if pos_label is not None and (
        pos_label == ignore_index or (unknown | marked | (y == pos_label)).all()
    ):
        return unknown
    return unknown | marked


def two_outputs_hint(shape: tuple[int, ...]) -> str:
    two = len(shape) > 1 and 2 in (shape[1], shape[-1])
    return " For a model with two outputs, use the second logit minus the first." if two else ""


class Column(NamedTuple):
    """The elements of one label that count: those with a known target and some weight."""

    y_true: np.ndarray
    y_score: np.ndarray
    weights: Floats
    #: Which of the label's elements these are.
    kept: np.ndarray

    def has_both_classes(self) -> bool:
        return bool((self.y_true != self.y_true[:1]).any())


def known_columns(
    y_true: Any, y_score: Any, sample_weight: Any, label_dim: Any, pos_label: object, name: str
) -> list[Column]:
    """One for each label on the axis `label_dim`. A vector of weights has one for each row."""
    warn_of_unaligned(**{"y_true": y_true, name: y_score, "sample_weight": sample_weight})
    y = as_array(y_true, "y_true")
    if y.dtype == object and pos_label is None and hasattr(y_true, "isna"):
        # Nullable or mixed columns come as objects, among which no target would count as unknown.
        with suppress(TypeError, ValueError):  # words are refused later, by name
            y = np.where(y_true.isna(), np.nan, y).astype(np.float64)
    z = as_array(y_score, name)
    if isinstance(label_dim, bool) or not isinstance(label_dim, Integral):
        raise TypeError(f"label_dim must be an integer or None, but is {label_dim!r}.")
    axis = label_axis_of(z, label_dim)
    if z.ndim == 1:
        raise ValueError(f"{name} has shape {z.shape}, so it is one label. Leave label_dim out.")
    if np.ndim(on_host(sample_weight)) == 1:
        sample_weight = along_rows(as_array(sample_weight, "sample_weight"), z.ndim, int(label_dim))
    columns = []
    for own_y, own_z, weights in columns_of(y, z, sample_weight, axis, name):
        kept = ~unknown_labels(own_y, IGNORE_INDEX, pos_label) & (weights != 0)
        columns.append(Column(own_y[kept], own_z[kept], weights[kept], kept))
    return columns


def row_axis(axes: int, label_dim: int) -> int:
    """The first axis that does not hold the labels."""
    return 1 if label_dim % axes == 0 else 0


def along_rows(values: np.ndarray, axes: int, label_dim: int) -> np.ndarray:
    """A value for each row, shaped to broadcast against scores with this many `axes`."""
    return values.reshape([-1 if k == row_axis(axes, label_dim) else 1 for k in range(axes)])


@contextmanager
def naming_label(label: int) -> Iterator[None]:
    """An error within says which label it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Label {label}: {error}") from None
