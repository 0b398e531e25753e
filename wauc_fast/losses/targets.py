"""Refusing targets that are not two classes. A loss would train any value above 0.5 as positive."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from wauc_fast.common.batches import SEVERAL_CLASSES, Batch, on_host_now
from wauc_fast.common.torch_internals import is_traced

#: The values that each loss has had as targets.
_seen = WeakKeyDictionary[nn.Module, set[float]]()
#: A loss's first batch on its way from a GPU, and the event of its arrival.
_in_transit = WeakKeyDictionary[nn.Module, tuple[Batch, Any]]()


def check_targets(loss: Any, batch: Batch) -> None:
    """The first batch; and on a CPU, where looking is free, any whose largest value is new.

    A step may not wait for CUDA, so there a later step looks, once the copy has arrived. A compiled
    step cannot look at all.
    """
    target = batch.target
    if getattr(loss, "soft_targets", False) or target.is_meta or is_traced():
        return
    if loss in _seen:
        if on_host_now(target) and _largest(target, loss.ignore_index) not in _seen[loss]:
            check_batch(loss, batch)
    elif not target.is_cuda:
        check_batch(loss, Batch._make(each if each is None else each.cpu() for each in batch))
    elif not torch.cuda.is_current_stream_capturing():
        if loss not in _in_transit:
            parts = (each if each is None else each.to("cpu", non_blocking=True) for each in batch)
            copied = Batch._make(parts)
            _in_transit[loss] = copied, torch.cuda.current_stream(target.device).record_event()
        elif _in_transit[loss][1].query():
            check_batch(loss, _in_transit.pop(loss)[0])


def _largest(target: torch.Tensor, ignore_index: int) -> float:
    """Of the known values, and at least 0. NumPy is the faster on a small batch."""
    values = (target.float() if target.dtype == torch.bfloat16 else target).numpy()
    if ignore_index > 0:
        values = values * (values != ignore_index)
    return float(np.fmax.reduce(values, axis=None, initial=0))


def check_batch(loss: Any, batch: Batch) -> None:
    """Any two values pass if 0.5 parts them, as it does 0 and 1, -1 and 1, or 0 and 255."""
    if getattr(loss, "soft_targets", False):
        return
    earlier = _seen.get(loss, {0.0})
    target = batch.target if batch.weight is None else batch.target[batch.weight != 0]
    if ((target == 0) | (target == 1)).all():  # the usual case needs no sort
        values = [1.0] if target.any() else []
    else:
        known = target[~target.isnan() & (target.float() != loss.ignore_index)]
        values = known.double().unique().tolist()
    positives = {value for value in values if value > 0.5}
    if len(positives) > 1 or len(values) - len(positives) > 1:
        raise _refusal(values, loss.ignore_index)
    # Smoothed targets may train a loss that 1 then validates, but 255 and 1 are not one class.
    positives |= {value for value in earlier if value > 0.5}
    if len(positives) > 1 and max(positives) > 1:
        raise _refusal(sorted({*values, *positives}), loss.ignore_index)
    _seen[loss] = earlier | positives


def _refusal(values: list[float], ignore_index: int) -> ValueError:
    listed = ", ".join(f"{value:g}" for value in values[:6])
    if len(values) > 6:
        listed += ", ..."
    if len(values) > 2 and any(values == list(range(k, k + len(values))) for k in (0, 1)):
        return ValueError(f"target has {len(values)} classes: {listed}. {SEVERAL_CLASSES}")
    return ValueError(
        f"target has the values {listed}, and every one above 0.5 would train as positive. Use 0 "
        f"and 1, and mark an unknown label with NaN or ignore_index, now {ignore_index}. For "
        "shares of a positive, CostSpaceLoss has soft_targets=True."
    )
