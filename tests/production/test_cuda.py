"""The tests that need an NVIDIA GPU. They need no CVXPY: `pytest -m cuda tests/production`."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.utils.data import DataLoader

import wauc_fast
import wauc_ref
from tests.backends import stepped
from tests.samples import METRICS, linear_task, unit_scores
from tests.tolerances import SHARP, SHARP_SINGLE, SINGLE, assert_close
from tests.training import (
    COSTS,
    dataset,
    gradients_of,
    labelled_batch,
    network,
    parameters_of,
    ranks_well,
    value_and_gradient,
)
from wauc_fast import SACCL
from wauc_fast.cli.main import main

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@contextmanager
def never_waiting():
    def mode(name):
        with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
            torch.cuda.set_sync_debug_mode(name)

    mode("error")
    try:
        yield
    finally:
        mode("default")


@pytest.mark.parametrize("name", METRICS)
def test_metrics_agree_with_the_oracle(name):
    y, s = unit_scores()
    found = METRICS[name](wauc_fast, torch.tensor(y).cuda(), torch.tensor(s).cuda(), COSTS)
    found = torch.stack(found) if isinstance(found, tuple) else found
    assert found.is_cuda
    assert_close(found, METRICS[name](wauc_ref, y, s, COSTS))


def test_the_paper_loss_agrees_with_the_oracle():
    (X, y), criterion = dataset().tensors, wauc_fast.WAUCLoss(COSTS, 0.3, damping=0)
    gradient = value_and_gradient(criterion, X[:, 0].cuda(), y.cuda())[1]
    expected = wauc_ref.WAUCProblem(COSTS, 0.3).hypergradient(
        X[:, 0], y, criterion.thresholds.cpu()
    )
    assert_close(gradient, expected.total, SHARP)


def test_losses_agree_with_the_cpu_and_never_wait(make_loss):
    X, y = dataset(dtype=torch.float32).tensors
    criterion, batch = make_loss().cuda(), (X[:, 0].cuda(), y.cuda())
    with never_waiting():
        gradient = value_and_gradient(criterion, *batch)[1]
    assert_close(gradient, value_and_gradient(make_loss(), X[:, 0], y)[1], SINGLE, floor=0)


def test_auto_takes_the_kernels(make_bilevel):
    assert make_bilevel().cuda()._takes_kernels(torch.zeros(1, device="cuda"))


@pytest.mark.parametrize("rows", [256, 513, 5000, 2**18 + 3])
def test_labels_weights_and_masks_agree_with_the_cpu_and_repeat(make_labelled, rows):
    z, y, weight = labelled_batch(rows)
    z, found = z.float(), []
    for _ in range(2):
        loss, leaf = make_labelled().cuda(), z.cuda().requires_grad_()
        (value := loss(leaf, y.cuda(), weight.cuda())).backward()
        found.append((value.detach(), leaf.grad))
    expected = stepped(make_labelled(), z, y, weight)
    assert_close(found[0][0], expected[0], SINGLE)
    assert (found[0][1].cpu() - expected[1]).norm() <= SHARP_SINGLE * expected[1].norm()
    if not isinstance(loss, wauc_fast.PartialAUCLoss):  # whose running sums of weights may not
        assert all(map(torch.equal, *found))


def test_a_step_captured_by_hand_replays(make_loss):
    batch, models = (
        [each.cuda() for each in dataset().tensors],
        (network().cuda(), network().cuda()),
    )
    captured, eager = (SACCL(m, make_loss().cuda(), optim.SGD(m.parameters(), 0.1)) for m in models)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        captured.step(batch)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        captured.step(batch)
    eager.step(batch)
    for _ in range(5):
        graph.replay()
        eager.step(batch)
    assert_close(gradients_of(models[0]), gradients_of(models[1]), SHARP)


@pytest.mark.parametrize("autocast", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("fresh", [False, True])
def test_a_graphed_run_gives_the_eager_weights(make_loss, autocast, fresh):
    def weights(graph):
        model = network(normalised=True, dropout=0.2, dtype=torch.float32).cuda()
        optimizer = optim.AdamW(model.parameters(), 0.02)
        options = {"scheduler": optim.lr_scheduler.StepLR(optimizer, 2), "max_grad_norm": 0.5}
        options["scaler"] = torch.amp.GradScaler(init_scale=8, enabled=autocast is torch.float16)
        trainer = SACCL(model, make_loss(), optimizer, autocast=autocast, graph=graph, **options)
        loader = DataLoader(dataset(300, dtype=torch.float32), 128, pin_memory=True)
        trainer.fit(loader, 8, fresh_batches=fresh, progress=False)
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


def test_a_model_that_waits_is_told_so():
    model = nn.Sequential(nn.BatchNorm1d(3, momentum=None), nn.Linear(3, 1)).cuda()
    loss = wauc_fast.CostSpaceLoss(COSTS, 0.3)
    trainer = SACCL(model, loss, optim.SGD(model.parameters(), 0.1), graph=True)
    with pytest.raises(RuntimeError, match="waits for the GPU"):
        trainer.fit([dataset(dtype=torch.float32).tensors], 5, progress=False)
    assert torch.cuda.get_sync_debug_mode() == 0


def test_fit_moves_the_batches(make_loss):
    model = network().cuda()
    trainer = SACCL(model, make_loss(), optim.Adam(model.parameters(), 0.02))
    trainer.fit([dataset(1024).tensors], 60, progress=False)
    assert ranks_well(model.cpu())


@pytest.mark.parametrize("loss", ["cost_space", "wauc"])
@pytest.mark.parametrize("model", ["linear", "network"])
def test_the_classifier(model, loss):
    (X, y), options = linear_task(1000), {"model": model, "loss": loss, "random_state": 0}
    found, expected = (
        wauc_fast.CostSpaceClassifier(COSTS, device=device, **options).fit(X, y).predict_proba(X)
        for device in ("cuda", "cpu")
    )
    assert np.abs(found - expected).mean() < 0.01  # the same draws, but other rounding


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--device", "cuda", "--picture", str(tmp_path / "curves.png")]) == 0
    assert "CUDA graph" in (printed := capsys.readouterr().out) and "confirms" in printed
