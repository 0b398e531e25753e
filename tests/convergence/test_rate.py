"""Theorem 6.3's trend: the mean squared hypergradient falls as K^(-1/2), so K ~ eps^-4."""

import os

import pytest

from tests.convergence.protocol import FIXTURES, trend

pytestmark = pytest.mark.convergence
SEED = int(os.environ.get("WAUC_SEED", 0))
# The theorem is an upper bound of -1/2, so a steeper slope is no violation.
SHALLOWEST = -0.4
CONTROLS = [
    *((name, "fixed step") for name in FIXTURES),
    *(
        (name, c)
        for name in ("penalized", "softplus")
        for c in ("no implicit term", "stray inverse")
    ),
]


@pytest.mark.parametrize(("name", "control"), [*((name, None) for name in FIXTURES), *CONTROLS])
def test_only_the_correct_algorithm_converges_at_the_rate(name, control, record_property):
    found = trend(name, control, SEED)
    record_property("trend", f"{name + ', ' + (control or 'correct'):<30}{found}")
    assert (max(found.slopes) <= SHALLOWEST) == (control is None), str(found)
