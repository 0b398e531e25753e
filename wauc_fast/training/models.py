"""Running somebody else's model on a batch, without side effects that they did not ask for."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wauc_fast.common.outputs import logits_of
from wauc_fast.common.torch_internals import compiled_original
from wauc_fast.common.trees import mapped
from wauc_fast.training.objective import Objective, Scored

#: The model's arguments, then the target or (target, weight). Or a mapping of the model's keyword
#: arguments, "labels" and perhaps "weight".
LoaderBatch = Sequence[Any] | Mapping[str, Any]


def unwrapped(model: nn.Module) -> nn.Module:
    """The model under `torch.compile` and `DistributedDataParallel`, in either order."""
    if isinstance(model, DistributedDataParallel):
        return unwrapped(model.module)
    compiled = compiled_original(model)
    return model if compiled is None else unwrapped(compiled)


def device_of(model: nn.Module) -> torch.device:
    first = next(chain(model.parameters(), model.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def moved(value: Any, device: torch.device) -> Any:
    def move(item: Any) -> Any:
        if isinstance(item, Tensor):
            return item.to(device, non_blocking=device.type == "cuda")
        return item.to(device) if hasattr(item, "to") else item

    return mapped(move, value, whole="to")  # a PackedSequence knows what must stay on the CPU


def scored(
    model: nn.Module, batch: LoaderBatch, objective: Objective, autocast: torch.dtype | None = None
) -> Scored:
    """The batch's logits, target and weight, on the model's device."""
    device = device_of(model)
    inputs = []
    keywords = {}
    weight = None
    if isinstance(batch, Mapping) and "labels" in batch:
        keywords = moved(dict(batch), device)
        target = keywords.pop("labels")
        weight = keywords.pop("weight", None)
    elif isinstance(batch, list | tuple) and len(batch) >= 2:
        *inputs, target = moved(tuple(batch), device)
        if objective.wants_tensors and isinstance(target, list | tuple) and len(target) == 2:
            target, weight = target
    else:
        keys = f" with the keys {list(batch)}" if isinstance(batch, Mapping) else ""
        raise TypeError(
            'A batch must be a pair (inputs, target), or a mapping with "labels", not a '
            f"{type(batch).__name__}{keys}."
        )
    with nullcontext() if autocast is None else torch.autocast(device.type, autocast):
        output = model(*inputs, **keywords)
    if objective.wants_tensors or keywords:
        output = logits_of(output)
    objective.require_logits(output)
    return Scored(output, target, weight)


def needs_closure(optimizer: torch.optim.Optimizer) -> bool:
    """Whether it evaluates the loss itself, as L-BFGS does."""
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def set_mode(optimizer: Any, *, training: bool) -> None:
    """An optimiser with `train` and `eval`, as schedulefree's, swaps the model's weights."""
    if hasattr(optimizer, "train") and hasattr(optimizer, "eval"):
        if training:
            optimizer.train()
        else:
            optimizer.eval()


@contextmanager
def frozen_buffers(model: nn.Module) -> Iterator[None]:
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
