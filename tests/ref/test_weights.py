"""The oracle's weights and soft targets, against its own unweighted problems."""

import numpy as np
import pytest

import wauc_ref
from tests.samples import binormal, linear_task
from tests.tolerances import SHARP, assert_close

INNER = [wauc_ref.Softplus(), wauc_ref.Sigmoid(), wauc_ref.Penalized(sharpness=9)]
PROBLEMS = [wauc_ref.WAUCProblem([0.3, 0.8], 0.3, inner=each) for each in INNER]
PROBLEMS.append(wauc_ref.CostSpaceProblem([0.3, 0.8], 0.3, sampling_prior=0.4))
TIMES = np.arange(1, 21) % 4
ROWS = np.arange(20).repeat(TIMES)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_whole_weights_equal_repeated_rows(problem):
    y, z = binormal(20)
    hidden = np.where(TIMES > 0, z, np.nan)
    found = problem.inner_solution(hidden, y, weight=TIMES / 7)
    assert_close(found.value, problem.inner_solution(z[ROWS], y[ROWS]).value, SHARP)
    weighted = problem.loss(hidden, y, found.state, weight=TIMES)
    assert_close(weighted.value, problem.loss(z[ROWS], y[ROWS], found.state).value)
    expected = problem.hypergradient(z[ROWS], y[ROWS], found.state).total
    gradient = problem.hypergradient(hidden, y, found.state, weight=TIMES).total
    assert_close(gradient, np.bincount(ROWS, expected, 20))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_weighted_step_of_saccl(problem):
    X, y = linear_task(20)
    start = wauc_ref.SACCLState(np.ones(4) / 3, problem.initial_state())

    def step(batch):
        sizes = {"step_size": 0.5, "inner_step_size": 0.02}
        series = wauc_ref.Neumann(2, batches=[batch])
        model = wauc_ref.LinearModel()
        return wauc_ref.saccl_step(problem, model, start, [batch], batch, neumann=series, **sizes)

    assert_close(step((X, (y, TIMES))).parameters, step((X[ROWS], y[ROWS])).parameters)


def test_a_soft_target_is_a_share_of_repeated_rows():
    z = binormal(10)[1]
    quarters = np.arange(10) % 5
    soft, hard = (wauc_ref.CostSpaceProblem(0.7, 0.3, soft_targets=each) for each in (True, False))
    expected = hard.hypergradient(z.repeat(4), (np.arange(4) < quarters[:, None]).ravel()).total
    assert_close(soft.hypergradient(z, quarters / 4).total, expected.reshape(10, 4).sum(1))
