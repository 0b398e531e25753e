"""Labels as scikit-learn expects an estimator to read them."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

#: Pairs of labels whose second is plainly the positive one.
PLAIN_NUMBERS = [0, 1], [-1, 1]
PLAIN_WORDS = ["0", "1"], ["no", "yes"], ["false", "true"]
#: Other numbers, such as 1 and 2, are refused if the higher one has more than this share.
MAJORITY = 0.8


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
        _check_guess(classes.tolist(), float(positive.mean()))
    return classes, positive


def _check_guess(classes: list[Any], share: float) -> None:
    """`share` of the rows have the class that sorts last, which is taken as the positive one.

    scikit-learn requires a classifier to fit any two numbers, and two words that are equally
    common, with no `pos_label`. Those get a warning, and other doubtful labels are refused.
    """
    worded = isinstance(classes[0], str)
    if [each.lower() for each in classes] in PLAIN_WORDS if worded else classes in PLAIN_NUMBERS:
        return
    doubt = f"y has the labels {classes}. Name the one whose miss costs cost_fn with pos_label."
    if share != 0.5 if worded else share > MAJORITY:
        raise ValueError(doubt)
    warnings.warn(f"{doubt} Until then it is {classes[1]!r}, which sorts last.", stacklevel=4)
