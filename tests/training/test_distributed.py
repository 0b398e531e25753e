import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    environment = os.environ | loopback | {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
    run = subprocess.run(
        [*launcher, *arguments],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert run.returncode == 0, run.stderr[-6000:]
    return run.stdout


@pytest.mark.slow
def test_two_ranks_equal_one_process(tmp_path):
    assert torchrun("-m", "tests.training.ranks", tmp_path).count("checked") == 2


@pytest.mark.slow
def test_cost_trainer_on_two_ranks(tmp_path):
    pytest.importorskip("transformers")
    assert torchrun("-m", "tests.training.test_hugging_face", tmp_path).count("checked") == 2


@pytest.mark.slow
def test_the_example(tmp_path):
    assert "validation_cost" in torchrun("examples/distributed.py", tmp_path / "run.pt")
