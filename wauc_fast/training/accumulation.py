"""The gradient of one large batch, from parts that fit in memory."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from wauc_fast.common.batches import as_batch, by_label
from wauc_fast.losses.protocol import Labelled
from wauc_fast.training.models import LoaderBatch, frozen_buffers, scored, unwrapped
from wauc_fast.training.objective import Objective, Scored


def accumulate_gradients(
    model: nn.Module,
    criterion: nn.Module,
    batches: Iterable[LoaderBatch],
    *,
    scaler: torch.amp.GradScaler | None = None,
) -> Tensor:
    """Add to each `.grad` what `criterion` on the joined batches would, and return that loss.

    Summing the parts' losses is wrong for a loss that is not a mean over rows. So a first pass
    without a graph collects the logits, and a second carries their gradient through the model.

    Args:
        model: It is run twice on each part, with the same dropout masks.
        criterion: The loss, which is called once.
        batches: The parts, each in a form that `SACCL` takes.
        scaler: A `GradScaler`. It scales the gradient, as it would that of `backward`.

    >>> model, loss = torch.nn.Linear(2, 1), CostSpaceLoss(0.9, prior=0.1)
    >>> parts = [(torch.randn(8, 2), torch.arange(8) == 0) for _ in range(4)]
    >>> value = accumulate_gradients(model, loss, parts)
    >>> model.weight.grad.shape
    torch.Size([1, 2])
    """
    parts = list(batches)
    objective = Objective(criterion)
    if not parts:
        raise ValueError("batches is empty.")
    loss, leaves = first_pass(model, objective, parts, lambda m, part: scored(m, part, objective))
    (loss if scaler is None else scaler.scale(loss)).backward()
    unsynchronised: Any = getattr(model, "no_sync", nullcontext)
    for number, (part, leaf) in enumerate(zip(parts, leaves, strict=True), 1):
        with nullcontext() if number == len(parts) else unsynchronised():
            scored(model, part, objective).logits.backward(leaf.grad)
    return loss.detach()


def first_pass(
    model: nn.Module, objective: Objective, parts: list[Any], score: Callable[..., Scored]
) -> tuple[Tensor, list[Tensor]]:
    """The joined batch's loss, and each part's logits as the leaves of its graph."""
    with same_draws(model), frozen_buffers(model):
        first = [score(unwrapped(model), part) for part in parts]
    wide = torch.promote_types(first[0].logits.dtype, torch.float32)
    leaves = [
        each._replace(logits=each.logits.detach().to(wide).requires_grad_()) for each in first
    ]
    loss = objective.whole_step(joined(leaves, unwrapped(objective.criterion)))
    return loss, [each.logits for each in leaves]


def same_draws(model: nn.Module) -> AbstractContextManager[Any]:
    """Puts back the generator of each device that the model runs on, for the same dropout masks."""
    devices = {each.device for each in model.parameters()}
    kind = next((each.type for each in devices if each.type not in ("cpu", "meta")), "cpu")
    for module in model.modules():
        if isinstance(module, nn.DataParallel) and module.device_ids:
            kind = module.src_device_obj.type
            devices |= {torch.device(kind, index) for index in module.device_ids}
    own = [each for each in devices if each.type == kind != "cpu"]
    return torch.random.fork_rng(own, device_type=kind)


def joined(parts: list[Scored], criterion: nn.Module) -> Scored:
    """One batch for `criterion`. The parts may differ in every size but their number of labels."""
    axis = _label_axis(criterion)
    read = [as_batch(*part, axis) for part in parts]

    def join(columns: list[Tensor]) -> Tensor:
        return on_label_axis(torch.cat(columns), criterion)

    weights = [
        torch.ones_like(each.logits) if each.weight is None else each.weight for each in read
    ]
    return Scored(
        join([by_label(part.logits, axis, None) for part in parts]),
        join([each.target for each in read]),
        join(weights) if any(each.weight is not None for each in read) else None,
    )


def on_label_axis(rows: Tensor, criterion: nn.Module) -> Tensor:
    """From (rows, labels). Axes of size 1 put the labels where the loss looks for them."""
    axis = _label_axis(criterion)
    if axis is None:
        return rows.flatten()
    if axis >= 0:
        return rows.T.reshape(*[1] * axis, *rows.T.shape)
    return rows.reshape(*rows.shape, *[1] * (-1 - axis))


def _label_axis(criterion: nn.Module) -> int | None:
    if isinstance(criterion, Labelled):
        return criterion.label_axis
    if isinstance(criterion, nn.BCEWithLogitsLoss):  # its factors for each label are broadcast
        for factors in criterion.pos_weight, criterion.weight:
            if factors is not None and factors.numel() > 1:
                return -factors.squeeze(0).ndim
    return None
