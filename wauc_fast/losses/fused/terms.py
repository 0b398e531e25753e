"""An inner problem's formulas and Eq. (9)'s, for one row and one cost inside a kernel."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from wauc_fast.losses.fused.rows import Value


@cache
def compiled(formula: Callable[..., Any]) -> Any:
    """A problem's file does not import Triton, so its formulas get `tl` and `bell` from here."""
    with_triton = FunctionType(formula.__code__, globals())
    with_triton.__module__ = formula.__module__  # Triton tells functions apart by their full names
    return triton.jit(with_triton)


@triton.jit
def bell(x: Value) -> Value:
    """The sigmoid's derivative."""
    tail = tl.exp(-tl.abs(x))
    return tail / ((1 + tail) * (1 + tail))


@triton.jit
def factors(
    margin: Value, positive: Value, bandwidth: Value, sigmoid_slope: Value, GAUSSIAN: tl.constexpr
) -> Value:
    """A row's factor in Eq. (9), and its derivative by the score."""
    x = margin / bandwidth
    if GAUSSIAN:
        density = tl.exp(-0.5 * x * x) * 0.3989422804014327 / bandwidth
        log_slope = -x
    else:
        density = bell(x) / bandwidth
        log_slope = 1 - 2 * tl.sigmoid(x)
    value = tl.where(positive, tl.sigmoid(sigmoid_slope * margin), density)
    return value, tl.where(
        positive, sigmoid_slope * bell(sigmoid_slope * margin), density * log_slope / bandwidth
    )
