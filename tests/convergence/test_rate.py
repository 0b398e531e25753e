"""Theorem 6.3's trend: the mean squared hypergradient falls as K^(-1/2), so K ~ eps^-4."""

import os

import numpy as np
import pytest

from tests.convergence.protocol import CHAINS, DEEP, FIXTURES, HORIZONS, paths, slope_of, trend
from tests.tolerances import assert_close

SEED = int(os.environ.get("WAUC_SEED", 0))
#: The slope of K ~ eps^-5. The theorem is an upper bound of -1/2, so a steeper one is no violation.
NEXT_POWER = -0.4
CONVEX = [name for name, fixture in FIXTURES.items() if not fixture.shipped]
FAULTS = ("fixed step", "no implicit term", "stray inverse")
CONTROLS = [
    *(("penalized", fault) for fault in FAULTS),
    *(pytest.param("softplus", fault, marks=pytest.mark.exhaustive) for fault in FAULTS),
    ("cost_space_noise", "fixed step"),
]


@pytest.fixture
def measure(record_property):
    def reported(name, control=None):
        found = trend(name, control, SEED)
        record_property("trend", f"{name + (f', {control}' if control else ''):<30}{found}")
        return found

    return reported


@pytest.mark.convergence
@pytest.mark.parametrize("name", CONVEX)
def test_the_correct_algorithm_converges_at_the_rate(name, measure):
    """The deep profile has enough chains to exclude eps^-5 with the whole of each interval."""
    found = measure(name)
    assert all((each.high if DEEP else each.estimate) < NEXT_POWER for each in found.slopes), found


@pytest.mark.convergence
@pytest.mark.parametrize(("name", "control"), CONTROLS)
def test_a_faulty_one_does_not(name, control, measure):
    found = measure(name, control)
    assert any(each.low > NEXT_POWER for each in found.slopes), found


@pytest.mark.exhaustive
@pytest.mark.convergence
def test_the_defaults_of_the_paper_loss_miss_the_rate(measure):
    """They are outside the theorem. If this fails, the figures in docs/trust.md are stale."""
    found = measure("defaults")
    assert all(each.low > NEXT_POWER for each in found.slopes), found


@pytest.mark.parametrize("name", FIXTURES)
def test_chains_side_by_side_run_as_they_do_alone(name):
    def run(*seeds):
        return paths(FIXTURES[name], 8, None, [np.random.default_rng(seed) for seed in seeds])

    together = run(1, 2)
    assert_close(together, np.concatenate([run(1), run(2)], axis=1))
    assert (together[-1, 0] != together[-1, 1]).all()


def test_the_interval_covers_a_known_slope():
    rng, means = np.random.default_rng(0), np.array(HORIZONS)[:, None] ** -0.5
    found = [slope_of(means * rng.chisquare(4, (len(means), CHAINS))) for _ in range(100)]
    # Of 100 intervals at 95%, fewer than 87 cover once in 2,000 runs.
    assert sum(each.low < -0.5 < each.high for each in found) >= 87
    assert sum(each.high < NEXT_POWER for each in found) > 50
