import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import wauc_ref
from tests.samples import linear_task
from tests.tolerances import assert_close
from wauc_fast import PartialAUCSVM
from wauc_fast.svm import oracle

X, Y = linear_task(300, features=6)


@pytest.mark.filterwarnings("ignore:y has the labels")
@parametrize_with_checks([PartialAUCSVM(), PartialAUCSVM(ball="l1", tol=0.01)])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.coo_matrix, np.asfortranarray, np.float32]
)
def test_every_form_of_x(form, monkeypatch):
    monkeypatch.setattr(oracle, "BLOCK", 100)
    dense, other = (PartialAUCSVM(tol=1e-9).fit(f(X.round()), Y) for f in (np.array, form))
    assert_close(other.objective_, dense.objective_, 2e-9)
    assert_close(
        other.decision_function(form(X.round())), X.round() @ other.coef_[0] + other.intercept_
    )


def test_predictions_stay_within_the_range():
    model = PartialAUCSVM((0, 0.2)).fit(X, np.where(Y, "yes", "no"))
    assert 0.15 < (model.predict(X)[Y == 0] == "yes").mean() <= 0.2


@pytest.mark.parametrize("ball", ["l1", "elastic_net", "group"])
def test_useless_features_get_exact_zeros(ball):
    wide = np.hstack([X[:, :2] + Y[:, None], np.random.default_rng(5).normal(size=(300, 10))])
    groups = np.arange(12).reshape(6, 2).tolist() if ball == "group" else None
    coef = PartialAUCSVM((0, 0.5), ball=ball, radius=0.2, groups=groups).fit(wide, Y).coef_[0]
    assert coef[:2].all() and not coef[2:].any()


def test_a_tiny_c_still_finds_the_direction():
    small, tiny = (PartialAUCSVM(C=C, widen=False).fit(X, Y).coef_[0] / C for C in (1e-3, 1e-7))
    assert small @ tiny > 0.95 * np.linalg.norm(small) * np.linalg.norm(tiny)


def test_features_of_very_different_sizes():
    scaled = X[:80] * [1e4, 1, 1, 1e-2, 1e2, 1]
    exact = wauc_ref.svm_pauc(scaled, Y[:80], (0, 0.3), 10)
    assert_close(
        PartialAUCSVM((0, 0.3), 10, widen=False).fit(scaled, Y[:80]).objective_,
        exact.objective,
        1e-4,
    )


@pytest.mark.parametrize("ball", [None, "l2"])
def test_warnings(ball):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        PartialAUCSVM((0, 1), 100, ball=ball, max_iter=2).fit(X, Y)
    with pytest.warns(UserWarning, match="w = 0 is the optimum"):
        assert not PartialAUCSVM(ball=ball, widen=False).fit(X - 0.8 * Y[:, None], Y).coef_.any()


@pytest.mark.parametrize(
    "fit",
    [lambda y, **k: PartialAUCSVM(**k).fit(X, y), lambda y, **k: wauc_ref.svm_pauc(X, y, **k)],
)
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y, {"fpr_range": (0.1, 0.1)}, "fpr_range"),
        (Y, {"fpr_range": (0.3, 0.1)}, "fpr_range"),
        (Y, {"C": 0}, "C must be positive"),
        (Y, {"ball": "group", "groups": [[0, 1], [1, 2]]}, "overlap"),
        (Y, {"ball": "group", "groups": [[0, 9]]}, "column"),
        (0 * Y, {}, "one class"),
    ],
)
def test_bad_input(fit, y, options, message):
    with pytest.raises(ValueError, match=message):
        fit(y, **{"fpr_range": (0, 0.1)} | options)
