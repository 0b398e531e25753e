"""Several processes that train as one."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def world_size(wanted: bool) -> int:
    """How many processes share the batch."""
    return dist.get_world_size() if wanted and dist.is_available() and dist.is_initialized() else 1


def own_rank(world: int) -> int:
    return dist.get_rank() if world > 1 else 0


def summed(world: int, *parts: Any) -> tuple[Any, ...]:
    """Each part summed over the ranks, in one all-reduce. Their first axis is the labels'.

    After the first, a part may be a number, which stands for a (labels, 1, 1) tensor.
    """
    if world == 1:
        return parts
    first = parts[0]
    labels = len(parts[0])
    tensors = [p if isinstance(p, Tensor) else first.new_full((labels, 1, 1), p) for p in parts]
    flat = [each.reshape(labels, -1) for each in tensors]
    joined = torch.cat(flat, 1)
    dist.all_reduce(joined)
    pieces = joined.split([each.shape[1] for each in flat], 1)
    return tuple(piece.reshape(each.shape) for piece, each in zip(pieces, tensors, strict=True))


def from_every_rank(value: T, world: int) -> list[T]:
    gathered = [value] * world
    if world > 1:
        dist.all_gather_object(gathered, value)
    return gathered


def from_first_rank(value: T, world: int) -> T:
    """Unlike a gather, it puts only one copy on each rank's device."""
    sent = [value]
    if world > 1:
        dist.broadcast_object_list(sent, src=0)
    return sent[0]
