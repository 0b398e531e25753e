"""Low precision, bad batches, and positives so rare that most batches have none."""

import math

import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import norm
from torch import nn, optim
from torch.utils.data import DataLoader

from tests.small_models import (
    dataset,
    network,
    parameters_of,
    ranks_well,
    same_state,
    state_of,
    value_and_gradient,
)
from tests.tolerances import assert_close
from wauc_fast import SACCL, Costs, CostSpaceLoss, auc


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_does_not_reach_the_loss(make_loss, dtype):
    X, y = dataset().tensors
    with torch.autocast("cpu", dtype):
        found = value_and_gradient(make_loss(), X[:, 0].to(dtype), y)
    expected = value_and_gradient(make_loss(), X[:, 0].to(dtype), y)
    assert all(map(torch.equal, found, expected))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_training_under_autocast_with_a_scaler(make_loss, dtype):
    model = network(dtype=torch.float32)
    options = {"autocast": dtype, "scaler": torch.amp.GradScaler("cpu"), "max_grad_norm": 1}
    trainer = SACCL(model, make_loss(), optim.Adam(model.parameters(), 0.02), **options)
    trainer.fit(DataLoader(dataset(1024, dtype=torch.float32), 128, True), 6, progress=False)
    assert ranks_well(model)


@pytest.mark.parametrize("cast", ["bfloat16", "half", "float"])
def test_casting_the_module_leaves_the_state_whole(make_loss, cast):
    X, y = dataset().tensors
    criterion = make_loss()
    twin = make_loss()
    for each in criterion, twin:
        each(X[:, 0], y)
    getattr(torch.nn.ModuleList([criterion]), cast)()
    assert criterion(X[:, 1], y) == twin(X[:, 1], y)
    assert same_state(criterion, state_of(twin))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("row", [0, 1], ids=["negative", "positive"])
def test_a_bad_batch_leaves_the_state_unharmed(make_bilevel, bad, row):
    X, y = dataset().tensors
    criterion = make_bilevel()
    criterion(X[:, 0], y)
    before = state_of(criterion)
    X[row, 1] = bad
    assert not criterion(X[:, 1], y).isfinite()
    assert same_state(criterion, before)


def test_a_scaler_skips_a_nan_batch(make_loss):
    model = network(dtype=torch.float32)
    good = dataset(dtype=torch.float32).tensors
    bad = good[0].index_fill(0, torch.tensor([3]), math.nan), good[1]
    found = []
    for batches in [good, bad, good], [good, good]:
        model = network(dtype=torch.float32)
        optimizer = optim.SGD(model.parameters(), 0.1)
        scaler = torch.amp.GradScaler("cpu")
        SACCL(model, make_loss(), optimizer, scaler=scaler).fit(batches, progress=False)
        found.append(parameters_of(model))
    assert_close(*found)


def rare_costs(prior):
    return Costs.from_ratios(np.array([0.3, 1, 3]) * (1 - prior) / prior)


def regret(costs, prior, cuts):
    """The cost over the least possible, where the classes are N(1, 1) and N(-1, 1)."""
    a = costs.cost_fn * prior
    b = costs.cost_fp * (1 - prior)
    paid = [np.mean(a * norm.cdf(t - 1) + b * norm.sf(t + 1)) for t in (cuts, np.log(b / a) / 2)]
    return paid[0] / paid[1]


def rare_batches(prior, steps):
    generator = torch.Generator().manual_seed(0)
    target = (torch.rand(steps, 256, generator=generator) < prior).float()
    return torch.randn(steps, 256, generator=generator) + 2 * target - 1, target


@pytest.mark.parametrize("prior", [1e-3, 1e-4])
def test_rare_positives(prior):
    costs = rare_costs(prior)
    x, target = rare_batches(prior, int(2 / prior))
    criterion = CostSpaceLoss(costs, prior)
    regrets = []
    assert (target.sum(1) == 0).float().mean() > 0.75
    for step, batch in enumerate(zip(2 * x + logit(prior), target, strict=True)):
        criterion.inner_step(*batch)
        if step >= len(x) / 2 and step % 100 == 0:
            regrets.append(regret(costs, prior, (criterion.thresholds.numpy() - logit(prior)) / 2))
    assert max(regrets) <= 1.05


