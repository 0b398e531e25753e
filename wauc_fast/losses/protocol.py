"""All that the trainers ask of a loss."""

from typing import Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class Bilevel(Protocol):
    """A loss with these two methods is trained by Algorithm 1. Any other is simply called.

    A loss of your own may leave out `steps`, and then SACCL repeats the call. It needs `weight`
    only if its batches have weights. If it also has `stepped_loss`, which does both from one
    reading of a batch, SACCL calls that.
    """

    def inner_step(
        self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None, steps: int = 1
    ) -> None:
        """Move the inner state `steps` times, on this batch."""

    def outer_loss(self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None) -> Tensor:
        """The loss at the present state, which it leaves as it is."""


@runtime_checkable
class Labelled(Protocol):
    """A loss that says which axis of its logits holds the labels: None if all are one label's."""

    @property
    def label_axis(self) -> int | None: ...
