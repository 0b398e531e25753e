import os
import random

import numpy as np
import pytest
import torch

# Before Triton is imported. Without a GPU, its interpreter runs the kernels on CPU tensors.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from threadpoolctl import threadpool_limits

import wauc_fast
import wauc_ref
from tests.backends import needs_triton
from tests.small_models import BILEVEL, LABELLED, LOSSES
from wauc_fast.common import batches
from wauc_fast.metrics import core

COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **COMMON)
settings.register_profile("deep", max_examples=1000, derandomize=False, **COMMON)
settings.load_profile(os.environ.get("WAUC_PROFILE", "quick"))
if settings().derandomize:
    # Hypothesis also draws the literals of whatever modules are loaded, so the draws would depend
    # on which tests ran before. It has no setting for this.
    providers._get_local_constants = lambda: providers._local_constants

# The tests run in several processes, on arrays too small to share between threads.
torch.set_num_threads(1)
threadpool_limits(1)


@pytest.fixture(autouse=True)
def seeded():
    """A draw from a global generator is the same in every run, whichever tests came before."""
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


@pytest.fixture(params=[wauc_ref, wauc_fast], ids=["ref", "fast"], scope="session")
def package(request):
    return request.param


@pytest.fixture(params=LOSSES)
def make_loss(request):
    return LOSSES[request.param]


@pytest.fixture(params=BILEVEL)
def make_bilevel(request):
    return LOSSES[request.param]


@pytest.fixture(params=LABELLED)
def make_labelled(request):
    return LABELLED[request.param]


@pytest.fixture
def device_path(monkeypatch):
    """Send CPU tensors down the code that serves accelerators."""
    monkeypatch.setattr(core, "HOST_DEVICES", set())
    monkeypatch.setattr(batches, "is_traced", lambda: True)  # so no value is looked at


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that `-m cuda` also runs the kernels' tests, which take a GPU if there is one."""
    for item in items:
        if needs_triton.mark in item.iter_markers():
            item.add_marker(pytest.mark.cuda)


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", []):
        for _, line in report.user_properties:
            terminalreporter.line(line)
