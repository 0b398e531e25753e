"""The way from a loss to its kernels: direct, or under `torch.compile` as one opaque operator."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.types import Number

from wauc_fast.common.batches import Batch

#: The most bins of `CostSpaceLoss` that one program holds in its registers.
MAX_BINS = 480


class CostSpacePlan(NamedTuple):
    steps: int
    #: Of the moving average. 0 lets it suit the batch.
    rate: float
    world: int
    #: Whether the value and gradient are wanted.
    outer: bool
    ignore_index: int
    soft: bool
    bins: int
    low: float
    high: float
    step: float


class WAUCPlan(NamedTuple):
    steps: int
    step_size: float
    world: int
    outer: bool
    ignore_index: int
    gaussian: bool
    bandwidth: float
    beta: float
    damping: float
    low: float
    high: float
    inner: int
    kappa: float
    gap: float
    #: Eq. (12)'s M, or the ridge of `Softplus`.
    bound: float
    rho: float


Plan = CostSpacePlan | WAUCPlan


def fused_step(
    batch: Batch, state: list[Tensor], tables: list[Tensor], plan: Plan
) -> tuple[Any, list[Tensor]]:
    """The value and the gradient, if the plan asks for them; and any new state to be stored.

    Eagerly the kernels change `state` in place, as a CUDA graph needs. Under `torch.compile` that
    would give wrong gradients, so there they work on a copy.
    """
    if not torch.compiler.is_compiling():
        return _launch(batch, state, tables, plan), []
    paper = isinstance(plan, WAUCPlan)
    value, gradient, *moved = _operator(*batch, state, tables, list(plan), paper)
    return (value, gradient), moved


@cache
def _kernels(paper: bool) -> Callable[..., Any]:
    from wauc_fast.losses.fused import cost_space, wauc

    return wauc.run if paper else cost_space.run


def _launch(batch: Batch, state: list[Tensor], tables: Sequence[Tensor], plan: Plan) -> Any:
    # Kernels take raw pointers, and would read a strided view wrongly.
    batch = Batch._make(each if each is None else each.contiguous() for each in batch)
    run, device = _kernels(isinstance(plan, WAUCPlan)), batch.logits.device
    # The interpreter is NumPy, which warns of the overflows that a GPU takes in silence.
    with np.errstate(all="ignore") if device.type == "cpu" else torch.cuda.device(device):
        return run(batch, state, tables, plan)


@torch.library.custom_op("wauc::fused_step", mutates_args=())
def _operator(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    state: list[Tensor],
    tables: list[Tensor],
    numbers: list[Number],
    paper: bool,
) -> list[Tensor]:
    plan = (WAUCPlan if paper else CostSpacePlan)._make(numbers)
    moved = [each.clone(memory_format=torch.contiguous_format) for each in state]
    found = _launch(Batch(logits, target, weight), moved, [t.contiguous() for t in tables], plan)
    return [*(found or _results_like(logits)), *moved]


@_operator.register_fake
def _shapes(logits: Tensor, target: Tensor, weight: Any, state: list[Tensor], *_: Any) -> Any:
    return [*_results_like(logits), *(each.new_empty(each.shape) for each in state)]


def _results_like(logits: Tensor) -> list[Tensor]:
    return [logits.new_empty(shape, dtype=torch.float32) for shape in ((), logits.shape)]
