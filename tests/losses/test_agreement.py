"""The torch losses and `SACCL` against the oracle's hand-derived gradients."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import logit

import wauc_fast
import wauc_ref
from tests.losses.cases import paper_options
from tests.samples import binormal, cost_sets, few, linear_task, logit_batches, priors, seeds
from tests.small_models import linear_model, parameters_of, tensors, value_and_gradient
from tests.tolerances import (
    GROUPING,
    SHARP,
    SINGLE,
    TWENTY_STEPS,
    assert_close,
    binning,
    typical_binning,
)
from wauc_ref.problems.cost_space import Counts

CONVEX = wauc_ref.ConvexPenalized()


@given(logit_batches, cost_sets(), priors, paper_options, st.sampled_from([0, 0.5, 10]), seeds)
def test_paper_loss(batch, costs, prior, options, damping, seed):
    y, z = batch
    problem = wauc_ref.WAUCProblem(costs, prior, **options)
    criterion = wauc_fast.WAUCLoss(costs, prior, damping=damping, **options)
    start = np.random.default_rng(seed).uniform(0, 1, len(costs))
    criterion.thresholds.copy_(torch.tensor(start))
    value, gradient = value_and_gradient(criterion, z, y)
    state = problem.inner_step(z, y, start, step_size=criterion.inner_step_size)
    assert_close(criterion.thresholds, state)
    assert_close(value, problem.loss(z, y, state).value)
    assert_close(gradient, problem.hypergradient(z, y, state, damping=damping).total, SHARP)


@pytest.mark.parametrize("inner", [CONVEX, wauc_ref.Softplus()])
def test_repeated_inner_steps_reach_the_true_hypergradient(inner):
    y, z = binormal(60)
    problem = wauc_ref.WAUCProblem([0.2, 0.8], 0.3, inner=inner)
    criterion = wauc_fast.WAUCLoss([0.2, 0.8], 0.3, inner=inner, damping=0)
    for _ in range(600):
        criterion.inner_step(*tensors(z, y))
    assert_close(criterion.thresholds, problem.inner_solution(z, y).state, SHARP)
    gradient = value_and_gradient(criterion.outer_loss, z, y)[1]
    assert_close(gradient, problem.hypergradient(z, y).total, SHARP, floor=0)


def test_a_threshold_held_at_its_bound_adds_no_implicit_term():
    y, z = binormal(40)
    collapsed = wauc_ref.Penalized(gap_weight=5e-4, bound_weight=100, sharpness=10)
    criterion = wauc_fast.WAUCLoss(0.5, 0.3, inner=collapsed, damping=0, inner_step_size=1e3)
    gradient = value_and_gradient(criterion, z, y)[1]
    assert criterion.thresholds.item() == 0
    problem = wauc_ref.WAUCProblem(0.5, 0.3, inner=collapsed)
    assert_close(gradient, problem.loss(z, y, [0.0]).gradient)
    assert not problem.hypergradient(z, y).implicit.any()


def test_paper_loss_in_float32():
    y, z = binormal()
    single, double = (
        value_and_gradient(wauc_fast.WAUCLoss([0.3, 0.8], 0.3), z.astype(dtype), y)
        for dtype in (np.float32, np.float64)
    )
    assert_close(single[0], double[0], SINGLE)
    assert_close(single[1], double[1], SINGLE, floor=0)


@given(logit_batches, cost_sets(), priors, st.none() | priors, st.booleans())
def test_cost_space_loss(batch, costs, prior, sampling_prior, learned):
    y, z = batch
    # A warm distribution, so that the state's own binning error is not magnified in the weights.
    options = {"sampling_prior": sampling_prior, "grid_size": 513, "temperature": 0.5}
    options["shift_logits"] = False  # test_backends.py has the shift
    problem = wauc_ref.CostSpaceProblem(costs, prior, **options)
    criterion = wauc_fast.CostSpaceLoss(costs, prior, **options).train(learned)
    state = problem.inner_solution(z, y).state if learned else problem.initial_state()
    value, gradient = value_and_gradient(criterion, z, y)
    expected = problem.loss(z, y, state)
    assert_close(value, expected.value, binning(grid_size=513), floor=0)
    assert_close(gradient, expected.gradient, binning(grid_size=513), floor=0)


@given(logit_batches, cost_sets(), priors, st.none() | priors, st.booleans())
@example(([0, 1], np.zeros(2)), 0.5, 1 - 1e-6, 1e-6, False)
def test_cost_space_loss_at_its_defaults(batch, costs, prior, sampling_prior, learned):
    """The state, and then the loss at that state.

    The default temperature magnifies the state's error without a useful bound where two thresholds
    nearly tie. So the two steps together are compared on many rows, in the next test.
    """
    y, z = batch
    options = {"sampling_prior": sampling_prior, "shift_logits": True}
    if abs(logit(prior) - logit(sampling_prior or prior)) > 17.75:
        with pytest.raises(ValueError, match="beyond the grid"):
            wauc_fast.CostSpaceLoss(costs, prior, **options)
        options |= {"grid_limit": 32, "grid_size": 257}  # the same step
    problem = wauc_ref.CostSpaceProblem(costs, prior, **options)
    criterion = wauc_fast.CostSpaceLoss(costs, prior, **options).train(learned)
    value, gradient = value_and_gradient(criterion, z, y)
    state = problem.initial_state()
    if learned:
        seen = criterion.histograms
        exact = problem.inner_solution(z, y).state
        fpr, tpr = (seen @ criterion._tables.flagged / seen.sum(1, keepdim=True)).numpy()
        rates = [exact.misses / exact.positives, exact.alarms / exact.negatives]
        assert_close([1 - tpr, fpr], rates, binning())
        state = Counts(1 - tpr, fpr, 1, 1)
    expected = problem.loss(z, y, state)
    assert_close(value, expected.value, binning(), floor=0)
    assert_close(gradient, expected.gradient, binning(), floor=0)


@pytest.mark.parametrize("grid_size", [65, 129, 257, 1025])
def test_cost_space_error_shrinks_with_the_grid_step(grid_size):
    y, z = binormal(500, prior=0.1)
    costs = wauc_ref.Costs.from_ratio_range(2, 30)
    problem = wauc_ref.CostSpaceProblem(costs, 0.1, grid_size=grid_size)
    criterion = wauc_fast.CostSpaceLoss(costs, 0.1, grid_size=grid_size)
    value, gradient = value_and_gradient(criterion, z, y)
    typical = typical_binning(grid_size)
    assert_close(value, problem.loss(z, y, problem.inner_solution(z, y).state).value, typical)
    expected = problem.hypergradient(z, y).total
    assert np.linalg.norm(gradient.numpy() - expected) <= typical * np.linalg.norm(expected)
    assert_close(gradient, expected, binning(grid_size=grid_size), floor=0)  # the worst row


def test_grouping_many_costs_barely_moves_the_gradient():
    y, z = binormal(300)
    costs = np.random.default_rng(0).beta(4, 2, 2000)
    gradient = value_and_gradient(wauc_fast.CostSpaceLoss(costs, 0.3), z, y)[1]
    expected = wauc_ref.CostSpaceProblem(costs, 0.3).hypergradient(z, y).total
    assert_close(gradient, expected, GROUPING, floor=0)


def replay(problem, criterion, seed, inner_step_size, series=lambda package, depth, batches: None):
    """Twenty steps in each package, on the same batches: how far each went, and the last state."""
    rng = np.random.default_rng(seed)
    state = wauc_ref.SACCLState(rng.normal(size=4) / 2, problem.initial_state())
    start = state.parameters
    model = linear_model(state.parameters)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.01)
    trainer = wauc_fast.SACCL(model, criterion, optimizer, inner_steps=2)
    for _ in range(20):
        outer, *rest = (linear_task(16, int(each)) for each in rng.integers(2**31, size=6))
        reuse = rng.random() < 0.3
        depth = int(rng.integers(4))
        state = wauc_ref.saccl_step(
            problem,
            wauc_ref.LinearModel(weight_decay=0.01),
            state,
            [outer] * 2 if reuse else rest[:2],
            outer,
            step_size=0.1,
            inner_step_size=inner_step_size,
            neumann=series(wauc_ref, depth, rest[2:]),
        )
        rest = [tensors(*batch) for batch in rest]
        neumann = series(wauc_fast, depth, rest[2:])
        trainer.step(tensors(*outer), inner_batches=None if reuse else rest[:2], neumann=neumann)
    return parameters_of(model).numpy() - start, state.parameters - start, state


SERIES = {
    "exact": lambda package, depth, batches: None,
    "drawn": lambda package, depth, batches: package.Neumann(4, depth=depth),
    "fresh": lambda package, depth, batches: package.Neumann(4, depth=depth, batches=batches),
    "mean": lambda package, depth, batches: package.Neumann(4, batches=batches, lipschitz=9),
}


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize("inner", [CONVEX, wauc_ref.Softplus()], ids=["penalized", "softplus"])
@few(seeds, cost_sets(most=3))
def test_twenty_steps_of_the_paper_problem(series, inner, seed, costs):
    criterion = wauc_fast.WAUCLoss(costs, 0.3, inner=inner)
    problem = wauc_ref.WAUCProblem(costs, 0.3, inner=inner)
    *moves, state = replay(problem, criterion, seed, criterion.inner_step_size, SERIES[series])
    assert_close(*moves, TWENTY_STEPS)
    assert_close(criterion.thresholds, state.inner, TWENTY_STEPS)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"grid_size": 513, "temperature": 0.1}, binning(grid_size=513)), ({}, binning())],
    ids=["fine and warm", "defaults"],
)
@few(seeds, cost_sets(most=3))
def test_twenty_steps_of_the_cost_space_problem(options, tolerance, seed, costs):
    criterion = wauc_fast.CostSpaceLoss(costs, 0.3, **options)
    problem = wauc_ref.CostSpaceProblem(costs, 0.3, **options)
    *moves, _ = replay(problem, criterion, seed, inner_step_size=16 * 0.3 / 200)
    assert_close(*moves, tolerance, floor=0)


def test_twenty_steps_show_a_learning_rate_that_is_a_tenth_off(monkeypatch):
    sgd = torch.optim.SGD
    monkeypatch.setattr(torch.optim, "SGD", lambda *a, lr, **k: sgd(*a, lr=1.1 * lr, **k))
    problem = wauc_ref.CostSpaceProblem(0.7, 0.3)
    criterion = wauc_fast.CostSpaceLoss(0.7, 0.3)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_close(*replay(problem, criterion, 0, 16 * 0.3 / 200)[:2], binning(), floor=0)
