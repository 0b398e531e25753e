import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from tests.tables import COSTS, loans
from wauc_fast import (
    ConvexPenalized,
    Costs,
    CostSpaceClassifier,
    Sigmoid,
    Softplus,
    WAUCLoss,
    auc,
    compare,
    realised_cost,
)
from wauc_fast.tabular import task
from wauc_fast.tabular.members import forest_training as trees


def fitted(X, y, sample_weight=None, **options):
    options = {"model": "linear", "random_state": 0} | options
    return CostSpaceClassifier(COSTS, **options).fit(X, y, sample_weight)


@pytest.fixture(scope="module")
def auto(table):
    return fitted(table.X, table.y, model="auto")


def test_auto_comes_near_the_true_chances_where_a_line_cannot(table, unseen, auto):
    assert unseen.cost_of(auto) < 1.1 * unseen.least_cost()
    assert unseen.cost_of(fitted(table.X, table.y)) > 1.2 * unseen.least_cost()
    assert sum(auto.blend_.values()) == pytest.approx(1) and auto.blend_.get("linear", 0) < 0.25
    assert not hasattr(auto, "coef_")


@pytest.mark.parametrize("model", ["linear", "network"])
@pytest.mark.parametrize("inner", [None, ConvexPenalized(), Softplus(), Sigmoid()])
@pytest.mark.slow
def test_the_papers_loss_trains_both_models(table, unseen, model, inner):
    found = fitted(table.X, table.y, model=model, loss="wauc", inner=inner)
    ours = fitted(table.X, table.y, model=model)
    assert unseen.cost_of(found) == pytest.approx(unseen.cost_of(ours), rel=0.05)
    assert unseen.cost_of(found) != unseen.cost_of(ours)


def test_the_papers_loss_takes_a_large_sample_of_costs_as_its_quantiles(table, monkeypatch):
    made = []
    monkeypatch.setattr(
        task, "WAUCLoss", lambda *a, **k: made.append(WAUCLoss(*a, **k)) or made[-1]
    )
    values = np.linspace(0, 1, 1001)
    costs = Costs(values, weights=values)  # the density is 2c, so the quantile at p is sqrt(p)
    CostSpaceClassifier(costs, model="linear", loss="wauc", random_state=0).fit(
        table.X[:200], table.y[:200]
    )
    assert made[0].costs.values == pytest.approx(np.sqrt(np.arange(0.01, 1, 0.02)), abs=1e-3)


@pytest.mark.slow
def test_the_loss_beats_logistic_regression_where_a_line_is_misled():
    def draw(seed):  # a far cluster of negatives tilts the likelihood's line, but not the cost's
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(8000, 2))
        y = rng.random(8000) < expit(2 * X[:, 0] + 2 * X[:, 1] - 4)
        X[:400] = X[:400] + np.array([8, 0])
        y[:400] = False
        return X, y

    (X, y) = draw(0)
    new, truth = draw(1)
    ours = fitted(X, y)
    peer = LogisticRegression().fit(X, y)
    scores = {"ours": ours.decision_function(new), "logistic": peer.decision_function(new)}
    assert compare(truth, scores, COSTS, level=0.999).winner == "ours"


def test_probabilities_are_calibrated_also_at_a_new_prior(unseen, auto):
    for weights in np.ones(len(unseen.y)), np.where(unseen.y, 0.4, 1):
        prior = np.average(unseen.y, weights=weights)
        chance = auto.predict_proba(unseen.X, prior=prior)[:, 1]
        for part in np.array_split(np.argsort(chance), 4):
            said, seen = (
                np.average(each[part], weights=weights[part]) for each in (chance, unseen.y)
            )
            assert said == pytest.approx(seen, abs=0.04)


def test_each_cost_and_prior_gets_its_own_decision(unseen, auto):
    X = unseen.X[:4000]
    y = unseen.y[:4000]
    assert not auto.predict(X, cost=0).any() and auto.predict(X, cost=Costs(1)).all()
    assert (auto.predict(X) == auto.predict(X, cost=12.5 / 13.5)).all()
    assert (auto.predict(X) == (auto.decision_function(X) > 0)).all()
    same = expit(logit(0.9) + logit(0.05) - logit(auto.rule_.prior_))
    assert (auto.predict(X, cost=0.9, prior=0.05) == auto.predict(X, cost=same)).all()
    ratio = np.resize([1.0, 30.0], len(X))
    each = auto.predict(X, cost=ratio / (1 + ratio))
    assert (each[::2] == auto.predict(X, cost=0.5)[::2]).all()
    assert realised_cost(y, each, ratio, 1) < 0.8 * realised_cost(y, auto.predict(X), ratio, 1)


def test_the_scorecard_reads_in_the_columns_own_units(table):
    model = fitted(table.X, table.y)
    X = table.X
    regions = ["Zürich", "north", "south"]
    assert model.terms_ == ["income", "income=(missing)", "age", *(f"region={r}" for r in regions)]
    terms = [
        X.income.fillna(model.columns_[0].median),
        X.income.isna(),
        X.age,
        *(X.region == r for r in regions),
    ]
    logits = np.column_stack(terms) @ model.coef_[0] + model.intercept_
    margins = logits - model.rule_.threshold(model.default_cost_)
    np.testing.assert_allclose(model.decision_function(X), margins, atol=1e-9)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_and_no_global_state_moves(table, auto):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
        )

    before = state()
    with torch.inference_mode():
        again = fitted(table.X, table.y, model="auto")
    other = fitted(table.X, table.y, model="auto", random_state=None)
    assert state() == before
    assert (again.decision_function(table.X) == auto.decision_function(table.X)).all()
    assert (other.decision_function(table.X) != auto.decision_function(table.X)).all()


