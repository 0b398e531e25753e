"""`DecisionRule` and `DecisionModule` on several labels and on pixels; and the rule's file."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import wauc_fast
from tests.samples import binormal
from tests.small_models import COSTS, labelled_batch
from wauc_fast import Costs, DecisionModule, DecisionRule

Z, Y, WEIGHT = labelled_batch(240)
RULE = DecisionRule().fit(Y, Z, sample_weight=WEIGHT)
APART = [
    DecisionRule().fit(Y[rows, k], Z[rows, k], sample_weight=WEIGHT[rows, k])
    for k, rows in enumerate((Y >= 0).T)
]
PRIORS = [0.1, 0.5, 0.02]


@pytest.mark.parametrize("shape", [(), (3,), (240, 1), (240, 3)])
def test_each_label_has_its_own_rule(shape):
    cost = torch.tensor(np.random.default_rng(0).random(shape))
    own = cost.expand_as(Z).T
    expected = [r.predict(Z[:, k], own[k], prior=PRIORS[k]) for k, r in enumerate(APART)]
    assert torch.equal(RULE.predict(Z, cost, prior=PRIORS), torch.stack(expected, 1))
    module = DecisionModule(nn.Identity(), RULE, prior=PRIORS)
    assert torch.equal(module(Z, cost), torch.stack(expected, 1))


def test_thresholds_and_probabilities_by_label():
    assert RULE.threshold(COSTS).tolist() == [rule.threshold(COSTS).tolist() for rule in APART]
    assert RULE.threshold([Costs(0.3), Costs(0.6), Costs(0.9)])[1] == APART[1].threshold(0.6)
    assert torch.equal(RULE.probability(Z)[:, 2], APART[2].probability(Z[:, 2]))


def test_pixels_with_and_without_an_axis_of_labels():
    z, y, weight = (each.view(10, 4, 6, 3).movedim(3, 1) for each in (Z, Y, WEIGHT))
    rule = DecisionRule().fit(y, z, sample_weight=weight, label_dim=1)
    cost = torch.tensor(0.7)
    expected = RULE.predict(Z, cost).view(10, 4, 6, 3).movedim(3, 1)
    assert torch.equal(rule.predict(z, cost), expected)
    assert torch.equal(DecisionModule(nn.Identity(), rule)(z, cost), expected)
    one = DecisionRule().fit(y[:, 0], z[:, 0], sample_weight=weight[:, 0])
    assert torch.equal(one.predict(z[:, 0], cost), expected[:, 0])
    assert torch.equal(DecisionModule(nn.Identity(), one)(z[:, :1], cost), expected[:, :1])


def test_a_module_takes_mappings_and_outputs_with_logits():
    class Named(nn.Module):
        def forward(self, features, scale=1):
            return SimpleNamespace(logits=features * scale)

    class Whole(nn.Module):
        def forward(self, batch):
            return batch["features"]

    for model in Named(), Whole():
        found = DecisionModule(model, RULE)({"features": Z, "labels": Y}, torch.tensor(0.7))
        assert torch.equal(found, RULE.predict(Z, torch.tensor(0.7)))


def test_a_module_loads_another_rule():
    y, z = binormal(12)
    module = DecisionModule(nn.Identity(), DecisionRule().fit(y, z))
    cost = torch.tensor(0.7)
    module.load_state_dict(DecisionModule(nn.Identity(), APART[0]).state_dict())
    assert torch.equal(module(Z[:, 0], cost), APART[0].predict(Z[:, 0], cost))
    with pytest.raises(ValueError, match="3 labels, but this module has 1"):
        module.load_state_dict(DecisionModule(nn.Identity(), RULE).state_dict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: DecisionModule(nn.Identity(), APART[0])(Z[:5], torch.tensor(0.5)),
            "use MulticlassRule",
        ),
        (lambda: RULE.predict(Z[:, :2], 0.5), r"3 labels on axis 1.*\(240, 2\)"),
        (lambda: RULE.predict(Z, WEIGHT[:, 0] * 0), r"cost\[:, None\]"),
        (lambda: RULE.predict(Z, 0.5, prior=[0.1, 0.2]), "2 values, but there are 3"),
        (lambda: DecisionRule().fit(Y[:, 1], Z[:, :2]), r"\(240, 2\).*\(240,\).*two outputs"),
        (lambda: DecisionRule().fit(Y * 0, Z), "Only one class.*in every label"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("rule", [RULE, APART[0]])
def test_a_saved_rule_comes_back_to_the_bit(rule, tmp_path):
    rule.save(tmp_path / "rule.json")
    loaded = DecisionRule.load(tmp_path / "rule.json")
    assert np.array_equal(loaded.threshold(COSTS, prior=0.1), rule.threshold(COSTS, prior=0.1))


def test_a_rule_of_format_1_still_loads():
    rule = DecisionRule.load(Path(__file__).parents[1] / "stored" / "rule_1.json")
    assert rule.threshold(0.5).tolist() == [0.5, -1.0] and rule.prior_ == [0.25, 0.5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(wauc_decision_rule=99), "Upgrade"),
        (lambda saved: saved.pop("labels"), "lacks 'labels'"),
        (lambda saved: saved.update(label_dim=None), "3 labels"),
        (lambda saved: saved["labels"][0]["log_odds"].__setitem__(3, float("nan")), "finite"),
        (lambda saved: saved["labels"][0]["logits"].reverse(), "rising"),
        (lambda saved: saved["labels"][0].update(prior=1.5), "prior"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(damage, message, tmp_path):
    RULE.save(path := tmp_path / "rule.json")
    saved = json.loads(path.read_text()) | {"wauc_decision_rule": 1}
    del saved["sha256"]  # or it would be the checksum that objects
    damage(saved)
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        DecisionRule.load(path)


def test_a_label_that_lacks_a_class_does_not_spoil_the_others():
    with pytest.warns(UserWarning, match="in label 1. Its logits are taken as they are"):
        rule = DecisionRule().fit(Y * torch.tensor([1, 0, 1]), Z)
    whole = DecisionRule().fit(Y, Z).threshold(0.8)
    assert rule.threshold(0.8).tolist() == pytest.approx([whole[0], -np.log(4), whole[2]])


def test_predict_takes_a_cost_for_each_label():
    laws = [wauc_fast.Costs.from_ratios(r) for r in (1, 4, 9)]
    assert torch.equal(RULE.predict(Z, laws), RULE.predict(Z, [0.5, 0.8, 0.9]))
