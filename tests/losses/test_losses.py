"""What a loss must survive, and what it must leave alone."""

import copy
import pickle

import numpy as np
import pytest
import torch

from tests.samples import binormal
from tests.small_models import (
    BILEVEL,
    LOSSES,
    linear_model,
    same_state,
    state_of,
    tensors,
    value_and_gradient,
)
from tests.tolerances import SINGLE, assert_close
from wauc_fast import SACCL, CostSpaceLoss, Penalized, WAUCLoss
from wauc_fast.losses.threshold import dense

Y, Z = binormal(64)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("target", [[0, 0, 0], [1, 1, 1], [1], [0], []])
def test_a_batch_that_lacks_a_class(name, warm, target):
    criterion = LOSSES[name]()
    if warm:
        criterion(*tensors(Z, Y))
    value, gradient = value_and_gradient(criterion, Z[: len(target)], target)
    assert value.isfinite() and gradient.isfinite().all()


def test_a_missing_class_is_replaced_by_its_running_means():
    criterion = WAUCLoss([0.3, 0.7], 0.3)
    criterion.inner_step(*tensors(Z, Y))
    whole = value_and_gradient(criterion.outer_loss, Z, Y)[0]
    for label in 0, 1:
        part = value_and_gradient(criterion.outer_loss, Z[Y == label], Y[Y == label])[0]
        assert_close(part, whole, (1 / 64 / 0.2) ** 2 / 8)  # a chord's error on the kernel


@pytest.mark.parametrize("target", [Y, 0 * Y])
def test_blocks_of_rows_give_what_the_whole_batch_does(target, monkeypatch):
    whole = LOSSES["wauc"]()
    blocked = LOSSES["wauc"]()
    expected = value_and_gradient(whole, Z, target)
    monkeypatch.setattr(dense, "BLOCK", 7 * len(whole.costs))
    for found, each in zip(value_and_gradient(blocked, Z, target), expected, strict=True):
        assert_close(found, each)
    assert_close(blocked.thresholds, whole.thresholds)


@pytest.mark.parametrize("name", BILEVEL)
@pytest.mark.parametrize("target", [Y, 0 * Y])
def test_saccl_on_reused_logits_equals_separate_inner_steps(name, target):
    model = linear_model([1.0, 0.0])
    together = LOSSES[name]()
    apart = LOSSES[name]()
    trainer = SACCL(model, together, torch.optim.SGD(model.parameters(), 0), inner_steps=4)
    trainer.step(tensors(Z[:, None], target))
    for _ in range(4):
        apart.inner_step(*tensors(Z, target))
    for key, value in state_of(apart).items():
        assert_close(together.state_dict()[key], value)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [1, 100, -100])
def test_low_precision_and_huge_logits(name, dtype, size):
    logits = torch.tensor(Z if size == 1 else size * np.sign(Z)).to(dtype)
    value, gradient = value_and_gradient(LOSSES[name](), logits, Y)
    exact, exact_gradient = value_and_gradient(LOSSES[name](), logits.double(), Y)
    assert (value.dtype, exact.dtype) == (torch.float32, torch.float64)
    assert_close(value, exact, SINGLE)
    tolerance = max(SINGLE, torch.finfo(dtype).eps)
    assert_close(gradient, exact_gradient, tolerance, floor=1 / len(Y))


def test_cross_entropy_goes_on_beyond_the_tables():
    criterion = CostSpaceLoss(0.5, 0.5, bce_weight=1)
    value, gradient = value_and_gradient(
        criterion, np.array([-100.0, 300, 100, -100]), [1, 0, 1, 0]
    )
    assert_close(value * np.log(2), 100, 1e-6)
    assert_close(gradient * np.log(2), [-0.25, 0.25, 0, 0])


@pytest.mark.parametrize("size", [0, 5, 17, 100])
def test_the_cost_space_loss_is_never_negative(size):
    assert CostSpaceLoss([0.2, 0.9], 0.3)(*tensors(size * (2.0 * Y - 1), Y)) >= 0


@pytest.mark.parametrize("name", BILEVEL)
def test_only_training_changes_the_state(name):
    criterion = LOSSES[name]()
    before = state_of(criterion)
    criterion.outer_loss(*tensors(Z, Y))
    criterion.eval()(*tensors(Z, Y))
    assert same_state(criterion, before)
    twin = copy.deepcopy(criterion)
    twin.inner_step(*tensors(Z, Y))
    assert criterion.train()(*tensors(Z, Y)) == twin.outer_loss(*tensors(Z, Y))
    assert same_state(criterion, state_of(twin)) and not same_state(criterion, before)


@pytest.mark.parametrize("name", LOSSES)
def test_shapes_and_kinds_of_label(name):
    expected = value_and_gradient(LOSSES[name](), Z, Y)[1]
    for logits, target in (Z[:, None], Y * 1.0), (Z, Y[:, None] == 1), (Z, 2 * Y - 1):
        assert_close(value_and_gradient(LOSSES[name](), logits, target)[1].flatten(), expected)
    with pytest.raises(ValueError, match="two outputs"):
        LOSSES[name]()(torch.zeros(4, 2), torch.zeros(4))
    with pytest.raises(ValueError, match="4 logits, but 3 targets"):
        LOSSES[name]()(torch.zeros(4), torch.zeros(3))


@pytest.mark.parametrize("name", BILEVEL)
def test_the_state_survives_pickling_and_loading(name):
    criterion = LOSSES[name]()
    loaded = LOSSES[name]()
    expected = criterion(*tensors(Z, Y))
    loaded.load_state_dict(criterion.state_dict())
    for each in loaded, pickle.loads(pickle.dumps(criterion)):
        assert each.outer_loss(*tensors(Z, Y)) == expected


@pytest.mark.parametrize("prior", [0.5, 0.3, 0.1])
def test_the_thresholds_of_a_sharp_equation_12_follow_the_costs(prior):
    criterion = WAUCLoss([0.15, 0.85], prior, inner=Penalized())
    for seed in range(200):
        criterion(*tensors(*binormal(128, prior, seed=seed)[::-1]))
    assert criterion.thresholds[0] - criterion.thresholds[1] >= 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CostSpaceLoss([0, 1], 0.1), "nothing to learn"),
        (lambda: CostSpaceLoss(12.5, 0.1), "from_ratios"),
        (lambda: CostSpaceLoss(0.5, 0), "prior"),
        (lambda: CostSpaceLoss(0.5, 0.1, sampling_prior=1), "sampling_prior"),
        (lambda: CostSpaceLoss(0.5, 0.1, bce_weight=2), "bce_weight"),
        (lambda: WAUCLoss(0.5, 0.1, damping=-1), "damping"),
        (lambda: WAUCLoss(0.5, 0.1, inner=Penalized(gap_weight=128, bound_weight=64)), "unbounded"),
        (lambda: Penalized(reading="other"), "reading"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()
