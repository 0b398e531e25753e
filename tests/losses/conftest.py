from functools import partial

import pytest

from tests.backends import KERNEL_DEVICE
from tests.small_models import LOSSES
from wauc_fast import CostSpaceLoss, WAUCLoss
from wauc_fast.losses.fused import backend


@pytest.fixture(params=[*LOSSES, "tight"])
def make_loss(request):
    if request.param == "tight":
        return partial(LOSSES["partial_auc"], surrogate="tight")
    return LOSSES[request.param]


@pytest.fixture(params=[CostSpaceLoss, WAUCLoss])
def with_kernels(request):
    return lambda costs=(0.4, 0.85), backend="triton": request.param(costs, 0.3, backend=backend)


@pytest.fixture
def as_if_nvidia(monkeypatch):
    monkeypatch.setattr(backend, "is_nvidia", lambda device: device.type == KERNEL_DEVICE)
    monkeypatch.setattr(backend, "_verdicts", {})
    monkeypatch.setattr(backend, "PROBE_ROWS", (100,))
