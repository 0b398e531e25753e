"""Whether the kernels can run here, and whether they give the right answers here."""

import os
import warnings
from collections.abc import Callable, Hashable
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.batches import Batch

#: Rows of the check's two batches: one takes a single launch, and the other is counted in parts.
PROBE_ROWS = 200, 4500
#: Wide enough for float32 at the pole of Eq. (12)'s curvature, and far below what a fault gives.
PROBE_TOLERANCE = 2e-3

_INSTALLED = find_spec("triton") is not None
_verdicts: dict[tuple[str, Hashable], bool] = {}

#: From the settings, a backend and a batch to the value, the gradient and the state after a step.
Probe = Callable[[Any, Any, Batch], list[Tensor]]


def interpreted() -> bool:
    """Whether Triton runs its kernels in NumPy, which checks them on a machine with no GPU."""
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on")


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def _is_ampere(device: torch.device) -> bool:
    """Or later: the histograms are products in TF32."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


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
    if not _is_ampere(device):
        raise ValueError('backend="triton" needs an Ampere GPU or later. Use backend="auto".')


class Variant(NamedTuple):
    """What Triton compiles apart. `probe` runs a small, fresh loss with these `settings`."""

    probe: Probe
    settings: Hashable
    #: Of the logits, the target and the weight.
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype | None]
    #: 1, 2 or 16, which stand for one label, several, and a multiple of 16.
    labels: int


def variant_of(probe: Probe, settings: Hashable, dtypes: Any, labels: int) -> Variant:
    return Variant(probe, settings, dtypes, 16 if labels % 16 == 0 else min(labels, 2))


@torch.compiler.assume_constant_result  # so that it runs while a step is compiled, and not in it
def verified(device: torch.device, *variant: Any) -> bool:
    """For "auto". Few chips can be tested, so each process checks each variant on its own, once."""
    if not (_INSTALLED and is_nvidia(device)):
        return False
    key = str(device), Variant(*variant)
    if key not in _verdicts:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return False  # the check would wait for the device
        _verdicts[key] = _is_ampere(device)
        if _verdicts[key] and (fault := _fault(device, key[1])) is not None:
            give_up(device, key[1], fault)
    return _verdicts[key]


def give_up(device: torch.device, variant: Variant, fault: str | Exception) -> None:
    said = any(key[0] == str(device) and not verdict for key, verdict in _verdicts.items())
    _verdicts[str(device), variant] = False
    if said:
        return
    if isinstance(fault, Exception):
        fault = f"failed ({(str(fault).strip().splitlines() or [type(fault).__name__])[-1]})"
    warnings.warn(
        f"The Triton kernels {fault} on {device}, so the loss uses the slower torch backend. Pass "
        'backend="torch" to silence this.',
        RuntimeWarning,
        stacklevel=2,
    )


def _fault(device: torch.device, variant: Variant) -> str | Exception | None:
    of_logits, of_target, of_weight = variant.dtypes
    for rows in PROBE_ROWS:
        row = torch.arange(rows * variant.labels, device=device).view(-1, rows).T.contiguous()
        target = row % 10 < 3
        logits = (2 * row.sin() + target - 1).to(of_logits)
        rest = target.to(of_target), None if of_weight is None else (row % 3).to(of_weight)
        try:
            exact = variant.probe(variant.settings, "torch", Batch(logits.double(), *rest))
            fused = variant.probe(variant.settings, "triton", Batch(logits, *rest))
            for ours, right in zip(fused, exact, strict=True):
                if not (ours - right).norm() <= PROBE_TOLERANCE * right.norm():
                    return "gave wrong answers"
        except Exception as error:  # the compiler, the assembler and the driver each have their own
            return error
    return None
