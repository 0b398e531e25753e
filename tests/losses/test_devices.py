"""What a GPU needs of a step, shown without one."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import wauc_fast
from tests.backends import stepped
from tests.small_models import (
    dataset,
    gradients_of,
    labelled_batch,
    network,
    same_state,
    state_of,
)
from tests.tolerances import assert_close


class OneDevice(TorchDispatchMode):
    """Meta tensors have no values, so reading one raises, as does a shape that depends on one."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        for leaf in tree_leaves([arguments, options, result]):
            assert not isinstance(leaf, torch.Tensor) or leaf.is_meta, f"{function} left the device"
        return result


@pytest.mark.parametrize(
    "fault", [lambda x: x.sum().item(), lambda x: x + torch.ones(2).to("meta")]
)
def test_the_guard_sees_reads_and_copies(fault):
    with OneDevice(), pytest.raises((AssertionError, RuntimeError)):
        fault(torch.ones(2, device="meta"))


def test_a_step_never_leaves_the_device(make_loss):
    model = network().to("meta")
    criterion = make_loss().to("meta")
    batch = [each.to("meta") for each in dataset().tensors]
    trainer = wauc_fast.SACCL(
        model, criterion, torch.optim.SGD(model.parameters(), 0.1), max_grad_norm=1
    )
    with OneDevice():
        criterion(model(batch[0]), batch[1]).backward()
        trainer.step(batch, inner_batches=[batch], neumann=wauc_fast.Neumann(3))
        assert trainer.step(batch).is_meta


def test_batches_and_the_loss_follow_the_model(make_loss):
    model = network().to("meta")
    trainer = wauc_fast.SACCL(model, make_loss(), torch.optim.SGD(model.parameters(), 0.1))
    assert trainer.step(dataset().tensors, inner_batches=[dataset().tensors]).is_meta


def test_the_state_stays_in_the_same_memory(make_bilevel):
    """A CUDA graph replays into the addresses that it captured."""
    criterion = make_bilevel()
    X, y = dataset().tensors
    before = [buffer.data_ptr() for buffer in criterion.buffers()]
    criterion(X[:, 0], y)
    criterion.inner_step(X[:, 0], y)
    assert [buffer.data_ptr() for buffer in criterion.buffers()] == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "backend", ["aot_eager_decomp_partition", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_compiled_gradients_equal_eager_ones(make_loss, backend):
    torch.compiler.reset()
    (model, criterion), (twin, twin_criterion) = ((network(), make_loss()) for _ in range(2))
    compiled = torch.compile(
        lambda x, y, shift: criterion(model(x) + shift, y), fullgraph=True, backend=backend
    )
    shift = torch.zeros_like(model(dataset(64, 0).tensors[0]))
    for seed, prior in enumerate([0.3, 0.5, 0.0, 0.3]):
        X, y = dataset(64, seed).tensors
        y = y * (prior > 0)
        with torch.compiler.set_stance("fail_on_recompile" if seed > 1 else "default"):
            found = compiled(X, y, shift)
            expected = twin_criterion(twin(X), y)
        (found + expected).backward()
        assert_close(found, expected)
        assert_close(gradients_of(model), gradients_of(twin))
    before = state_of(criterion)
    for bad in math.nan, math.inf, -math.inf:
        compiled(X, y, shift.index_fill(0, torch.tensor([3]), bad))
        assert same_state(criterion, before), bad


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_compiled_labels_weights_and_masks(make_labelled):
    torch.compiler.reset()
    loss = make_labelled()
    twin = make_labelled()
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager_decomp_partition")
    for seed in range(2):
        z, y, weight = labelled_batch(32, seed)
        for pair in zip(stepped(compiled, z, y, weight), stepped(twin, z, y, weight), strict=True):
            assert_close(*pair)


def test_labels_weights_and_masks_never_leave_the_device(make_labelled):
    loss = make_labelled().to("meta")
    z, y, weight = (t.to("meta") for t in labelled_batch())
    with OneDevice():
        loss(z.requires_grad_(), y, weight).backward()
    assert z.grad.is_meta
