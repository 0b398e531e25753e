"""`ScoreSummary` stays within its bound at any scale, however its rows were divided."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import wauc_ref
from tests.samples import binormal, cost_sets, labelled, weights_for
from tests.tolerances import ROUNDING
from wauc_fast import Costs, ScoreSummary, auc, expected_cost

COSTS = Costs.from_ratio_range(50, 200)
SCALES = {
    "logits": lambda z: z,
    "tiny": lambda z: 1e-200 * z,
    "far from zero": lambda z: 1e9 + z / 100,
    "rare": lambda z: expit(3 * z - 20),
    "saturated": lambda z: expit(3 * z + 15),
    "an outlier": lambda z: np.append(1e300, z[1:]),
}


@given(
    labelled(st.floats(-1e300, 1e300) | st.floats(0, 1)), cost_sets(), st.integers(2, 30), st.data()
)
def test_the_oracle_is_within_the_bound(sample, costs, cells, data):
    y, s = sample
    weights = data.draw(weights_for(sample[0]))
    cut = data.draw(st.integers(0, len(y)))
    summary = ScoreSummary(cells=cells).update(y[:cut], s[:cut], weights[:cut])
    summary = summary.merge(ScoreSummary().update(y[cut:], s[cut:], weights[cut:]))
    assert (
        abs(summary.auc() - wauc_ref.auc(y, s, sample_weight=weights))
        <= summary.auc_bound() + ROUNDING
    )
    for thresholds in None, s[0]:
        exact = wauc_ref.expected_cost(y, s, costs, thresholds=thresholds, sample_weight=weights)
        bound = summary.expected_cost_bound(costs, thresholds=thresholds)
        assert abs(summary.expected_cost(costs, thresholds=thresholds) - exact) <= bound + ROUNDING


@pytest.mark.parametrize("scale", SCALES)
def test_the_bound_is_tight_at_any_scale_and_the_order_does_not_matter(scale):
    y, z = binormal(200_000, 0.01)
    s = SCALES[scale](z)
    whole = ScoreSummary()
    parts = [
        ScoreSummary().update(*each) for each in zip(np.split(y, 8), np.split(s, 8), strict=True)
    ]
    merged = sum(parts[::-1], ScoreSummary())
    assert whole.update(y, s) is whole and merged.auc() == whole.auc()
    assert abs(whole.auc() - auc(y, s)) <= whole.auc_bound() < 1e-3
    exact = expected_cost(y, s, COSTS)
    assert 0 <= whole.expected_cost(COSTS) - exact <= whole.expected_cost_bound(COSTS) < exact / 200
    assert len(pickle.dumps(merged)) < 300_000


@pytest.mark.slow
def test_the_example_on_a_cluster_of_two_processes(tmp_path):
    pytest.importorskip("distributed")
    command = [sys.executable, Path(__file__).parents[2] / "examples/cluster/partitioned.py"]
    printed = subprocess.check_output([*command, tmp_path / "scores", "40000"], text=True)
    rows = pd.read_parquet(tmp_path / "scores")
    assert float(printed.split()[1].strip(",")) == pytest.approx(
        auc(rows.label, rows.score), abs=1e-3
    )


def test_threads_lose_no_rows():
    rng = np.random.default_rng(0)
    summary = ScoreSummary(cells=512)
    batches = [(rng.random(2000) < 0.3, rng.normal(size=2000)) for _ in range(80)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: summary.update(*batch), batches))
    assert summary._held.weights.sum() == 160_000
