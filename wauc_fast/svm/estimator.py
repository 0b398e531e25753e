"""The scikit-learn face of the SVM."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from wauc_fast.common.arguments import as_choice, as_count, as_fpr_range, as_positive_number
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike
from wauc_fast.estimators.labels import binary_classes
from wauc_fast.svm.balls import make_ball
from wauc_fast.svm.cutting_plane import cutting_plane
from wauc_fast.svm.oracle import Oracle
from wauc_fast.svm.subgradient import projected_subgradient

FORMATS = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


class PartialAUCSVM(ClassifierMixin, BaseEstimator):
    """A linear scorer that maximises the area under the ROC curve within `fpr_range`.

    It minimises |w|^2 / 2 + C S(w) by cutting planes, where S is the "tight" or "struct" `bound`
    on one minus the normalised area. With `ball` ("l2", "l1", "elastic_net" or "group") it ignores
    C, and minimises S inside that ball by projected subgradient steps. X is never rescaled.

    Fitting sets `coef_`, `objective_`, `duality_gap_` (the optimum is at most this far below) and
    `n_iter_`. The positive class is `classes_[1]`. `intercept_` only serves `predict`, which flags
    the training positives that can be caught within the range.

    `radius` is the ball's, `l1_ratio` the elastic net's share of L1, and `groups` lists the columns
    of each group. `tol` and `max_iter` stop the solver.

    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 1
    >>> svm = PartialAUCSVM((0.0, 0.1), C=10.0).fit(X, y)
    >>> partial_auc(y, svm.decision_function(X), (0.0, 0.1)) > 0.9
    True
    """

    def __init__(
        self,
        fpr_range: tuple[float, float] = (0.0, 0.1),
        C: float = 1.0,
        *,
        bound: Literal["tight", "struct"] = "tight",
        ball: Literal["l2", "l1", "elastic_net", "group"] | None = None,
        radius: float = 1.0,
        l1_ratio: float = 0.5,
        groups: Sequence[Sequence[int]] | None = None,
        tol: float = 1e-4,
        max_iter: int = 10_000,
    ) -> None:
        self.fpr_range, self.C, self.bound = fpr_range, C, bound
        self.ball, self.radius, self.l1_ratio, self.groups = ball, radius, l1_ratio, groups
        self.tol, self.max_iter = tol, max_iter

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Train on the (rows, features) `X` and the (rows,) `y`."""
        span = as_fpr_range(self.fpr_range)
        bound = as_choice(self.bound, "bound", ("tight", "struct"))
        limits = as_positive_number(self.tol, "tol"), as_count(self.max_iter, "max_iter")
        if self.groups is not None and self.ball != "group":
            raise ValueError(f"groups needs ball='group', but ball is {self.ball!r}.")
        X, y = validate_data(self, X, y, **FORMATS)
        classes, positive = binary_classes(y)
        oracle = Oracle(X, positive, span, bound)
        if self.ball is None:
            found = cutting_plane(oracle, as_positive_number(self.C, "C"), *limits)
        else:
            ball = make_ball(
                self.ball, self.radius, self.l1_ratio, self.groups, self.n_features_in_
            )
            found = projected_subgradient(oracle, ball, *limits)
        self.classes_, self.coef_, self.n_iter_ = classes, found.coef[None], found.iterations
        self.objective_, self.duality_gap_ = found.objective, found.objective - found.lower_bound
        self.intercept_ = np.array([-_threshold(oracle, found.coef)])
        if not found.converged:
            warnings.warn(
                f"Stopped after {self.n_iter_} iterations with a relative gap of "
                f"{self.duality_gap_ / self.objective_:.2g}, above tol={self.tol:g}. Standardise "
                "the features, lower C or radius, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        elif not found.coef.any():
            warnings.warn(
                "w = 0 is the optimum, so every score is equal: no direction lifts the positives' "
                "mean above the highest negatives. Widen fpr_range or add features; changing C "
                "will not help.",
                stacklevel=2,
            )
        return self

    def decision_function(self, X: TableLike) -> Floats:
        """The (rows,) scores, `X @ coef_ + intercept_`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **FORMATS)
        return np.asarray(X @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: TableLike) -> np.ndarray:
        """`classes_[1]` where `decision_function` is above zero."""
        flagged = self.decision_function(X) > 0
        return self.classes_[flagged.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.input_tags.sparse = False, True
        return tags


def _threshold(oracle: Oracle, coef: Floats) -> float:
    """Just under the lowest positive that can be caught without leaving the range."""
    scores = oracle.scores(coef)
    s, t = scores[oracle.positives], np.sort(scores[oracle.negatives])
    limit = t[-1 - min(int(oracle.high), len(t) - 1)]
    if s.max() <= limit:
        return float(t[-1])
    lowest = s[s > limit].min()
    return float(lowest + scores[scores < lowest].max()) / 2
