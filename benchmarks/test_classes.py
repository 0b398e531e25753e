"""Speed and memory of `MulticlassRule`, `multiclass_cost` and `compare_runs`."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from benchmarks.memory import peak_array_bytes
from tests.samples import binormal
from wauc_fast import CostMatrices, Costs, MulticlassRule, compare, compare_runs, multiclass_cost


def long_tailed(rows, classes):
    """Classes, and the float32 logits of a model that is too sure and ignores the tail."""
    rng = np.random.default_rng(0)
    shares = np.geomspace(1, 0.01, classes)
    y = rng.choice(classes, rows, p=shares / shares.sum())
    logits = rng.standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), y] += 3
    return y, 4 * logits


def matrices(count):
    return np.random.default_rng(0).lognormal(size=(count, 10, 10)) * (1 - np.eye(10))


@pytest.mark.parametrize("library", ["scipy", "torch"])
def test_predict_on_a_million_rows(race, library):
    y, logits = long_tailed(10**6, 10)
    rule = MulticlassRule().fit(y[:5000], logits[:5000])
    matrix = matrices(1)[0].astype(np.float32)
    yardsticks = {
        "scipy": lambda: softmax(logits, axis=1) @ matrix,
        "torch": lambda: torch.from_numpy(logits).softmax(1) @ torch.from_numpy(matrix),
    }
    race(lambda: rule.predict(logits, matrix), yardsticks[library], "softmax and product", 3)


def test_memory_of_a_hundred_matrices(benchmark, note):
    y, logits = long_tailed(10**6, 10)
    chances = softmax(logits, axis=1)

    def peak(count):
        law = CostMatrices(matrices(count))
        return peak_array_bytes(lambda: multiclass_cost(y, chances, law))

    many = benchmark.pedantic(peak, [100])
    note(many / peak(1), f"x one matrix: {many / 1e6:.0f} MB", 1.01)


def test_a_fit_on_a_thousand_classes(race):
    y, logits = long_tailed(50_000, 1000)
    leaf = torch.from_numpy(logits).requires_grad_()

    def cross_entropy():
        torch.autograd.grad(torch.nn.functional.cross_entropy(leaf, torch.from_numpy(y)), leaf)

    race(lambda: MulticlassRule().fit(y, logits), cross_entropy, "cross-entropy", 100, rounds=1)


def test_five_seeds_of_two_methods(race):
    y, z = binormal(100_000, 0.05)
    costs = Costs.from_ratio_range(5, 20)
    first, second = z + np.random.default_rng(1).normal(0, 0.3, (2, 5, len(z)))
    race(
        lambda: compare_runs(y, {"first": first, "second": second}, costs),
        lambda: compare(y, {"one": z}, costs),
        "compare of one model",
        12,
        rounds=3,
    )
