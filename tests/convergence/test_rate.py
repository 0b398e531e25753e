"""Theorem 6.3's rate, as `wauc_ref.convergence.check` measures it."""

import os

import pytest

from tests.convergence import trainers
from wauc_ref import convergence

pytestmark = pytest.mark.convergence
OPTIONS = {"seed": int(os.environ.get("WAUC_SEED", 0))}
DEEP = {"horizons": (128, 512, 2048, 8192), "chains": 16}


@pytest.fixture
def on_the_network(record_property):
    def reported(name, fault=None):
        deep = DEEP if os.environ.get("WAUC_PROFILE") == "deep" else {}
        report = trainers.on_the_network(name, fault, **OPTIONS, **deep)
        record_property(
            "rate", f"\nOn the digits' network: {name}, {fault or 'as it is'}\n{report}"
        )
        return report

    return reported


@pytest.mark.parametrize(
    "name", [*trainers.RIGHT[:2], pytest.param(trainers.RIGHT[2], marks=pytest.mark.exhaustive)]
)
def test_saccl_meets_the_rate_on_a_network(name, on_the_network):
    assert (report := on_the_network(name)).ok, report


@pytest.mark.parametrize(
    ("name", "fault"),
    trainers.CONTROLS[:1]
    + [pytest.param(*each, marks=pytest.mark.exhaustive) for each in trainers.CONTROLS[1:]],
)
def test_a_faulty_trainer_misses_it(name, fault, on_the_network):
    assert not (report := on_the_network(name, fault)).ok, report


@pytest.mark.exhaustive
def test_the_defaults_of_the_paper_loss_miss_it(on_the_network):
    """Their damping moves the point at which they stop: see `damping` in proofs_check."""
    assert not (report := on_the_network("defaults")).ok, report


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", trainers.RIGHT)
def test_the_check_at_its_defaults_passes_saccl_step(name):
    problem = trainers.problems(0.3, costs=0.7)[name]
    assert (report := convergence.check(trainers.by_the_oracle(), problem, **OPTIONS)).ok, report


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", trainers.FAULTS)
def test_the_check_at_its_defaults_fails_each_fault(fault):
    problem = trainers.problems(0.3, costs=0.7)["ConvexPenalized"]
    report = convergence.check(trainers.by_the_oracle(fault), problem, **OPTIONS)
    assert not report.ok, report
