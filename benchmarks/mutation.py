"""How many small faults in the metrics and losses do the conformance kit and the tests catch?

Cosmic Ray's operators make the faults, in a copy of a commit. See docs/trust.md.
"""

import argparse
import ast
import compileall
import gc
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from itertools import islice, repeat
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.mutation_checks import (
    FOLDERS,
    Checks,
    first_failing_case,
    first_failing_test,
    kit_cases,
    survey_kit,
    survey_tests,
)

TESTS = [
    "tests/*/test_agreement.py",
    "tests/losses/test_grid.py",
    "tests/metrics/test_conventions.py",
    "tests/losses/test_losses.py",
    "tests/losses/test_own_problems.py",
    "tests/losses/test_partial_auc.py",
    "tests/losses/test_settings.py",
    "tests/training/test_checkpoints.py",
    "tests/*/test_edges.py",
    "tests/metrics/test_summary.py",
    "tests/metrics/test_labels.py",
    "tests/metrics/test_classes.py",
    "tests/metrics/test_observed_thresholds.py",
    "tests/losses/test_kernels.py",
    "tests/losses/test_work.py",
    "tests/losses/test_devices.py",
    "tests/losses/test_earlier_releases.py",
    "tests/training/test_fit.py",
    "tests/training/test_health.py",
    "tests/training/test_loops.py",
    "tests/losses/test_precision.py",
    "tests/training/test_resuming.py",
    "tests/decision/test_serving.py",
    "tests/losses/test_batches.py",
    "tests/metrics/test_invariances.py",
    "tests/metrics/test_decision_curves.py",
]
#: Loaded once, before any fork. Nothing here may import `wauc_fast`.
SLOW_IMPORTS = "torch._dynamo scipy.stats sklearn.metrics cvxpy torchmetrics pytest wauc_ref"
#: Shifts of floats, and `is` between numbers, fail at once. They would flatter the checks.
SENSIBLE = re.compile(
    r"ReplaceBinaryOperator_((Add|Sub|Mul|Div|FloorDiv|Mod|Pow)_(Add|Sub|Mul|Div)|Bit\w+_Bit\w+)"
    r"|ReplaceComparisonOperator_((Eq|NotEq|[LG]tE?)_(Eq|NotEq|[LG]tE?)|Is_IsNot|IsNot_Is)"
    r"|ReplaceUnaryOperator_Delete_\w+|AddNot|Replace(True|False|And|Or|Break|Continue)With\w+"
    r"|NumberReplacer|RemoveDecorator|ZeroIterationForLoop|ExceptionReplacer"
)
FORK = multiprocessing.get_context("fork")
CPU_SECONDS = 40
WALL_SECONDS = 300
MEMORY = 6 * 2**30

#: Of a mutant: the check of the "kit" and of the "tests" that it failed, and those it has "tried".
Row = dict[str, Any]


class Mutant(NamedTuple):
    path: str
    line: int
    column: int
    operator: str
    occurrence: int

    @property
    def id(self) -> str:
        return ":".join(map(str, self))


