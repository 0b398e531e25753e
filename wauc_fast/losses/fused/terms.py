"""The formulas of `inner.py` and of Eq. (9), for one row and one cost inside a kernel.

`problem` is the six constants of a `WAUCPlan`, in its order. Each inner problem uses some.
"""

import triton
import triton.language as tl

from wauc_fast.losses import inner
from wauc_fast.losses.fused.rows import Value

PENALIZED, SOFTPLUS = tl.constexpr(inner.PENALIZED), tl.constexpr(inner.SOFTPLUS)


@triton.jit
def bell(x: Value) -> Value:
    """The sigmoid's derivative."""
    tail = tl.exp(-tl.abs(x))
    return tail / ((1 + tail) * (1 + tail))


@triton.jit
def row_derivatives(margin: Value, price: Value, problem: Value, INNER: tl.constexpr) -> Value:
    """A row's part of the inner problem's slope and curvature. `PENALIZED` is Eq. (12)."""
    kappa, gap, bound, rho, _, beta = problem
    if INNER == PENALIZED:
        share = (price + rho * margin) / bound
        lifted = share > 1 / (1 + tl.exp(kappa))
        share = tl.where(lifted, share, 0.5)
        minimiser = tl.where(lifted, 1 + tl.log(share / (1 - share)) / kappa, 0.0)
        response = tl.where(lifted, rho / (kappa * bound * share * (1 - share)), 0.0)
        slope = rho * minimiser - gap * tl.sigmoid(kappa * margin)
        curvature = gap * kappa * bell(kappa * margin) - rho * response
    elif INNER == SOFTPLUS:
        slope = price * tl.sigmoid(tl.where(price > 0, -kappa, kappa) * margin)
        curvature = tl.abs(price) * kappa * bell(kappa * margin)
    else:
        slope = price * beta * bell(beta * margin)
        curvature = slope * beta * (2 * tl.sigmoid(beta * margin) - 1)
    return slope, curvature


@triton.jit
def own_derivatives(threshold: Value, problem: Value, INNER: tl.constexpr) -> Value:
    """The same for the term in the threshold alone."""
    kappa, _, bound, _, ridge, _ = problem
    if INNER == PENALIZED:
        slope = bound / (1 + tl.exp(kappa * (1 - threshold)))
        curvature = bound * kappa * bell(kappa * (threshold - 1))
    elif INNER == SOFTPLUS:
        slope, curvature = ridge * (threshold - 0.5), ridge + 0 * threshold
    else:
        slope, curvature = 0 * threshold, 0 * threshold
    return slope, curvature


@triton.jit
def factors(margin: Value, positive: Value, m: Value, beta: Value, GAUSSIAN: tl.constexpr) -> Value:
    """A row's factor in Eq. (9), and its derivative by the score."""
    x = margin / m
    if GAUSSIAN:
        density, log_slope = tl.exp(-0.5 * x * x) * 0.3989422804014327 / m, -x
    else:
        density, log_slope = bell(x) / m, 1 - 2 * tl.sigmoid(x)
    value = tl.where(positive, tl.sigmoid(beta * margin), density)
    return value, tl.where(positive, beta * bell(beta * margin), density * log_slope / m)
