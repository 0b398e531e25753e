"""Copies, ids, time, weights and labels: each is acted on, or refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tests.tolerances import assert_close
from wauc_fast import (
    Costs,
    CostSpaceClassifier,
    CostThresholdClassifier,
    cost_scorer,
    realised_cost,
)
from wauc_fast.decision.splits import Layout
from wauc_fast.tabular.screening import screen

TEN = Costs.from_ratios(10)
SCORECARD = CostSpaceClassifier(TEN, model="linear", random_state=0)
WRAPPED = CostThresholdClassifier(LogisticRegression(), TEN)


def draw(rows, seed=0, base=-2.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, rng.random(rows) < expit(2 * X[:, 0] + base)


NEW_X, NEW_Y = draw(20_000, 1)


@pytest.mark.parametrize("cv", [5, KFold(5, shuffle=True, random_state=0)])
def test_copies_fool_neither_the_rule_nor_the_promise(cv):
    X, y = draw(500)
    rows = np.random.default_rng(0).integers(500, size=2500)
    model = CostThresholdClassifier(KNeighborsClassifier(3), 0.5, cv=cv, recall=0.8)
    model.fit(X[rows], y[rows])
    assert model.predict(NEW_X)[NEW_Y].mean() > 0.8
    assert model.predict_proba(NEW_X)[:, 1].max() < 0.85


@pytest.mark.parametrize("model", [SCORECARD, WRAPPED])
def test_a_table_of_few_categories_trains_and_gets_its_promise(model):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 2))
    y = rng.random(2000) < expit(5 * X[:, 0] - 4)
    fitted = clone(model).set_params(recall=0.8).fit(X, y)
    assert (fitted.predict(X, 0.5) == X[:, 0]).all()


@pytest.mark.parametrize("how", ["own", "wrapped", "splitter"])
def test_a_promise_in_time_is_made_on_later_rows(how):
    """Each campaign lasts a day, so knowing the risky ones is of no use later."""
    rng = np.random.default_rng(0)
    day = np.arange(60).repeat(120)
    X = np.column_stack([rng.normal(size=len(day)), np.eye(60)[day, :40]])
    y = rng.random(len(day)) < expit(X[:, 0] - 4 + 4 * (day % 5 == 0))
    model = clone(SCORECARD if how == "own" else WRAPPED).set_params(recall=0.8, confidence=0.999)
    if how == "splitter":
        model.set_params(cv=TimeSeriesSplit(3)).fit(X[day < 40], y[day < 40])
    else:
        model.fit(X[day < 40], y[day < 40], time=day[day < 40])
    assert model.predict(X[y & (day >= 40)], 0.5).mean() > 0.8


def test_a_precision_counts_the_weights_of_sampled_negatives():
    X, y = draw(60_000, 2)
    kept = y | (np.arange(len(y)) % 5 == 0)
    model = clone(WRAPPED).set_params(precision=0.6, confidence=0.999)
    model.fit(X[kept], y[kept], np.where(y[kept], 1, 5.0))
    assert 0.6 < NEW_Y[model.predict(NEW_X)].mean() < 0.7


def test_a_recall_counts_the_weights_or_says_that_they_are_too_uneven():
    X, y = draw(12_000, 2)
    model = clone(WRAPPED).set_params(recall=0.8, confidence=0.999)
    model.fit(X, y, np.where(X[:, 0] < 0.5, 5, 1))
    weights = np.where(NEW_X[NEW_Y, 0] < 0.5, 5, 1)
    assert np.average(model.predict(NEW_X[NEW_Y], 0.1), weights=weights) > 0.8
    with pytest.raises(ValueError, match="so uneven"):
        model.fit(X, y, np.where(np.arange(len(y)) % 500, 1, 1000))


def test_a_prefit_model_may_be_trained_again_but_not_be_reversed():
    X, y = draw(1000)
    own = LogisticRegression().fit(NEW_X, NEW_Y)
    model = CostThresholdClassifier(own, TEN, cv="prefit", recall=0.9).fit(X, y)
    before = model.predict(NEW_X)
    own.fit(X, ~y)
    assert (model.predict(NEW_X) == before).all()
    with pytest.raises(ValueError, match="ranks the positives lowest"):
        model.fit(X, y)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # LogisticRegressionCV's defaults will change
@pytest.mark.parametrize("kind", ["search", "in a pipeline", "its own"])
def test_the_folds_of_a_search_share_one_scale(kind):
    """Every C ranks about equally well, so each fold would choose its own."""
    X, y = draw(1500)
    tried = [1e-5, 1e-3, 1e-1, 10]
    search = GridSearchCV(LogisticRegression(), {"C": tried}, scoring="roc_auc", cv=3)
    estimator = {
        "search": search,
        "in a pipeline": make_pipeline(StandardScaler(), search),
        "its own": LogisticRegressionCV(Cs=tried, scoring="roc_auc", cv=3),
    }[kind]
    searched, plain = (
        realised_cost(NEW_Y, each.fit(X, y).predict(NEW_X), 10, 1)
        for each in (CostThresholdClassifier(estimator, TEN), clone(WRAPPED))
    )
    assert searched < 1.05 * plain


def test_score_is_the_share_saved_so_a_plain_search_chooses_by_cost():
    X, y = draw(2000, base=-4.5)
    model = CostThresholdClassifier(DecisionTreeClassifier(random_state=0), TEN, cv=2)
    search = GridSearchCV(model, {"estimator__min_samples_leaf": [5000, 50]}, cv=2).fit(X, y)
    assert search.best_params_ == {"estimator__min_samples_leaf": 50}
    cost = realised_cost(y, search.predict(X), 10, 1)
    assert_close(search.score(X, y), 1 - cost / (10 * y.mean()))
    assert_close(cost_scorer(TEN)(search, X, y), -cost)


def test_the_scorer_does_not_flatter_a_model_that_knows_nothing():
    model = LogisticRegression().fit(NEW_X, NEW_Y)
    y = np.arange(44) < 4  # so that flagging everybody and nobody cost the same
    said = [-cost_scorer(TEN)(model, draw(44, seed)[0], y) for seed in range(25)]
    assert np.mean(said) > 0.9 * 40 / 44  # the best cut-offs on these rows give about 0.7


@pytest.mark.parametrize("positives", [30, 100, 150])
@pytest.mark.parametrize("labels", [("ok", "fraud"), ("ham", "spam"), (2, 1), (1, 2)])
def test_a_doubtful_positive_class_is_refused(labels, positives):
    X = draw(300)[0]
    y = np.arange(300) < positives
    with pytest.raises(ValueError, match="pos_label"):
        clone(WRAPPED).fit(X, np.array(labels)[y.astype(int)])
    assert clone(WRAPPED).fit(X, np.where(y, "Yes", "No")).labels_[1] == "Yes"


def test_costs_that_were_meant_otherwise_are_refused():
    X, y = draw(100)
    for costs, message in (1, "everybody"), (Costs.from_amounts(1 + y, 1), "cost_fn and cost_fp"):
        with pytest.raises(ValueError, match=message):
            clone(WRAPPED).set_params(costs=costs).fit(X, y)
    with pytest.raises(ValueError, match="MulticlassRule"):
        clone(WRAPPED).fit(X, np.arange(100) % 3)


def test_labels_in_another_order_than_their_rows_are_named():
    X, y = draw(100)
    with pytest.warns(UserWarning, match="X and y have the same index labels"):
        clone(WRAPPED).fit(pd.DataFrame(X), pd.Series(y).sort_values())


def test_a_column_that_is_newly_blank_is_named():
    X, y = draw(300)
    model = clone(SCORECARD).fit(X, y)
    X[30:, 0] = np.nan
    with pytest.warns(UserWarning, match="blank in 270 of 300 rows"):
        model.predict(X)


def test_an_id_is_not_learnt_from():
    X, y = draw(600)
    order = np.argsort(y)
    table = pd.DataFrame({"x": X[order, 0], "loan": 1000 + 7 * np.arange(600)})
    with pytest.warns(UserWarning, match="'loan' is an id"):
        model = clone(SCORECARD).fit(table, y[order])
    assert model.terms_ == ["x"]
    assert (model.predict(table) == model.predict(table.assign(loan=0))).all()


def test_which_columns_name_groups():
    rng = np.random.default_rng(0)
    customer = np.arange(150).repeat(8)
    y = (rng.random(150) < 0.4)[customer]
    harmless = pd.DataFrame(
        {
            "x": rng.normal(size=1200),
            "age": np.round(30 + 15 * y + 3 * rng.normal(size=1200)),  # a real, strong measure
            "shop_id": rng.integers(60, size=1200),
            "debt": np.where(y, rng.random(1200), 0),
        }
    )
    plain = screen(harmless, Layout(y))
    assert plain.layout.unit is None and not plain.warnings(harmless, "", "")
    street = [f"s{k}" for k in customer]
    for values, ids in (street, [4]), (rng.random(150)[customer], []):
        found = screen(harmless.assign(home=values), Layout(y))
        assert (found.grouping, found.ids) == (["home"], ids)
        assert (found.layout.unit == customer).all() and found.layout.grouped
    assert not screen(harmless.assign(home=street), Layout(y), trusted=["home"]).grouping
    copied = screen(harmless.iloc[np.arange(3600) % 1200], Layout(np.tile(y, 3)))
    assert copied.copies == 2400 and not copied.grouping


@pytest.mark.parametrize(
    ("name", "values", "groups"),
    [
        ("customer_id", np.where(np.arange(600) < 120, 0, np.arange(600) // 6), 120 + 80),
        ("patient_id", np.arange(600) // 50, 12),
        ("E-mail", [f"{k // 12}@example.org" for k in range(600)], 50),
        ("cust_name", [f"name {k // 12}" for k in range(600)], 50),
        ("subject", [f"course {k % 12}" for k in range(600)], 600),
    ],
    ids=["with guests", "a few", "addresses", "names", "a real category"],
)
def test_people_are_found_by_their_columns_name(name, values, groups):
    X, y = draw(600)
    found = screen(pd.DataFrame({"x": X[:, 0], name: values}), Layout(y))
    assert len(set(found.layout.units)) == groups
    assert found.ids == ([1] if groups < 600 else [])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_reference_in_text_does_not_hide_copies(dtype):
    X, y = draw(300)
    source = np.arange(900) % 300
    references = pd.Series([f"L-{k}" for k in range(900)], dtype=dtype)
    found = screen(pd.DataFrame(X[source]).assign(reference=references), Layout(y[source]))
    assert found.copies == 600 and not found.grouping


@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
def test_a_wrapped_search_gets_the_groups_if_its_splitter_needs_them(cv):
    X, y = draw(200)
    groups = np.arange(200) // 4
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=cv, scoring="roc_auc")
    model = CostThresholdClassifier(search, TEN).fit(X, y, groups=groups)
    alone = search.fit(X, y, groups=None if cv == 2 else groups)
    assert model.estimator_.best_score_ == alone.best_score_
