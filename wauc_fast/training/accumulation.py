"""The gradient of one large batch, from parts that fit in memory."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from wauc_fast.common.batches import as_batch, by_label
from wauc_fast.losses.protocol import Labelled
from wauc_fast.training.models import Batch, device_of, rehearsal, scored, unwrapped
from wauc_fast.training.objective import Objective, Scored


def accumulate_gradients(
    model: nn.Module,
    criterion: nn.Module,
    batches: Iterable[Batch],
    *,
    scaler: torch.amp.GradScaler | None = None,
) -> Tensor:
    """Add to each `.grad` what `criterion` on the joined batches would, and return that loss.

    Summing the parts' losses is wrong for a loss that is not a mean over rows. So a first pass
    without a graph collects the logits, and a second carries their gradient through the model.

    `batches` are as for `SACCL`, and `scaler` scales the gradient, as it would `backward`'s.

    >>> model, loss = torch.nn.Linear(2, 1), CostSpaceLoss(0.9, prior=0.1)
    >>> parts = [(torch.randn(8, 2), torch.arange(8) == 0) for _ in range(4)]
    >>> value = accumulate_gradients(model, loss, parts)
    >>> model.weight.grad.shape
    torch.Size([1, 2])
    """
    parts, device = list(batches), device_of(model)
    if not parts:
        raise ValueError("batches is empty.")
    objective = Objective(criterion)
    with same_draws(device), rehearsal(model):
        first = [scored(unwrapped(model), part, objective) for part in parts]
    leaves = [each._replace(logits=each.logits.detach().requires_grad_()) for each in first]
    loss = objective.whole_step(joined(leaves, unwrapped(criterion)))
    (loss if scaler is None else scaler.scale(loss)).backward()
    unsynchronised: Any = getattr(model, "no_sync", nullcontext)
    for number, (part, leaf) in enumerate(zip(parts, leaves, strict=True), 1):
        with nullcontext() if number == len(parts) else unsynchronised():
            scored(model, part, objective).logits.backward(leaf.logits.grad)
    return loss.detach()


def same_draws(device: torch.device) -> AbstractContextManager[Any]:
    """Puts the generators back, since both passes must draw the same dropout masks."""
    devices = [device] if device.type not in ("cpu", "meta") else []
    return torch.random.fork_rng(devices, device_type=device.type if devices else "cpu")


def joined(parts: list[Scored], criterion: nn.Module) -> Scored:
    """One batch for `criterion`. The parts may differ in every size but their number of labels."""
    axis = criterion.label_axis if isinstance(criterion, Labelled) else None
    read = [as_batch(*part, axis) for part in parts]

    def join(columns: list[Tensor]) -> Tensor:
        rows = torch.cat(columns)
        if axis is None:
            return rows.flatten()
        # Axes of size 1 put the labels where the loss looks for them.
        return rows.T[(None,) * axis] if axis >= 0 else rows[(...,) + (None,) * (-1 - axis)]

    weights = [
        torch.ones_like(each.logits) if each.weight is None else each.weight for each in read
    ]
    return Scored(
        join([by_label(part.logits, axis, None) for part in parts]),
        join([each.target for each in read]),
        join(weights) if any(each.weight is not None for each in read) else None,
    )
