"""On one GPU: `pytest benchmarks/test_gpu.py`.

With WAUC_REHEARSAL=1 it runs on the CPU at tiny sizes. That checks this file, and measures nothing.
"""

import os

import pytest
import torch
from torch import nn

import wauc_fast
from benchmarks.images.resnet import resnet18
from benchmarks.models import COSTS, LOSSES, model_and_input

REHEARSAL = os.environ.get("WAUC_REHEARSAL") == "1"
DEVICE = "cpu" if REHEARSAL else "cuda"
pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not (REHEARSAL or torch.cuda.is_available()), reason="needs a GPU"),
]


def sized(rows):
    return min(rows, 8) if REHEARSAL else rows


def finished(work, times=1):
    """`times` calls, then a wait for the device. Compiling and capturing are done beforehand."""

    def run():
        for _ in range(1 if REHEARSAL else times):
            work()
        if not REHEARSAL:
            torch.cuda.synchronize()

    for _ in range(5):
        run()
    return run


def labelled(rows):
    y = torch.arange(sized(rows), device=DEVICE) % 20 == 0
    return torch.randn(len(y), device=DEVICE) + 2 * y - 3, y


def steps_of(name, loss, graph=False):
    if name == "resnet18":
        model = resnet18(1)
        x = torch.randn(sized(256), 3, 32, 32)
    else:
        model, x = model_and_input(name, sized(4096))
    batch = x.to(DEVICE), labelled(len(x))[1].float()[:, None]
    optimizer = torch.optim.SGD(model.to(DEVICE).parameters(), 1e-6, momentum=0.9, fused=True)
    trainer = wauc_fast.SACCL(model, LOSSES[loss]().to(DEVICE), optimizer, graph=graph)
    return finished(lambda: trainer.step(batch), 10)


@pytest.mark.parametrize("graph", [False, True], ids=["eager", "graph"])
@pytest.mark.parametrize("loss", ["CostSpaceLoss", "WAUCLoss"])
@pytest.mark.parametrize(("model", "eager_target"), [("resnet18", 1.1), ("mlp", 1.3)])
def test_step(race, model, eager_target, loss, graph):
    steps = steps_of(model, loss, graph), steps_of(model, "BCE")
    race(*steps, "the eager step with BCE", 0.4 if graph else eager_target, rounds=sized(21))


def backward_of(criterion, rows):
    logits, y = labelled(rows)
    leaf = logits.requires_grad_()
    target = y.float()
    loss = criterion.to(DEVICE)
    return lambda: torch.autograd.grad(loss(leaf, target), leaf)


def test_sixteen_million_pixels(race):
    losses = LOSSES["CostSpaceLoss"](), nn.BCEWithLogitsLoss()
    race(*(finished(backward_of(each, 2**24), 5) for each in losses), "BCEWithLogitsLoss", 3)


@pytest.mark.parametrize("rows", [4096, 262_144, 2**24])
@pytest.mark.parametrize("backend", ["torch", "auto"], ids=["grid", "kernels"])
def test_three_inner_steps(race, backend, rows):
    loss = wauc_fast.WAUCLoss(COSTS, 0.05, backend=backend).to(DEVICE)
    logits, y = labelled(rows)
    leaf = logits.requires_grad_()
    bce = backward_of(nn.BCEWithLogitsLoss(), rows)
    ours = finished(lambda: torch.autograd.grad(loss.stepped_loss(leaf, y, steps=3), leaf), 5)
    race(ours, finished(bce, 5), "BCEWithLogitsLoss", rounds=sized(15))


def test_wauc_loss_memory(benchmark, note):
    step = finished(backward_of(LOSSES["WAUCLoss"](), 2**20))
    benchmark.pedantic(step)
    if not REHEARSAL:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        note((torch.cuda.max_memory_allocated() - before) / 1e6, "MB beyond the inputs", 32)


@pytest.mark.parametrize(
    ("name", "costs", "target"), [("auc", (), 1.6), ("expected_cost", (COSTS,), 2)]
)
def test_metric(race, name, costs, target):
    scores, y = labelled(10**7)
    metric = getattr(wauc_fast, name)
    race(finished(lambda: metric(y, scores, *costs)), finished(scores.sort), "torch.sort", target)
