"""`MulticlassRule`: its calibration, its decisions, new priors and its file."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import softmax

import wauc_ref
from benchmarks import class_priors
from tests.decision.several_classes import MATRIX, PRIOR, evidence, sample
from tests.tolerances import ROOT, assert_close
from wauc_fast import CostMatrices, DecisionRule, MulticlassRule, multiclass_cost
from wauc_ref.metrics.classes import cheapest_action

Y, Z = sample(4000)
RULE = MulticlassRule().fit(Y, 3 * Z)
EVEN = np.full(4, 0.25)


@pytest.mark.parametrize("scale", [1e-4, 1, 3, 1e4])
def test_it_finds_the_true_probabilities_at_any_prior(scale):
    rule = MulticlassRule().fit(Y, scale * (Z + np.array([1, -1, 0, 2])))
    assert rule.temperature_ == pytest.approx(scale, rel=0.05)
    assert_close(rule.prior_, np.bincount(Y) / len(Y), 1e-3)
    for prior in None, EVEN:
        truth = softmax(Z + np.log(PRIOR if prior is None else prior), axis=1)
        found = rule.probability(scale * (Z + np.array([1, -1, 0, 2])), prior=prior)
        assert np.abs(found - truth).mean() < 0.006


def test_the_fit_is_the_optimum_that_autograd_finds():
    y, z = torch.tensor(Y[:300]), torch.tensor(Z[:300])
    point = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([point], max_iter=200, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(z / point[0].exp() + point[1:], y, reduction="sum")
        loss = loss + point[0] ** 2 / 2 + (point[1:] ** 2).sum() / 8
        loss.backward()
        return loss

    optimizer.step(closure)
    expected = (z / point[0].exp() + point[1:]).softmax(1)
    assert_close(MulticlassRule().fit(y, z).probability(z), expected, 1e-3)  # the fit's tolerance


def test_one_wild_logit_does_not_flatten_the_rule():
    z = Z.copy()
    z[0, Y[0]] = -1e9
    assert MulticlassRule().fit(Y, z).temperature_ == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("gap", [1.0, 2.0, 6.0])
@pytest.mark.parametrize("rows", [0, 5])
def test_a_class_with_few_rows_or_none_is_still_decided_well(rows, gap):
    y = np.append(Y[Y < 3][:1000], np.full(rows, 3))
    rule = MulticlassRule().fit(y, evidence(y, np.random.default_rng(1), gap) + np.log(PRIOR))
    new_y, new_z = sample(20_000, seed=2, prior=EVEN, gap=gap)
    chances = rule.probability(new_z + np.log(PRIOR), prior=EVEN)
    best = multiclass_cost(new_y, softmax(new_z, axis=1), MATRIX)
    assert multiclass_cost(new_y, chances, MATRIX) < 1.1 * best + 0.001
    assert 0 < rule.prior_[3] < 0.01


def test_each_action_is_the_oracles_for_one_matrix_or_one_a_row():
    z = Z[:40]
    own = np.random.default_rng(0).normal(size=(40, 4, 3))
    chances = RULE.probability(z, prior=EVEN)
    for given, by_row in (MATRIX, [MATRIX] * 40), (CostMatrices(MATRIX), [MATRIX] * 40), (own, own):
        expected = list(map(cheapest_action, chances, by_row))
        assert RULE.predict(z, given, prior=EVEN).tolist() == expected
    paid = MATRIX[Y[:40], RULE.predict(z, MATRIX, prior=EVEN)].mean()
    assert_close(paid, wauc_ref.multiclass_cost(Y[:40], chances, MATRIX))


def test_each_row_keeps_its_own_matrix_across_blocks():
    wanted = np.arange(20_000) % 3
    own = np.repeat(1 - np.eye(3)[wanted][:, None], 4, axis=1)
    assert np.array_equal(RULE.predict(np.tile(Z, (5, 1)), own), wanted)


def test_a_class_can_be_ruled_out_by_its_prior_or_its_logit():
    assert not RULE.probability(Z, prior=[0.5, 0.5, 0, 0])[:, 2:].any()
    assert RULE.predict([[-np.inf, 0, -np.inf, -np.inf]], MATRIX).tolist() == [1]


def test_tensors_in_give_tensors_out():
    z = torch.tensor(Z[:9], dtype=torch.float32, requires_grad=True)
    actions = RULE.predict(z, torch.tensor(MATRIX), prior=torch.tensor(EVEN))
    assert actions.dtype == torch.int64
    assert actions.tolist() == RULE.predict(Z[:9], MATRIX, prior=EVEN).tolist()


def test_new_priors_are_found_with_narrow_intervals():
    truth = np.array([0.1, 0.0, 0.3, 0.6])
    prior, (low, high) = RULE.estimate_prior(3 * sample(5000, seed=1, prior=truth)[1], level=0.999)
    assert prior.sum() == pytest.approx(1)
    assert ((low <= truth) & (truth <= high) & (low <= prior) & (prior <= high)).all()
    assert (high - low).max() < 0.2


def test_the_estimate_is_where_em_ends():
    new = 3 * sample(1000, seed=1, prior=EVEN)[1]
    prior = RULE.estimate_prior(new).prior
    assert_close(RULE.probability(new, prior=prior).mean(axis=0), prior, ROOT)


def test_too_many_classes_are_decided_and_saved_but_get_no_estimate(monkeypatch, tmp_path):
    monkeypatch.setattr("wauc_fast.decision.multiclass.MOST_CLASSES", 3)
    MulticlassRule().fit(Y, 3 * Z).save(tmp_path / "rule.json")
    rule = MulticlassRule.load(tmp_path / "rule.json")
    assert np.array_equal(rule.predict(Z, MATRIX), RULE.predict(Z, MATRIX))
    with pytest.raises(ValueError, match="at most 3 classes"):
        rule.estimate_prior(Z)


def test_logits_that_say_nothing_leave_the_priors_open():
    low, high = MulticlassRule().fit(Y, 0 * Z).estimate_prior(0 * Z).interval
    assert not low.any() and (high == 1).all()


def test_the_intervals_hold_where_no_temperature_can_calibrate():
    """One class's logit is three times too steep, so the rule's probabilities are off."""
    steep = np.array([1, 1, 1, 3])
    y, z = sample(20_000, gap=1.0)
    rule = MulticlassRule().fit(y, z * steep)
    truth = np.array([0.1, 0.5, 0.1, 0.3])
    new = sample(20_000, 1, truth, gap=1.0)[1] * steep
    found = rule.estimate_prior(new, level=0.999)
    assert ((found.interval[0] <= truth) & (truth <= found.interval[1])).all()
    likeliest = PRIOR
    for _ in range(300):
        likeliest = rule.probability(new[:2000], prior=likeliest).mean(axis=0)
    assert np.abs(found.prior - truth).max() < np.abs(likeliest - truth).max()


@pytest.mark.slow
@pytest.mark.parametrize("rarest", [None, 5, 0])
def test_the_intervals_cover(rarest):
    setting = class_priors.Setting(1000, 1000, 3.0, "even", rarest)
    held = [row["covered"] for row in class_priors.trials(setting, range(40))]
    assert stats.binomtest(sum(held), len(held), 0.95, alternative="less").pvalue > 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MulticlassRule().fit(Y + 1, Z), "from 0 to 3"),
        (lambda: MulticlassRule().fit(Y * 0, Z), "Only one class"),
        (lambda: MulticlassRule().fit(Y, Z[:, 0]), r"\(rows, classes\)"),
        (lambda: MulticlassRule().fit(Y, Z * np.nan), "NaN"),
        (lambda: MulticlassRule().fit(Y, softmax(Z, axis=1)), "probabilities.*np.log"),
        (lambda: MulticlassRule().fit(Y, -Z), "lower in its own rows"),
        (lambda: MulticlassRule().fit([], np.zeros((0, 4))), "empty"),
        (lambda: MulticlassRule().predict(Z, MATRIX), "not fitted"),
        (lambda: RULE.predict(Z[:, :3], MATRIX), r"\(rows, 4\).*\(4000, 3\)"),
        (lambda: RULE.predict([[0, 0, 0, 0], [0, np.nan, 0, 0]], MATRIX), "row 1 has a NaN"),
        (lambda: RULE.probability([[0, np.inf, 0, 0]]), "row 0"),
        (lambda: RULE.predict(Z, MATRIX.T), r"\(4, actions\).*\(5, 4\)"),
        (lambda: RULE.predict(Z, [MATRIX] * 3), "one a row"),
        (lambda: RULE.predict(Z, MATRIX * np.nan), "NaN"),
        (lambda: RULE.predict(Z[:2], CostMatrices([MATRIX] * 2)), "which applies"),
        (lambda: RULE.predict(Z, MATRIX, prior=[0.5] * 4), "sums to 2"),
        (lambda: RULE.predict(softmax(Z, axis=1), MATRIX), "probabilities.*np.log"),
        (lambda: RULE.estimate_prior(softmax(Z, axis=1)), "probabilities.*np.log"),
        (lambda: RULE.estimate_prior(Z[:0]), "empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_saved_rule_comes_back_to_the_bit(tmp_path):
    RULE.save(tmp_path / "rule.json")
    loaded = MulticlassRule.load(tmp_path / "rule.json")
    assert np.array_equal(loaded.probability(Z, prior=EVEN), RULE.probability(Z, prior=EVEN))
    assert np.array_equal(loaded.estimate_prior(Z).interval, RULE.estimate_prior(Z).interval)


def test_a_rule_of_format_1_still_loads():
    rule = MulticlassRule.load(Path(__file__).parents[1] / "stored" / "multiclass_rule_1.json")
    assert_close(rule.probability([[0, 2 * np.log(3), 0]]), [[2 / 6, 3 / 6, 1 / 6]])
    assert rule.estimate_prior([[9, 0, 0], [0, 9, 0]]).prior.shape == (3,)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(wauc_multiclass_rule=2), "Upgrade"),
        (lambda saved: saved["biases"].reverse(), "checksum"),
        (lambda saved: saved.pop("sha256"), "lacks 'sha256'"),
    ],
)
def test_a_changed_file_is_refused(damage, message, tmp_path):
    RULE.save(path := tmp_path / "rule.json")
    damage(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        MulticlassRule.load(path)


def test_the_other_rules_file_is_named(tmp_path):
    DecisionRule().fit(Y == 0, Z[:, 0]).save(tmp_path / "rule.json")
    with pytest.raises(ValueError, match="DecisionRule.load"):
        MulticlassRule.load(tmp_path / "rule.json")


def test_copies_of_a_row_that_happens_to_sum_to_one_are_still_logits():
    row = np.array([[0.1, 0.2, 0.3, 0.4]])
    assert_close(RULE.probability(row.repeat(50, 0)), RULE.probability(row + 1).repeat(50, 0))


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min])
def test_masking_most_classes_leaves_the_others_probabilities(mask):
    masked = np.column_stack([3 * Z, np.full((len(Z), 6), mask)])
    found = MulticlassRule().fit(Y, masked).probability(masked)
    assert_close(found[:, :4], RULE.probability(3 * Z), 1e-3)  # the fit's tolerance