@pytest.mark.slow
def test_any_dtype_of_a_column_gives_the_same_model(table):
    X = table.X.astype({"income": "Int64", "age": object, "region": "category"})
    expected = fitted(table.X, table.y).decision_function(table.X)
    for given in X.set_axis(X.index[::-1]), table.X.to_numpy(), table.X.to_numpy().tolist():
        np.testing.assert_allclose(fitted(given, table.y).decision_function(given), expected)


def test_new_categories_and_new_gaps_are_no_error(auto):
    new = pd.DataFrame({"income": [5e4, 1e25], "age": [None, 30], "region": ["moon", None]})
    with (
        pytest.warns(UserWarning, match="'income' is far outside"),
        pytest.warns(UserWarning, match="'region' has no level known"),
    ):
        assert np.isfinite(auto.decision_function(new)).all()


@pytest.mark.slow
def test_the_first_class_can_be_the_positive_one(table):
    names = np.where(table.y, "bad", "good")
    named = fitted(table.X, names, pos_label="bad")
    plain = fitted(table.X, table.y)
    assert ((named.predict(table.X) == "bad") == plain.predict(table.X)).all()
    np.testing.assert_allclose(named.predict_proba(table.X), plain.predict_proba(table.X)[:, ::-1])
    np.testing.assert_allclose(named.coef_, -plain.coef_)


@pytest.mark.parametrize("model", ["linear", pytest.param("auto", marks=pytest.mark.slow)])
def test_weights_decide_which_rows_count(model):
    x = np.random.default_rng(0).normal(size=(600, 1))
    X = np.vstack([x, x])
    y = np.append(x > 1, x < -1)
    for weights, sign in ([1e-3, 1e-6], 1), ([0, 5], -1):
        scores = fitted(X, y, np.repeat(weights, 600), model=model).decision_function(x)
        assert auc(sign * x > 1, scores) > 0.99


@pytest.mark.slow
def test_thinning_a_large_table_keeps_its_prior(monkeypatch, unseen, capsys):
    monkeypatch.setattr(task, "TRAINED_ROWS", 1000)
    monkeypatch.setattr(task, "JUDGED_ROWS", 700)
    model = fitted(*loans(10_000, 2)[:2], model="auto", progress=True)
    assert model.rule_.prior_ == pytest.approx(loans(10_000, 2).y.mean())
    assert unseen.cost_of(model) < 1.1 * unseen.least_cost()
    assert "Training" in capsys.readouterr().err


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_a_handful_of_positives_and_constant_columns_still_fit(positives):
    X = np.column_stack([np.ones(40), np.full(40, np.nan)])
    y = np.arange(40) < positives
    chance = fitted(X, y, model="auto").predict_proba(X)[:, 1]
    assert 0.4 < chance.mean() / y.mean() < 2.5


def test_our_copy_of_the_trees_scores_as_scikit_learn_does(table):
    X = table.X[["income", "age"]].fillna(0).to_numpy(np.float32)
    model = HistGradientBoostingClassifier(**trees.SETTINGS, random_state=0).fit(X, table.y)
    forest = trees.as_forest(model)
    X = np.vstack([X, np.repeat(forest.cuts.reshape(-1, 1), 2, axis=1)])  # exactly on the cuts
    np.testing.assert_allclose(forest.logits(X), model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "forest"}, "model must be one of"),
        ({"inner": Softplus()}, "loss='wauc'"),
        ({"bandwidth": 0.45}, "bandwidth is a setting"),
        ({"loss": "wauc", "bandwidth": 0}, "bandwidth must"),
        ({"device": "nowhere"}, "device='nowhere'"),
        ({"pos_label": 7}, "pos_label=7"),
        ({"costs": 12.5}, "from_ratios"),
    ],
)
def test_a_bad_setting_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        CostSpaceClassifier(**{"costs": COSTS} | options).fit(table.X, table.y)


def test_bad_cells_are_named_and_a_failed_refit_leaves_no_model(table):
    model = fitted(table.X, table.y)
    with pytest.raises(ValueError, match="'age' must hold numbers"):
        model.predict(table.X.assign(age="old"))
    with pytest.raises(ValueError, match="'age' has inf in row 3"):
        model.fit(table.X.assign(age=np.where(table.X.index == 3, np.inf, 1)), table.y)
    with pytest.raises(NotFittedError):
        model.predict(table.X)


@pytest.mark.slow
def test_every_kind_of_date_is_a_number_and_labels_keep_their_type(table):
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(table.X.income // 100, "D")
    expected = fitted(days.to_frame(), table.y).decision_function(days.to_frame())
    for given in days.dt.date, days.dt.to_period("D"), days.dt.date.astype("date32[pyarrow]"):
        model = fitted(given.to_frame(), pd.Series(table.y, dtype="boolean"))
        np.testing.assert_allclose(model.decision_function(given.to_frame()), expected)
    assert model.classes_.dtype == bool
    with pytest.raises(ValueError, match="'income' must hold dates"):
        model.predict(table.X[["income"]])
