"""Labels as scikit-learn expects an estimator to read them."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

#: Pairs of labels whose second is plainly the positive one.
PLAIN_NUMBERS = [0, 1], [-1, 1]
PLAIN_WORDS = ["0", "1"], ["no", "yes"], ["false", "true"]
#: `check_estimator` fits tables of up to this many rows on other numbers, and on these words.
TOY_ROWS = 30
TOY_WORDS = ["one", "two"]


def as_labels(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "isna") and not y.isna().to_numpy().any():
        y = y.to_numpy()  # or nullable integers and bools would come back as floats
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def binary_classes(y: np.ndarray, pos_label: object = None) -> tuple[np.ndarray, np.ndarray]:
    """The two classes in order, and which rows are positive."""
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}. Two are needed.")
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes. For those, "
            "fit a MulticlassRule on any model's logits."
        )
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels {classes.tolist()}.")
    positive = y == (classes[1] if pos_label is None else pos_label)
    if pos_label is None:
        _check_guess(classes.tolist(), len(y))
    return classes, positive


def _check_guess(classes: list[Any], rows: int) -> None:
    """Refuse labels that do not say which is positive, as the metrics do.

    Only the toy tables that scikit-learn requires every classifier to fit get a warning instead.
    """
    worded = isinstance(classes[0], str)
    if [each.lower() for each in classes] in PLAIN_WORDS if worded else classes in PLAIN_NUMBERS:
        return
    doubt = (
        f"y has the labels {classes}, which do not say which is positive. Pass y == that label, or "
        "name it as pos_label if the model has that setting."
    )
    if rows > TOY_ROWS or (worded and classes != TOY_WORDS):
        raise ValueError(doubt)
    warnings.warn(f"{doubt} Until then it is {classes[1]!r}, which sorts last.", stacklevel=4)
