"""`solve_inner`'s lower bound, proved in interval arithmetic by code that shares none of its."""

import os
from pathlib import Path

import pytest

from proofs_check import certificate
from proofs_check.certificate import Equation12
from tests.proofs.drawn import problem
from tests.public import imports
from tests.samples import FOUR_POINTS
from wauc_ref import solve_inner
from wauc_ref.inner.objective import GAP
from wauc_ref.inner.penalized import PenalizedObjective

READINGS = ["appendix", "literal"]
#: Here the search leaves no gap at all. Without the allowance for rounding, the literal reading's
#: bound for 27 would lie 7e-17 above the minimum.
NO_GAP = [27, 42]
MANY = 500 if os.environ.get("WAUC_PROFILE") == "deep" else 40


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize(
    "seeds", [[*range(4), *NO_GAP], pytest.param(range(MANY), marks=pytest.mark.slow)]
)
def test_the_lower_bound_is_proved(reading, seeds):
    for seed in seeds:
        data, settings = problem(seed, reading)
        solution = solve_inner(*data, **settings)
        assert solution.value - solution.lower_bound <= GAP, seed
        assert Equation12(*data, **settings).never_below(solution.lower_bound), seed


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("seed", range(3))
def test_a_bound_just_above_the_value_is_not(reading, seed):
    data, settings = problem(seed, reading)
    assert not Equation12(*data, **settings).never_below(solve_inner(*data, **settings).value + GAP)


def test_a_solver_that_stops_at_a_threshold_of_one_is_caught(monkeypatch):
    data = [1, 1, 0, 0], [0.9, 0.99, 0.2, 0.6], 0.5
    settings = {"gap_weight": 1024, "bound_weight": 32, "sharpness": 32, "reading": "literal"}
    equation = Equation12(*data, **settings)
    minimise = PenalizedObjective.minimise
    assert equation.never_below(solve_inner(*data, **settings).lower_bound)

    def short_sighted(self, gap):
        self.bracket = 0.0, 1.0
        return minimise(self, gap)

    monkeypatch.setattr(PenalizedObjective, "minimise", short_sighted)
    assert not equation.never_below(solve_inner(*data, **settings).lower_bound)


def test_an_unbounded_problem_has_no_bound():
    unbounded = Equation12(*FOUR_POINTS, 0.5, gap_weight=128, bound_weight=64, sharpness=64)
    assert not unbounded.never_below(-1e300)


def test_the_verifier_imports_nothing_of_ours():
    used = {name.split(".")[0] for name in imports(Path(certificate.__file__))}
    assert not used & {"wauc_ref", "wauc_fast", "proofs_check", "numpy", "scipy"}