def _annotations(source: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    for node in ast.walk(ast.parse(source)):
        if hint := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield (hint.lineno, hint.col_offset), (hint.end_lineno, hint.end_col_offset)


def draw(count: int, seed: int) -> tuple[list[Mutant], int]:
    """One mutant at each of `count` places, and how many places there are."""
    from cosmic_ray.ast import ast_nodes, get_ast
    from cosmic_ray.operators.provider import OperatorProvider

    provider = OperatorProvider()
    places = defaultdict(list)
    for path in sorted(path for folder in FOLDERS for path in Path(folder).rglob("*.py")):
        if path.parent.name == "fused":  # the Triton kernels
            continue
        source = path.read_text()
        nodes = list(ast_nodes(get_ast(source)))
        hints = list(_annotations(source))
        for name in filter(SENSIBLE.fullmatch, provider):
            operator = provider[name]()
            starts = (start for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, start in enumerate(starts):
                if not any(first <= start < last for first, last in hints):
                    places[path, start].append(Mutant(str(path), *start, name, occurrence))
    rng = random.Random(seed)
    order = sorted(places)
    rng.shuffle(order)
    drawn = (rng.choice(places[place]) for place in order)
    return list(islice(filter(_is_python, drawn), count)), len(order)


def _is_python(mutant: Mutant) -> bool:
    try:
        return bool(ast.parse(mutated(mutant)))
    except SyntaxError:  # the `*` of a signature is taken for a product
        return False


def mutated(mutant: Mutant) -> str:
    from cosmic_ray.mutating import mutate_code
    from cosmic_ray.operators.provider import OperatorProvider

    operator = OperatorProvider()[mutant.operator]()
    return mutate_code(Path(mutant.path).read_text(), operator, mutant.occurrence)


def plant(mutant: Mutant) -> None:
    """From here on, this process imports the mutant in place of its file."""
    target = str(Path(mutant.path).resolve())
    load = SourceFileLoader.get_code
    code = compile(mutated(mutant), target, "exec")
    SourceFileLoader.get_code = lambda self, name: code if self.path == target else load(self, name)


def forked(work: Callable[..., Any], *arguments: Any, mutant: Mutant | None = None) -> Any:
    """What `work` returns in a process of its own, or "no answer" if that hangs or dies."""

    def child() -> None:
        os.setsid()
        for stream in 1, 2:
            os.dup2(os.open("last.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        if mutant:
            plant(mutant)
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        assert "wauc_fast" not in sys.modules
        assert Path(import_module("wauc_fast").__file__).is_relative_to(Path.cwd())
        sender.send(work(*arguments))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = FORK.Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(WALL_SECONDS if mutant else None) else "no answer"
    except EOFError:
        return "no answer"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def reaching(mutant: Mutant, checks: Checks) -> list[str]:
    """The checks that run the mutant's statement, cheapest first.

    A constant, a default or a decorator takes effect elsewhere, so for those it is the whole file.
    """
    nodes = ast.walk(ast.parse(Path(mutant.path).read_text()))
    around = [
        n for n in nodes if isinstance(n, ast.stmt) and n.lineno <= mutant.line <= n.end_lineno
    ]
    wanted = range(sys.maxsize)
    if any(isinstance(node, ast.FunctionDef) for node in around[:-1]):
        wanted = range(around[-1].lineno, around[-1].end_lineno + 1)
    found = [
        name
        for name, check in checks.items()
        if any(line in wanted for line in check["lines"].get(mutant.path, ()))
    ]
    return sorted(found, key=lambda name: checks[name]["seconds"])


def affordable(names: list[str], checks: Checks, seconds: float) -> list[str]:
    """The cheap checks that fit the time. A test's nth case counts as n times dearer."""
    seen = Counter()
    turn = {}
    chosen = []
    for name in names:
        function = re.split(r"[-\[]", name)[0]
        turn[name] = seen[function] = seen[function] + 1
    for name in sorted(names, key=lambda name: turn[name] * checks[name]["seconds"]):
        if checks[name]["seconds"] <= seconds:
            chosen.append(name)
            seconds -= checks[name]["seconds"]
    return chosen


def kept(name: str, work: Callable[..., Checks], *arguments: Any) -> Checks:
    path = Path("surveys", name.replace("/", "-") + ".json")
    if not path.exists():
        checks = forked(work, *arguments)
        if checks == "no answer":
            raise SystemExit(f"{name} broke down unmutated. See {Path('last.log').resolve()}.")
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(checks))
    return json.loads(path.read_text())


@cache
def surveyed(kind: str) -> Checks:
    if kind == "kit":
        kit_cases()  # once, and not in each fork
        return kept("kit", survey_kit)
    paths = sorted(str(path) for pattern in TESTS for path in Path().glob(pattern))
    return {name: c for path in paths for name, c in kept(path, survey_tests, path).items()}


def tried(mutant: Mutant, row: Row, kind: str, seconds: float) -> Row:
    """The mutant's row after up to `seconds` of checks, counting those that it has passed."""
    checks = surveyed(kind)
    passed = set(row["tried"])
    names = affordable(reaching(mutant, checks), checks, seconds)
    names = [name for name in names if name not in passed]
    work = partial(first_failing_case, checks) if kind == "kit" else first_failing_test
    failed = forked(work, names, mutant=mutant) if names else None
    return row | ({kind: failed} if failed else {"tried": row["tried"] + names})


def enter_copy(folder: Path, revision: str) -> None:
    if not folder.exists():
        archive = subprocess.run(["git", "archive", revision], capture_output=True, check=True)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    os.chdir(folder)
    compileall.compile_dir(".", quiet=2)
    sys.path.insert(0, os.getcwd())
    os.environ.update(PYTHONPATH=os.getcwd(), OMP_NUM_THREADS="1", TRITON_INTERPRET="1")
    for name in SLOW_IMPORTS.split():
        import_module(name)
    from hypothesis import Phase, settings

    settings.register_profile("unshrunk", phases=[Phase.explicit, Phase.generate])
    settings.load_profile("unshrunk")
    gc.freeze()  # or each fork would copy the heap in its first collection


def survived(row: Row) -> bool:
    return not (row["kit"] or row["tests"])


def report(rows: dict[Mutant, Row], title: str) -> None:
    """The tests run the kit, so they catch whatever it does."""
    print(f"\n{title}\n{'':<40}mutants   kit tests")
    for part in *sorted({mutant.path for mutant in rows}), *FOLDERS, "wauc_fast":
        own = [row for mutant, row in rows.items() if mutant.path.startswith(part)]
        by_kit = sum(bool(row["kit"]) for row in own)
        missed = sum(map(survived, own))
        print(f"{part:<40}{len(own):>7}{by_kit:>6}{len(own) - missed:>6}")
    ways = Counter(row["kit"] or row["tests"] for row in rows.values())
    print(f"Of these, {ways['import']} fail on import, and {ways['no answer']} hang or die.")
    print("\nSurvivors")
    for mutant, row in sorted(rows.items()):
        if survived(row):
            lines = mutated(mutant).splitlines()  # fewer than before, if a decorator was removed
            print(mutant.id, *lines[mutant.line - 1 : mutant.line], sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=400, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=3, help="of tests, for each mutant")
    parser.add_argument("--jobs", type=int, default=1, help="how many mutants to try at once")
    parser.add_argument("--revision", default="HEAD", help="the commit to copy")
    parser.add_argument("--results", type=Path, default=Path("results"), help="where to keep it")
    options = parser.parse_args()
    enter_copy(options.results / "mutation", options.revision)
    kit = surveyed("kit")
    tests = surveyed("tests")
    mutants, places = draw(options.mutants, options.seed)
    log = Path("mutants.json")
    saved = json.loads(log.read_text()) if log.exists() else {}
    rows = {m: saved.setdefault(m.id, {"kit": None, "tests": None, "tried": []}) for m in mutants}
    # Most mutants fail a cheap check, so the survivors are known long before the last round ends.
    for kind, seconds in ("kit", 0.3), ("tests", 1.2), ("tests", options.seconds), ("kit", inf):
        left = {m: row for m, row in rows.items() if not (row["kit"] or row[kind])}
        with ProcessPoolExecutor(options.jobs, FORK) as pool:
            found = pool.map(tried, left, left.values(), repeat(kind), repeat(seconds))
            for row, new in zip(left.values(), found, strict=True):
                if new != row:
                    row.update(new)
                    log.with_suffix(".new").write_text(json.dumps(saved))
                    log.with_suffix(".new").replace(log)
        print(f"{kind}, {seconds} s: {sum(map(survived, rows.values()))} survive", flush=True)
    # A test that fails for a reason of its own has caught nothing.
    killers = {row["tests"] for row in rows.values()} & tests.keys()
    if killers and (failed := forked(first_failing_test, sorted(killers))):
        raise SystemExit(f"{failed} fails without any mutant.")
    report(rows, f"{places} places, {len(kit)} cases of the kit, {len(tests)} tests")


if __name__ == "__main__":
    main()
