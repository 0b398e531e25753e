"""Whether the kernels can run here, and whether they give the right answers here."""

import os
import warnings
from collections.abc import Callable, Hashable
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from wauc_fast.common.batches import Batch

#: Rows of the check's two batches: one takes a single launch, and the other is counted in parts.
PROBE_ROWS = 200, 4500
#: Wide enough for float32 at the pole of Eq. (12)'s curvature, and far below what a fault gives.
PROBE_TOLERANCE = 2e-3

_INSTALLED = find_spec("triton") is not None
_verdicts: dict[tuple[str, Hashable], bool] = {}

Probe = Callable[[Any, Batch], list[Tensor]]


def interpreted() -> bool:
    """Whether Triton runs its kernels in NumPy, which checks them on a machine with no GPU."""
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on")


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def require_kernels(device: torch.device, obstacle: str | None = None) -> None:
    if not _INSTALLED:
        raise ValueError('backend="triton" needs Triton, on Linux: pip install triton')
    if obstacle is not None:
        raise ValueError(f'backend="triton" cannot be used: {obstacle}. Use backend="auto".')
    if not (is_nvidia(device) or (device.type == "cpu" and interpreted())):
        raise ValueError(
            f'backend="triton" needs tensors on an NVIDIA GPU, but they are on {device}. Use '
            'backend="auto", or set TRITON_INTERPRET=1 before Python starts to check the kernels '
            "on a CPU."
        )


def verified(device: torch.device, variant: Hashable, probe: Probe) -> bool:
    """For "auto". Few chips can be tested, so each process checks the kernels on its own, once."""
    if not (_INSTALLED and is_nvidia(device)):
        return False
    key = str(device), variant
    if key not in _verdicts:
        if torch.compiler.is_compiling():
            return False
        fault = _fault(device, probe)
        _verdicts[key] = fault is None
        if fault is not None:
            warnings.warn(
                f"The Triton kernels {fault} on {device}, so the loss uses the slower torch "
                'backend. Pass backend="torch" to silence this.',
                RuntimeWarning,
                stacklevel=2,
            )
    return _verdicts[key]


def _fault(device: torch.device, probe: Probe) -> str | None:
    for rows in PROBE_ROWS:
        row = torch.arange(rows, device=device, dtype=torch.float32)[:, None]
        target = (row % 10 < 3).float()
        logits = 2 * row.sin() + target - 1
        expected = probe("torch", Batch(logits.double(), target, None))
        try:
            found = probe("triton", Batch(logits, target, None))
        except Exception as error:  # the compiler, the assembler and the driver each have their own
            lines = str(error).strip().splitlines() or [type(error).__name__]
            return f"failed ({lines[-1]})"
        for ours, exact in zip(found, expected, strict=True):
            if not (ours - exact).norm() <= PROBE_TOLERANCE * exact.norm():
                return "gave wrong answers"
    return None
