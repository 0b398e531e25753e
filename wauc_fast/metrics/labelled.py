"""A metric for each of several labels, from arrays that hold them all."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wauc_fast.common.arguments import as_positive
from wauc_fast.common.arrays import Array, on_host, returned
from wauc_fast.common.shapes import Column, known_columns, naming_label


class Labelled:
    """The caller's arrays as a column for each label, on the host."""

    def __init__(
        self, y_true: Any, y_score: Any, sample_weight: Any, pos_label: object, label_dim: int
    ) -> None:
        self.columns = known_columns(
            y_true, y_score, sample_weight, label_dim, pos_label, "y_score"
        )
        self.given = y_score, y_true
        self.weighted = sample_weight is not None
        self.pos_label = pos_label

    def __len__(self) -> int:
        return len(self.columns)

    def thresholds_of_each(self, thresholds: Any) -> list[Any]:
        """From one number for all, or an entry for each label, as `DecisionRule` gives them."""
        thresholds = on_host(thresholds)
        if not isinstance(thresholds, list | tuple) and np.ndim(thresholds) == 0:
            return [thresholds] * len(self)
        if len(thresholds) != len(self):
            raise ValueError(
                f"thresholds is for {len(thresholds)} labels, but there are {len(self)}. Give one "
                "number, or a number or a row for each label."
            )
        return list(thresholds)

    def each(self, metric: Callable[..., Any], **by_label: Sequence[Any]) -> Array:
        """(labels,). Each of `by_label` is an argument of `metric`, with a value for each label."""
        found = np.full(len(self), np.nan)
        for label in judged_labels(self.columns, self.pos_label, "Its figure is NaN."):
            column = self.columns[label]
            with naming_label(label):
                found[label] = metric(
                    column.y_true,
                    column.y_score,
                    sample_weight=column.weights if self.weighted else None,
                    pos_label=self.pos_label,
                    **{name: values[label] for name, values in by_label.items()},
                )
        return returned(found, *self.given)


def judged_labels(columns: list[Column], pos_label: object, consequence: str) -> list[int]:
    """The labels that have both classes. It warns of any others, and refuses if all are such."""
    judged = []
    lacking = []
    for label, column in enumerate(columns):
        if column.has_both_classes():
            judged.append(label)
            continue
        lacking.append(label)
        if len(column.y_true):
            with naming_label(label):
                as_positive(column.y_true, pos_label)  # the one value must still be a class
    if not judged:
        raise ValueError("Only one class is present, or none, in every label.")
    if lacking:
        warnings.warn(f"{lacking_a_class(lacking)} {consequence}", UserWarning, stacklevel=4)
    return judged


def lacking_a_class(labels: list[int]) -> str:
    return f"Only one class is present, or none, in label {first_few(labels)}."


def first_few(labels: list[int]) -> str:
    listed = ", ".join(map(str, labels[:10]))
    return f"{listed}, ..." if len(labels) > 10 else listed
