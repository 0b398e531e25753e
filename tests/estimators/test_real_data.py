"""The classifiers with groups, prices, reasons, and other people's models and containers."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from tests.samples import linear_task
from tests.tables import COSTS, loans
from tests.tolerances import SINGLE, assert_close
from wauc_fast import (
    CostSpaceClassifier,
    CostThresholdClassifier,
    cost_scorer,
    expected_cost,
    realised_cost,
)
from wauc_fast.tabular.members import scorecard_training as linear

X, Y = linear_task(200)


def scorecard(costs=COSTS, **options):
    return CostSpaceClassifier(costs, model="linear", random_state=0, **options)


def two_kinds_of_loan(rows, seed):
    """Small loans default by the first column, and large ones by the second."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    large = rng.random(rows) < 0.1
    y = rng.random(rows) < expit(3 * np.where(large, x[:, 1], x[:, 0]) - 3)
    size = np.where(large, 20, 0.2)
    return np.column_stack([x, large]), y, 5 * size, size


@pytest.mark.slow
def test_a_scorecard_spends_its_capacity_where_the_money_is():
    x, y, fn, fp = two_kinds_of_loan(6000, 0)
    x_test, y_test, *prices = two_kinds_of_loan(50_000, 1)
    model = scorecard(None).fit(x, y, cost_fn=fn, cost_fp=fp)
    peer = LogisticRegression().fit(x, y, sample_weight=(fn + fp) / (fn + fp).mean())
    ours = realised_cost(y_test, model.predict(x_test, cost=5 / 6), *prices)
    assert ours <= 1.03 * realised_cost(y_test, peer.predict_proba(x_test)[:, 1] > 1 / 6, *prices)
    assert model.stake_power_ > 0 and model.rule_.prior_ == pytest.approx(y.mean())


@pytest.mark.parametrize(
    "make", [lambda: CostThresholdClassifier(KNeighborsClassifier(3), COSTS), None]
)
def test_groups_stop_a_model_from_recognising_its_rows(make):
    rng = np.random.default_rng(0)
    group = np.random.default_rng(1).permutation(600) % 60
    x = rng.normal(size=(60, 80))[group]
    y = (np.arange(60) % 3 == 0)[group]
    x += 0.01 * rng.normal(size=x.shape)  # or they would be found as copies
    fooled, told = ((make or scorecard)().fit(x, y, groups=each) for each in (None, group))
    assert np.ptp(fooled.rule_.curve().log_odds[1:-1]) > 2 * np.ptp(
        told.rule_.curve().log_odds[1:-1]
    )
    with pytest.raises(ValueError, match="one group"):
        (make or scorecard)().fit(x, y, groups=0 * group)


@pytest.mark.parametrize("model", ["linear", "auto"])
def test_the_parts_add_up_to_the_logit(model):
    table, y, _ = loans(250, 0)
    table = table.assign(noise=np.random.default_rng(0).normal(size=250)).set_axis(
        np.arange(250) * 2
    )
    fitted = CostSpaceClassifier(COSTS, model=model, pos_label=0, random_state=0).fit(table, 1 - y)
    parts = fitted.explain(table)
    assert list(parts) == list(table) and parts.index.equals(table.index)
    assert_close(parts.sum(axis=1) + fitted.baseline_, fitted.logits(table))
    assert np.ptp(parts.sum(axis=1) + fitted.decision_function(table)) < 1e-9
    assert parts.noise.std() < parts.income.std()


def test_the_scorer_takes_the_models_own_positive_class():
    words = np.where(Y, "fraud", "ok")
    model = make_pipeline(CostThresholdClassifier(LogisticRegression(), COSTS, pos_label="fraud"))
    own = model.fit(X, words)[0]
    expected = expected_cost(Y, own.logits(X), COSTS, thresholds=own.rule_.threshold(COSTS))
    assert_close(-cost_scorer(COSTS)(model, X, words), expected)


