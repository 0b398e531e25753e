"""The uses of torch's private names. Each has a test that fails when torch changes it.

Elsewhere, only subclasses of `nn.Module` touch its `_buffers`, `_apply` and state-dict methods.
"""

import copy
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad


def in_backward_pass() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_transformed() -> bool:
    """Whether this runs under `torch.func`, or under forward-mode differentiation."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether the operations are being followed, so that no value may steer them."""
    return torch.compiler.is_compiling() or is_transformed() or torch.jit.is_tracing()


def assert_in_graph(condition: torch.Tensor, message: str) -> None:
    """A check that `torch.export` and `torch.compile` keep, with its message."""
    torch._assert_async(condition, message)


def compiled_original(model: nn.Module) -> nn.Module | None:
    """The module that `torch.compile` wrapped, if `model` is such a wrapper."""
    return getattr(model, "_orig_mod", None)


def with_own_workers(loader: Any) -> Any:
    """A copy of a `DataLoader` with persistent workers, which otherwise has only one iterator."""
    copied = copy.copy(loader)
    copied._iterator = None
    return copied


def compiles_to_recompute() -> bool:
    """Under a lowered memory budget, a compiled backward pass may read any input anew."""
    return torch.compiler.is_compiling() and torch._functorch.config.activation_memory_budget < 1
