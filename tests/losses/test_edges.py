"""Corners of the losses in which a mutant once survived. See docs/trust.md."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, fields

import numpy as np
import pytest
import torch
import torch.distributed as dist
from scipy.special import expit, logit

from tests.backends import needs_triton, placed, stepped
from tests.losses.cases import Hinges, SmoothedCost
from tests.samples import binormal
from tests.small_models import BILEVEL, LOSSES, state_of, tensors, value_and_gradient
from tests.tolerances import FINITE_DIFFERENCE, GRID, SHARP, SINGLE, assert_close, binning
from wauc_fast import Costs, CostSpaceLoss, Penalized, Sigmoid, Softplus, ThresholdLoss, WAUCLoss
from wauc_fast.common.batches import as_batch
from wauc_fast.losses.cost_space_tables import MARGIN, bins_around, price_groups
from wauc_fast.losses.fused import backend
from wauc_fast.losses.histograms import histograms_of, places_of
from wauc_fast.losses.threshold.steps import damped_inverse

Y, Z = binormal(64)
#: A damping beside which every curvature is nothing.
NO_IMPLICIT_TERM = 1e15


@pytest.mark.parametrize("damping", [0.3, 3.0])
def test_damping_shrinks_the_implicit_term_as_documented(damping):
    def gradient(damping):
        loss = WAUCLoss(0.7, 0.3, inner=Softplus(), damping=damping)
        return value_and_gradient(loss.outer_loss, Z, Y)[1]

    def inner_slope(threshold):
        loss = WAUCLoss(0.7, 0.3, inner=Softplus())
        loss.thresholds.fill_(threshold)
        loss.inner_step(*tensors(Z, Y), step_size=1)
        return threshold - loss.thresholds.item()

    curvature = (inner_slope(0.5 + 1e-5) - inner_slope(0.5 - 1e-5)) / 2e-5
    direct = gradient(NO_IMPLICIT_TERM)
    expected = (gradient(0) - direct) * curvature**2 / (curvature**2 + damping**2)
    assert_close(gradient(damping) - direct, expected, FINITE_DIFFERENCE, floor=0)


@pytest.mark.parametrize(
    ("inner", "bound", "damped"),
    [
        (Penalized(gap_weight=3, bound_weight=10, sharpness=6), (10 + 2 * 3) * 6 / 4, True),
        (Softplus(sharpness=6, ridge=0.25), 6 / 4 + 0.25, False),
        (Sigmoid(slope=5), 5**2 / (6 * 3**0.5), True),  # a sigmoid bends by at most 1 / (6 sqrt 3)
    ],
)
def test_the_default_step_and_damping_follow_the_bound_on_the_curvature(inner, bound, damped):
    loss = WAUCLoss(0.7, 0.3, inner=inner)
    assert_close([loss.inner_step_size, loss.damping], [1 / bound, damped * bound / 3])


def test_an_untrained_cost_space_loss_is_the_smoothed_cost_at_the_bayes_thresholds():
    c = np.array([0.35, 0.8])
    flagged = expit(2.5 * (Z[:, None] + logit(c)))
    paid = np.where(Y[:, None], c * (1 - flagged), (1 - c) * flagged).mean(0)
    expected = paid.sum() / np.minimum(c * 0.3, (1 - c) * 0.7).sum()
    assert_close(
        CostSpaceLoss(c, 0.3, bce_weight=0).outer_loss(*tensors(Z, Y)), expected, binning()
    )


def test_the_watched_thresholds_start_at_bayes_and_move_to_the_cheapest():
    c = np.array([0, 0.35, 0.8, 1])
    loss = CostSpaceLoss(c, 0.3)
    z = np.array([2.0, 8.0])
    assert_close(loss.thresholds, -logit(c))
    loss.inner_step(*tensors(z, [0, 1]))
    grid = np.linspace(-16, 16, 129)
    false_alarm, caught = expit(2.5 * (z[:, None] - grid))
    best = [grid[np.argmin((1 - k) * 0.7 * false_alarm - k * 0.3 * caught)] for k in c[1:3]]
    assert_close(loss.thresholds, [np.inf, *best, -np.inf])


@pytest.mark.parametrize("name", BILEVEL)
@pytest.mark.parametrize("steps", [0, 2, 3])
def test_several_inner_steps_equal_as_many_calls(name, steps):
    together = LOSSES[name]()
    apart = LOSSES[name]()
    together.inner_step(*tensors(Z, Y), steps=steps)
    for _ in range(steps):
        apart.inner_step(*tensors(Z, Y))
    for key, value in state_of(apart).items():
        assert_close(together.state_dict()[key], value)


@needs_triton
def test_a_traced_step_of_the_kernels_stores_the_state(monkeypatch):
    plain, fused = (WAUCLoss(0.7, 0.3, backend=each) for each in ("torch", "triton"))
    plain.inner_step(*tensors(Z, Y))
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    fused.inner_step(*placed("triton", Z, Y))
    for key, value in state_of(plain).items():
        assert_close(fused.state_dict()[key], value, SINGLE)


@pytest.mark.parametrize(("limit", "slope"), [(16, 2.5), (4, 10), (4, 0.7)])
def test_the_bins_end_one_step_past_the_margin(limit, slope):
    """Their number is the shape of a saved state."""
    bins = bins_around(np.linspace(-limit, limit, 17), slope)
    needed = max(limit + MARGIN / slope, MARGIN)
    assert needed + bins.step <= -bins.low < needed + 2 * bins.step


def test_up_to_64_costs_stay_apart_and_more_are_grouped():
    uneven = Costs(np.linspace(0.1, 0.9, 64), np.arange(1, 65))
    for costs in uneven, Costs(np.linspace(0.1, 0.9, 1000)):
        assert len(price_groups(costs, 0.3)[0]) == 64


@pytest.mark.parametrize(("cost", "end"), [(0.01, 2), (0.99, -2)])
def test_a_bayes_threshold_beyond_the_grid_starts_at_its_end(cost, end):
    loss = CostSpaceLoss(cost, 0.3, bce_weight=0, grid_limit=2, grid_size=17)
    flagged = expit(2.5 * (Z - end))
    paid = np.where(Y, cost * (1 - flagged), (1 - cost) * flagged).mean()
    expected = paid / min(cost * 0.3, (1 - cost) * 0.7)
    assert_close(loss.outer_loss(*tensors(Z, Y)), expected, binning(2.5, 17, 2))


@pytest.mark.parametrize("prior", [0.05, 0.95])
def test_the_moving_average_remembers_200_rows_of_the_rarer_class(prior):
    loss = CostSpaceLoss(0.5, prior)
    loss.inner_step(*tensors(Z, Y))
    assert_close(loss.histograms.sum() / len(Y), len(Y) * 0.05 / 200)


def test_an_undamped_inverse_skips_a_flat_threshold():
    assert damped_inverse(torch.tensor([-2.0, 0, 1]), 0).tolist() == [-0.5, 0, 1]


@pytest.mark.parametrize("name", BILEVEL)
def test_a_move_during_validation_leaves_the_state_writable(name):
    loss = LOSSES[name]()
    with torch.inference_mode():
        loss.to("meta")
    assert not any(buffer.is_inference() for buffer in loss.buffers())


def test_auto_takes_the_kernels_after_a_check_for_each_inner_problem(monkeypatch):
    checked = set()
    monkeypatch.setattr(backend, "is_nvidia", lambda device: True)
    monkeypatch.setattr(backend, "verified", lambda _, *variant: not checked.add(variant[1]))
    for inner in Penalized(), Softplus(), Sigmoid():
        assert WAUCLoss(0.7, 0.3, inner=inner)._takes_kernels(as_batch(*torch.zeros(2, 2)))
    assert len(checked) == 3


def test_rows_in_the_end_bins_are_shared_between_their_neighbours():
    position, positive = torch.tensor([[0.25, 2.5, 0.5, 2.75], [0, 0, 1, 1]])[..., None]
    counts = histograms_of(places_of(position, positive, 4), None, torch.float64)
    assert counts.tolist() == [[[0.75, 0.25, 0.5, 0.5], [0.5, 0.5, 0.25, 0.75]]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: CostSpaceLoss(0.5, 0.1, inner_step_size=1.5), ValueError, r"\(0, 1\]"),
        (
            lambda: WAUCLoss(0.5, 0.1).inner_step(*tensors(Z, Y), step_size=-1),
            ValueError,
            "positive",
        ),
        (lambda: WAUCLoss(0.5, 0.1, inner="softplus"), TypeError, "inner must be"),
        (lambda: WAUCLoss(0.5, 0.1, inner=Softplus), TypeError, "inner must be"),
        (
            lambda: WAUCLoss(0.5, 0.1, inner=Penalized(gap_weight=8, bound_weight=4)),
            ValueError,
            "rho = 8.05,",
        ),
    ],
)
def test_a_refusal_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"slope": 2.51}, "its slope is 2.51,"),
        ({"prior": [0.3]}, "is for a list of 1 label, but this loss has 1 label"),
        ({"prior": [0.3, 0.3]}, "is for 2 labels"),
    ],
)
def test_a_state_for_other_settings_is_refused(other, message):
    saved = CostSpaceLoss(0.5, **{"prior": 0.3} | other).state_dict()
    with pytest.raises(ValueError, match=message):
        CostSpaceLoss(0.5, 0.3).load_state_dict(saved)


@pytest.fixture
def on_two_ranks(monkeypatch):
    """Threads in place of processes. `tests/training/ranks.py` has real ones, and is slow."""
    own = threading.local()
    sent = [None, None]
    barrier = threading.Barrier(2, timeout=20)

    def exchanged(tensor):
        sent[own.rank] = tensor.clone()
        barrier.wait()
        both = list(sent)
        barrier.wait()
        return both

    def run(work):
        def as_rank(rank):
            own.rank = rank
            return work(rank)

        with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
            patch.setattr(dist, "is_initialized", lambda: True)
            patch.setattr(dist, "get_world_size", lambda: 2)
            patch.setattr(dist, "get_rank", lambda: own.rank)
            patch.setattr(dist, "all_reduce", lambda x: x.copy_(sum(exchanged(x))))
            patch.setattr(dist, "all_gather", lambda to, x: to.__setitem__(slice(2), exchanged(x)))
            return list(pool.map(as_rank, range(2)))

    return run


def test_two_ranks_train_as_one_batch_and_evaluate_alone(make_loss, on_two_ranks):
    parts = slice(None, 20), slice(20, None)

    def step(rank, training=True):
        return stepped(make_loss().train(training), Z[parts[rank]], Y[parts[rank]])

    value, gradient = stepped(make_loss(), Z, Y)
    for part, found in zip(parts, on_two_ranks(step), strict=True):
        assert_close(found[0], value)
        assert_close(found[1] / 2, gradient[part], SHARP, floor=0)  # the ranks are then averaged
    for rank, found in enumerate(on_two_ranks(lambda rank: step(rank, training=False))):
        assert found[0] == step(rank, training=False)[0]


@pytest.mark.parametrize("target", [Y, 0 * Y], ids=["both classes", "one class"])
@pytest.mark.parametrize("split", [0, 20])
def test_two_ranks_on_the_grid_with_rows_past_the_kink(on_two_ranks, target, split):
    z = 4 * Z + 2
    parts = slice(None, split), slice(split, None)

    def step(rank):
        loss = WAUCLoss([0.4, 0.9], 0.3)
        loss.thresholds.fill_(0.1)
        own = z[parts[rank]].astype("float32"), target[parts[rank]]
        return value_and_gradient(loss, *own)

    alone = WAUCLoss([0.4, 0.9], 0.3)
    alone.thresholds.fill_(0.1)
    value, gradient = value_and_gradient(alone, z, target)
    values, gradients = zip(*on_two_ranks(step), strict=True)
    assert_close(values, [value] * 2, GRID)
    assert_close(torch.cat(gradients) / 2, gradient, GRID, floor=0)


def test_two_ranks_give_a_users_problem_the_joined_batch(on_two_ranks):
    def step(rows):
        loss = ThresholdLoss(0.7, 0.3, inner=Hinges(), outer=SmoothedCost())
        return stepped(loss, Z[rows], Y[rows])[1]

    found = on_two_ranks(lambda rank: step([slice(20), slice(20, None)][rank]))
    assert_close(torch.cat(found) / 2, step(slice(None)), floor=0)


@pytest.mark.parametrize(("cost", "bound", "inside"), [(0.95, 0.0, 0.001), (0.1, 1.0, 0.999)])
def test_a_threshold_at_its_bound_has_no_implicit_term(cost, bound, inside):
    def gradient(threshold, damping):
        loss = WAUCLoss(cost, 0.3, inner=Sigmoid(), damping=damping)
        loss.thresholds.fill_(threshold)
        return value_and_gradient(loss.outer_loss, 3 * Z, Y)[1]

    assert torch.equal(gradient(bound, 1.0), gradient(bound, NO_IMPLICIT_TERM))
    assert not torch.allclose(gradient(inside, 1.0), gradient(inside, NO_IMPLICIT_TERM))


def test_a_row_beyond_the_bins_gets_no_slope_from_them():
    loss = CostSpaceLoss(0.999, 0.3, bce_weight=0, grid_limit=2, grid_size=17)
    assert value_and_gradient(loss, [-1e3, 1e3], [0, 1])[1].tolist() == [0, 0]


def test_a_second_derivative_is_refused_under_a_transform():
    loss = CostSpaceLoss(0.7, 0.3).eval()
    z, y = tensors(Z, Y)
    first = torch.func.grad(lambda z: loss(z, y))
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.func.grad(lambda z: first(z).sum())(z)


@pytest.mark.parametrize("kind", [Penalized, Softplus, Sigmoid])
def test_checked_constants_cannot_be_changed(kind):
    with pytest.raises(FrozenInstanceError):
        setattr(kind(), fields(kind)[0].name, -1)


def test_a_loss_that_was_on_the_meta_device_says_so():
    with pytest.raises(RuntimeError, match="lost its state"):
        CostSpaceLoss(0.7, 0.3).to("meta").to_empty(device="cpu")


def test_a_missing_setting_is_named():
    model = torch.nn.ModuleDict({"loss": CostSpaceLoss(0.7, 0.3)})
    state = model.state_dict()
    del state["loss.fitted_slope"]
    with pytest.raises(RuntimeError, match=r"Missing.*loss\.fitted_slope"):
        model.load_state_dict(state)
