"""Running a loss on either backend. Without a GPU, Triton's interpreter runs the kernels."""

from importlib.util import find_spec

import pytest
import torch

from tests.tolerances import ROUNDING, SHARP, SHARP_SINGLE, SINGLE

KERNEL_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
#: The plain path is tested in float64, and the kernels work in float32.
VALUE = {"torch": ROUNDING, "triton": SINGLE}
GRADIENT = {"torch": SHARP, "triton": SHARP_SINGLE}


def placed(backend, logits, *rest):
    device, dtype = (
        (KERNEL_DEVICE, torch.float32) if backend == "triton" else ("cpu", torch.float64)
    )
    others = (each if each is None else torch.as_tensor(each).to(device) for each in rest)
    return torch.as_tensor(logits).detach().to(device, dtype, copy=True), *others


def stepped(loss, logits, target, weight=None):
    """The value and the gradient of one call, on the CPU."""
    leaf, *rest = placed(getattr(loss, "backend", "torch"), logits, target, weight)
    value = loss(leaf.requires_grad_(), *rest)
    value.backward()
    return value.detach().cpu(), leaf.grad.cpu()
