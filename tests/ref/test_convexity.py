"""Strong convexity, as the gap under a chord: at least mu t (1 - t) |x - y|^2 / 2."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import wauc_fast
import wauc_ref
from tests.samples import one_cost, seeds, tied_scores
from tests.tolerances import ROUNDING
from wauc_ref import Penalized, Softplus
from wauc_ref.inner import entropic
from wauc_ref.inner.objective import Task
from wauc_ref.inner.penalized import PenalizedObjective, printed_value, read_task
from wauc_ref.inner.softplus import SoftplusObjective

unit = st.floats(0, 1)
sharpnesses = st.floats(0.5, 8)
weights = st.floats(0.1, 20)
readings = st.sampled_from(["appendix", "literal"])
AT_THE_CORNER = read_task([1, 0], [1.0, 1.0], 0.5, None, None)


def convex_by(modulus, function, x, y, t=0.5, norm=2):
    chord = t * function(x) + (1 - t) * function(y)
    owed = modulus * t * (1 - t) * np.linalg.norm(np.ravel(x - y), norm) ** 2 / 2
    return chord - function(t * x + (1 - t) * y) >= owed - ROUNDING / 1000 * (1 + abs(chord))


def least_bend(sharpness):
    return sharpness * expit(sharpness) * expit(-sharpness)


def in_tau(inner, task, seed):
    rng = np.random.default_rng(seed)
    P = rng.exponential(size=len(task.positives))
    N = rng.exponential(size=len(task.negatives))
    modulus = (inner.bound_weight + 2 * inner.gap_weight) * least_bend(inner.sharpness)
    return modulus, lambda tau: printed_value(inner, task, tau, P, N)


any_constants = st.builds(
    Penalized, gap_weight=weights, bound_weight=weights, sharpness=sharpnesses, reading=readings
)


@given(tied_scores, one_cost, any_constants, seeds, unit, unit, unit)
def test_equation_12_in_tau(sample, cost, inner, seed, x, y, t):
    assert convex_by(*in_tau(inner, read_task(*sample, cost, None, None), seed), x, y, t)


@given(any_constants, seeds)
def test_one_percent_more_fails_for_equation_12(inner, seed):
    modulus, function = in_tau(inner, AT_THE_CORNER, seed)
    assert convex_by(modulus, function, 0, 1e-3)
    assert not convex_by(1.01 * modulus, function, 0, 1e-3)


def on_the_edge_of_the_box_condition(bound, sharpness, share):
    """M' is `share` of the largest that has 2 M'^2 <= M (M + 2 M') q^2."""
    q = least_bend(sharpness)
    gap = share * bound * q * (q + np.sqrt(q * q + 2)) / 2
    return Penalized(gap_weight=gap, bound_weight=bound, sharpness=sharpness)


def jointly(inner, task):
    split = 1 + len(task.positives)
    return lambda v: printed_value(inner, task, v[0], v[1:split], v[split:])


@given(tied_scores, one_cost, weights, sharpnesses, st.floats(0.01, 1), seeds, unit)
def test_equation_12_jointly_under_the_box_condition(
    sample, cost, bound, sharpness, share, seed, t
):
    inner = on_the_edge_of_the_box_condition(bound, sharpness, share)
    x, y = np.random.default_rng(seed).beta(0.3, 0.3, (2, 1 + len(sample[0])))
    assert convex_by(0, jointly(inner, read_task(*sample, cost, None, None)), x, y, t)


@given(weights, st.floats(0.5, 4))
def test_just_past_the_box_condition_it_is_not_convex(bound, sharpness):
    for share in 0.99, 1.05:
        inner = on_the_edge_of_the_box_condition(bound, sharpness, share)
        slide = 1e-3 * inner.gap_weight / (bound * least_bend(sharpness))  # P and N against tau
        ends = np.array([1e-3, 0, 0]), np.array([0, slide, slide])
        assert convex_by(0, jointly(inner, AT_THE_CORNER), *ends) == (share < 1)


@given(tied_scores, one_cost, sharpnesses, st.floats(0.01, 2), st.floats(-3, 3), unit, unit)
def test_softplus(sample, cost, sharpness, ridge, x, y, t):
    inner = Softplus(sharpness=sharpness, ridge=ridge)
    assert convex_by(
        ridge, SoftplusObjective(inner, read_task(*sample, cost, None, None)).value, x, y, t
    )


@given(st.integers(2, 130), st.floats(1e-3, 10), seeds, unit)
def test_the_entropic_problem_in_the_l1_norm(size, temperature, seed, t):
    rng = np.random.default_rng(seed)
    costs = rng.random(size)
    x, y = rng.dirichlet(np.full(size, 0.5), 2)
    assert convex_by(temperature, lambda p: entropic.value(p, costs, temperature), x, y, t, norm=1)


@given(st.floats(1e-3, 10), unit)
def test_one_percent_more_fails_for_the_entropic_problem(temperature, cost):
    def value(p):
        return entropic.value(p, np.array([cost, 0.5]), temperature)

    ends = np.array([0.49, 0.51]), np.array([0.51, 0.49])
    assert convex_by(temperature, value, *ends, norm=1)
    assert not convex_by(1.01 * temperature, value, *ends, norm=1)


@given(tied_scores, one_cost, one_cost, unit)
def test_a_dearer_miss_never_pushes_the_threshold_up(sample, one, other, threshold):
    cheap, dear = (
        PenalizedObjective(Penalized(), read_task(*sample, cost, None, None)).slope(threshold)
        for cost in sorted([one, other])
    )
    assert cheap <= dear + ROUNDING


@given(st.floats(0.01, 0.999), st.floats(0.5, 200), st.floats(0.2, 8), st.floats(0, 1))
def test_constants_that_are_accepted_are_convex_for_all_data(share, M, kappa, t):
    """Tied scores are the worst case, since the curvature is a mean over the rows."""
    limit = M * np.sqrt(6) * kappa * np.exp(1.5 * kappa) / (1 + np.exp(kappa)) ** 3
    accepted = []
    for package in wauc_ref, wauc_fast:
        with pytest.raises(ValueError, match=r"Theorem 5\.3's condition needs gap_weight below"):
            package.ConvexPenalized(gap_weight=limit / share, bound_weight=M, sharpness=kappa)
        with suppress(ValueError):
            constants = {"gap_weight": share * limit, "bound_weight": M, "sharpness": kappa}
            accepted.append(package.ConvexPenalized(**constants))
    assert len(accepted) != 1
    for inner, s in product(accepted[:1], np.linspace(0, 1, 21)):
        assert PenalizedObjective(inner, Task(*np.full((2, 1), s), 1, 0)).curvature(t) > 0


def test_the_theorems_condition_alone_is_not_enough(package):
    constants = {"gap_weight": 21, "bound_weight": 100, "sharpness": 1.5}
    task = Task(*np.full((2, 1), 0.9), 0.5, 0)
    assert PenalizedObjective(Penalized(**constants), task).curvature(0) < 0
    with pytest.raises(ValueError, match="meets Theorem 5.3's condition, which does not make"):
        package.ConvexPenalized(**constants)
