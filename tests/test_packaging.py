"""The demo runs from an installed copy, away from the checkout. Its dependencies are reused."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import wauc_ref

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


@pytest.mark.slow
def test_the_oracle_installs_alone(tmp_path):
    """By its folder, and then by the git URL. `pip check` shows that it declares what it needs."""
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)

    def run(program, *arguments):
        command = [tmp_path / "env" / "bin" / program, *arguments]
        return subprocess.run(command, check=True, cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    for source in "./clone/wauc_ref", f"git+{ROOT.as_uri()}#subdirectory=wauc_ref":
        run("pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", source)
        run("pip", "check")
        assert not {"torch", "wauc", "pandas"} & set(run("pip", "list").stdout.split())
        assert run("wauc-ref", "--version").stdout == f"wauc-ref {wauc_ref.__version__}\n"
        script = "from wauc_ref import *; import wauc_ref as w; assert conformance.check(w)"
        run("python", "-c", script)
        run("pip", "uninstall", "--yes", "wauc-ref")


def test_the_oracles_own_project_agrees_with_the_whole():
    own, whole = (
        tomllib.loads((ROOT / p / "pyproject.toml").read_text()) for p in ("wauc_ref", ".")
    )
    folders = (path.parent.relative_to(ROOT) for path in ROOT.glob("wauc_ref/**/__init__.py"))
    found = {".".join(folder.parts) for folder in folders if "build" not in folder.parts}
    assert set(own["tool"]["setuptools"]["packages"]) == found
    assert set(own["project"]["dependencies"]) < set(whole["project"]["dependencies"])
