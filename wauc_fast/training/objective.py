"""A loss as the trainers see it, whether it is ours or the user's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from wauc_fast.common.batches import as_batch, shaped_like, surely_between
from wauc_fast.common.outputs import parameters_of
from wauc_fast.common.torch_internals import compiled_original, is_traced
from wauc_fast.losses.protocol import Bilevel, Rowwise

#: The target that is left out under a loss with no `ignore_index` of its own.
IGNORED = -100
#: How autograd's names begin for the operations that only rearrange or cast their input.
REARRANGING = ("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "ToCopy")


class Scored(NamedTuple):
    logits: Any
    target: Any
    weight: Tensor | None


class Objective:
    """It passes a loss only the arguments that the loss has."""

    def __init__(self, criterion: nn.Module) -> None:
        self.criterion = criterion
        loss = compiled_original(criterion) or criterion
        called = loss.forward if isinstance(loss, nn.Module) else loss
        self.bilevel: Bilevel | None = None
        self._takes_steps = False
        if isinstance(loss, Bilevel):
            self.bilevel = loss
            self._takes_steps = _takes(loss.inner_step, "steps")
            called = loss.outer_loss
        # A subclass may pass `**options` on to a method that names the argument.
        self.takes_neumann = any(
            _takes(kind.outer_loss, "neumann")
            for kind in type(loss).__mro__
            if hasattr(kind, "outer_loss")
        )
        self._is_baseline = type(loss) is nn.BCEWithLogitsLoss
        self.takes_weight = _takes(called, "weight")
        #: A loss of the user's own may want the model's whole output, and a tuple as its target.
        self.wants_tensors = self.takes_weight or isinstance(loss, nn.BCEWithLogitsLoss)
        # The tight bound only ranks, so any score will do for it.
        self._logits_unchecked = self._is_baseline or (
            isinstance(loss, Rowwise) and getattr(loss, "surrogate", None) != "tight"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        Objective.__init__(self, state["criterion"])  # all else follows from it

    def require_logits(self, output: Any) -> None:
        """Refuse probabilities. The autograd graph shows them, so no value is read."""
        if not self._logits_unchecked or is_traced() or getattr(output, "grad_fn", None) is None:
            return
        node = output.grad_fn
        while node is not None and node.name().startswith(REARRANGING):
            node = node.next_functions[0][0]
        for layer in "Sigmoid", "Softmax":
            if node is not None and node.name().startswith(f"{layer}Backward"):
                raise ValueError(
                    f"The model ends in a {layer}, so it gives probabilities, but "
                    f"{type(self.criterion).__name__} takes logits. Remove that last step."
                )
        self._logits_unchecked = False

    def inner_steps(self, batch: Scored, steps: int) -> None:
        if self.bilevel is None or not steps:
            return
        if self._takes_steps:
            self.bilevel.inner_step(batch.logits, batch.target, steps=steps, **self._weight(batch))
            return
        for _ in range(steps):
            self.bilevel.inner_step(batch.logits, batch.target, **self._weight(batch))

    def stepped_loss(self, batch: Scored, steps: int, **options: Any) -> Tensor:
        """The inner steps, then the outer loss with these `options`."""
        if self.bilevel is None:
            return self.whole_step(batch)
        # By its class, since a wrapper may pass on unknown attributes to the loss inside it.
        if hasattr(type(self.bilevel), "stepped_loss") and not options:
            both = self.bilevel.stepped_loss  # type: ignore[attr-defined]
            return both(batch.logits, batch.target, steps=steps, **self._weight(batch))
        self.inner_steps(batch, steps)
        return self.bilevel.outer_loss(batch.logits, batch.target, **self._weight(batch), **options)

    def whole_step(self, batch: Scored) -> Tensor:
        """The loss as a plain training loop calls it."""
        if self._is_baseline:
            return _cross_entropy(self.criterion, batch)
        return self.criterion(batch.logits, batch.target, **self._weight(batch))

    def _weight(self, batch: Scored) -> dict[str, Any]:
        if batch.weight is None:
            return {}
        if not self.takes_weight:
            name = type(self.criterion).__name__
            raise TypeError(f"The batch has weights, but {name} takes no argument `weight`.")
        return {"weight": batch.weight}


def _takes(function: Callable[..., Any], name: str) -> bool:
    return any(each.name == name for each in parameters_of(function))


def _cross_entropy(loss: Any, batch: Scored) -> Tensor:
    """`BCEWithLogitsLoss` on the batches that our losses take, so that one loop serves both.

    Those may have targets of any dtype, weights, and unknown labels.
    """
    logits, target, weight = batch
    if target.shape != logits.shape:
        target = shaped_like(logits, as_batch(logits, target).target, None)
    if not target.is_floating_point():
        target = target.float()
    if weight is None and surely_between(target, IGNORED):
        return loss(logits, target)
    counts = target.nan_to_num(IGNORED) != IGNORED
    if weight is None:
        weight = torch.ones_like(target)
    else:
        weight = as_batch(logits, target, weight).weight
        assert weight is not None
        weight = shaped_like(logits, weight, None)
    weight = weight.to(torch.promote_types(logits.dtype, torch.float32)).where(counts, 0)
    weight = weight.where(weight >= 0, torch.nan)  # so that the loss shows a negative one
    counts = weight != 0
    each = binary_cross_entropy_with_logits(
        logits.where(counts, 0),
        target.where(counts, 0),
        loss.weight,
        pos_weight=loss.pos_weight,
        reduction="none",
    )
    total = (each * weight).sum()
    return total if loss.reduction == "sum" else total / weight.sum().where(counts.any(), 1)
