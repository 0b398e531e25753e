"""The oracle's hand-derived gradients, against finite differences."""

import numpy as np
import pytest

from tests.samples import binormal, linear_task
from tests.tolerances import FINITE_DIFFERENCE, assert_close
from wauc_ref import (
    CostSpaceProblem,
    LinearModel,
    Neumann,
    Penalized,
    SACCLState,
    Sigmoid,
    Softplus,
    WAUCProblem,
    saccl_step,
)

Y, Z = binormal(10, prior=0.5, seed=3)
COSTS = [0.35, 0.6]
INNER = {
    "appendix": Penalized(gap_weight=4, bound_weight=8, sharpness=12),
    "literal": Penalized(gap_weight=1.6, bound_weight=10, sharpness=3, reading="literal"),
    "softplus": Softplus(),
    "sigmoid": Sigmoid(),
}


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / 2 / step


@pytest.mark.parametrize("kernel", ["gaussian", "logistic"])
@pytest.mark.parametrize("inner", INNER)
def test_the_paper_problem(inner, kernel):
    problem = WAUCProblem(COSTS, 0.4, inner=INNER[inner], kernel=kernel)
    state = problem.inner_solution(Z, Y).state
    found = problem.hypergradient(Z, Y)
    direct = differences(lambda z: problem.loss(z, Y, state).value, Z)
    total = differences(lambda z: problem.loss(z, Y, problem.inner_solution(z, Y).state).value, Z)
    assert np.abs(found.implicit).max() > 1000 * FINITE_DIFFERENCE
    assert_close([found.direct, found.total], [direct, total], FINITE_DIFFERENCE)
    assert_close(problem.inner_step(Z, Y, state, step_size=0.1), state)


def test_the_cost_space_problem():
    problem = CostSpaceProblem([0, *COSTS, 1], 0.1, sampling_prior=0.4)
    state = problem.inner_solution(Z, Y).state
    direct = differences(lambda z: problem.loss(z, Y, state).value, Z)
    assert_close(problem.hypergradient(Z, Y).total, direct, FINITE_DIFFERENCE)


def test_a_long_neumann_series_is_the_exact_diagonal():
    problem = WAUCProblem(COSTS, 0.4, inner=Softplus())
    found = problem.hypergradient(Z, Y, neumann=Neumann(120)).implicit
    assert_close(found, problem.hypergradient(Z, Y).implicit)


def test_a_step_descends_the_hypergradient_of_the_parameters():
    X, y = linear_task(12)
    model = LinearModel(weight_decay=0.3)
    problem = WAUCProblem(COSTS, 0.4, inner=Softplus())
    start = np.array([0.5, -0.2, 0.3, 0.1])

    def solved(w):
        return problem.inner_solution(model.logits(w, X), y).state

    def objective(w):
        return problem.loss(model.logits(w, X), y, solved(w)).value + 0.15 * w @ w

    state = SACCLState(start, solved(start))
    after = saccl_step(problem, model, state, [(X, y)], (X, y), step_size=1, inner_step_size=0.1)
    assert_close(start - after.parameters, differences(objective, start), FINITE_DIFFERENCE)
