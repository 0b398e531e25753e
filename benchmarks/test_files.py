"""Wide tables, and how soon a file over a limit is refused. Whole processes."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from benchmarks.commands import WAUC, evaluate, run, scores_file
from wauc_fast import CostSpaceClassifier

PEER = (
    "import sys, pandas, wauc_fast;"
    "wauc_fast.CostSpaceClassifier.load(sys.argv[1]).predict_proba(pandas.read_csv(sys.argv[2]))"
)


def model_of(X, path):
    y = np.arange(len(X)) % 2
    CostSpaceClassifier(0.5, model="linear", random_state=0).fit(X, y).save(path)
    return path


@pytest.mark.parametrize("columns", [300, 3000])
def test_predict_1000_rows_by_columns(race, tmp_path, columns):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, columns)).round(4)).add_prefix("x")
    pyarrow.csv.write_csv(pa.table(X), path := tmp_path / "wide.csv")
    model = model_of(X[:100], tmp_path / "model")
    race(
        lambda: run(WAUC, "predict", model, path, "-o", tmp_path / "out.csv"),
        lambda: run(sys.executable, "-c", PEER, model, path),
        "pandas and predict_proba",
        2,
        rounds=3,
    )


def sheet_too_long(folder):
    model = model_of(pd.DataFrame({"score": np.linspace(0, 1, 50)}), folder / "model")
    return WAUC, "predict", model, scores_file(folder, 1_050_000), "-o", folder / "out.xlsx"


def million_columns(folder):
    header = ",".join(["label", "score", *(f"x{k}" for k in range(10**6))])
    (folder / "wide.csv").write_text(f"{header}\n" + ("1," * (10**6 + 1) + "1\n") * 2)
    return evaluate(folder / "wide.csv")


def parquet_too_long(folder):
    part = pa.table({"label": np.arange(10**6) % 2, "score": np.zeros(10**6)})
    with pyarrow.parquet.ParquetWriter(folder / "long.parquet", part.schema) as writer:
        for _ in range(101):
            writer.write_table(part)
    return evaluate(folder / "long.parquet")


@pytest.mark.parametrize("case", [sheet_too_long, million_columns, parquet_too_long])
def test_refusing(race, benchmark, note, tmp_path, case):
    command = case(tmp_path)

    def refused():
        with pytest.raises(subprocess.CalledProcessError) as caught:
            run(*command)
        assert b"limit of" in caught.value.stderr

    small = evaluate(scores_file(tmp_path, 200))
    race(refused, lambda: run(*small, "--no-intervals"), "evaluate on 200 rows", rounds=3)
    note(benchmark.stats["median"], "s", 2)