@pytest.mark.parametrize("bias", [-40.0, 40.0])
@pytest.mark.slow
def test_logits_that_start_far_off_recover(bias):
    prior = 1e-3
    model = torch.nn.Linear(1, 1)
    model.load_state_dict({"weight": torch.zeros(1, 1), "bias": torch.tensor([bias])})
    costs = rare_costs(prior)
    x, target = rare_batches(prior, 4000)
    criterion = CostSpaceLoss(costs, prior)
    optimizer = optim.Adam(model.parameters(), 0.3, (0.9, 0.99))
    decay = optim.lr_scheduler.ExponentialLR(optimizer, 0.998)
    trainer = SACCL(model, criterion, optimizer, 1, scheduler=decay, schedule_every="step")
    trainer.fit(list(zip(x[..., None], target, strict=True)), progress=False)
    cuts = (criterion.thresholds.numpy() - model.bias.item()) / model.weight.item()
    assert model.weight > 0 and regret(costs, prior, cuts) <= 1.05


def test_a_wrapper_that_casts_the_buffers_leaves_the_state_wide(make_bilevel):
    """FSDP's `buffer_dtype` does just this, behind the module's back."""
    X, y = dataset().tensors
    criterion = make_bilevel()
    twin = make_bilevel()
    for column in range(2):
        assert criterion(X[:, column], y) == twin(X[:, column], y)
        for buffer in criterion.buffers():
            buffer.data = buffer.to(torch.bfloat16)
    assert same_state(criterion, state_of(twin))
    twin.load_state_dict(criterion.state_dict())


def test_no_constant_is_a_buffer_for_ddp_to_broadcast(make_bilevel):
    assert {name for name, _ in make_bilevel().named_buffers()} <= {
        "histograms",
        "thresholds",
        "shift",
    }


def test_a_state_without_a_shift_keeps_its_meaning():
    X, y = dataset().tensors
    options = {"costs": 0.9, "prior": 0.01, "sampling_prior": 0.5}
    old = CostSpaceLoss(**options, shift_logits=False)
    new = CostSpaceLoss(**options)
    assert old(X[:, 0], y) != new(X[:, 0], y)
    state = {k: value for k, value in state_of(old).items() if k not in ("shift", "settings")}
    with pytest.raises(ValueError, match="build the loss with shift_logits=False;"):
        new.load_state_dict(state)
    new = CostSpaceLoss(**options, shift_logits=False)
    new.load_state_dict(state)
    assert old(X[:, 1], y) == new(X[:, 1], y)


def sampled_auc(loss, make_optimizer, seed):
    """Of a fresh network, after 400 balanced batches."""

    def rows(count):
        y = (torch.arange(count) % 2).float()
        x = torch.randn(count, 10)
        x[:, 0] += 1.2 * y
        x[:, 1] *= 1 + 1.5 * y
        return x, y

    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(0))
    trainer = SACCL(model, loss, make_optimizer(model.parameters()), 1)
    for _ in range(400):
        trainer.step(rows(256))
    x, y = rows(20_000)
    return auc(y, model(x))


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.exhaustive) for s in (1, 2))]
)
@pytest.mark.parametrize(
    "optimizer",
    [lambda p: optim.Adam(p, 3e-3), lambda p: optim.SGD(p, 0.05, 0.9)],
    ids=["adam", "sgd"],
)
def test_rare_positives_under_a_sampler_learn_as_with_bce(optimizer, seed, record_property):
    expected = sampled_auc(nn.BCEWithLogitsLoss(), optimizer, seed)
    gaps = []
    for prior in 1e-2, 1e-3, 1e-4, 1e-5:
        for costs in rare_costs(prior), Costs.from_ratio_range(5, 20):
            loss = CostSpaceLoss(costs, prior, sampling_prior=0.5)
            gaps.append(float(expected - sampled_auc(loss, optimizer, seed)))
    record_property("gaps", f"BCE's AUC {expected:.3f}, less ours: {np.round(gaps, 3)}")
    assert max(gaps) <= 0.01
