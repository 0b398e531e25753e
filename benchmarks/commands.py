"""Running the command that is timed, and a file for it to read."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

WAUC = Path(sys.executable).with_name("wauc")


def run(*command: object) -> subprocess.CompletedProcess[bytes]:
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, env=one_thread)


def scores_file(folder: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    path = folder / f"{rows}.csv"
    y = (rng.random(rows) < 0.05).astype(int)
    score = 1 / (1 + np.exp(3 - 1.5 * y - rng.normal(size=rows)))
    pyarrow.csv.write_csv(pa.table({"label": y, "score": score}), path)
    return path


def evaluate(path: Path, costs: str = "ratio:5,20") -> tuple[object, ...]:
    return WAUC, "evaluate", path, "--label", "label", "--score", "score", "--costs", costs
