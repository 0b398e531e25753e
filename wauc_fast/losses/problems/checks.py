"""Naming what is wrong with a user's terms. Ours need no trial.

A step on a GPU could not say what is wrong without waiting for it. So most is tried once, on a CPU,
when the loss is built: at scores and thresholds in [0, 1], and at some of the loss's own prices.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arrays import Floats
from wauc_fast.common.batches import on_host_now
from wauc_fast.losses.problems.autograd import derivative
from wauc_fast.losses.problems.base import InnerProblem, OuterProblem, is_ours

Term = Callable[..., Tensor | float]
ORDERS = "value", "first derivative", "second derivative"
POINTS = 801


def some_prices(prices: Floats) -> Tensor:
    """(2, 5), from the least to the greatest of each class's (labels, 2, costs) prices."""
    return torch.from_numpy(np.quantile(prices, np.linspace(0, 1, 5), (0, 2), method="nearest").T)


def require_sound_terms(inner: InnerProblem, outer: OuterProblem, prices: Floats) -> None:
    alarm, miss = some_prices(prices).abs()
    low, high = np.clip([0, 1], *inner.domain)
    thresholds = torch.from_numpy(np.linspace(low, high, POINTS)).unsqueeze(1)
    margins = torch.from_numpy(np.linspace(-high, 1 - low, POINTS)).unsqueeze(1).expand(-1, 5)
    if not is_ours(inner):
        least = _least_curvature(inner.positive, margins, miss)
        least += _least_curvature(inner.negative, margins, alarm)
        least += _least_curvature(inner.own, thresholds)
        if least > inner.lipschitz * (1 + 1e-6):
            raise ValueError(
                f"{type(inner).__name__}.lipschitz is {inner.lipschitz:g}, but must bound the "
                f"curvature, which is at least {least:.3g}. The inner steps would overshoot."
            )
    if not is_ours(outer):
        of_positives = _tried(outer.positive, margins, miss, orders=2)[0]
        of_negatives = _tried(outer.negative, margins, alarm, orders=2)[0]
        means = (each.mean(0).expand(2, -1) for each in (of_positives, of_negatives))
        _tried(outer.value, *means, orders=2)


def _tried(term: Term, x: Tensor, *rest: Tensor, orders: int) -> list[Tensor]:
    """Its values and derivatives, once they are found finite and elementwise."""
    for dtype in torch.float32, torch.float64:
        arguments = [each.to(dtype) for each in (x, *rest)]
        found = [derivative(term, *arguments, order=order) for order in range(orders)]
        for name, values in zip(ORDERS, found, strict=False):
            if not values.isfinite().all():
                raise ValueError(
                    f"The {name} of {term.__qualname__} is not finite in {dtype}, where its first "
                    f"argument is {x[~values.isfinite()][0]:.3g}. Margins span [-1, 1]. Against "
                    "overflow, use torch's own softplus and sigmoid."
                )
    one_row = derivative(term, x[1:2], *(each.expand_as(x)[1:2] for each in rest), order=0)
    if not torch.allclose(one_row, found[0][1:2]):
        raise ValueError(
            f"{term.__qualname__} mixes its argument's elements. Work element by element: the loss "
            "takes the means."
        )
    return found


def _least_curvature(term: Term, x: Tensor, *rest: Tensor) -> float:
    """Of an inner term. Autograd misses the curvature at a corner, so a corner is refused."""
    _, slope, curvature = _tried(term, x, *rest, orders=3)
    allowed = 2 * x.diff(dim=0) * curvature.abs().max() + 1e-6 * slope.abs().max()
    corners = slope.diff(dim=0).abs() > allowed
    if corners.any():
        raise ValueError(
            f"The slope of {term.__qualname__} jumps near {x[1:][corners][0]:.2f}, as that of relu "
            "or abs does. Its curvature lies in that jump, where autograd cannot find it, so the "
            "hypergradient would be wrong. Round the corner, as softplus does."
        )
    return curvature.min().item()


def checked_thresholds(inner: InnerProblem, thresholds: Tensor, start: Tensor) -> Tensor:
    """After inner steps on a sound batch. For one that is not finite, a GPU keeps its `start`."""
    finite = thresholds.isfinite()
    if on_host_now(finite) and not finite.all():
        raise ValueError(
            f"A threshold of {type(inner).__name__} is not finite after an inner step from "
            f"{start[~finite][0]:.3g}. Either a term is not finite there, or lipschitz is too "
            "small, or the problem has no minimiser and needs a domain."
        )
    return thresholds.where(finite, start)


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
