"""Targets that are not two classes. A loss would train every value above 0.5 as positive."""

import warnings
from typing import Any
from weakref import WeakSet

from torch import nn

from wauc_fast.common.batches import ONE_LABEL_EACH, Batch, on_host_now
from wauc_fast.common.warning import TrainingWarning

#: The losses that have had a first batch, and those whose targets have been warned of.
_called, _warned = WeakSet[nn.Module](), WeakSet[nn.Module]()


def check_first_batch(loss: nn.Module, batch: Batch) -> None:
    """Only on a CPU, where looking is free. The trainers look on any device, after an epoch."""
    if on_host_now(batch.target) and loss not in _called:
        _called.add(loss)
        check_batch(loss, batch)


def check_batch(loss: Any, batch: Batch) -> None:
    target = batch.target if batch.weight is None else batch.target[batch.weight != 0]
    if getattr(loss, "soft_targets", False) or loss in _warned:
        return
    if ((target == 0) | (target == 1)).all():  # the usual case needs no sort
        return
    seen = target.double()
    values = seen[~seen.isnan() & (seen != loss.ignore_index)].unique().tolist()
    listed = ", ".join(f"{value:g}" for value in values[:6]) + ", ..." * (len(values) > 6)
    if len(values) > 2 and any(values == list(range(k, k + len(values))) for k in (0, 1)):
        raise ValueError(f"target has {len(values)} classes: {listed}. {ONE_LABEL_EACH}")
    positives = sum(value > 0.5 for value in values)
    if max(positives, len(values) - positives) > 1:
        _warned.add(loss)
        warnings.warn(
            f"target has the values {listed}, and every one above 0.5 trains as positive. Use 0 "
            f"and 1, and mark an unknown label with NaN or ignore_index, now {loss.ignore_index}. "
            "For shares of a positive, CostSpaceLoss has soft_targets=True.",
            TrainingWarning,
            stacklevel=2,
        )
