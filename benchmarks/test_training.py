"""A whole training step, against the same step with `BCEWithLogitsLoss`."""

import gc
import os

import pytest
import torch

import wauc_fast
from benchmarks.memory import peak_tensor_bytes
from benchmarks.models import LOSSES, model_and_input

OURS = pytest.mark.parametrize("loss", list(LOSSES)[1:])
TARGETS = {
    ("cnn", "CostSpaceLoss"): 1.05,
    ("mlp", "CostSpaceLoss"): 1.3,
    ("cnn", "WAUCLoss"): 1.15,
    ("mlp", "WAUCLoss"): 1.5,
}


def step_of(name, loss, rows=256, saccl=False):
    model, x = model_and_input(name, rows)
    y = (torch.rand(rows, 1) < 0.05).float()
    criterion = LOSSES[loss]()
    optimizer = torch.optim.Adam(model.parameters(), 1e-6)
    trainer = wauc_fast.SACCL(model, criterion, optimizer)

    def step():
        if saccl:
            trainer.step((x, y))
        else:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()

    return step


@OURS
@pytest.mark.parametrize("loop", ["plain", "SACCL"])
@pytest.mark.parametrize("model", ["cnn", "mlp"])
def test_step(race, model, loop, loss):
    steps = (step_of(model, name, saccl=loop == "SACCL") for name in (loss, "BCE"))
    race(*steps, "the step with BCE", TARGETS.get((model, loss)), rounds=150)


@OURS
def test_ten_times_the_batch(race, note, loss):
    large = step_of("line", loss, 40960)
    small = step_of("line", loss, 4096)
    race(large, small, "the time", 10)
    note(peak_tensor_bytes(large) / peak_tensor_bytes(small), "x the memory", 10)


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@OURS
@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")
def test_ten_thousand_steps(benchmark, note, loss):
    step = step_of("line", loss)
    benchmark.pedantic(step, iterations=500)
    before = resident_bytes()
    for _ in range(10_000):
        step()
    note((resident_bytes() - before) / 2**20, "MiB of growth", 1)


def test_watching_a_runs_health(race, monkeypatch):
    """Ten epochs of 40 steps of the MLP, against the same with nothing watched."""
    model, x = model_and_input("mlp", 256)
    batches = [(x, (x[:, :1] > 1.6).float())] * 40
    trainer = wauc_fast.SACCL(
        model, LOSSES["CostSpaceLoss"](), torch.optim.SGD(model.parameters(), 0.01)
    )

    def watched():
        trainer.fit(batches, 10, progress=False)

    def unwatched():
        with monkeypatch.context() as patch:
            for name in "__init__", "see", "end_epoch", "end_run", "require_finite":
                patch.setattr(f"wauc_fast.training.health.Health.{name}", lambda *_, **__: None)
            patch.setattr("wauc_fast.training.epochs.Run._gradient_norm", lambda _: 0.0)
            watched()

    race(watched, unwatched, "unwatched", 1.02, rounds=21)
