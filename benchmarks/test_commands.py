"""Whole processes: the commands and the classifier at full size."""

import sys
import time

import pytest

from benchmarks.commands import WAUC, evaluate, run, scores_file

PEER = (
    "import sys, pandas; from sklearn.metrics import roc_auc_score;"
    "t = pandas.read_csv(sys.argv[1]); print(roc_auc_score(t.label, t.score))"
)
FIT = (
    "import sys, wauc_fast as w; from sklearn.datasets import make_classification as make;"
    "X, y = make(int(sys.argv[1]), 50, n_informative=20, weights=[0.93], random_state=0);"
    "w.CostSpaceClassifier(w.Costs.from_ratio_range(5, 20), random_state=0).fit(X, y)"
)
# A child's peak starts at its parent's, so a small process in between does the measuring.
MEASURED = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def peak_gigabytes(*command):
    return int(run(sys.executable, "-c", MEASURED, *command).stdout) / 1e9


def test_help(benchmark, note):
    benchmark.pedantic(run, (WAUC, "--help"), rounds=5)
    note(benchmark.stats["median"], "s", 0.3)


@pytest.mark.parametrize("costs", ["ratio:5,20", "beta:2,4"])
def test_evaluate_a_million_rows(race, tmp_path, costs):
    path = scores_file(tmp_path, 10**6)
    ours = *evaluate(path, costs), "--no-intervals"
    race(
        lambda: run(*ours),
        lambda: run(sys.executable, "-c", PEER, path),
        "pandas and scikit-learn",
        1,
        rounds=5,
    )


def test_evaluate_ten_million_rows_with_intervals(benchmark, note, tmp_path):
    note(benchmark.pedantic(peak_gigabytes, evaluate(scores_file(tmp_path, 10**7))), "GB", 2)
    note(benchmark.stats["median"], "s")


def test_predict_ten_times_the_rows(benchmark, note, tmp_path):
    model = tmp_path / "model"
    options = ["--label", "label", "--costs", "0.9", "--model", "linear"]
    run(WAUC, "train", scores_file(tmp_path, 2000), *options, "-o", model)
    small, large = (
        (WAUC, "predict", model, scores_file(tmp_path, n)) for n in (500_000, 5_000_000)
    )
    note(benchmark.pedantic(peak_gigabytes, large) / peak_gigabytes(*small), "x the memory", 1.1)


@pytest.mark.parametrize(("rows", "seconds", "gigabytes"), [(18_000, 30, None), (10**6, None, 4)])
def test_default_fit_on_50_columns(benchmark, note, rows, seconds, gigabytes):
    started = time.perf_counter()
    note(benchmark.pedantic(peak_gigabytes, (sys.executable, "-c", FIT, rows)), "GB", gigabytes)
    note(time.perf_counter() - started, "s", seconds)
