"""What a GPU needs of a step, shown without one; and the tests that need one."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import wauc_fast
import wauc_ref
from tests.samples import METRICS, unit_scores
from tests.tolerances import SHARP, SINGLE, assert_close
from tests.training import (
    COSTS,
    dataset,
    gradients_of,
    network,
    ranks_well,
    same_state,
    state_of,
    value_and_gradient,
)

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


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
    model, criterion = network().to("meta"), make_loss().to("meta")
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
    criterion, (X, y) = make_bilevel(), dataset().tensors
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
            found, expected = compiled(X, y, shift), twin_criterion(twin(X), y)
        (found + expected).backward()
        assert_close(found, expected)
        assert_close(gradients_of(model), gradients_of(twin))
    before = state_of(criterion)
    for bad in math.nan, math.inf, -math.inf:
        compiled(X, y, shift.index_fill(0, torch.tensor([3]), bad))
        assert same_state(criterion, before), bad


@cuda
@pytest.mark.cuda
class TestOnCuda:
    @pytest.mark.parametrize("name", METRICS)
    def test_metrics_agree_with_the_oracle(self, name):
        y, s = unit_scores()
        found = METRICS[name](wauc_fast, torch.tensor(y).cuda(), torch.tensor(s).cuda(), COSTS)
        found = torch.stack(found) if isinstance(found, tuple) else found
        assert found.is_cuda
        assert_close(found.cpu(), METRICS[name](wauc_ref, y, s, COSTS))

    def test_the_paper_loss_agrees_with_the_oracle(self):
        (X, y), criterion = dataset().tensors, wauc_fast.WAUCLoss(COSTS, 0.3, damping=0)
        gradient = value_and_gradient(criterion, X[:, 0].cuda(), y.cuda())[1]
        expected = wauc_ref.WAUCProblem(COSTS, 0.3).hypergradient(
            X[:, 0], y, criterion.thresholds.cpu()
        )
        assert_close(gradient.cpu(), expected.total, SHARP)

    def test_losses_agree_with_the_cpu_and_never_synchronise(self, make_loss):
        X, y = dataset(dtype=torch.float32).tensors
        criterion, batch = make_loss().cuda(), (X[:, 0].cuda(), y.cuda())
        torch.cuda.set_sync_debug_mode("error")
        try:
            gradient = value_and_gradient(criterion, *batch)[1]
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert_close(
            gradient.cpu(), value_and_gradient(make_loss(), X[:, 0], y)[1], SINGLE, floor=0
        )

    def test_a_captured_step_replays(self, make_loss):
        batch = [each.cuda() for each in dataset().tensors]
        models = network().cuda(), network().cuda()
        captured, eager = (
            wauc_fast.SACCL(m, make_loss().cuda(), torch.optim.SGD(m.parameters(), 0.1))
            for m in models
        )
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            captured.step(batch)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph):
            captured.step(batch)
        eager.step(batch)
        for _ in range(5):
            graph.replay()
            eager.step(batch)
        assert_close(gradients_of(models[0]).cpu(), gradients_of(models[1]).cpu(), SHARP)

    def test_fit_moves_the_batches(self, make_loss):
        model = network().cuda()
        trainer = wauc_fast.SACCL(model, make_loss(), torch.optim.Adam(model.parameters(), 0.02))
        trainer.fit([dataset(1024).tensors], 60, progress=False)
        assert ranks_well(model.cpu())
