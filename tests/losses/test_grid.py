"""The grid of `WAUCLoss` against its dense path in float64, which is held to the oracle."""

import copy
import math
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import wauc_fast
import wauc_ref
from tests.losses.cases import Hinges, SmoothedCost, awkward
from tests.samples import seeds
from tests.small_models import same_state, state_of
from tests.tolerances import GRID, SINGLE, assert_close
from tests.work import Work
from wauc_fast import ConvexPenalized, Penalized, Sigmoid, Softplus, WAUCLoss
from wauc_fast.losses.threshold import kink
from wauc_fast.losses.threshold import loss as threshold_loss

COSTS = [0.2, 0.6, 0.9]
INNERS = pytest.mark.parametrize("inner", [Softplus(), Sigmoid(), ConvexPenalized()], ids=repr)


def stepped(loss, z, y, weight=None, steps=3):
    leaf = z.clone().requires_grad_()
    value = loss.stepped_loss(leaf, y, weight=weight, steps=steps)
    return value, *torch.autograd.grad(value, leaf)


def on_the_grid(loss, *batch):
    with mock.patch.object(
        threshold_loss, "DenseSample", side_effect=AssertionError("it went dense")
    ):
        return stepped(loss, *batch)


def assert_like_float64(loss, z, y, weight=None, run=on_the_grid, steps=3):
    exact = copy.deepcopy(loss)
    found = run(loss, z, y, weight)
    expected = stepped(exact, z.double(), y, weight, steps)
    assert_close(found[0], expected[0], GRID)
    assert_close(found[1], expected[1], GRID, floor=0)
    assert_close(loss.thresholds, exact.thresholds, GRID)
    assert_close(loss.histograms, exact.histograms, SINGLE)


