"""The one reader of a torch batch: any shape, weights and unknown labels become (rows, labels).

Only shapes are checked, since looking at a value would make the host wait for the device.
"""

import math
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.torch_internals import is_traced

SEVERAL_CLASSES = (
    "More than two exclusive classes are not supported by these losses. Train with cross-entropy, "
    "and decide with MulticlassRule and CostMatrices."
)


class Batch(NamedTuple):
    """The caller's tensors as (rows, labels), in their own dtypes. The kernels read these."""

    logits: Tensor
    target: Tensor
    weight: Tensor | None


class Rows(NamedTuple):
    """Three (rows, labels) tensors of one dtype, float32 or wider.

    `positive` is 1 or 0, or a share for soft targets. A row that does not count has weight 0 and
    logit 0. A negative weight has become NaN, so that it spoils the result where it is seen.
    """

    logits: Tensor
    positive: Tensor
    #: None if every row is known to count once.
    weight: Tensor | None

    def weighted(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight

    def class_weights(self) -> tuple[Tensor, Tensor]:
        """Each row's weight as a negative, and as a positive."""
        return self.weighted(1 - self.positive), self.weighted(self.positive)


def as_integer(value: int, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but is {value!r}.")
    return int(value)


def as_batch(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    label_dim: int | None = None,
    labels: int | None = None,
) -> Batch:
    """Without `label_dim` every element is a row. With it, that axis holds the `labels`.

    The result is detached from autograd.
    """
    if not (isinstance(logits, Tensor) and isinstance(target, Tensor)):
        found = f"{type(logits).__name__} and {type(target).__name__}"
        raise TypeError(f"logits and target must be tensors, but are {found}.")
    if logits.shape != target.shape:
        if not (_is_column(logits) and _is_column(target) and len(logits) == len(target)):
            raise ValueError(_mismatch(logits, target))
        target = target.reshape(logits.shape)
    if weight is not None:
        weight = by_label(_broadcast(weight, logits), label_dim, labels)
    rows = by_label(logits.detach(), label_dim, labels)
    target = target.detach() if target.requires_grad else target
    return Batch(rows, by_label(target, label_dim, labels), weight)


def by_label(values: Tensor, label_dim: int | None, labels: int | None) -> Tensor:
    """Logits, or a tensor of their shape, as (rows, labels). `labels=None` takes any number."""
    if label_dim is None or (labels == 1 and values.ndim == 1):
        return values.reshape(-1, 1)
    if not -values.ndim <= label_dim < values.ndim:
        wanted = "the labels" if labels is None else f"{labels} labels"
        raise ValueError(
            f"label_dim={label_dim} should hold {wanted}, but logits has shape "
            f"{tuple(values.shape)}, with no such axis."
        )
    if labels is not None and values.shape[label_dim] != labels:
        raise ValueError(
            f"This is set up for {labels} labels, but logits of shape {tuple(values.shape)} has "
            f"{values.shape[label_dim]} on axis label_dim={label_dim}."
        )
    if values.ndim == 2 and label_dim in (1, -1):
        return values
    return values.movedim(label_dim, -1).reshape(-1, values.shape[label_dim])


def shaped_like(logits: Tensor, values: Tensor, label_dim: int | None) -> Tensor:
    """The way back from `by_label`."""
    if label_dim is None or logits.ndim == 1:
        return values.reshape_as(logits)
    return values.reshape_as(logits.movedim(label_dim, -1)).movedim(-1, label_dim)


def read_rows(batch: Batch, ignore_index: int, *, soft: bool = False) -> Rows:
    """A target above 0.5 is positive, unless `soft`. NaN and `ignore_index` are unknown."""
    logits = batch.logits
    if logits.dtype not in (torch.float32, torch.float64):
        logits = logits.float()
    # Masks are floats throughout: on a CPU, arithmetic is several times faster than `where`.
    target = batch.target.to(dtype=logits.dtype, copy=True)
    if batch.weight is None and surely_between(target, ignore_index):
        return Rows(logits, target if soft else target.gt_(0.5), None)
    weight = target.nan_to_num(ignore_index).ne_(ignore_index)
    if batch.weight is not None:
        given = only_where(weight, batch.weight.to(dtype=logits.dtype))
        weight = torch.threshold(given, -torch.finfo(given.dtype).tiny, math.nan)
    positive = only_where(weight, target) if soft else target.gt_(0.5)
    return Rows(only_where(weight, logits), positive, weight)


def on_host_now(values: Tensor) -> bool:
    """Whether looking at the values is free: there is no device to wait for, and nothing traces."""
    return values.is_cpu and not is_traced()


def surely_between(values: Tensor, low: float, high: float | None = None) -> bool:
    """Lets a CPU skip the care that odd values need. Where looking is not free, it is False."""
    if not (on_host_now(values) and values.numel()):
        return False
    if high is None:
        return low < values.min().item()
    least, most = values.aminmax()
    return low < least.item() and most.item() < high


def only_where(mask: Tensor, values: Tensor) -> Tensor:
    """`torch.where(mask > 0, values, 0)`. This is ReLU's derivative, which a CPU vectorises."""
    return torch.ops.aten.threshold_backward.default(values, mask, 0)


def inverse_or_zero(values: Tensor) -> Tensor:
    return torch.where(values == 0, 0, values.reciprocal())


def _is_column(values: Tensor) -> bool:
    return values.ndim > 0 and values.shape[1:] in ((), (1,))


def _mismatch(logits: Tensor, target: Tensor) -> str:
    if _is_column(logits) and _is_column(target):
        return f"There are {len(logits)} logits, but {len(target)} targets."
    ours = tuple(logits.shape)
    theirs = tuple(target.shape)
    message = f"logits has shape {ours}, but target has shape {theirs}. They must be the same."
    for axis, place in (1, ":"), (len(ours) - 1, "..."):
        before = ours[:axis]
        after = ours[axis + 1 :]
        if len(ours) > 1 and ours[axis] > 1 and theirs in (before + after, (*before, 1, *after)):
            if ours[axis] > 2:
                return f"{message} {SEVERAL_CLASSES}"
            difference = f"logits[{place}, 1] - logits[{place}, 0]"
            return f"{message} For a model with two outputs, pass {difference}."
    return message


def _broadcast(weight: Tensor, logits: Tensor) -> Tensor:
    if not isinstance(weight, Tensor):
        raise TypeError(f"weight must be a tensor, but is a {type(weight).__name__}.")
    weight = weight.detach()
    if weight.shape == logits.shape:
        return weight
    if _is_column(weight) and _is_column(logits) and len(weight) == len(logits):
        return weight.reshape(logits.shape)
    sizes = zip(weight.shape[::-1], logits.shape[::-1], strict=False)
    if weight.ndim <= logits.ndim and all(own in (1, wanted) for own, wanted in sizes):
        return weight.expand(logits.shape)
    hint = ""
    if weight.ndim == 1 and weight.shape == logits.shape[:1]:
        hint = f" For one weight a row, pass weight[:{', None' * (logits.ndim - 1)}]."
    raise ValueError(
        f"weight has shape {tuple(weight.shape)}, which does not broadcast against logits of "
        f"shape {tuple(logits.shape)}.{hint}"
    )
