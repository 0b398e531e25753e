"""Running the kit and the tests for `mutation.py`: traced, or up to the first failure."""

import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

FOLDERS = "wauc_fast/metrics", "wauc_fast/losses"
FAST_ENOUGH = "not (triton or compiled or wrapped_step or falls_back)"

#: For each check that passes unmutated: its "seconds", and the "lines" that it runs in each file.
Checks = dict[str, dict[str, Any]]


@contextmanager
def traced() -> Iterator[dict[str, Any]]:
    """Afterwards it holds the CPU seconds of the block, and the lines of FOLDERS that it ran."""
    root = f"{Path.cwd()}/"
    lines = defaultdict(set)
    found = {}
    inside = tuple(root + folder for folder in FOLDERS)

    def on_line(frame: Any, *_: Any) -> Any:
        lines[frame.f_code.co_filename].add(frame.f_lineno)
        return on_line

    def on_call(frame: Any, *_: Any) -> Any:
        return on_line if frame.f_code.co_filename.startswith(inside) else None

    start = time.process_time()
    threading.settrace(on_call)
    sys.settrace(on_call)
    yield found
    sys.settrace(None)
    found["seconds"] = time.process_time() - start
    found["lines"] = {path.removeprefix(root): list(each) for path, each in lines.items()}


@cache
def kit_cases() -> dict[str, Any]:
    from wauc_ref.conformance.selection import Selection

    # The grid of `WAUCLoss` serves only float32.
    single = Selection(dtype="float32", including="all").pool()
    cases = [*Selection(including="all").pool(), *(c for c in single if "batches" in c.arguments)]
    return {case.id: case for case in cases}


def _answer(case: Any) -> Any:
    from wauc_ref.conformance.operations import ask, offers

    package, adapter = map(import_module, ["wauc_fast", "tests.conformance.fast_adapter"])
    return ask(package if offers(package, case.operation) else adapter, case)


def survey_kit() -> Checks:
    from wauc_ref.conformance.judging import objection

    checks = {}
    for name, case in kit_cases().items():
        with traced() as check:
            answer = _answer(case)
        assert objection(case, answer) is None, name
        checks[name] = check | {"answer": repr(answer)}
    return checks


def first_failing_case(checks: Checks, names: list[str]) -> str | None:
    """The oracle has passed the unmutated answers, so it is asked only about other ones."""
    from wauc_ref.conformance.judging import objection

    for name in names:
        try:
            answer = _answer(kit_cases()[name])
        except Exception:
            return "import"
        if repr(answer) != checks[name]["answer"] and objection(kit_cases()[name], answer):
            return name
    return None


class Session:
    """A pytest plugin. It runs the `chosen` tests in order; without them it surveys every test."""

    def __init__(self, chosen: list[str] | None = None) -> None:
        self.chosen = chosen
        self.checks = {}
        self.failed = []
        self.left_out = set()

    def run(self, *arguments: str) -> "Session":
        import pytest

        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        status = pytest.main(["-q", "--tb=no", "--assert=plain", *arguments], plugins=[self])
        self.failed = self.failed or ([] if status == pytest.ExitCode.OK else ["import"])
        return self

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.chosen is not None:
            by_name = {item.nodeid: item for item in items}
            items[:] = [by_name[name] for name in self.chosen]

    def pytest_runtest_logstart(self) -> None:
        if self.chosen is None:
            self.trace = traced()
            self.check = self.trace.__enter__()

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self.chosen is None:
            self.trace.__exit__(None, None, None)
            self.trace = None
            if nodeid not in self.left_out:
                self.checks[nodeid] = self.check

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed:
            self.left_out.add(report.nodeid)
            self.failed += [report.nodeid] * report.failed


def survey_tests(path: str) -> Checks:
    return Session().run(path, "-k", FAST_ENOUGH).checks


def first_failing_test(names: list[str]) -> str | None:
    files = {name.partition("::")[0] for name in names}
    return next(iter(Session(names).run("-x", *files).failed), None)
