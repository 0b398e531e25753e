"""The smooth steps and bumps that the problems are made of."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def softplus(x: Tensor, sharpness: float) -> Tensor:
    """The paper's psi."""
    return (sharpness * x).logaddexp(x.new_zeros(())) / sharpness


def sigmoid_(x: Tensor) -> Tensor:
    """In place. In float32 it stops short of subnormal numbers, which are slow."""
    return (x if x.itemsize == 8 else x.clamp(min=-40)).sigmoid_()


def bell(x: Tensor) -> Tensor:
    """The sigmoid's derivative s (1 - s), from the smaller of the two: accurate in both tails."""
    tail = sigmoid_(x.abs().neg_())
    return tail.addcmul(tail, tail, value=-1)
