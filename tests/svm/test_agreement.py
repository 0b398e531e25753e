"""The fast SVM against enumeration and against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wauc_ref
from tests.samples import few, linear_task, logit_batches, seeds
from tests.small_models import value_and_gradient
from tests.tolerances import SOLVER_POINT, SOLVER_VALUE, assert_close
from wauc_fast import PartialAUCLoss, PartialAUCSVM
from wauc_fast.svm.balls import make_ball
from wauc_fast.svm.oracle import Oracle
from wauc_ref.solver import solve
from wauc_ref.svm.programme import ball_size
from wauc_ref.svm.structure import bound_by_sorting, read_problem

ranges = st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True).map(
    lambda ends: (min(ends) / 40 * (max(ends) % 3 > 0), max(ends) / 40)
)
BOUNDS = ["tight", "struct"]
BALLS = ["l2", "l1", "elastic_net", "group"]
GROUPS = [[0, 3], [1, 2]]


@pytest.mark.parametrize("bound", BOUNDS)
@given(st.integers(1, 3), st.integers(1, 4), ranges, seeds)
def test_the_oracle_against_enumeration(bound, m, n, span, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (m + n, 2)) / 2
    y = rng.permutation([1] * m + [0] * n)
    w = rng.integers(-2, 3, 2) / 2
    other = rng.normal(size=2)
    oracle = Oracle(X, y == 1, span, bound)
    loss, direction = oracle.cut(X @ w)
    here, there = (
        wauc_ref.most_violated_constraint(X, y, v, span, bound=bound) for v in (w, other)
    )
    assert_close([loss - direction @ w, oracle.value(X @ w)], [here.value] * 2)
    assert loss - direction @ other <= there.value + 1e-12
    assert_close(oracle.cut(X @ other).direction, there.direction)


@pytest.mark.parametrize("bound", BOUNDS)
@given(logit_batches, ranges)
def test_the_oracle_against_a_dense_scan(bound, batch, span):
    y, z = batch
    expected = bound_by_sorting(read_problem(z[:, None], y, span, bound, None), np.ones(1))
    assert_close(Oracle(z[:, None], y == 1, span, bound).value(z), expected)


@given(logit_batches, ranges, seeds)
def test_the_loss_is_the_bound_and_its_gradient_a_subgradient(batch, span, seed):
    y, z = batch
    problem = read_problem(np.eye(len(y)), y, span, "tight", None)
    value, gradient = value_and_gradient(PartialAUCLoss(span, surrogate="tight"), z, y)
    assert_close(value, bound_by_sorting(problem, z))
    for move in np.random.default_rng(seed).normal(0, 1e-3, (10, len(z))):
        assert bound_by_sorting(problem, z + move) >= value + gradient.numpy() @ move - 1e-10


@pytest.mark.parametrize("name", BALLS)
@few(st.floats(0.1, 5), st.sampled_from([0, 0.3, 0.9, 1]), seeds)
def test_projections(name, radius, l1_ratio, seed):
    v = 2 * np.random.default_rng(seed).normal(size=5)
    w = cp.Variable(5)
    ball = make_ball(name, radius, l1_ratio, GROUPS, 5)
    inside = [ball_size(w, name, l1_ratio, GROUPS) <= radius]
    solve(cp.sum_squares(w - v), inside)
    assert_close(ball.project(v), w.value, SOLVER_POINT)
    assert_close(ball.support(v), -solve(-v @ w, inside), SOLVER_VALUE)


@pytest.mark.filterwarnings("ignore:w = 0")
@pytest.mark.parametrize("bound", BOUNDS)
@few(ranges, st.sampled_from([0.01, 1, 100]), seeds)
def test_the_gap_brackets_the_optimum(bound, span, C, seed):
    X, y = linear_task(40, seed, features=5)
    fast = PartialAUCSVM(span, C, widen=False, bound=bound, tol=1e-7).fit(X, y)
    exact = wauc_ref.svm_pauc(X, y, span, C, bound=bound)
    assert 0 <= fast.duality_gap_ <= 1e-7 * fast.objective_
    assert_close(fast.objective_, exact.objective, SOLVER_VALUE)
    assert fast.objective_ - fast.duality_gap_ <= exact.objective * (1 + 1e-12)
    assert_close(fast.coef_[0], exact.coef, 10 * SOLVER_POINT)


@pytest.mark.filterwarnings("ignore:w = 0")
@pytest.mark.parametrize("ball", BALLS)
@few(ranges, st.sampled_from([0.3, 2]), seeds)
def test_the_optimum_in_a_ball(ball, span, radius, seed):
    X, y = linear_task(40, seed, features=5)
    options = {"ball": ball, "radius": radius, "groups": GROUPS if ball == "group" else None}
    fast = PartialAUCSVM(span, widen=False, **options).fit(X, y)
    exact = wauc_ref.svm_pauc(X, y, span, **options)
    assert fast.objective_ - fast.duality_gap_ <= exact.objective + SOLVER_VALUE
    assert_close(fast.objective_, exact.objective, 1e-3)  # ten times its own tolerance
