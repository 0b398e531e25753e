"""Several labels: a metric is applied to each on its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, amounts, positive_rows
from wauc_ref.laws import is_law

#: A target of this value is unknown, as NaN is.
UNKNOWN = -100
#: A float; or, with `label_dim`, an array with one for each label.
Figure = Any


def lists_laws(costs: Any) -> bool:
    """A list of numbers is one law. A list of `Costs`, or of distributions, has one a label."""
    listed = isinstance(costs, list | tuple)
    return listed and any(hasattr(each, "cost_fn") or is_law(each) for each in costs)


def for_each_label(
    metric: Callable[..., Any],
    y_true: ArrayLike,
    y_score: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: object,
    label_dim: int,
    **arguments: Any,
) -> Floats:
    """NaN for a label that lacks a class. Each of `arguments` is for all, or lists one for each."""
    y = np.asarray(y_true)
    scores = np.asarray(y_score)
    if y.shape != scores.shape:
        raise ValueError(f"y_score has shape {scores.shape}, but y_true has shape {y.shape}.")
    if y.ndim < 2:
        raise ValueError(f"y_score has shape {y.shape}, so it is one label. Leave label_dim out.")
    if not -y.ndim <= label_dim < y.ndim:
        raise ValueError(f"label_dim={label_dim} is no axis of the shape {y.shape}.")
    weights = np.asarray(1.0 if sample_weight is None else sample_weight)
    if weights.ndim == 1:
        rows = 1 if label_dim % y.ndim == 0 else 0
        weights = np.expand_dims(weights, [axis for axis in range(y.ndim) if axis != rows])
    weights = np.broadcast_to(weights, y.shape)

    labels = y.shape[label_dim]
    by_label = {name: _one_each(value, name, labels) for name, value in arguments.items()}
    found = np.full(labels, np.nan)
    for k in range(labels):
        own_y, own_scores, own_weights = (
            each.take(k, label_dim).ravel() for each in (y, scores, weights)
        )
        known = np.array([target == target and target != UNKNOWN for target in own_y.tolist()])
        kept = known & (own_weights != 0)
        if not kept.any() or len(set(positive_rows(own_y[kept], pos_label))) < 2:
            continue
        found[k] = metric(
            own_y[kept],
            own_scores[kept],
            sample_weight=amounts(own_weights[kept], "sample_weight"),
            pos_label=pos_label,
            **{name: values[k] for name, values in by_label.items()},
        )
    if np.isnan(found).all():
        raise ValueError("Only one class is present, or none, in every label.")
    return found


def _one_each(value: Any, name: str, labels: int) -> list[Any]:
    if name == "costs":
        listed = lists_laws(value)
    else:
        listed = isinstance(value, list | tuple) or np.ndim(value) > 0
    if not listed:
        return [value] * labels
    if len(value) != labels:
        raise ValueError(f"{name} has {len(value)} entries, but there are {labels} labels.")
    return list(value)
