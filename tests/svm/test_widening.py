"""The SVM ranks even where its programme's optimum is w = 0."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.linear_model import LogisticRegression

import wauc_ref
from tests.tolerances import SOLVER_VALUE, assert_close
from wauc_fast import PartialAUCSVM, partial_auc
from wauc_fast.svm.cutting_plane import Solution
from wauc_fast.svm.oracle import Oracle
from wauc_fast.svm.widening import Fit, best_ranking, wider_ranges

BALLS = [
    {},
    {"bound": "struct"},
    {"ball": "l2"},
    {"ball": "l1"},
    {"ball": "elastic_net"},
    {"ball": "group", "groups": [[0, 1], [2]]},
]


def rows(count, slope=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    return X, rng.random(count) < expit(slope * X[:, 0] - 2)


@pytest.mark.parametrize("span", [(0, 0.1), (0.02, 0.05)])
@pytest.mark.parametrize("options", BALLS, ids=str)
def test_it_ranks_noisy_rows_as_logistic_regression_does(span, options):
    X, y = rows(1000)
    X_test, y_test = rows(10_000, seed=1)
    with pytest.warns(UserWarning, match="w = 0 is the optimum.*widen=True"):
        exact = PartialAUCSVM(span, widen=False, tol=0.01, **options).fit(X, y)
    assert exact.fitted_range_ == span
    svm = PartialAUCSVM(span, tol=0.01, **options).fit(X, y)
    assert svm.fitted_range_ in wider_ranges(span)
    ours = partial_auc(y_test, svm.decision_function(X_test), span)
    plain = partial_auc(y_test, LogisticRegression().fit(X, y).decision_function(X_test), span)
    assert ours > 0.9 * plain
    assert 0 < svm.predict(X)[~y].mean() <= span[1]


def test_it_keeps_the_best_ranking_and_reports_that_programme():
    X, y = rows(120)
    svm = PartialAUCSVM(tol=1e-7).fit(X, y)
    assert_close(svm.objective_, wauc_ref.svm_pauc(X, y, svm.fitted_range_).objective, SOLVER_VALUE)
    with warnings.catch_warnings(action="ignore"):
        others = [PartialAUCSVM(r, widen=False, tol=1e-7).fit(X, y) for r in wider_ranges((0, 0.1))]
    areas = [partial_auc(y, each.decision_function(X), (0, 0.1)) for each in [svm, *others]]
    assert areas[0] == max(areas[1:]) > min(areas[1:])


@pytest.mark.parametrize("options", BALLS, ids=str)
def test_an_answer_that_is_not_nearly_zero_stays(options):
    X, y = rows(300, slope=8)
    widened, exact = (PartialAUCSVM(widen=w, tol=0.01, **options).fit(X, y) for w in (True, False))
    assert widened.fitted_range_ == (0, 0.1)
    assert np.array_equal(widened.coef_, exact.coef_) and widened.n_iter_ == exact.n_iter_


def test_an_answer_that_lifts_a_few_rows_and_ties_the_rest_gives_way():
    X, y = rows(2000)
    rare = y & (np.random.default_rng(2).random(2000) < 0.04)
    X = np.column_stack([X, rare / rare.std()])
    exact = PartialAUCSVM(widen=False).fit(X, y)
    assert 0.9 < exact.objective_ < 0.99 and np.abs(exact.coef_[0, :3]).max() < 1e-3
    assert PartialAUCSVM().fit(X, y).coef_[0, 0] > 0.05


def test_a_trace_of_rounding_in_a_weight_does_not_count_as_ranking():
    X, y = rows(2000)
    X[:, 2] = y & (np.arange(2000) < 100)

    def fit(span, coef, gain):
        return Fit(span, Solution(np.array(coef), 1 - gain, 1 - gain, 1, True), gain)

    # The first orders the rows as the second does, but no intercept could be added to its scores.
    fits = [fit((0, 0.1), [4e-17, 0, 1], 0.04), fit((0, 1), [0.1, 0, 1], 0.3)]
    assert best_ranking(fits, Oracle(X, y, (0, 0.1))).fpr_range == (0, 1)


@pytest.mark.parametrize("ball", [None, "l1"])
def test_rows_that_no_line_ranks_are_refused(ball):
    corners = np.array([[0.1, 0.1], [0.7, 0.7], [0.1, 0.7], [0.7, 0.1]]).repeat(7, axis=0)
    with pytest.raises(ValueError, match="same mean in every column"):
        PartialAUCSVM(ball=ball).fit(corners, np.arange(28) < 14)


def test_the_ranges_double_up_to_the_whole():
    assert wider_ranges((0.1, 0.2)) == [(0, 0.4), (0, 0.8), (0, 1)]
    assert wider_ranges((0.5, 1)) == [(0, 1)] and wider_ranges((0, 1)) == []


def test_a_pickle_of_an_earlier_release_keeps_the_exact_programme():
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        stored = pickle.loads((Path(__file__).parents[1] / "stored/svm_1.pickle").read_bytes())
    assert_close(stored["fitted"].decision_function(stored["X"]), stored["scores"])
    assert stored["fitted"].fitted_range_ == (0, 0.2)
    assert not clone(stored["fitted"]).widen and not stored["unfitted"].widen
    assert pickle.loads(pickle.dumps(PartialAUCSVM())).widen
