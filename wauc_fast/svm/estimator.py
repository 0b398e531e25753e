"""The scikit-learn face of the SVM."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from wauc_fast.common.arguments import as_choice, as_count, as_fpr_range, as_positive_number
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike
from wauc_fast.estimators.labels import binary_classes
from wauc_fast.svm.balls import make_ball
from wauc_fast.svm.cutting_plane import Solution, cutting_plane
from wauc_fast.svm.oracle import Oracle
from wauc_fast.svm.subgradient import projected_subgradient
from wauc_fast.svm.widening import DOUBTFUL, Fit, Span, best_ranking, wider_ranges

FORMATS = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


class PartialAUCSVM(ClassifierMixin, BaseEstimator):
    """A linear scorer that maximises the area under the ROC curve within `fpr_range`.

    It minimises |w|^2 / 2 + C S(w) by cutting planes, where S is a convex upper bound on one minus
    the normalised area. X is never rescaled, so standardise it.
    Labels are 0/1, -1/+1, bool or yes/no; for others, pass `y == label`.

    Args:
        fpr_range: The false-positive rates (alpha, beta) between which the area counts.
        C: The weight of S, which is a mean over pairs and so does not grow with the rows.
        widen: On noisy data the optimum is often w = 0, which ranks nothing. If it is that or
            nearly so, solve also on [0, 2 beta], [0, 4 beta] and so on, and keep the fit with the
            best training area within `fpr_range`. False gives the exact programme's answer.
        bound: "tight" is the paper's S, and "struct" the earlier one, over all the negatives.
        ball: Ignore C, and minimise S inside this ball, by projected subgradient steps.
        radius: The size of the ball.
        l1_ratio: The share of L1 in the "elastic_net" ball.
        groups: For the "group" ball, the columns of each group.
        tol: The solver stops at this duality gap, as a share of the objective.
        max_iter: It gives up on a range after this many iterations.

    Attributes:
        coef_: The (1, features) weights.
        intercept_: It only serves `predict`, which flags the training positives that can be caught
            within `fpr_range`.
        fitted_range_: The range whose programme `coef_` solves: `fpr_range`, unless it was widened.
        objective_: That programme's value at `coef_`.
        duality_gap_: Its optimum is at most this far below `objective_`.
        n_iter_: The iterations, over all the ranges that were tried.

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
        widen: bool = True,
        bound: Literal["tight", "struct"] = "tight",
        ball: Literal["l2", "l1", "elastic_net", "group"] | None = None,
        radius: float = 1.0,
        l1_ratio: float = 0.5,
        groups: Sequence[Sequence[int]] | None = None,
        tol: float = 1e-4,
        max_iter: int = 10_000,
    ) -> None:
        self.fpr_range = fpr_range
        self.C = C
        self.widen = widen
        self.bound = bound
        self.ball = ball
        self.radius = radius
        self.l1_ratio = l1_ratio
        self.groups = groups
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Train.

        Args:
            X: The (rows, features) table, dense or sparse.
            y: The (rows,) labels, of two classes.
        """
        span = as_fpr_range(self.fpr_range)
        bound = as_choice(self.bound, "bound", ("tight", "struct"))
        if not isinstance(self.widen, bool | np.bool_):
            raise TypeError(f"widen must be True or False, but is {self.widen!r}.")
        X, labels = validate_data(self, X, y, **FORMATS)
        classes, positive = binary_classes(labels)
        solver, at_zero = self._solver()

        def solve(fpr_range: Span) -> Fit:
            solution = solver(Oracle(X, positive, fpr_range, bound))
            return Fit(fpr_range, solution, gain=1 - solution.objective / at_zero)

        asked = Oracle(X, positive, span, bound)
        fits = [solve(span)]
        if self.widen and fits[0].gain < DOUBTFUL:
            fits += map(solve, wider_ranges(span))
        kept = best_ranking(fits, asked) if self.widen else fits[0]

        self.classes_ = classes
        self.coef_ = kept.solution.coef[None]
        self.intercept_ = np.array([-_threshold(asked, kept.solution.coef)])
        self.fitted_range_ = kept.fpr_range
        self.objective_ = kept.solution.objective
        self.duality_gap_ = kept.solution.objective - kept.solution.lower_bound
        self.n_iter_ = sum(fit.solution.iterations for fit in fits)
        if not kept.solution.converged:
            warnings.warn(
                f"Stopped after {self.max_iter} iterations with a relative gap of "
                f"{self.duality_gap_ / self.objective_:.2g}, above tol={self.tol:g}. Standardise "
                "the features, lower C or radius, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        elif not kept.ranks:
            warnings.warn(
                "w = 0 is the optimum, so every score is equal: no direction lifts the positives' "
                "mean above the highest negatives. Pass widen=True; changing C will not help.",
                stacklevel=2,
            )
        return self

    def _solver(self) -> tuple[Callable[[Oracle], Solution], float]:
        """The solver for these settings, and its objective at w = 0, where S is 1."""
        tol = as_positive_number(self.tol, "tol")
        max_iter = as_count(self.max_iter, "max_iter")
        if self.groups is not None and self.ball != "group":
            raise ValueError(f"groups needs ball='group', but ball is {self.ball!r}.")
        if self.ball is None:
            C = as_positive_number(self.C, "C")
            return partial(cutting_plane, C=C, tol=tol, max_iter=max_iter), C
        ball = make_ball(self.ball, self.radius, self.l1_ratio, self.groups, self.n_features_in_)
        return partial(projected_subgradient, ball=ball, tol=tol, max_iter=max_iter), 1.0

    def decision_function(self, X: TableLike) -> Floats:
        """The (rows,) scores, `X @ coef_ + intercept_`.

        Args:
            X: The (rows, features) table.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **FORMATS)
        return np.asarray(X @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: TableLike) -> np.ndarray:
        """`classes_[1]` where `decision_function` is above zero.

        Args:
            X: The (rows, features) table.
        """
        flagged = self.decision_function(X) > 0
        return self.classes_[flagged.astype(int)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "widen" not in state:  # pickled by a release that always solved the exact programme
            state = state | {"widen": False}
            if "coef_" in state:
                state["fitted_range_"] = as_fpr_range(state["fpr_range"])
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def _threshold(oracle: Oracle, coef: Floats) -> float:
    """Just under the lowest positive that can be caught without leaving the range."""
    scores = oracle.scores(coef)
    s = scores[oracle.positives]
    t = np.sort(scores[oracle.negatives])
    limit = t[-1 - min(int(oracle.high), len(t) - 1)]
    if s.max() <= limit:
        return float(t[-1])
    lowest = s[s > limit].min()
    return float(lowest + scores[scores < lowest].max()) / 2