def test_probabilities_that_round_to_one_lose_nothing():
    x, y = make_classification(
        40_000,
        60,
        n_informative=3,
        n_redundant=57,
        weights=[0.9],
        n_clusters_per_class=1,
        random_state=0,
    )
    x, x_test, y, y_test = x[:8000], x[8000:], y[:8000], y[8000:]
    model = CostThresholdClassifier(GaussianNB(), COSTS).fit(x, y)
    assert np.isin(model.estimator_.predict_proba(x), [0, 1]).mean() > 0.05
    odds = np.diff(cross_val_predict(GaussianNB(), x, y, method="predict_log_proba"))[:, 0]
    peer = IsotonicRegression(out_of_bounds="clip").fit(odds, y).predict(model.logits(x_test))
    ours = expected_cost(
        y_test, model.predict_proba(x_test)[:, 1], COSTS, thresholds=1 - COSTS.values
    )
    assert ours <= 1.02 * expected_cost(y_test, peer, COSTS, thresholds=1 - COSTS.values)


def test_repeated_splits_a_precomputed_kernel_and_a_weighted_search():
    repeated = RepeatedStratifiedKFold(n_splits=2, n_repeats=4, random_state=0)
    assert (
        CostThresholdClassifier(LogisticRegression(), COSTS, cv=repeated).fit(X, Y).rule_.rows_
        == 200
    )
    by_kernel = CostThresholdClassifier(SVC(kernel="precomputed"), COSTS).fit(X @ X.T, Y)
    plain = CostThresholdClassifier(SVC(kernel="linear"), COSTS).fit(X, Y)
    assert_close(by_kernel.predict_proba(X[:9] @ X.T), plain.predict_proba(X[:9]), SINGLE)
    weights = 1.0 + 3 * Y
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2)
    searched, direct = (
        CostThresholdClassifier(m, COSTS).fit(X, Y, weights) for m in (search, LogisticRegression())
    )
    assert_close(searched.predict_proba(X), direct.predict_proba(X))


def test_a_sparse_matrix_and_feature_selection_with_a_gap():
    assert_close(scorecard().fit(sparse.csr_array(X), Y).coef_, scorecard().fit(X, Y).coef_)
    gappy = np.column_stack([np.where(np.arange(200) % 9, 0.01 * X[::-1, 0], np.nan), X])
    options = {"threshold": -np.inf, "max_features": 3, "importance_getter": "feature_importances_"}
    assert_close(SelectFromModel(scorecard(), **options).fit_transform(gappy, Y), X)


def test_a_wide_table_needs_no_square_array(monkeypatch):
    monkeypatch.setattr(linear, "WIDE", 2)
    monkeypatch.setattr(linear, "cholesky", None)
    x, y = linear_task(4000, seed=3)
    assert expected_cost(y, scorecard().fit(X, Y).logits(x), COSTS) < 1.05 * expected_cost(
        y, x.sum(1), COSTS
    )


def test_a_splitter_that_cuts_through_groups_is_refused():
    x, y, *_ = two_kinds_of_loan(300, 0)
    model = CostThresholdClassifier(LogisticRegression(), COSTS, cv=[(np.r_[:200], np.r_[200:300])])
    with pytest.raises(ValueError, match="both sides"):
        model.fit(x, y, groups=np.arange(300) % 30)


def test_the_scorer_does_not_guess_the_positive_class():
    x, y, *_ = two_kinds_of_loan(300, 0)
    names = np.where(y, "fraud", "ok")
    with pytest.raises(ValueError, match="pos_label"):
        cost_scorer(COSTS)(LogisticRegression().fit(x, names), x, names)


def test_hidden_stakes_mislead_neither_the_probabilities_nor_the_prior(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    large = rng.random(4000) < 0.1
    y = rng.random(4000) < expit(2 * x[:, 0] - 3 + 2 * large)
    stake = np.where(large, 100, 1)
    model = CostThresholdClassifier(LogisticRegression())
    model.fit(x, y, cost_fn=5 * stake, cost_fp=stake)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)
    assert model.predict(x).mean() > 1.5 * (model.predict_proba(x)[:, 1] > 1 / 6).mean()
    with pytest.warns(UserWarning, match="each row's own prices"):
        CostThresholdClassifier(LogisticRegression()).fit(x, y, cost_fn=stake, cost_fp=1).predict(x)
    model.rule_.save(tmp_path / "rule")
    for rule in model.rule_, type(model.rule_).load(tmp_path / "rule"):
        assert rule.estimate_prior(model.logits(x)).prior == pytest.approx(y.mean(), rel=0.05)
