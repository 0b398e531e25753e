"""A device that the user names."""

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
