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
    sharpness, gap_weight, bound_weight, coupling, _, inner_slope = problem
    if INNER == PENALIZED:
        share = (price + coupling * margin) / bound_weight
        lifted = share > 1 / (1 + tl.exp(sharpness))
        share = tl.where(lifted, share, 0.5)
        minimiser = tl.where(lifted, 1 + tl.log(share / (1 - share)) / sharpness, 0.0)
        response = tl.where(
            lifted, coupling / (sharpness * bound_weight * share * (1 - share)), 0.0
        )
        slope = coupling * minimiser - gap_weight * tl.sigmoid(sharpness * margin)
        curvature = gap_weight * sharpness * bell(sharpness * margin) - coupling * response
    elif INNER == SOFTPLUS:
        slope = price * tl.sigmoid(tl.where(price > 0, -sharpness, sharpness) * margin)
        curvature = tl.abs(price) * sharpness * bell(sharpness * margin)
    else:
        slope = price * inner_slope * bell(inner_slope * margin)
        curvature = slope * inner_slope * (2 * tl.sigmoid(inner_slope * margin) - 1)
    return slope, curvature


@triton.jit
def own_derivatives(threshold: Value, problem: Value, INNER: tl.constexpr) -> Value:
    """The same for the term in the threshold alone."""
    sharpness, _, bound_weight, _, ridge, _ = problem
    if INNER == PENALIZED:
        slope = bound_weight / (1 + tl.exp(sharpness * (1 - threshold)))
        curvature = bound_weight * sharpness * bell(sharpness * (threshold - 1))
    elif INNER == SOFTPLUS:
        slope, curvature = ridge * (threshold - 0.5), ridge + 0 * threshold
    else:
        slope, curvature = 0 * threshold, 0 * threshold
    return slope, curvature


@triton.jit
def factors(
    margin: Value, positive: Value, bandwidth: Value, sigmoid_slope: Value, GAUSSIAN: tl.constexpr
) -> Value:
    """A row's factor in Eq. (9), and its derivative by the score."""
    x = margin / bandwidth
    if GAUSSIAN:
        density, log_slope = tl.exp(-0.5 * x * x) * 0.3989422804014327 / bandwidth, -x
    else:
        density, log_slope = bell(x) / bandwidth, 1 - 2 * tl.sigmoid(x)
    value = tl.where(positive, tl.sigmoid(sigmoid_slope * margin), density)
    return value, tl.where(
        positive, sigmoid_slope * bell(sigmoid_slope * margin), density * log_slope / bandwidth
    )
