"""A loss works out its own gradient by the logits, and hands it to autograd here."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

import torch
from torch import Tensor

from wauc_fast.common.torch_internals import is_traced, is_transformed

#: A step's value and its gradient by the logits; or None, if it took only inner steps.
Outcome = tuple[Tensor, Tensor] | None


def untracked(logits: Tensor) -> AbstractContextManager[Any]:
    """For a step's own arithmetic, which needs neither autograd nor autocast.

    Autograd's book-keeping is much of what a small operation costs. Autocast's matrix products are
    too coarse for sums over a batch.
    """
    plain = torch.no_grad() if is_traced() else torch.inference_mode()
    kind = "cpu" if logits.is_cpu else logits.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        return _without_autocast(kind, plain)
    return plain


@contextmanager
def _without_autocast(kind: str, other: AbstractContextManager[Any]) -> Iterator[None]:
    with other, torch.autocast(kind, enabled=False):
        yield


def with_gradient(value: Tensor, logits: Tensor, gradient: Tensor) -> Tensor:
    """A scalar equal to `value`, whose derivative by the logits is `gradient`.

    One plain backward pass then serves any model.
    """
    if torch.compiler.is_compiling():
        return _KnownGradient.apply(logits, value, gradient)
    if torch.jit.is_tracing():  # which cannot save a function written in Python
        return ((logits - logits.detach()).nan_to_num() * gradient).sum() + value.to(gradient.dtype)
    if is_transformed():
        return _TransformedGradient.apply(logits, value, gradient)
    # Autograd refuses to keep what `untracked` made.
    return _KnownGradient.apply(
        logits, value, gradient.clone() if gradient.is_inference() else gradient
    )


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        # Only the logits' place in the graph is needed, so the caller may change their values.
        ctx.logits = logits
        ctx.save_for_backward(gradient)
        return value.to(dtype=gradient.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (gradient,) = ctx.saved_tensors
        if torch.is_grad_enabled():  # only under `create_graph=True`
            gradient = _NoSecondDerivative.apply(gradient, ctx.logits)
        return upstream * gradient, None, None


class _TransformedGradient(_KnownGradient):
    """The same in the form that `torch.func` needs, whose every call costs more."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, value: Tensor, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return value.to(dtype=gradient.dtype, copy=True)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.logits = inputs[0]
        ctx.save_for_backward(inputs[2])
        ctx.save_for_forward(inputs[2])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return (tangents[0] * ctx.saved_tensors[0]).sum()


class _NoSecondDerivative(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, logits: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> NoReturn:
        raise RuntimeError(
            "The losses of wauc_fast have no second derivative. For a Hessian, or a penalty on "
            "the loss's gradient, use BCEWithLogitsLoss for that term."
        )
