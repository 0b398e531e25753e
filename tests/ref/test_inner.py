"""The oracle's inner problems, against a grid and against CVXPY."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wauc_ref
from tests.samples import FOUR_POINTS, binormal, few, one_cost, tied_scores, unit_scores
from tests.tolerances import SOLVER_POINT, SOLVER_VALUE, assert_close
from wauc_ref import Penalized, convex, solve_inner
from wauc_ref.inner.objective import GAP
from wauc_ref.inner.penalized import PenalizedObjective, printed_value, read_task


def constants(sharpest):
    return st.builds(
        lambda gap, room, sharpness, reading: Penalized(
            gap_weight=gap, bound_weight=max(gap, 1) + room, sharpness=sharpness, reading=reading
        ),
        st.floats(0.01, 10),
        st.floats(1.1, 10),
        st.floats(1, sharpest),
        st.sampled_from(["appendix", "literal"]),
    )


@given(tied_scores, one_cost, constants(2000))
def test_the_solution_is_certified_and_global(sample, cost, inner):
    solution = solve_inner(*sample, cost, **vars(inner))
    task = read_task(*sample, cost, None, None)
    assert 0 <= solution.value - solution.lower_bound <= GAP
    printed = printed_value(inner, task, solution.threshold, solution.P, solution.N)
    assert_close(printed, solution.value)
    objective = PenalizedObjective(inner, task)
    assert min(map(objective.value, np.linspace(0, 4, 60))) >= solution.lower_bound


def test_the_search_goes_past_one():
    constants = {"gap_weight": 1024, "bound_weight": 32, "sharpness": 32, "reading": "literal"}
    solution = solve_inner([1, 1, 0, 0], [0.9, 0.99, 0.2, 0.6], 0.5, **constants)
    assert (round(solution.threshold, 3), round(solution.value, 3)) == (1.078, 3.716)


def test_unbounded_constants_are_refused():
    with pytest.raises(ValueError, match=r"unbounded below.*M > max"):
        solve_inner([1, 0], [0.9, 0.1], 0.5, gap_weight=128, bound_weight=64, sharpness=64)


@few(tied_scores, one_cost, constants(15))
def test_both_blocks_of_equation_12_in_cvxpy(sample, cost, inner):
    solution = solve_inner(*sample, cost, **vars(inner))
    indicators = convex.indicator_block(*sample, cost, solution.threshold, inner=inner)
    threshold = convex.threshold_block(*sample, cost, solution.P, solution.N, inner=inner)
    assert_close([indicators.value, threshold.value], [solution.value] * 2, SOLVER_VALUE)


def test_cvxpy_finds_the_same_indicators():
    inner = Penalized(gap_weight=1.6, bound_weight=10, sharpness=3)
    solution = solve_inner(*FOUR_POINTS, 0.8, **vars(inner))
    found = convex.indicator_block(*FOUR_POINTS, 0.8, solution.threshold, inner=inner)
    assert solution.P.any()
    assert_close([found.P, found.N], [solution.P, solution.N], SOLVER_POINT)


@given(tied_scores, one_cost)
def test_equation_6_as_a_linear_programme(sample, cost):
    assert_close(
        convex.minimum_cost(*sample, cost), wauc_ref.expected_cost(*sample, cost), SOLVER_VALUE
    )


@pytest.mark.parametrize("cost", [0, 0.3, 1])
def test_softplus_in_cvxpy(cost):
    y, z = binormal(40)
    _, s = unit_scores(rows=40)
    solution = wauc_ref.WAUCProblem(cost, 0.2, inner=wauc_ref.Softplus()).inner_solution(z, y)
    found = convex.softplus_threshold(y, s, cost, prior=0.2)
    assert_close(found.value, solution.value, SOLVER_VALUE)
    assert_close(found.threshold, solution.state[0], SOLVER_POINT)


def test_the_entropic_problem_in_cvxpy():
    y, z = binormal(40)
    problem = wauc_ref.CostSpaceProblem(0.6, 0.3, grid_size=17, grid_limit=4, temperature=0.1)
    solution = problem.inner_solution(z, y)
    counts = solution.state
    costs = 0.18 * counts.misses / counts.positives + 0.28 * counts.alarms / counts.negatives
    found = convex.entropic_distribution(costs, 0.1 * 0.18)
    assert_close([solution.value, solution.lower_bound], [found.value] * 2, SOLVER_VALUE)
    assert_close(problem.distributions(counts)[0], found.probabilities, SOLVER_POINT)
