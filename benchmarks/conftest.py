"""Speed as ratios: each test times ours and its yardstick in turns, on one thread, in one run."""

import statistics
import time

import pytest
import torch
from threadpoolctl import threadpool_limits

torch.set_num_threads(1)
threadpool_limits(1)
LINES = pytest.StashKey[list]()


def seconds(work, calls):
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


@pytest.fixture
def note(request):
    """Adds a line to the summary. A figure above its limit is reported, and fails nothing."""

    def add(value, unit, target=None):
        verdict = (
            "" if target is None else f"  (at most {target}{'' if value <= target else ': MISSED'})"
        )
        line = f"{request.node.name.removeprefix('test_'):<62}{value:9.3g} {unit}{verdict}"
        request.config.stash.setdefault(LINES, []).append(line)

    return add


@pytest.fixture
def race(benchmark, note):
    def run(ours, yardstick, name, target=None, *, rounds=15):
        pair = ours, yardstick
        calls = [max(1, int(0.02 / min(seconds(work, 1), seconds(work, 1)))) for work in pair]
        turns = [[seconds(*each) for each in zip(pair, calls, strict=True)] for _ in range(rounds)]
        benchmark.extra_info["ratio"] = ratio = statistics.median(a / b for a, b in turns)
        benchmark.pedantic(ours, rounds=min(rounds, 5), iterations=calls[0])
        note(ratio, f"x {name}", target)

    return run


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratios")
    for line in config.stash.get(LINES, []):
        terminalreporter.line(line)
