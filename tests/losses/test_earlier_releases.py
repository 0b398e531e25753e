"""Whole objects that earlier releases pickled, and habits that they allowed."""

import pickle
from pathlib import Path

import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from torch import nn

import wauc_fast
from tests.backends import stepped
from tests.small_models import dataset, value_and_gradient
from tests.tolerances import GRID, SHARP, SINGLE, assert_close

#: Written by release 0.1.0: objects by name, each beside what it gave on the stored batch.
STORED = Path(__file__).parents[1] / "stored" / "pickles_1.pt"


@pytest.fixture(scope="module")
def stored():
    pytest.importorskip("torchmetrics")
    with pytest.MonkeyPatch.context() as patch:  # scikit-learn warns of any other version's pickle
        patch.setattr("warnings.warn", lambda *_, **__: None)
        return torch.load(STORED, weights_only=False)


@pytest.mark.parametrize("name", ["cost_space", "wauc", "partial_auc"])
def test_a_pickled_loss(stored, name):
    loss, expected = stored[name]
    assert_close(value_and_gradient(loss, stored["X"][:, 1], stored["y"])[1], expected, SHARP)


def test_a_pickled_module_and_classifier(stored):
    module, flags = stored["module"]
    classifier, chances = stored["classifier"]
    assert torch.equal(module(stored["X"][:, 0], torch.tensor(0.7)), flags)
    assert_close(classifier.predict_proba(stored["X"].numpy()), chances)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("bins", [None, 16])
def test_a_metrics_persistent_state(stored, bins, monkeypatch):
    monkeypatch.setattr("wauc_fast.metrics.streaming.WIDE_BOUND", (2, 2))  # 16 bins are too few
    metric = wauc_fast.ExpectedCostMetric(0.7, bins=bins)
    state, expected = stored[f"metric {bins}"]
    metric.load_state_dict(state)
    assert_close(metric.compute(), expected)


def test_the_logits_may_change_before_the_backward_pass(make_loss):
    X, y = dataset().tensors
    logits = 1 * (leaf := X[:, 0].clone().requires_grad_())
    loss = make_loss()(logits, y)
    logits.detach().sigmoid_()
    loss.backward()
    assert_close(leaf.grad, value_and_gradient(make_loss(), X[:, 0], y)[1])


@pytest.mark.filterwarnings("ignore")
def test_traced_losses_and_models(make_bilevel):
    X, y = dataset().tensors
    loss = make_bilevel().eval()
    traced = torch.jit.trace(loss, (X[:9, 0], y[:9]))
    assert_close(traced(30 * X[:, 0], y), loss(30 * X[:, 0], y))
    model = nn.Linear(3, 1).double()
    rule = wauc_fast.DecisionRule().fit(y, X[:, 0])
    module = wauc_fast.DecisionModule(torch.jit.trace(model, X), rule)
    assert torch.equal(module(X, torch.tensor(0.7)), rule.predict(model(X), torch.tensor(0.7)))


def test_a_bad_weight_gives_nan_and_no_bad_index():
    X, y = dataset().tensors
    assert stepped(wauc_fast.PartialAUCLoss((0.1, 0.5)), X[:, 0], y, X[:, 1])[0].isnan()


def test_a_pickled_scorer_and_comparison():
    stored = STORED.with_name("decisions_1.pickle").read_bytes()
    scorer, found, printed = pickle.loads(stored)
    assert str(found) == printed
    X, y = (each.numpy() for each in dataset().tensors)
    model = LogisticRegression().fit(X, y)
    assert scorer(model, X, y) == wauc_fast.cost_scorer(0.9)(model, X, y)


@pytest.fixture(scope="module")
def second():
    """The same from the second release of 0.1."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)
        return torch.load(STORED.with_name("pickles_2.pt"), weights_only=False)


@pytest.mark.parametrize("name", ["cost_space", "wauc", "softplus", "sigmoid", "partial_auc"])
def test_a_loss_of_the_second_release(second, name):
    loss, expected = second[name]
    gradient = value_and_gradient(loss, second["X"][:, 1], second["y"])[1]
    assert_close(gradient, expected, GRID, floor=0)
    loss.load_state_dict(loss.state_dict())
    assert name.replace("_", "") in repr(loss).lower()


def test_the_other_objects_of_the_second_release(second):
    X = second["X"]
    y = second["y"]
    trainer, value = second["trainer"]
    assert_close(trainer.step((X, y)), value, SINGLE)
    assert len(trainer.fit([(X, y)], progress=False)) == 1
    (rule, cut), (module, flags), (summary, area) = (
        second[k] for k in ("rule", "module", "summary")
    )
    assert rule.threshold(0.7) == cut and summary.auc() == area
    assert torch.equal(module(X[:, 0], torch.tensor(0.7)), flags)
    for model, chances, decisions in second["classifier"], second["wrapper"]:
        assert_close(model.predict_proba(X[:20].numpy()), chances)
        assert (model.predict(X[:20].numpy()) == decisions).all() and clone(model).get_params()
    assert str(second["comparison"][0]) == second["comparison"][1]
