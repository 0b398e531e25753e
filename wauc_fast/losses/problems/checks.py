"""Naming what is wrong with a user's terms."""

from collections.abc import Callable

import torch
from torch import Tensor

from wauc_fast.common.arrays import Floats
from wauc_fast.common.batches import on_host_now
from wauc_fast.losses.problems.autograd import derivative
from wauc_fast.losses.problems.base import InnerProblem, OuterProblem

NAMES = "value", "first derivative", "second derivative"


def require_sound_terms(inner: InnerProblem, outer: OuterProblem, prices: Floats) -> None:
    """Tries each term once, on a CPU, at scores and thresholds in [0, 1]. Ours need no trial.

    A step on a GPU could not say what is wrong without waiting for it.
    """
    scores = torch.linspace(0, 1, 21, dtype=torch.float64, device="cpu").unsqueeze(1)
    thresholds = scores.clamp(*inner.domain)
    alarm, miss = torch.from_numpy(prices).transpose(0, 1).flatten(1).abs()
    margins = (scores - thresholds.T).reshape(-1, 1).expand(-1, len(miss))
    if not _is_ours(inner):
        _try(inner.positive, margins, miss, orders=3)
        _try(inner.negative, margins, alarm, orders=3)
        _try(inner.own, thresholds, orders=3)
    if not _is_ours(outer):
        of_positives = _try(outer.positive, margins, miss, orders=2)
        of_negatives = _try(outer.negative, margins, alarm, orders=2)
        means = (each.mean(0, keepdim=True).expand(2, -1) for each in (of_positives, of_negatives))
        _try(outer.value, *means, orders=2)


def _is_ours(problem: object) -> bool:
    return type(problem).__module__.startswith("wauc_fast.")


def _try(term: Callable[..., Tensor | float], x: Tensor, *rest: Tensor, orders: int) -> Tensor:
    """Its values, once they and their derivatives are found finite and elementwise."""
    found = [derivative(term, x, *rest, order=order) for order in range(orders)]
    for name, values in zip(NAMES, found, strict=False):
        if not values.isfinite().all():
            raise ValueError(
                f"The {name} of {term.__qualname__} is not finite where its first argument is "
                f"{x[~values.isfinite()][0]:.3g}. Scores lie in [0, 1], so margins span [-1, 1]."
            )
    one_row = derivative(term, x[1:2], *(each.expand_as(x)[1:2] for each in rest), order=0)
    if not torch.allclose(one_row, found[0][1:2]):
        raise ValueError(
            f"{term.__qualname__} mixes its argument's elements. Work element by element: the loss "
            "takes the means."
        )
    return found[0]


def checked_curvature(inner: InnerProblem, curvature: Tensor, free: Tensor) -> Tensor:
    """The undamped implicit term divides by it, where a threshold is `free` to move.

    If it is not positive there, a CPU raises, and a GPU's loss and gradient become NaN.
    """
    flat = free & (curvature <= 0)
    if on_host_now(flat) and flat.any():
        raise ValueError(
            f"The curvature of {type(inner).__name__} is {curvature[flat].min():.3g} on this "
            "batch, but the hypergradient divides by it, so it must be positive. Make the terms "
            "strictly convex, as a ridge in `own` does, or pass damping, such as lipschitz / 3."
        )
    return curvature.masked_fill(flat, torch.nan)
