"""Calling somebody else's model, and finding the logits in what it returns."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn


def logits_of(output: Any) -> Any:
    """A tensor as it is; otherwise its `.logits`, or its entry "logits", if it has one."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        return output.get("logits", output)
    return getattr(output, "logits", output)


def log_odds_of(logits: Tensor, axis: int) -> Tensor:
    """Of class 1, from a head with two outputs on `axis`."""
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return wide.select(axis, 1) - wide.select(axis, 0)


#: For each model that threads are now running in eval mode: the layers that each found training.
_borrowed: dict[int, list[list[nn.Module]]] = {}
_lock = threading.Lock()


def _switched_off(model: nn.Module) -> list[nn.Module]:
    training = [layer for layer in model.modules() if getattr(layer, "training", False)]
    for layer in training:
        layer.training = False
    return training


@contextmanager
def in_eval_mode(model: nn.Module) -> Iterator[None]:
    """Afterwards each layer gets back its own mode: some may have been frozen."""
    shared = not torch.compiler.is_compiling()
    with _lock if shared else nullcontext():
        users = _borrowed.setdefault(id(model), []) if shared else []
        users.append(_switched_off(model))
    try:
        yield
    finally:
        with _lock if shared else nullcontext():
            training = users.pop()
            if users:  # the last thread to finish restores the modes
                users[0] += training
            else:
                for layer in training:
                    layer.training = True
                if shared:
                    del _borrowed[id(model)]


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Empty for one that does not say, such as a traced module's `forward`."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []
