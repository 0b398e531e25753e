import numpy as np
import pytest
from sklearn.svm import LinearSVC

from benchmarks.memory import peak_array_bytes
from tests.samples import binormal
from wauc_fast import PartialAUCSVM
from wauc_fast.svm.oracle import Oracle

RANGES = pytest.mark.parametrize("span", [(0, 0.1), (0.02, 0.05)], ids=str)


def task(rows, prior=0.05):
    y = binormal(rows, prior)[0]
    X = np.random.default_rng(1).normal(size=(rows, 100))
    X[y == 1] += np.linspace(0, 0.4, 100)
    return X, y


@RANGES
@pytest.mark.parametrize("prior", [0.05, 0.5])
def test_oracle_call(race, span, prior):
    X, y = task(10**6, prior)
    w = np.full(100, 0.1)
    oracle = Oracle(X, y == 1, span)
    race(lambda: oracle.cut(oracle.scores(w)), lambda: X @ w, "X @ w", 3, rounds=7)


@RANGES
@pytest.mark.parametrize("C", [1, 100])
def test_svm_fit(race, span, C):
    X, y = task(10**5)
    ours = PartialAUCSVM(span, C, tol=1e-3)
    race(lambda: ours.fit(X, y), lambda: LinearSVC().fit(X, y), "LinearSVC", 5, rounds=3)


@pytest.mark.parametrize("rows", [10**4, 10**5])
def test_svm_memory(benchmark, note, rows):
    X, y = task(rows)
    peak = benchmark.pedantic(peak_array_bytes, [lambda: PartialAUCSVM(tol=1e-3).fit(X, y)])
    note(peak / rows / 8, "numbers a row, beside X's 100")
