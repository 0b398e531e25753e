"""From torch batches to a metric for each label."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows
from wauc_fast.common.devices import with_float64
from wauc_fast.metrics.labelled import lacking_a_class

#: Called with a label's number, its classes, its scores and its weights (None if all are 1).
LabelMetric = Callable[[int, Tensor, Tensor, Tensor | None], Any]


def as_table(rows: Rows) -> Tensor:
    """(rows, labels, 3): the score, the weight as a negative, and the weight as a positive."""
    return torch.stack([rows.logits, *rows.class_weights()], 2)


def for_each_label(table: Tensor, metric: LabelMetric) -> Tensor:
    """(labels,). A label that lacks a class has no figure, and gets NaN."""
    table = table.to(with_float64(table.device))
    if not (table[..., 1:] >= 0).all() or not table[..., 1:].isfinite().all():
        raise ValueError("Weights must be finite and not negative, and soft targets in [0, 1].")
    found = table.new_full((table.shape[1],), torch.nan, dtype=torch.float64)
    for label, (scores, *by_class) in enumerate(table.permute(1, 2, 0)):
        kept = [each > 0 for each in by_class]
        if not all(each.any() for each in kept):
            continue
        weight = torch.cat([each[own] for each, own in zip(by_class, kept, strict=True)])
        positive = torch.arange(len(weight), device=table.device) >= kept[0].sum()
        ordered = torch.cat([scores[own] for own in kept])
        found[label] = metric(label, positive, ordered, None if (weight == 1).all() else weight)
    return found


def mean_of_known(values: Tensor) -> Tensor:
    """Over the labels that have a figure, with a warning if some have none."""
    warn_of_unknown(values)
    return values.nanmean()


def warn_of_unknown(values: Tensor) -> None:
    unknown = values.isnan().nonzero().flatten().tolist()
    if not unknown:
        return
    if len(values) == 1:
        message = "Only one class is present, or none, so the cost is NaN."
    else:
        message = f"{lacking_a_class(unknown)} The mean leaves it out."
    warnings.warn(message, UserWarning, stacklevel=3)
