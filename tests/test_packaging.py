"""The demo runs from an installed copy, away from the checkout. Its dependencies are reused."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_the_demo_runs_once_installed(route, tmp_path):
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, tmp_path / "clone"], check=True)
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, source], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True}
    where = f"import wauc_fast; assert wauc_fast.__file__.startswith({str(site)!r})"
    subprocess.run([sys.executable, "-c", where], **options)
    subprocess.run([site / "bin" / "wauc", "demo"], **options)
    assert (tmp_path / "cost_curves.png").exists()
    assert (site / "wauc_ref" / "py.typed").exists() and (site / "wauc_fast" / "py.typed").exists()
