"""Labels as scikit-learn expects an estimator to read them."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d


def as_labels(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "isna") and not y.isna().to_numpy().any():
        y = y.to_numpy()  # or nullable integers and bools would come back as floats
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def binary_classes(y: Any, pos_label: object = None) -> tuple[np.ndarray, np.ndarray]:
    """The two classes in order, and which rows are positive: by default, those of the second."""
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}. Two are needed.")
    if len(classes) > 2:
        raise ValueError(f"Only binary classification is supported. y has {len(classes)} classes.")
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels {classes.tolist()}.")
    positive = y == (classes[1] if pos_label is None else pos_label)
    if pos_label is None:
        warn_if_majority(classes, positive)
    return classes, positive


def warn_if_majority(classes: np.ndarray, positive: np.ndarray) -> None:
    """For a positive class that was guessed."""
    if len(classes) == 2 and classes.tolist() not in ([0, 1], [-1, 1]) and positive.mean() > 0.5:
        negative, guessed = classes.tolist()
        warnings.warn(
            f"{guessed!r} is taken as the positive class because it sorts last, but it is the "
            f"majority. If a missed {negative!r} is what costs, pass pos_label={negative!r}.",
            UserWarning,
            stacklevel=4,
        )
