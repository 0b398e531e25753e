from functools import partial

import numpy as np
import pytest
import torch

import wauc_fast
import wauc_ref
from benchmarks.memory import peak_tensor_bytes
from tests.samples import METRICS, binormal, unit_scores


def step_of(criterion, rows=4096, steps=None):
    y, z = binormal(rows, 0.05)
    logits = torch.tensor(z).float().requires_grad_()
    target = torch.tensor(y).float()
    loss = criterion if steps is None else partial(criterion.stepped_loss, steps=steps)
    return lambda: loss(logits, target).backward()


def costs_of(size):
    return np.random.default_rng(0).random(size)


def test_expected_cost(race):
    y, z = binormal(10**6, 0.05)
    costs = costs_of(10**4)
    race(lambda: wauc_fast.expected_cost(y, z, costs), lambda: np.sort(z), "np.sort", 2)


@pytest.mark.parametrize(
    ("loss", "costs", "target"),
    [("CostSpaceLoss", 50, 4), ("CostSpaceLoss", 10**5, 4), ("WAUCLoss", 50, 70)],
)
def test_loss(race, loss, costs, target):
    ours = step_of(getattr(wauc_fast, loss)(costs_of(costs), 0.05))
    race(ours, step_of(torch.nn.BCEWithLogitsLoss()), "BCEWithLogitsLoss", target, rounds=40)


def on_the_grid(inner, rows):
    loss = wauc_fast.WAUCLoss(costs_of(50), 0.05, inner=getattr(wauc_fast, inner)(), bandwidth=0.45)
    return step_of(loss, rows, steps=3)


@pytest.mark.parametrize(("rows", "target"), [(4096, 15), (262_144, 8)])
@pytest.mark.parametrize("inner", ["Softplus", "ConvexPenalized"])
def test_grid(race, inner, rows, target):
    steps = on_the_grid(inner, rows), step_of(torch.nn.BCEWithLogitsLoss(), rows)
    race(*steps, "BCEWithLogitsLoss", target if inner == "Softplus" else None, rounds=40)


@pytest.mark.parametrize("inner", ["Softplus", "ConvexPenalized"])
def test_grid_memory(benchmark, note, inner):
    benchmark.pedantic(step := on_the_grid(inner, 262_144), rounds=5)
    note(peak_tensor_bytes(step) / 262_144, "bytes a row", 100)


@pytest.mark.parametrize(("rows", "costs"), [(4096, 50), (40960, 50), (4096, 500)])
def test_wauc_loss_memory(benchmark, note, rows, costs):
    step = step_of(wauc_fast.WAUCLoss(costs_of(costs), 0.05), rows)
    benchmark.pedantic(step)
    note(peak_tensor_bytes(step) / (4 * rows * costs), "arrays of batch x costs")


@pytest.mark.parametrize("name", METRICS)
def test_oracle_on_a_million_rows(benchmark, note, name):
    y, s = unit_scores(rows=10**6)
    weights = np.random.default_rng(0).random(10**6)
    options = {"sample_weight": weights}
    benchmark.pedantic(METRICS[name], (wauc_ref, y, s, costs_of(50)), options)
    note(benchmark.stats["median"], "s", 60)


@pytest.mark.parametrize("name", ["expected_cost", "wauc", "partial_auc", "roc_hull"])
def test_oracle_on_ten_times_the_rows(race, name):
    def on(rows):
        return partial(METRICS[name], wauc_ref, *unit_scores(rows=rows), costs_of(50))

    race(on(10_000), on(1000), "1,000 rows", 12, rounds=5)


def test_solve_inner(benchmark, note):
    y, s = unit_scores(rows=2000)
    benchmark.pedantic(wauc_ref.solve_inner, (y, s, 0.7), vars(wauc_ref.Penalized()), rounds=3)
    note(benchmark.stats["median"], "s", 2)
