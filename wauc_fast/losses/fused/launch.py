"""The way from a loss to its kernels: direct, or under `torch.compile` as one opaque operator."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.types import Number

from wauc_fast.common.batches import Batch
from wauc_fast.losses.fused.plans import CostSpacePlan, Plan, WAUCPlan
from wauc_fast.losses.gradient import Outcome
from wauc_fast.losses.state import snapshot


def fused_step(batch: Batch, state: list[Tensor], tables: list[Tensor], plan: Plan) -> Outcome:
    """The value and the gradient, if the plan asks for them. It moves `state` in place.

    Under `torch.compile` the kernels work on a copy, which is then written back.
    """
    if not torch.compiler.is_compiling():
        return _launch(batch, state, tables, plan)
    paper = isinstance(plan, WAUCPlan)
    copies = [snapshot(each) for each in state]
    value, gradient, *moved = _operator(*batch, copies, tables, list(plan), paper)
    if plan.steps:
        for buffer, new in zip(state, moved, strict=True):
            buffer.copy_(new)
    return value, gradient


@cache
def _kernels(paper: bool) -> Callable[..., Outcome]:
    from wauc_fast.losses.fused import cost_space, wauc

    return wauc.run if paper else cost_space.run


def _aligned(values: Tensor) -> Tensor:
    """Kernels take raw pointers, so they would read a strided view wrongly. And Triton would
    compile them again, unchecked, for a slice that does not start at a multiple of 16 bytes."""
    if values.is_contiguous() and values.data_ptr() % 16 == 0:
        return values
    return values.clone(memory_format=torch.contiguous_format)


def _launch(batch: Batch, state: list[Tensor], tables: Sequence[Tensor], plan: Plan) -> Outcome:
    batch = Batch._make(each if each is None else _aligned(each) for each in batch)
    run = _kernels(isinstance(plan, WAUCPlan))
    device = batch.logits.device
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
def _shapes(
    logits: Tensor, target: Tensor, weight: Any, state: list[Tensor], *_: Any
) -> list[Tensor]:
    return [*_results_like(logits), *(each.new_empty(each.shape) for each in state)]


def _results_like(logits: Tensor) -> list[Tensor]:
    return [logits.new_empty(shape, dtype=torch.float32) for shape in ((), logits.shape)]
