"""Running somebody else's model on a batch, without side effects that they did not ask for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

#: The model's arguments, then the target.
Batch = Sequence[Any]


def unwrapped(model: nn.Module) -> nn.Module:
    """The model under `torch.compile` and `DistributedDataParallel`, in either order."""
    if isinstance(model, DistributedDataParallel):
        return unwrapped(model.module)
    compiled = getattr(model, "_orig_mod", None)
    return model if compiled is None else unwrapped(compiled)


def device_of(model: nn.Module) -> torch.device:
    first = next(chain(model.parameters(), model.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Mapping):
        return {key: _moved(item, device) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_moved(item, device) for item in value)
    if isinstance(value, Tensor):
        return value.to(device, non_blocking=device.type == "cuda")
    return value.to(device) if hasattr(value, "to") else value


def scored(model: nn.Module, batch: Batch, autocast: torch.dtype | None) -> tuple[Tensor, Tensor]:
    """The batch's logits and target, on the model's device."""
    if not isinstance(batch, list | tuple) or len(batch) < 2:
        raise TypeError(f"A batch must be a pair (inputs, target), not a {type(batch).__name__}.")
    device = device_of(model)
    *inputs, target = _moved(tuple(batch), device)
    if autocast is None:
        return model(*inputs), target
    with torch.autocast(device.type, autocast):
        return model(*inputs), target


@contextmanager
def rehearsal(model: nn.Module) -> Iterator[None]:
    """For extra forward passes: no graph is built, and BatchNorm's statistics are put back."""
    saved = {name: buffer.clone() for name, buffer in model.named_buffers()}
    with torch.no_grad():
        try:
            yield
        finally:
            for name, buffer in model.named_buffers():
                if name in saved and buffer.shape == saved[name].shape:
                    buffer.copy_(saved[name])


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode, after which each layer gets back its own mode: some may have been frozen."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training
