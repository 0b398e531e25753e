"""All that the trainers ask of a loss."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class Bilevel(Protocol):
    """A loss with these two methods is trained by Algorithm 1. Any other is simply called.

    A loss of your own may leave out `steps`, and then SACCL repeats the call. It needs `weight`
    only if its batches have weights. If it also has `stepped_loss`, which does both from one
    reading of a batch, SACCL calls that. A Neumann series is passed to an `outer_loss` that has
    the argument `neumann`.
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


@runtime_checkable
class Rowwise(Labelled, Protocol):
    """A loss that takes `(logits, target, weight)`, and reads them as `common/batches.py` does.

    The trainers check the health of its batches. If it has `soft_targets` and that is true, a
    target is a share of a positive.
    """

    @property
    def ignore_index(self) -> int: ...

    @property
    def distributed(self) -> bool: ...


@runtime_checkable
class ForCosts(Protocol):
    """A loss that validation judges by its expected cost.

    If it also has `sampling_prior`, the trainers refuse batches whose positive rate is far from it.
    """

    @property
    def costs(self) -> Any: ...

    @property
    def prior(self) -> Any: ...


@runtime_checkable
class ForRange(Protocol):
    """A loss that validation judges by its partial AUC.

    If it is `Rowwise` too, a checkpoint records its range and its `surrogate`.
    """

    @property
    def fpr_range(self) -> tuple[float, float]: ...
