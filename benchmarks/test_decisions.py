"""How `compare`, `fit` and the summaries grow with the job."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from benchmarks.memory import peak_array_bytes
from tests.samples import binormal
from wauc_fast import Costs, CostSpaceClassifier, compare, guaranteed_threshold

COSTS = Costs.from_ratio_range(5, 20)


def test_compare_with_groups(race):
    y, z = binormal(10**6, 0.05)
    groups = np.char.add("C", (np.arange(10**6) // 10).astype(str)).astype(object)
    with_groups, without = (
        lambda given=given: compare(y, {"m": z}, COSTS, groups=given) for given in (groups, None)
    )
    race(with_groups, without, "no groups", 2, rounds=3)


@pytest.mark.parametrize(("models", "resamples"), [(6, 2000), (60, 2000), (2, 5000), (2, 50_000)])
def test_compare_memory(benchmark, note, models, resamples):
    y, z = binormal(5000, 0.1)
    scores = {f"m{k}": z + np.random.default_rng(k).normal(size=len(z)) for k in range(models)}
    start = time.process_time()
    peak = benchmark.pedantic(
        peak_array_bytes, [lambda: compare(y, scores, COSTS, resamples=resamples)]
    )
    note(peak / 1e9, f"GB, in {time.process_time() - start:.1f} s", 1)


@pytest.mark.parametrize("columns", [1500, 15_000])
def test_a_wide_fit(benchmark, note, columns):
    X = np.random.default_rng(0).normal(size=(500, columns)).astype(np.float32)
    model = CostSpaceClassifier(COSTS, model="linear")
    start = time.process_time()
    peak = benchmark.pedantic(peak_array_bytes, [lambda: model.fit(X, X[:, :5].sum(1) > 2)])
    note(peak / X.size, f"bytes a cell, in {time.process_time() - start:.1f} s")


def test_a_hundred_million_rows_on_dask(benchmark, note, tmp_path):
    pytest.importorskip("distributed")
    example = Path(__file__).parents[1] / "examples/cluster/partitioned.py"
    command = [sys.executable, example, tmp_path / "scores", str(10**8)]
    printed = benchmark.pedantic(subprocess.check_output, [command], {"text": True})
    note(float(re.search(r"(\d+) MB", printed)[1]), f"MB a worker; {printed.splitlines()[1]}", 1000)


@pytest.mark.parametrize("rate", ["recall", "false_positive_rate", "precision"])
def test_a_guarantee_on_ten_million_rows(race, rate):
    y, z = binormal(10**7, 0.2)
    race(
        lambda: guaranteed_threshold(y, z, **{rate: 0.5}),
        lambda: np.sort(z),
        "one sort",
        2,
        rounds=3,
    )


def test_explaining_ten_times_the_columns(race):
    X = np.random.default_rng(0).normal(size=(1000, 140))
    model = CostSpaceClassifier(COSTS, model="network", random_state=0)
    y = X[:, :5].sum(1) > 2
    wide = clone(model).fit(X, y)
    narrow = clone(model).fit(X[:, :14], y)
    race(lambda: wide.explain(X), lambda: narrow.explain(X[:, :14]), "14 columns", 12, rounds=3)
