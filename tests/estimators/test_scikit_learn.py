"""Both classifiers and the scorer, as parts of scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.tables import COSTS
from wauc_fast import (
    CostSpaceClassifier,
    CostThresholdClassifier,
    compare,
    cost_scorer,
    expected_cost,
)

# scikit-learn declares these for its own TunedThresholdClassifierCV.
EXPECTED_FAILURES = {
    "check_classifiers_train": "the threshold is not a probability of 0.5",
    "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the folds",
    "check_sample_weight_equivalence_on_sparse_data": "repeating a row changes the folds",
}


def both(costs=COSTS):
    linear = CostSpaceClassifier(costs, model="linear", random_state=0)
    return [linear, CostThresholdClassifier(LogisticRegression(), costs)]


def numbers(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, (rng.random(rows) < expit(2 * X[:, 0] - 3)).astype(int)


def with_checks(estimators):
    return parametrize_with_checks(
        estimators, expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=False
    )


@with_checks(both(0.6))
@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@with_checks([CostSpaceClassifier(0.6, random_state=0)])
@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks_on_the_blend(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", both(stats.make_distribution(stats.beta)(a=9, b=1)))
def test_a_law_that_does_not_pickle_survives_clone_and_pickle(model):
    X, y = numbers()
    model = clone(model).fit(X, y)
    assert model.default_cost_ == pytest.approx(0.9)
    assert (pickle.loads(pickle.dumps(model)).predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("model", both())
def test_a_pipeline_routes_weights_costs_and_priors(model):
    X, y = numbers()
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            clone(model)
            .set_fit_request(sample_weight=True)
            .set_predict_request(cost=True, prior=True)
        )
        if hasattr(model, "estimator"):
            model.estimator.set_fit_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        pipeline.fit(X, y, sample_weight=1 + y)
        assert model.rule_.prior_ == pytest.approx(np.average(y, weights=1 + y))
        assert (pipeline.predict(X, cost=np.arange(600) % 2) == np.arange(600) % 2).all()
        assert pipeline.predict(X, prior=0.01).sum() < pipeline.predict(X).sum()
    assert not pipeline.predict(X, cost=0).any()  # without routing it is passed straight on


def test_a_search_finds_the_model_that_costs_less():
    X, y = numbers()
    grid = {"C": [1e-6, 1.0]}  # the first has no weights left
    search = GridSearchCV(
        LogisticRegression(solver="liblinear", l1_ratio=1), grid, scoring=cost_scorer(COSTS)
    )
    assert search.fit(X, np.where(y, "yes", "no")).best_params_ == {"C": 1.0}
    expected = -compare(y, {"m": search.decision_function(X)}, COSTS).models["m"].cost
    assert search.score(X, np.where(y, "yes", "no")) == pytest.approx(expected)


def test_the_scorer_follows_pos_label_and_refuses_bad_costs():
    X, y = numbers()
    named, plain = (LogisticRegression().fit(X, each) for each in (1 - y, y))
    assert cost_scorer(COSTS, pos_label=0)(named, X, 1 - y) == pytest.approx(
        cost_scorer(COSTS)(plain, X, y)
    )
    with pytest.raises(ValueError, match="from_ratios"):
        cost_scorer(12.5)


def test_lightgbm_decides_better_by_out_of_fold_scores_than_at_face_value(table, unseen):
    lightgbm = pytest.importorskip("lightgbm")
    train, test = (each.X.astype({"region": "category"}) for each in (table, unseen))
    model = CostThresholdClassifier(lightgbm.LGBMClassifier(verbose=-1, n_jobs=1), COSTS).fit(
        train, table.y
    )
    face_value = expected_cost(
        unseen.y, model.estimator_.predict_proba(test)[:, 1], COSTS, thresholds=1 - COSTS.values
    )
    on_its_own_rows = CostThresholdClassifier(model.estimator_, COSTS, cv="prefit").fit(
        train, table.y
    )
    ours, leaky = (unseen._replace(X=test).cost_of(each) for each in (model, on_its_own_rows))
    assert ours < face_value < leaky


def test_chances_of_exactly_zero_and_one_give_finite_margins():
    X, y = numbers()
    model = CostThresholdClassifier(RandomForestClassifier(10, random_state=0), COSTS).fit(X, y)
    assert {0, 1} < set(model.estimator_.predict_proba(X)[:, 1])
    assert np.isfinite(model.decision_function(X)).all() and model.predict(X)[y == 1].mean() > 0.9


def test_thresholds_from_a_hold_out_belong_to_the_model_that_is_kept():
    (X, y) = numbers()
    split = ShuffleSplit(1, test_size=0.4, random_state=0)
    train, test = next(split.split(X))
    own = LogisticRegression().fit(X[train], y[train])
    prefit = CostThresholdClassifier(own, COSTS, cv="prefit").fit(X[test], y[test])
    held = CostThresholdClassifier(LogisticRegression(), COSTS, cv=split).fit(X, y)
    np.testing.assert_allclose(held.decision_function(X), prefit.decision_function(X))


def test_groups_reach_the_splitter():
    X, y = numbers()
    model = CostThresholdClassifier(LogisticRegression(), COSTS, cv=GroupKFold(3))
    assert model.fit(X, y, groups=np.arange(600) % 7).predict(X).any()
    with pytest.raises(ValueError, match="groups"):
        model.fit(X, y)


def test_the_scorer_in_a_dict_of_scorers_with_weights():
    X = np.random.default_rng(0).normal(size=(90, 2))
    y = X.sum(1) + np.sin(np.arange(90)) > 0.5
    scoring = {"cost": cost_scorer(0.8), "auc": "roc_auc"}

    def score(weights):
        search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit="cost", cv=2)
        return search.fit(X, y, sample_weight=weights).best_score_

    assert score(np.where(y, 5.0, 1)) != score(np.ones(90))
