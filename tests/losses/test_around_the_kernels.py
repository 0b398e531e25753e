"""What a GPU needs of the code around the kernels, shown without one. See also `test_cuda.py`."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch import nn

from tests.backends import KERNEL_DEVICE, needs_triton, placed, stepped
from tests.losses.cases import Y, Z
from tests.small_models import LOSSES, dataset, gradients_of, network
from tests.tolerances import SINGLE, assert_close
from wauc_fast import SACCL
from wauc_fast.losses.fused import backend, launch
from wauc_fast.training import accumulation, epochs, graphs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("budget", [1.0, 0.0], ids=["as usual", "recomputing all it may"])
def test_a_compiled_step_keeps_its_state_in_place(make_bilevel, budget):
    """A buffer that is rebound to a CUDA graph's output is overwritten by the next replay."""
    torch.compiler.reset()
    (model, loss), (twin, eager) = ((network(), make_bilevel()) for _ in range(2))
    places = [each.data_ptr() for each in loss.buffers()]
    step = torch.compile(lambda x, y: loss(model(x), y), backend="aot_eager_decomp_partition")
    for X, y in (dataset(64, seed).tensors for seed in range(2)):
        with torch._functorch.config.patch(activation_memory_budget=budget):
            (step(X, y) + eager(twin(X), y)).backward()
    assert budget < 1 or [each.data_ptr() for each in loss.buffers()] == places
    assert_close(gradients_of(model), gradients_of(twin))


@needs_triton
def test_tensors_on_two_devices_are_refused(with_kernels):
    logits, target = placed("triton", Z, Y)
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        with_kernels()(logits, target.to("meta"))


@needs_triton
def test_each_variant_is_checked_before_its_first_use(with_kernels, as_if_nvidia, monkeypatch):
    def wrong_with_weights(batch, *rest, right=launch._launch):
        return right(batch._replace(weight=None), *rest)

    monkeypatch.setattr(launch, "_launch", wrong_with_weights)
    loss = with_kernels(backend="auto").to(KERNEL_DEVICE)
    weight = torch.arange(64) % 3
    with pytest.warns(RuntimeWarning, match="gave wrong answers"):
        value = loss(*placed("triton", Z, Y, weight))
    assert_close(value, stepped(with_kernels(backend="torch"), Z, Y, weight)[0], SINGLE)
    assert list(backend._verdicts.values()) == [True, False]


@needs_triton
@pytest.mark.filterwarnings("ignore")
def test_a_variant_is_checked_while_a_step_is_compiled(with_kernels, as_if_nvidia):
    torch.compiler.reset()
    loss = with_kernels(backend="auto").to(KERNEL_DEVICE)
    value = torch.compile(loss, backend="eager", fullgraph=True)(*placed("triton", Z, Y))
    assert list(backend._verdicts.values()) == [True, True]
    assert_close(value, stepped(with_kernels(backend="torch"), Z, Y)[0], SINGLE)


@needs_triton
@pytest.mark.parametrize("outer", [False, True])
def test_a_kernel_that_fails_in_a_run_does_not_end_it(
    with_kernels, as_if_nvidia, monkeypatch, outer
):
    def failing(batch, state, tables, plan, right=launch._launch):
        if len(batch.logits) == len(Z) and (plan.outer or not outer):
            raise OSError("no ptxas")
        return right(batch, state, tables, plan)

    monkeypatch.setattr(launch, "_launch", failing)
    loss = with_kernels(backend="auto").to(KERNEL_DEVICE)
    plain = with_kernels(backend="torch")
    with pytest.warns(RuntimeWarning, match="no ptxas") as caught:
        values = [loss(*placed("triton", Z, Y)) for _ in range(2)]
    assert len(caught) == 1
    assert_close(torch.stack(values), [stepped(plain, Z, Y)[0] for _ in range(2)], SINGLE)


def test_a_slice_reaches_the_kernels_aligned():
    assert launch._aligned(torch.arange(9.0)[1:]).data_ptr() % 16 == 0


@needs_triton
def test_a_chip_before_ampere_gets_no_kernels(monkeypatch):
    monkeypatch.setattr(backend, "_verdicts", {})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    assert not backend.verified(torch.device("cuda"), None, None, None, 1)
    with pytest.raises(ValueError, match="Ampere"):
        backend.require_kernels(torch.device("cuda"))


def test_a_capture_that_fails_to_end_restores_the_stream():
    with mock.patch.object(graphs.torch, "cuda") as cuda:
        cuda.graph.return_value.__exit__.side_effect = RuntimeError("capture_end")
        cuda.device.return_value = nullcontext()
        with (
            mock.patch.object(torch, "autocast", lambda *a, **k: nullcontext()),
            pytest.raises(RuntimeError, match="capture_end"),
        ):
            graphs.Cuda(torch.device("cuda")).capture(lambda: None)
    cuda.set_stream.assert_called_once_with(cuda.current_stream.return_value)


def test_every_gpu_of_a_data_parallel_model_gets_its_generator_back():
    model = nn.DataParallel(network())
    model.device_ids = [0, 1]
    model.src_device_obj = torch.device("cuda:0")
    with mock.patch.object(torch.random, "fork_rng") as fork:
        accumulation.same_draws(model)
    assert sorted(map(str, fork.call_args.args[0])) == ["cuda:0", "cuda:1"]


def test_fit_makes_the_models_gpu_the_current_one(monkeypatch):
    """NCCL sends gathered objects through it."""
    monkeypatch.setattr(epochs, "device_of", lambda model: torch.device("cuda:1"))
    model = network()
    trainer = SACCL(model, LOSSES["wauc"](), torch.optim.SGD(model.parameters(), 0.1))
    with mock.patch.object(torch.cuda, "device", return_value=nullcontext()) as current:
        trainer.fit([dataset().tensors], progress=False)
    current.assert_called_once_with(torch.device("cuda:1"))
