"""The gradient of one large batch, from parts that fit in memory."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from wauc_fast.training.models import Batch, device_of, rehearsal, scored, unwrapped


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
    """
    parts, device = list(batches), device_of(model)
    if not parts:
        raise ValueError("batches is empty.")
    # Both passes must draw the same dropout masks.
    devices = [device] if device.type not in ("cpu", "meta") else []
    same_draws = torch.random.fork_rng(devices, device_type=device.type if devices else "cpu")
    with same_draws, rehearsal(model):
        logits, targets = zip(*(scored(unwrapped(model), p, None) for p in parts), strict=True)
    leaves = [each.detach().requires_grad_() for each in logits]
    loss = criterion(*(torch.cat([x.reshape(-1) for x in side]) for side in (leaves, targets)))
    (loss if scaler is None else scaler.scale(loss)).backward()
    unsynchronised: Any = getattr(model, "no_sync", nullcontext)
    for number, (part, leaf) in enumerate(zip(parts, leaves, strict=True), 1):
        with nullcontext() if number == len(parts) else unsynchronised():
            scored(model, part, None)[0].backward(leaf.grad)
    return loss.detach()
