"""Each experiment runs on generated data, and resumes without doing its work again."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from benchmarks.images import long_tail

pytestmark = pytest.mark.slow
EXPERIMENTS = {
    "losses.by_cost": "tailored proper loss",
    "svm_tables": "struct",
    "classifier_tables": "auto / boosting",
    "coverage": "no difference",
    "promises": "other mistakes",
    "health": "runs gave a warning",
    "drift": "threefold",
    "money": "auto, one threshold",
    "losses.by_partial_auc": "focused",
    "images.table_2": "thresholds at 0*",
    "images.table_2 --network frozen": "paper's cost",
    "images.table_2 --network resnet18 --precision bfloat16 --methods PAUCI* WAUC-Log": "WAUC-Log",
    "images.shifts": "not told x3",
    "images.sensitivity": "bandwidth m",
    "images.shifts --network small": "cost beta",
}


@pytest.mark.parametrize(("command", "expected"), EXPERIMENTS.items())
def test_it_runs_and_resumes(command, expected, tmp_path, capsys):
    name, *flags = command.split()
    main = import_module(f"benchmarks.{name}").main
    printed = []
    for _ in range(2):
        main([*flags, "--seeds", "1", "--results", str(tmp_path)])
        printed.append(
            (capsys.readouterr().out, [path.stat().st_mtime_ns for path in tmp_path.glob("*.json")])
        )
    assert expected in printed[0][0] and printed[0] == printed[1]


@pytest.mark.parametrize(("name", "heads"), [("data_batch_1.bin", 1), ("train.bin", 2)])
def test_cifar_is_given_its_long_tail(tmp_path, name, heads):
    records = np.zeros((2000, heads + 3072), np.uint8)
    records[:, :heads] = np.arange(2000)[:, None] % 2
    records[:, heads : heads + 1024] = 255  # the red plane comes first
    records.tofile(tmp_path / name)
    long_tail.main([str(tmp_path), str(tmp_path)])
    with np.load(tmp_path / f"cifar{10**heads}_lt.npz") as made:
        assert np.bincount(made["y_train"]).tolist() == [700, 7]
        assert (made["x_test"] == [255, 0, 0]).all() and made["x_val"].shape[1:] == (32, 32, 3)


@pytest.mark.exhaustive
def test_the_gpu_benchmarks_can_be_rehearsed():
    command = [sys.executable, "-m", "pytest", "-q", "benchmarks/test_gpu.py"]
    environment = os.environ | {"WAUC_REHEARSAL": "1"}
    root = Path(__file__).parents[1]
    run = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert "18 passed" in run.stdout, run.stdout[-3000:]