def between(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


settings_of_any_steepness = st.fixed_dictionaries(
    {
        "inner": st.builds(Softplus, sharpness=between(0.5, 300), ridge=between(0.003, 3))
        | st.builds(Sigmoid, slope=between(0.5, 150))
        | st.just(ConvexPenalized())
        | st.just(ConvexPenalized(gap_weight=0.8, bound_weight=12, sharpness=3)),
        "bandwidth": between(0.02, 3),
        "kernel": st.sampled_from(["gaussian", "logistic"]),
        "sigmoid_slope": between(0.5, 300),
    }
)


@given(settings_of_any_steepness, st.sampled_from([0, 0.1, 2, 8]), st.floats(-4, 4), seeds)
def test_any_setting_is_accurate_or_dense(options, spread, centre, seed):
    """With no spread the rows tie, so that their errors add up and do not cancel."""
    torch.manual_seed(seed)
    y = (torch.arange(1000) % 7 == 0).float()
    z = centre + spread * torch.randn(len(y)) + y * torch.randn(())
    loss = WAUCLoss([COSTS, 0.0, 0.99][seed % 3], 0.2, **options)
    loss.thresholds.uniform_(*(-1, 2) if isinstance(loss.inner, Softplus) else (0.05, 0.95))
    if max(loss.inner.steepness, loss.outer.steepness) < 117:
        assert_like_float64(loss, z, y)
    else:
        with pytest.raises(AssertionError, match="it went dense"):
            on_the_grid(loss, z, y)


@INNERS
def test_it_agrees_with_the_oracle(inner):
    z, y, weight = (each[:, 0] for each in awkward(3000, 0.1, weighted=True))
    loss = WAUCLoss(COSTS, 0.1, inner=inner, bandwidth=0.45)
    value, gradient = on_the_grid(loss, z, y, weight)
    problem = wauc_ref.WAUCProblem(COSTS, 0.1, inner=inner, bandwidth=0.45)
    batch = (z.numpy(), y.numpy())
    known = {"weight": (weight * (y >= 0)).numpy()}
    state = problem.initial_state()
    for _ in range(3):
        state = problem.inner_step(*batch, state, step_size=loss.inner_step_size, **known)
    assert_close(value, problem.loss(*batch, state, **known).value, GRID)
    expected = problem.hypergradient(*batch, state, damping=loss.damping, **known).total
    assert_close(gradient, expected, GRID, floor=0)


@INNERS
@pytest.mark.parametrize("path", ["host", "device"])
def test_labels_weights_masks_and_absent_classes(inner, path, request):
    if path == "device":
        request.getfixturevalue("device_path")
    loss = WAUCLoss([wauc_fast.Costs(COSTS), wauc_fast.Costs(0.5)], [0.1, 0.3], inner=inner)
    for share, spread in (0, 2), (0.3, 2), (1, 40), (0, 2):
        assert_like_float64(loss, *awkward(2000, share, spread, labels=2, weighted=share < 1))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("path", ["host", "device"])
def test_rows_on_the_kink_of_equation_12_are_exact(tied, path, request, monkeypatch):
    """The thresholds start far off, so the kinks sweep over the rows."""
    if path == "device":
        request.getfixturevalue("device_path")
    y = (torch.arange(2000) % 3 == 0).float()
    high = torch.full((2000,), 0.893) if tied else torch.linspace(0.7, 0.999, 2000)
    z = torch.where(y > 0, high.logit(), -1)
    weight = torch.linspace(0.5, 2, 2000)

    def trained():
        loss = WAUCLoss(COSTS, 0.3, inner=ConvexPenalized(), bandwidth=0.45)
        for _ in range(3):
            assert_like_float64(loss, z, y, weight)

    trained()
    monkeypatch.setattr(kink.PastTheKink, "_added", lambda self, mean, *_: mean)
    with pytest.raises(AssertionError, match="Not equal"):
        trained()


def test_a_million_tied_rows_lose_nothing_in_the_sums():
    y = (torch.arange(2**20) % 9 == 0).float()
    assert_like_float64(WAUCLoss(0.7, 0.1, inner=Softplus()), 0.3 * y - 0.7, y)


@INNERS
@pytest.mark.parametrize("fault", ["nan", "inf", "-inf", "weight"])
def test_a_bad_row_spoils_the_loss_and_spares_the_state(inner, fault):
    z, y, weight = awkward(2000, 0.2, weighted=True)
    z[1], weight[1] = (z[1], -1) if fault == "weight" else (float(fault), 1)
    before = state_of(loss := WAUCLoss(COSTS, 0.2, inner=inner))
    value, gradient = stepped(loss, z, y, weight)
    assert not value.isfinite() and not gradient.isfinite().all() and same_state(loss, before)


@pytest.mark.parametrize(
    "options",
    [{"inner": Penalized()}, {"inner": Sigmoid(), "damping": 0}, {"bandwidth": 0.01}],
    ids=["a pole", "an undamped division", "too steep"],
)
def test_what_a_grid_cannot_hold_stays_dense(options):
    with pytest.raises(AssertionError, match="it went dense"):
        on_the_grid(WAUCLoss(COSTS, 0.2, **{"inner": Softplus()} | options), *awkward(9000, 0.2))


@INNERS
def test_the_work_does_not_grow_with_rows_times_costs(inner):
    def written(rows, costs):
        loss = WAUCLoss(np.linspace(0.1, 0.9, costs), 0.1, inner=inner).to("meta")
        with Work() as work:  # on the meta device, so it also reads no value
            stepped(loss, torch.empty(rows, device="meta"), torch.empty(rows, device="meta"))
        return work.bytes

    assert written(20_000, 50) - written(10_000, 50) == written(20_000, 2) - written(10_000, 2)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_it_compiles(backend):
    torch.compiler.reset()
    z, y, weight = awkward(1000, 0.2, labels=2, weighted=True)

    def compiled(loss, *_):
        leaf = z.clone().requires_grad_()
        step = torch.compile(loss.stepped_loss, backend=backend, fullgraph=True)
        with mock.patch.object(threshold_loss, "DenseSample", None):
            value = step(leaf, y, weight=weight, steps=3)
        return value, *torch.autograd.grad(value, leaf)

    loss = WAUCLoss(COSTS, [0.1, 0.3])
    assert_like_float64(loss, z, y, weight, compiled)


@pytest.mark.parametrize("kind", [wauc_fast.CostSpaceLoss, WAUCLoss])
def test_saccl_reads_a_batch_once_unless_a_subclass_has_its_own_steps(kind):
    class Counting(kind):
        calls = 0

        def inner_step(self, *batch, **options):
            self.calls += 1
            super().inner_step(*batch, **options)

    X = torch.randn(50, 2).double()
    y = torch.arange(50) % 4 == 0
    models = []
    for loss, readings in (kind(COSTS, 0.25), 1), (Counting(COSTS, 0.25), 4):
        torch.manual_seed(0)
        models.append(model := torch.nn.Linear(2, 1).double())
        with mock.patch.object(loss, "_batch", wraps=loss._batch) as reading:
            wauc_fast.SACCL(model, loss, torch.optim.SGD(model.parameters(), 1)).step((X, y))
        assert reading.call_count == readings
    assert loss.calls == 3
    assert_close(models[0].weight, models[1].weight)


def test_one_step_that_moves_the_kinks_far():
    """The thresholds' buffer changes in place between choosing the rows and the outer step."""
    y = (torch.arange(4096) % 2).float()
    loss = WAUCLoss(0.9, 0.5, inner=ConvexPenalized(), bandwidth=0.45)
    z = torch.linspace(-2, 3, 4096) + 2 * y - 1
    assert_like_float64(loss, z, y, run=lambda *given: on_the_grid(*given, 1), steps=1)


def test_a_wrapper_is_not_bypassed():
    class Wrapper:
        def __init__(self, loss):
            self.loss = loss
            self.inner_step = loss.inner_step

        def outer_loss(self, *batch):
            return self.loss.outer_loss(*batch) + 100

        def __getattr__(self, name):
            return getattr(self.loss, name)

    batch = (torch.randn(50, 2), torch.arange(50) % 4 == 0)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0)
    assert wauc_fast.SACCL(model, Wrapper(WAUCLoss(COSTS, 0.25)), optimizer).step(batch) > 90


