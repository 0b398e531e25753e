"""What every loss does with a batch: shape it, join it across ranks, and hand back a gradient."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def read_batch(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Flat logits of at least float32, and 1 or 0 for each target. Values are never checked."""
    if not (isinstance(logits, Tensor) and isinstance(target, Tensor)):
        found = f"{type(logits).__name__} and {type(target).__name__}"
        raise TypeError(f"logits and target must be tensors, but are {found}.")
    if logits.ndim != 1 or target.ndim != 1:
        for name, values in ("logits", logits), ("target", target):
            if values.shape[1:] not in ((), (1,)):
                raise ValueError(
                    f"{name} must have shape (n,) or (n, 1), but has shape {tuple(values.shape)}. "
                    "For a model with two outputs, pass logits[:, 1] - logits[:, 0]."
                )
        logits, target = logits.reshape(-1), target.reshape(-1)
    if logits.shape != target.shape:
        raise ValueError(f"There are {len(logits)} logits, but {len(target)} targets.")
    if logits.dtype not in (torch.float32, torch.float64):
        logits = logits.float()
    # Masks are floats throughout: on a CPU, arithmetic is several times faster than `where`.
    return logits, target.detach().to(logits.dtype, copy=True).gt_(0.5)


def full_precision(logits: Tensor) -> AbstractContextManager[Any]:
    """Leave autocast, whose matrix products are too coarse for sums over a batch."""
    kind = logits.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return nullcontext()


def untracked() -> AbstractContextManager[Any]:
    """Skip autograd's book-keeping, which is much of what a small operation costs."""
    return nullcontext() if torch.compiler.is_compiling() else torch.inference_mode()


def ranks(wanted: bool) -> int:
    """How many processes share this batch."""
    return dist.get_world_size() if wanted and dist.is_available() and dist.is_initialized() else 1


def summed(values: Tensor, world: int) -> Tensor:
    if world > 1:
        dist.all_reduce(values)
    return values


def with_gradient(value: Tensor, logits: Tensor, gradient: Tensor) -> Tensor:
    """A scalar equal to `value` whose derivative by the logits is `gradient`.

    One plain backward pass then serves any model. Second derivatives are not represented.
    """
    return (logits - logits.detach()).dot(gradient) + value.to(logits.dtype)
