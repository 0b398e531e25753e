"""The rules of the layout: what may import what."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.public import imports

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "wauc_ref": {"wauc_fast", "torch", "sklearn", "pandas", "matplotlib", "tqdm"},
    "wauc_fast": {"wauc_ref", "cvxpy"},
    "proofs_check": {"wauc_fast", "torch"},
}
#: These import the libraries that they check, each inside the function that needs it.
ADAPTERS = "wauc_ref/conformance/peers/adapters.py"
EXCEPTIONS = {
    "wauc_ref": {ADAPTERS, "wauc_ref/convergence.py", "wauc_ref/conformance/pytorch.py"},
    "wauc_fast": {"wauc_fast/cli/demo.py"},
    "proofs_check": set(),
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_the_packages_are_independent(folder):
    offenders = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / folder).rglob("*.py")
        if FORBIDDEN[folder] & {name.split(".")[0] for name in imports(path)}
    }
    assert offenders == EXCEPTIONS[folder]


def test_no_test_file_is_imported():
    paths = [*(ROOT / "tests").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
    imported = {name for path in paths for name in imports(path)}
    assert {"tests.samples", "benchmarks.models"} <= imported
    assert [name for name in imported if ".test_" in name] == []


def test_the_adapters_load_no_library_until_it_is_asked_for():
    assert not {"wauc_fast"} & {name.split(".")[0] for name in imports(ROOT / ADAPTERS)}
    script = "import sys, wauc_ref.cli\nassert not {'torch', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_metrics_and_decisions_on_arrays_do_not_load_torch():
    script = (
        "import sys, wauc_fast as w\n"
        "w.expected_cost([0, 1], [0.1, 0.2], w.Costs.from_ratios(5))\n"
        "w.DecisionRule().fit([0, 1], [0.1, 0.2]).predict([0.3], 0.5)\n"
        "assert not {'torch', 'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
