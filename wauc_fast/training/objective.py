"""A loss as the trainers see it, whether it is ours or the user's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from wauc_fast.common.outputs import parameters_of
from wauc_fast.common.torch_internals import compiled_original
from wauc_fast.losses.bilevel import BilevelLoss, overrides_steps
from wauc_fast.losses.protocol import Bilevel


class Scored(NamedTuple):
    logits: Any
    target: Any
    weight: Tensor | None


def _takes(function: Callable[..., Any], name: str) -> bool:
    return any(each.name == name for each in parameters_of(function))


class Objective:
    """It passes a loss only the arguments that the loss has."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        Objective.__init__(self, state["criterion"])  # all else follows from it

    def __init__(self, criterion: nn.Module) -> None:
        self.criterion, original = criterion, compiled_original(criterion) or criterion
        self.bilevel: Bilevel | None = original if isinstance(original, Bilevel) else None
        self._takes_steps = self.bilevel is not None and _takes(self.bilevel.inner_step, "steps")
        called = original.forward if isinstance(original, nn.Module) else original
        self.takes_weight = _takes(self.bilevel.outer_loss if self.bilevel else called, "weight")
        #: A loss of the user's own may want the model's whole output, and a tuple as its target.
        self.wants_tensors = self.takes_weight or isinstance(original, nn.BCEWithLogitsLoss)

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
        # By its class, since a wrapper may pass on unknown attributes to the loss inside it.
        reads_once = hasattr(type(self.bilevel), "stepped_loss") and not options
        if reads_once and not (
            isinstance(self.bilevel, BilevelLoss) and overrides_steps(self.bilevel)
        ):
            both = self.bilevel.stepped_loss  # type: ignore[union-attr]
            return both(batch.logits, batch.target, steps=steps, **self._weight(batch))
        self.inner_steps(batch, steps)
        loss = self.criterion if self.bilevel is None else self.bilevel.outer_loss
        return loss(batch.logits, self._target(batch), **self._weight(batch), **options)

    def whole_step(self, batch: Scored) -> Tensor:
        """The loss as a plain training loop calls it."""
        return self.criterion(batch.logits, self._target(batch), **self._weight(batch))

    def _target(self, batch: Scored) -> Any:
        """Cross-entropy gets the batches that our losses take, so that one loop serves both."""
        if type(self.criterion) is not nn.BCEWithLogitsLoss:
            return batch.target
        target = batch.target if batch.target.is_floating_point() else batch.target.float()
        column = batch.logits.shape in ((len(target),), (len(target), 1))
        return target.reshape(batch.logits.shape) if column and target.ndim <= 2 else target

    def _weight(self, batch: Scored) -> dict[str, Any]:
        if batch.weight is None:
            return {}
        if not self.takes_weight:
            name = type(self.criterion).__name__
            raise TypeError(f"The batch has weights, but {name} takes no argument `weight`.")
        return {"weight": batch.weight}
