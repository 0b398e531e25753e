"""Devices: one that the user names, and one that can compute in float64."""

import torch


def as_device(device: str | int | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise ValueError(
            f"device={device!r} cannot be used here: {reason}. Use 'cpu', or a GPU with a build of "
            "torch for it (pytorch.org/get-started)."
        ) from None


def with_float64(device: torch.device) -> torch.device:
    """The device itself; or the CPU in place of Apple's MPS, which has no float64."""
    return torch.device("cpu") if device.type == "mps" else device