@pytest.mark.parametrize("path", ["host", "host, sorting", "device"])
@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99), st.sampled_from([0, 0.5, 1]), seeds)
def test_the_default_on_confident_scores_at_any_prices(path, cost, prior, share, seed):
    """Most rows are past a kink, and so is the stand-in for a class that is absent."""
    generator = torch.Generator().manual_seed(seed)
    z = 3 + 2 * torch.randn(40, 2, generator=generator)
    y = (torch.rand(40, 2, generator=generator) < share).float()
    weight = torch.rand(40, 2, generator=generator) if seed % 2 else None
    with (
        mock.patch("wauc_fast.common.batches.is_traced", lambda: path == "device"),
        mock.patch.object(kink, "FEW_ROWS", 100 if path == "host" else 0),
    ):
        assert_like_float64(WAUCLoss([cost, 0.5], [prior, 0.1]), z, y, weight)


def test_a_nan_in_one_label_spares_the_others_state(device_path):
    z, y, _ = awkward(200, 0.5, spread=4, labels=3)
    sound, spoiled = (WAUCLoss(COSTS, [0.3] * 3) for _ in range(2))
    stepped(sound, z, y)
    z[0, 1] = math.nan
    stepped(spoiled, z, y)
    assert torch.equal(spoiled.thresholds[::2], sound.thresholds[::2])
    assert (spoiled.thresholds[1] == 0.5).all()


def test_a_users_problems_take_the_grid_if_they_say_how_steep_they_are():
    inner = Hinges()
    outer = SmoothedCost()
    batch = awkward(500, 0.3, weighted=True)
    with pytest.raises(AssertionError, match="it went dense"):
        on_the_grid(wauc_fast.ThresholdLoss(COSTS, 0.3, inner=inner, outer=outer), *batch)
    inner.steepness = outer.steepness = 8
    assert_like_float64(wauc_fast.ThresholdLoss(COSTS, 0.3, inner=inner, outer=outer), *batch)


class TenBitProducts(TorchDispatchMode):
    """Matrix products of float32 as a GPU takes them when TF32 is allowed."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.overloadpacket.__name__ in ("mm", "bmm", "addmm", "baddbmm", "matmul"):
            arguments = [
                (each.view(torch.int32) & -(2**13)).view(each.dtype)
                if each.dtype == torch.float32
                else each
                for each in arguments
            ]
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("options", [{}, {"inner": Softplus()}, {"bandwidth": 0.05}], ids=repr)
def test_allowing_tf32_changes_nothing(options, device_path):
    batch = awkward(500, 0.3)
    expected = stepped(WAUCLoss(COSTS, 0.3, **options), *batch)
    loss = WAUCLoss(COSTS, 0.3, **options)
    with TenBitProducts():
        found = stepped(loss, *batch)
        assert torch.full((1, 1), 1.0001).mm(torch.ones(1, 1)) == 1
    assert all(map(torch.equal, found, expected))


def test_many_labels_on_a_device_with_no_float64(device_path, monkeypatch):
    z, y, _ = awkward(100, 0.3, spread=4, labels=300)
    exact = stepped(WAUCLoss(COSTS, [0.3] * 300), z.double(), y)[1]
    for module in "state", "bilevel":
        monkeypatch.setattr(f"wauc_fast.losses.{module}.wide_dtype", lambda _: torch.float32)
    loss = WAUCLoss(COSTS, [0.3] * 300).to("cpu")
    assert loss.thresholds.dtype == torch.float32
    assert_close(on_the_grid(loss, z, y)[1], exact, GRID, floor=0)
