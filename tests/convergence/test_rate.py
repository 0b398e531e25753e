"""Theorem 6.3's rate on a network, as `wauc_ref.convergence.check` measures it."""

import os
import sys
from functools import cache

import pytest

import wauc_fast
import wauc_ref
from tests.convergence import trainers
from wauc_ref.convergence import Progress, Report

pytestmark = pytest.mark.convergence
OPTIONS = {"seed": int(os.environ.get("WAUC_SEED", 0))}
if os.environ.get("WAUC_PROFILE") == "deep":
    OPTIONS["horizons"] = 128, 512, 2048, 8192
#: A control misses by so much that it needs few chains.
CHAINS = 4
CHAINS_OF_A_CONTROL = 2
IN_CI = "WAUCLoss", "Algorithm 1", "CostSpaceLoss", "shuffled labels"


def cases(names):
    return [n if n in IN_CI else pytest.param(n, marks=pytest.mark.exhaustive) for n in names]


@cache
def report_of(method, fault):
    chains = CHAINS_OF_A_CONTROL if fault else CHAINS
    return trainers.on_the_network(method, fault, chains=chains, **OPTIONS)


@pytest.fixture
def run(capsys):
    """Each run is made once, and its report is printed as soon as it ends."""

    def reported(method, fault=None):
        made = report_of.cache_info().misses
        report = report_of(method, fault)
        if report_of.cache_info().misses > made:
            title = f"On the digits' network: {method}, {fault or 'as it is'}"
            with capsys.disabled():  # of a parallel run's workers, only standard error shows
                print(f"\n\n{title}\n{report}", file=sys.stderr, flush=True)
        return report

    return reported


def first_chains(report, count):
    """What a check of so many chains reports, since each chain has its own seed."""
    *by_chain, duration = report.progress
    progress = Progress(*(each[:count] for each in by_chain), duration)
    return Report(report.horizons, report.squares[:, :count], progress)


def test_the_defaults_that_are_run_are_those_of_the_theorem():
    problem = wauc_ref.twin(wauc_fast.WAUCLoss(trainers.COSTS, 0.1))
    assert (problem.inner, problem.damping) == (wauc_ref.ConvexPenalized(), 0)
    assert problem.bandwidth == 0.45


@pytest.mark.parametrize("method", cases(trainers.METHODS))
def test_saccl_meets_the_rate(method, run):
    report = run(method)
    assert report.ok, report


@pytest.mark.parametrize("fault", cases(trainers.CONTROLS))
def test_a_control_fails_for_its_one_fault(fault, run):
    method = trainers.CONTROLS[fault]
    faulty = run(method, fault)
    assert not faulty.ok, faulty
    if fault == "shuffled labels":
        assert faulty.verdict == "poor stationary point"
    mended = first_chains(run(method), CHAINS_OF_A_CONTROL)
    assert mended.ok, mended
