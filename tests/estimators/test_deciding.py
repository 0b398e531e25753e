"""Both classifiers keep a promise at any cost, on rows that they did not train on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from tests.tables import loans
from tests.tolerances import assert_close
from wauc_fast import Costs, CostSpaceClassifier, CostThresholdClassifier, realised_cost

STORED = Path(__file__).parents[1] / "stored"
COSTS = Costs.from_ratios(5)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, rng.random(rows) < expit(3 * X[:, 0] - 1.5)


NEW_X, NEW_Y = table(20_000, 1)
MODELS = {
    "own": CostSpaceClassifier(COSTS, model="linear", random_state=0),
    # It is never wrong on a row that it has seen.
    "wrapped": CostThresholdClassifier(ExtraTreesClassifier(30, random_state=0), COSTS, cv=2),
}


@pytest.mark.filterwarnings("ignore:A precision is promised for one cut-off")
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "promise", [{"recall": 0.9}, {"false_positive_rate": 0.1}, {"precision": 0.7}]
)
def test_a_promise_is_kept_at_every_cost(kind, promise):
    model = clone(MODELS[kind]).set_params(**promise, confidence=0.999).fit(*table(3000))
    ((rate, target),) = promise.items()
    logits = model.logits(NEW_X)
    bound = []
    for cost in 0.02, 0.5, 0.98, np.where(NEW_X[:, 0] < 0, 0.99, 0.01):
        flagged = model.predict(NEW_X, cost)
        found = {
            "recall": flagged[NEW_Y],
            "false_positive_rate": flagged[~NEW_Y],
            "precision": NEW_Y[flagged],
        }
        assert (found[rate].mean() - target) * (-1 if "false" in rate else 1) >= 0
        assert (flagged == (model.decision_function(NEW_X, cost) > 0)).all()
        bound.append((flagged != model.rule_.predict(logits, cost)).any())
    assert bound[0 if rate == "recall" else 2]
    assert rate == "precision" or not bound[2 if rate == "recall" else 0]


def test_a_promise_needs_rows_to_hold_out_and_to_train_on():
    X, y = table(300)
    for model in MODELS.values():
        with pytest.raises(ValueError, match=f"118 positive rows .* there are {y.sum()}"):
            clone(model).set_params(recall=0.95).fit(X, y)
    fitted = LogisticRegression().fit(NEW_X, NEW_Y)
    wrapped = CostThresholdClassifier(fitted, COSTS, cv="prefit", recall=0.95)
    assert wrapped.fit(X, y).guarantee_.recall > 0.98


def test_a_promise_is_saved(tmp_path):
    model = clone(MODELS["own"]).set_params(precision=0.7).fit(*table(1500))
    model.save(tmp_path / "m")
    loaded = CostSpaceClassifier.load(tmp_path / "m")
    assert loaded.guarantee_ == model.guarantee_ and loaded.precision == 0.7
    assert (loaded.rule_.quantiles_ == model.rule_.quantiles_).all()
    with pytest.raises(ValueError, match="does not hold at 0.01"):
        loaded.predict(NEW_X, prior=0.01)
    assert NEW_Y[loaded.predict(NEW_X, prior=0.6)].mean() > 0.7 and loaded.rule_.promised_
    with pytest.warns(UserWarning, match="one cut-off for all rows"):
        assert (loaded.predict(NEW_X, expit(NEW_X[:, 1])) == loaded.predict(NEW_X)).all()


def test_a_stored_model_of_format_3():
    model = CostSpaceClassifier.load(STORED / "model_3.wauc")
    X = loans(12, 5).X
    then = pd.read_json(STORED / "model_3_answers.json", precise_float=True)
    assert_close(model.logits(X), then.logit)
    assert (model.predict(X, 0.1) == then.decision).all() and model.recall == 0.8 and model.caps_


def test_triage_follows_the_band_within_capacity():
    model = CostThresholdClassifier(LogisticRegression(), COSTS).fit(*table(500))
    logits = model.logits(NEW_X)
    price = np.random.default_rng(0).uniform(2, 9, len(NEW_X))
    low, high = model.rule_.band(price, 1, 0.2)
    actions = model.triage(NEW_X, price, 1, 0.2)
    assert (actions == np.select([logits > high, logits > low], ["flag", "review"], "clear")).all()
    few = model.triage(NEW_X, price, 1, 0.2, capacity=0.05) == "review"
    chance = model.predict_proba(NEW_X)[:, 1]
    risk = np.minimum(chance * price, 1 - chance)
    assert few.sum() == 1000 and risk[few].min() > risk[~few].max()


def test_sorted_rows_are_decided_as_shuffled_ones():
    X, y = table(1500)
    model = CostThresholdClassifier(HistGradientBoostingClassifier(max_iter=20), COSTS)
    paid = [
        realised_cost(NEW_Y, model.fit(X[rows], y[rows]).predict(NEW_X), 5, 1)
        for rows in (np.arange(1500), np.argsort(X[:, 0]))
    ]
    assert paid[1] < 1.1 * paid[0]


@pytest.mark.parametrize("name", ["init_score", "step__base_margin"])
def test_an_offset_is_refused(name):
    with pytest.raises(ValueError, match="predictions would leave it out"):
        clone(MODELS["wrapped"]).fit(*table(50), **{name: np.zeros(50)})


def test_a_scorecard_caps_its_outliers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"use": rng.random(1000), "age": rng.normal(size=1000)})
    y = rng.random(1000) < expit(3 * X.use - 3)
    X.loc[:4, "use"] = [900, 2500, 6000, 11_000, 30_000]
    y[:5] = False
    model = clone(MODELS["own"]).fit(X, y)
    assert list(model.caps_) == ["use"] and model.predict_proba(X[:5])[:, 1].max() < 0.7
    assert 0.98 < model.caps_["use"][1] < 1
    capped = X.assign(use=X.use.clip(*model.caps_["use"]))
    assert_close(model.logits(X), capped @ model.coef_[0] + model.intercept_)


def test_outliers_that_tell_the_label_are_not_capped():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 50, (3000, 1))
    y = rng.random(3000) < 0.04
    X[:24, 0] = rng.uniform(500, 5000, 24)
    y[:24] = np.arange(24) > 3
    model = clone(MODELS["own"]).fit(X, y)
    assert not model.caps_ and model.predict(X[X[:, 0] > 2000]).all()
    assert not model.predict(X[24:]).any()


def test_a_precision_is_refused_below_the_rate_of_its_own_rows():
    """The rate rises with time, so the promise's rows have more positives than the others."""
    rng = np.random.default_rng(0)
    time = np.arange(4000)
    y = rng.random(4000) < np.where(time < 3200, 0.1, 0.5)
    X = (rng.normal(size=4000) + 2 * y)[:, None]
    model = CostThresholdClassifier(LogisticRegression(), COSTS, precision=0.7).fit(X, y, time=time)
    assert model.rule_.prior_ < 0.25 < model.guarantee_.prior
    with pytest.raises(ValueError, match="does not hold at 0.25"):
        model.predict(X, prior=0.25)
