"""The rules of the layout: what may import what."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "wauc_ref": {"wauc_fast", "torch", "sklearn", "pandas", "matplotlib", "tqdm"},
    "wauc_fast": {"wauc_ref", "cvxpy"},
    "proofs_check": {"wauc_fast", "torch"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_the_packages_are_independent(folder):
    offenders = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / folder).rglob("*.py")
        if FORBIDDEN[folder] & {name.split(".")[0] for name in imports(path)}
    }
    assert offenders == ({"wauc_fast/cli/demo.py"} if folder == "wauc_fast" else set())


def test_metrics_and_decisions_on_arrays_do_not_load_torch():
    script = (
        "import sys, wauc_fast as w\n"
        "w.expected_cost([0, 1], [0.1, 0.2], w.Costs.from_ratios(5))\n"
        "w.DecisionRule().fit([0, 1], [0.1, 0.2]).predict([0.3], 0.5)\n"
        "assert not {'torch', 'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
