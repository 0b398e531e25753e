import os
import re
import subprocess
import sys

import pytest
import torch

from tests.backends import needs_triton
from wauc_fast.cli import demo
from wauc_fast.cli.main import main


def check(printed, picture):
    costs = dict(re.findall(r"^(\w+Loss|trivial rule) +([\d.]+)", printed, re.MULTILINE))
    trivial = float(costs.pop("trivial rule"))
    assert len(costs) == 3 and all(float(cost) < trivial / 2 for cost in costs.values())
    assert float(re.search(r"difference from wauc_ref: (\S+)", printed)[1]) < 1e-11
    assert "The oracle confirms" in printed and picture.read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(demo, "_setup", lambda _: demo.Setup(torch.device("cpu"), "auto", 2, 100))


def test_every_model_beats_the_trivial_rule_and_the_oracle_agrees(
    short, tmp_path, monkeypatch, capsys
):
    monkeypatch.delattr(
        "wauc_fast.losses.threshold.loss.DenseSample"
    )  # so every step is on the grid
    assert main(["demo", "--picture", str(tmp_path / "curves.png")]) == 0
    check(capsys.readouterr().out, tmp_path / "curves.png")


def test_it_fails_if_the_oracle_disagrees(short, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wauc_fast.ConvexPenalized.own_curvature", lambda self, t: 0 * t + 1)
    assert main(["demo", "--picture", str(tmp_path / "curves.png")]) == 2
    assert "does not confirm" in capsys.readouterr().err


@pytest.mark.exhaustive
@needs_triton
@pytest.mark.slow
def test_the_kernels_in_a_process_of_its_own(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    script = "from wauc_fast.cli.main import main; raise SystemExit(main())"
    command = [sys.executable, "-c", script, "demo", "--backend", "triton"]
    run = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "The oracle confirms" in run.stdout, run.stderr


@pytest.mark.parametrize(
    ("flags", "remedy"), [("--device cuda:99", "Use 'cpu'"), ("--backend triton", "pip install")]
)
def test_what_is_not_there_gets_one_line(flags, remedy, monkeypatch, capsys):
    monkeypatch.setattr("wauc_fast.losses.fused.backend._INSTALLED", False)
    assert main(["demo", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert remedy in line
