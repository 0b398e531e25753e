"""Both backends against the oracle, with weights; and the kernels against the plain path."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import wauc_fast
import wauc_ref
from tests.backends import GRADIENT, VALUE, needs_triton, placed, stepped
from tests.losses.cases import awkward, paper_options
from tests.samples import binormal, cost_sets, logit_batches, priors, seeds, weights_for
from tests.small_models import same_state, state_of
from tests.tolerances import SINGLE, assert_close, binning

BACKENDS = pytest.mark.parametrize("backend", ["torch", pytest.param("triton", marks=needs_triton)])
#: The interpreter takes a tenth of a second for each cost.
fewer = settings(max_examples=settings().max_examples // 4)
COSTS = [0.4, 0.85]
KINDS = {
    "cost_space": lambda **k: wauc_fast.CostSpaceLoss(COSTS, sampling_prior=0.4, **k),
    "soft": lambda **k: wauc_fast.CostSpaceLoss(COSTS, soft_targets=True, grid_size=193, **k),
    "penalized": lambda **k: wauc_fast.WAUCLoss(COSTS, inner=wauc_fast.Penalized(), **k),
    "softplus": lambda **k: wauc_fast.WAUCLoss(
        COSTS, inner=wauc_fast.Softplus(), kernel="logistic", **k
    ),
    "convex": lambda **k: wauc_fast.WAUCLoss(COSTS, **k),
    "sigmoid": lambda **k: wauc_fast.WAUCLoss(COSTS, inner=wauc_fast.Sigmoid(), **k),
}


@BACKENDS
@fewer
@given(logit_batches, cost_sets(most=2), priors, paper_options, seeds, st.data())
def test_the_paper_loss(backend, batch, costs, prior, options, seed, data):
    y = batch[0]
    z = batch[1].astype(np.float32)
    weight = data.draw(st.none() | weights_for(y))
    problem = wauc_ref.WAUCProblem(costs, prior, **options)
    loss = wauc_fast.WAUCLoss(costs, prior, damping=0.5, backend=backend, **options)
    start = np.random.default_rng(seed).uniform(0, 1, len(costs))
    loss.thresholds.copy_(torch.tensor(start))
    value, gradient = stepped(loss, z, y, weight)
    state = problem.inner_step(z, y, start, step_size=loss.inner_step_size, weight=weight)
    assert_close(loss.thresholds, state, VALUE[backend])
    assert_close(value, problem.loss(z, y, state, weight=weight).value, VALUE[backend])
    expected = problem.hypergradient(z, y, state, damping=0.5, weight=weight).total
    assert_close(gradient, expected, GRADIENT[backend], floor=1e-3)


@BACKENDS
@fewer
@given(logit_batches, cost_sets(), st.floats(0.01, 0.99), st.booleans(), st.data())
def test_the_cost_space_loss(backend, batch, costs, prior, soft, data):
    y, z = batch
    weight = data.draw(st.none() | weights_for(y))
    target = np.abs(y - np.arange(len(y)) % 3 / 8) if soft else y
    options = {"soft_targets": soft, "shift_logits": data.draw(st.booleans()), "grid_size": 257}
    options |= {"sampling_prior": 0.3, "temperature": 0.5}
    problem = wauc_ref.CostSpaceProblem(costs, prior, **options)
    loss = wauc_fast.CostSpaceLoss(costs, prior, backend=backend, **options)
    value, gradient = stepped(loss, z, target, weight)
    state = problem.inner_solution(z, target, weight=weight).state
    expected = problem.loss(z, target, state, weight=weight)
    assert_close(value, expected.value, binning(grid_size=257), floor=0)
    # A soft row's two parts pull against each other, so each one's size sets the scale.
    pulls = (problem.loss(z, 0 * y + side, state, weight=weight).gradient for side in (0, 1))
    scale = max(np.abs(each).max() for each in pulls) if soft else 0
    assert_close(gradient, expected.gradient, binning(grid_size=257), floor=scale)


def assert_alike(fused, plain, batch):
    found = stepped(fused, *batch)
    expected = stepped(plain, *batch)
    assert_close(found[0], expected[0], SINGLE)
    assert_close(found[1], expected[1], GRADIENT["triton"], floor=0)
    for name, value in state_of(plain).items():
        assert_close(fused.state_dict()[name], value, SINGLE)


@needs_triton
@pytest.mark.parametrize("kind", KINDS)
def test_the_kernels_on_awkward_batches(kind):
    fused, plain = (KINDS[kind](prior=0.1, backend=each) for each in ("triton", "torch"))
    for batch in awkward(40, 0), awkward(256, 0.3), awkward(0, 0.3), awkward(30, 1, spread=40):
        assert_alike(fused, plain, batch)
    for loss in fused, plain:
        loss.inner_step(*placed(loss.backend, *awkward(50, 0.3)[:2]), steps=3, step_size=0.01)
    assert_alike(fused.eval(), plain.eval(), awkward(1, 1))


@needs_triton
@pytest.mark.parametrize(
    "kind",
    [k if k == "soft" else pytest.param(k, marks=pytest.mark.slow) for k in KINDS],
)
def test_the_kernels_on_a_batch_that_is_summed_in_parts(kind):
    fused, plain = (KINDS[kind](prior=[0.1, 0.3], backend=each) for each in ("triton", "torch"))
    rows = 4200 if isinstance(fused, wauc_fast.WAUCLoss) else 700
    assert_alike(fused, plain, awkward(rows, 0.2, labels=2, weighted=True))


@BACKENDS
@pytest.mark.parametrize("kind", ["cost_space", "convex"])
@pytest.mark.parametrize("fault", ["nan", "inf", "-inf", "weight"])
def test_a_bad_row_spoils_the_loss_and_spares_the_state(backend, kind, fault):
    y, z = binormal(20)
    loss = KINDS[kind](prior=0.3, backend=backend)
    weight = np.ones(20)
    before = state_of(loss)
    z[1], weight[1] = (z[1], -1) if fault == "weight" else (float(fault), 1)
    value, gradient = stepped(loss, z, y, weight)
    assert not value.isfinite() and not gradient.isfinite().all()  # so a GradScaler skips the step
    assert same_state(loss.cpu(), before)
