"""Derivatives of a user's elementwise terms, within a step that has turned autograd off."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

Term = Callable[..., Any]


def evaluated(term: Term, x: Tensor, *rest: Tensor) -> Tensor:
    """A tensor of the shape of `x`, even from a term that returns a number."""
    import torch

    found = term(x, *rest)
    if not isinstance(found, torch.Tensor):
        return torch.full_like(x, found)
    if found.shape != x.shape:
        raise ValueError(
            f"{term.__qualname__} returned shape {tuple(found.shape)}, but must return its "
            f"argument's, {tuple(x.shape)}. Work element by element: the loss takes the means."
        )
    return found.to(dtype=x.dtype)


def gradient_of_sum(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """It may be nested. Where `function` does not depend on `x`, it is zero."""
    import torch

    from wauc_fast.common.torch_internals import is_traced

    if is_traced():
        return torch.func.grad(lambda at: function(at).sum())(x)
    nested = torch.is_grad_enabled() and x.requires_grad
    # Activation checkpointing must not take this graph's tensors for the model's.
    own_tensors = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)
    with torch.inference_mode(False), torch.enable_grad(), own_tensors:
        leaf = x if nested else x.detach().clone().requires_grad_()
        total = function(leaf).sum()
        if not total.requires_grad:
            return torch.zeros_like(x)
        return torch.autograd.grad(total, leaf, create_graph=nested, materialize_grads=True)[0]


def derivative(term: Term, x: Tensor, *rest: Tensor, order: int) -> Tensor:
    """By the term's first argument."""

    def function(at: Tensor) -> Tensor:
        # Autograd refuses to keep what inference mode made, but takes a copy.
        return evaluated(term, at, *(each.clone().expand_as(at) for each in rest))

    differentiated: Callable[[Tensor], Tensor] = function
    for _ in range(order):
        differentiated = partial(gradient_of_sum, differentiated)
    return differentiated(x)


def by_class(problem: Any, margin: Tensor, price: Tensor, positive: Tensor, order: int) -> Tensor:
    """Of each row's own term, by its margin."""
    of_positives = derivative(problem.positive, margin, price.abs(), order=order)
    of_negatives = derivative(problem.negative, margin, price.abs(), order=order)
    return of_positives.where(positive > 0, of_negatives)


def on_arrays(term: Term, *arrays: Any) -> Any:
    import torch

    tensors = (torch.tensor(each, dtype=torch.float64, device="cpu") for each in arrays)
    return evaluated(term, *torch.broadcast_tensors(*tensors)).detach().numpy()
