"""The Triton backend: when it is chosen, how much work it asks for, and whether it compiles."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import wauc_fast
from tests.backends import KERNEL_DEVICE, needs_triton, placed, stepped
from tests.samples import binormal
from tests.small_models import dataset, gradients_of, network, same_state, state_of
from tests.tolerances import SINGLE, assert_close
from tests.work import Work
from wauc_fast import SACCL, CostSpaceLoss, WAUCLoss
from wauc_fast.common.batches import as_batch
from wauc_fast.losses.fused import backend, launch

pytestmark = needs_triton
Y, Z = binormal(64)


@pytest.fixture
def launches(monkeypatch):
    """The kernels that are asked for. None of them runs."""
    from triton.runtime.jit import KernelInterface

    names = []
    monkeypatch.setattr(
        KernelInterface, "__getitem__", lambda self, grid: lambda *a, **k: names.append(self)
    )
    return names


def test_a_step_takes_at_most_three_launches(with_kernels, launches):
    model = network(dtype=torch.float32).to(KERNEL_DEVICE)
    loss = with_kernels().to(KERNEL_DEVICE)
    batch = [each.to(KERNEL_DEVICE) for each in dataset(256, dtype=torch.float32).tensors]
    SACCL(model, loss, torch.optim.SGD(model.parameters(), 0), inner_steps=5).step(batch)
    assert 0 < len(launches) <= 3
    logits = model(batch[0]).detach().requires_grad_()
    with Work() as work:
        loss(logits, batch[1]).backward()
    assert len(launches) <= 6 and work.computing <= 4  # the value, its copy, and the backward pass


def test_no_array_of_rows_by_costs_is_made(with_kernels, launches):
    rows = 2**20
    loss = with_kernels(wauc_fast.Costs.from_ratio_range(5, 20)).to(KERNEL_DEVICE)
    logits, target = placed("triton", torch.zeros(rows), torch.zeros(rows))
    loss(logits[:9], target[:9])  # a first call also looks at the targets
    launches.clear()
    with Work() as work:
        loss(logits.requires_grad_(), target).backward()
    assert work.bytes <= 12 * rows  # the gradient, that times its upstream, and the parts' sums
    assert len(launches) <= 5


def test_runs_repeat_to_the_bit_and_a_state_moves_between_backends(with_kernels):
    one = with_kernels()
    other = with_kernels()
    plain = with_kernels(backend="torch")
    assert all(map(torch.equal, stepped(one, Z, Y), stepped(other, Z, Y)))
    plain.load_state_dict(one.state_dict())
    assert_close(stepped(one, -Z, Y)[1], stepped(plain, -Z, Y)[1], SINGLE, floor=0)


def test_a_strided_view_and_half_precision(with_kernels):
    logits, target = placed("triton", torch.tensor(Z).repeat(2, 1).T, torch.tensor(Y).bool())
    half = logits.contiguous().bfloat16().requires_grad_()
    with torch.autocast(KERNEL_DEVICE, torch.bfloat16):
        value = with_kernels()(half[:, 1], target)
    value.backward()
    expected = stepped(with_kernels(backend="torch"), half[:, 1], Y)
    assert_close(value, expected[0], SINGLE)
    assert_close(half.grad[:, 1], expected[1], torch.finfo(torch.bfloat16).eps, floor=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: lambda *batch: checkpoint(f, *batch, use_reentrant=False),
        lambda f: torch.compile(f, fullgraph=True, backend="aot_eager_decomp_partition"),
        pytest.param(lambda f: torch.compile(f, fullgraph=True), marks=pytest.mark.slow),
    ],
    ids=["checkpointed", "traced", "compiled"],
)
def test_a_wrapped_step_equals_the_eager_one(with_kernels, wrap):
    torch.compiler.reset()
    model, twin = (network(dtype=torch.float32).to(KERNEL_DEVICE) for _ in range(2))
    loss = with_kernels().to(KERNEL_DEVICE)
    eager = with_kernels()
    wrapped = wrap(lambda x, y, weight: loss(model(x), y, weight))
    for seed in range(2):
        X, y, weight = placed("triton", *dataset(32, seed).tensors, torch.arange(32) % 3)
        (wrapped(X, y, weight) + eager(twin(X), y, weight)).backward()
        assert_close(gradients_of(model), gradients_of(twin), SINGLE, floor=0)
    for name, value in state_of(eager).items():
        assert_close(loss.state_dict()[name], value, SINGLE)
    before = state_of(loss)
    wrapped(X * math.nan, y, weight)
    assert same_state(loss, before)


def test_demanding_the_kernels_raises_where_they_do_not_serve(with_kernels, monkeypatch):
    logits, target = placed("triton", Z, Y)
    with pytest.raises(ValueError, match="float64"):
        with_kernels()(logits.double(), target)
    with pytest.raises(ValueError, match="Neumann"):
        WAUCLoss(0.5, 0.3, backend="triton").outer_loss(
            logits, target, neumann=wauc_fast.Neumann(2)
        )
    with pytest.raises(ValueError, match="bins"):
        CostSpaceLoss(0.5, 0.3, grid_size=513, backend="triton")(logits, target)
    with pytest.raises(ValueError, match="backend must be one of"):
        with_kernels(backend="cuda")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(ValueError, match="NVIDIA GPU.*TRITON_INTERPRET"):
        with_kernels()(logits.cpu(), target.cpu())
    monkeypatch.setattr(backend, "_INSTALLED", False)
    with pytest.raises(ValueError, match="pip install triton"):
        with_kernels()(logits, target)


def test_auto_checks_the_kernels_once(with_kernels, as_if_nvidia, monkeypatch):
    loss = with_kernels(backend="auto").to(KERNEL_DEVICE)
    assert list(backend._verdicts.values()) == [True]
    monkeypatch.setattr(backend, "_fault", None)
    batch = as_batch(*placed("triton", Z, Y.astype("float32")))
    assert with_kernels(backend="auto").to(KERNEL_DEVICE)._takes_kernels(batch)
    assert not loss._takes_kernels(batch._replace(logits=batch.logits.double()))


@pytest.mark.parametrize("fault", ["failed .no ptxas", "gave wrong answers"])
def test_auto_warns_once_and_falls_back(with_kernels, as_if_nvidia, monkeypatch, fault):
    def broken(batch, *rest, right=launch._launch):
        if fault.startswith("failed"):
            raise OSError("no ptxas")
        return right(batch._replace(logits=batch.logits * 1.05), *rest)

    monkeypatch.setattr(launch, "_launch", broken)
    with pytest.warns(RuntimeWarning, match=fault) as caught:
        loss, _ = (with_kernels(backend="auto").to(KERNEL_DEVICE) for _ in range(2))
    assert len(caught) == 1
    assert_close(
        loss(*placed("triton", Z, Y)), stepped(with_kernels(backend="torch"), Z, Y)[0], SINGLE
    )


@pytest.mark.slow
def test_a_loss_on_a_cpu_does_not_import_triton():
    script = (
        "import sys, torch, wauc_fast; sys.modules['triton'] = None\n"
        "wauc_fast.WAUCLoss(0.5, 0.3)(torch.zeros(2), torch.ones(2))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "chip", [90, *(pytest.param(chip, marks=pytest.mark.exhaustive) for chip in (80, 120))]
)
def test_every_kernel_compiles_without_spills_or_atomics(chip, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.losses.chips", str(chip)]
    run = subprocess.run(
        command, env=environment, capture_output=True, cwd=Path(__file__).parents[2]
    )
    assert run.returncode == 0, run.stderr.decode()[-3000:]
    found = json.loads(run.stdout)
    source = "".join(path.read_text() for path in Path(launch.__file__).parent.glob("*.py"))
    assert len({each["kernel"] for each in found}) == source.count("_kernel(\n")
    # 48 kB of shared memory is what every chip gives a program without being asked.
    assert [k for k in found if k["stack"] or k["atomics"] or k["shared"] > 48 * 1024] == []
