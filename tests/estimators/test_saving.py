import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.tables import COSTS, loans
from wauc_fast import ConvexPenalized, CostSpaceClassifier, Penalized

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("named", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_saved_model_is_the_same_model(table, tmp_path, named):
    X = table.X if named else table.X.values
    y = np.where(table.y, "bad", "ok").astype(object) if named else table.y == 1
    options = (
        {"pos_label": "bad", "loss": "wauc", "inner": ConvexPenalized(), "bandwidth": 0.45}
        if named
        else {}
    )
    model = CostSpaceClassifier(COSTS if named else stats.beta(9, 1), random_state=0, **options)
    model.fit(X, y)
    model.save(tmp_path / "model")
    loaded = CostSpaceClassifier.load(tmp_path / "model")
    for method in "predict", "predict_proba", "decision_function":
        for prior in None, 0.02:
            ours, theirs = (getattr(each, method)(X, prior=prior) for each in (model, loaded))
            np.testing.assert_array_equal(ours, theirs, strict=True)
    assert loaded.get_params() | {"costs": 0} == model.get_params() | {"costs": 0}
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.rule_.rows_ == model.rule_.rows_ < np.inf
    np.testing.assert_equal(vars(loaded.costs), vars(model.costs_))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_format_1_still_gives_the_answers_it_gave():
    model = CostSpaceClassifier.load(STORED / "model_1.wauc")
    X = loans(12, 5).X
    then = json.loads((STORED / "model_1_answers.json").read_text())
    assert (
        model.blend_.keys() == {"linear", "network", "trees"} and model.costs.unit == "false alarms"
    )
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], then["probability"], rtol=1e-9)
    assert model.predict(X).tolist() == then["decision"]


def test_format_4_keeps_its_codes_dates_and_price_columns():
    model = CostSpaceClassifier.load(STORED / "model_4.wauc")
    then = json.loads((STORED / "model_4_answers.json").read_text())
    X = pd.DataFrame(then["rows"])
    np.testing.assert_allclose(model.logits(X), then["logit"], rtol=1e-9)
    assert model.predict(X).tolist() == then["decision"] and model.recall == 0.6
    assert "hours=999" in model.terms_ and list(model.caps_) == ["opened"]
    assert model.price_columns_ == {"cost_fn": "loss", "cost_fp": "50"}


@pytest.mark.parametrize("stored", ["model_1", "model_2", "model_3"])
def test_an_earlier_format_is_saved_again_whole(tmp_path, stored):
    model = CostSpaceClassifier.load(STORED / f"{stored}.wauc")
    model.save(tmp_path / "m")
    again = CostSpaceClassifier.load(tmp_path / "m")
    assert again.columns_ == model.columns_ and again.guarantee_ == model.guarantee_
    assert again.baseline_ == model.baseline_


def rewritten(path, change, stored="model_1.wauc"):
    with zipfile.ZipFile(STORED / stored) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def test_a_file_keeps_the_defaults_that_its_loss_was_trained_with(tmp_path):
    path = rewritten(tmp_path / "m", lambda _, data: data.replace(b'"cost_space"', b'"wauc"'))
    model = CostSpaceClassifier.load(path)
    assert (model.inner, model.bandwidth) == (Penalized(), 0.2)
    model.set_params(inner=None, bandwidth=None).save(path)
    model = CostSpaceClassifier.load(path)
    assert (model.inner, model.bandwidth) == (ConvexPenalized(), 0.45)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    path = rewritten(
        tmp_path / "m", lambda _, data: data.replace(b'"wauc_model": 1', b'"wauc_model": 9')
    )
    with pytest.raises(ValueError, match="format 9.*Upgrade"):
        CostSpaceClassifier.load(path)


def test_damage_is_refused_wherever_it_is(tmp_path):
    whole = (STORED / "model_1.wauc").read_bytes()
    path = tmp_path / "m"
    flipped = [whole[:k] + bytes([whole[k] ^ 4]) + whole[k + 1 :] for k in (99, len(whole) // 2)]
    for data in b"", b"a,b\n1,2", whole[:-30], whole[: len(whole) // 2], *flipped:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="damaged, or is not a wauc model"):
            CostSpaceClassifier.load(path)


def test_a_pickle_inside_is_never_run(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    pickled = (tmp_path / "objects.npy").read_bytes()
    path = rewritten(tmp_path / "m", lambda name, data: pickled if name == "rule/0.npy" else data)
    with pytest.raises(ValueError, match="allow_pickle=False"):
        CostSpaceClassifier.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model = CostSpaceClassifier.load(STORED / "model_1.wauc")
    path = tmp_path / "m"
    path.write_text("old")
    monkeypatch.setattr(np, "save", None)
    with pytest.raises(TypeError):
        model.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"pos_label": "bad"', b'"pos_label": "zz"', "pos_label 'zz'"),
        (b'"good"', b'"bad"', "classes are the same"),
        (b'"prior": 0.096', b'"prior": NaN', "prior"),
        (b'"default_cost": 0.9', b'"default_cost": 9.9', "default cost"),
        (b'"linear": 0.5', b'"linear": -0.5', "shares"),
        (b'"median": 49.6', b'"median": NaN', "column 'age'"),
        (b'"south"', b'"north"', "column 'region'"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(tmp_path, old, new, message):
    path = rewritten(tmp_path / "m", lambda _, data: data.replace(old, new))
    with pytest.raises(ValueError, match=message):
        CostSpaceClassifier.load(path)


PRECISION = ["precision", 0.5, 0.95, False]


@pytest.mark.parametrize(
    ("key", "edit"),
    [
        ("guarantee", lambda _: {}),
        ("guarantee", lambda _: False),
        ("guarantee", lambda old: old | {"threshold": "0.5"}),
        ("guarantee", lambda old: old | {"threshold": float("nan")}),
        ("guarantee", lambda old: old | {"recall": "high"}),
        ("guarantee", lambda old: old | {"promise": PRECISION, "shown": ["7", "8"]}),
        ("guarantee", lambda old: old | {"promise": PRECISION, "shown": [8, 7]}),
        ("price_columns", lambda _: {"cost_fn": "loss"}),
        ("price_columns", lambda old: old | {"cost_fp": 50}),
        ("columns", lambda old: [*old[:3], old[3] | {"sentinels": ["999"]}, old[4]]),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_on_loading(tmp_path, key, edit):
    def edited(name, data):
        if name != "model.json":
            return data
        header = json.loads(data)
        return json.dumps(header | {key: edit(header[key])})

    with pytest.raises(ValueError, match="damaged, or is not a wauc model"):
        CostSpaceClassifier.load(rewritten(tmp_path / "m", edited, "model_4.wauc"))


@pytest.mark.parametrize(
    "part", ["rule/0", "rule/1", "linear/0", "network/7", "trees/1", "costs/1"]
)
def test_a_nan_in_any_array_is_refused(tmp_path, part):
    def spoiled(name, data):
        if name != f"{part}.npy":
            return data
        array = np.load(io.BytesIO(data))
        array.flat[0] = np.nan
        np.save(stream := io.BytesIO(), array)
        return stream.getvalue()

    with pytest.raises(ValueError, match="not finite|not a distribution"):
        CostSpaceClassifier.load(rewritten(tmp_path / "m", spoiled))
