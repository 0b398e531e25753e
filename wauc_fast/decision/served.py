"""The rules' decisions in torch operations that `torch.export` and ONNX can both express."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.classes import PRIOR_SLACK
from wauc_fast.common.torch_internals import assert_in_graph, is_traced, is_transformed
from wauc_fast.costs.matrices import TIE_TOLERANCE, require_matrix_for

BAD_LOGIT = "The model gave a NaN logit, which cannot be decided. Check its input for NaN."
BAD_LOGITS = "The model gave a NaN logit or an infinite one, which cannot be decided."
BAD_COST = "cost must lie in [0, 1]. For a ratio r = FN:FP, pass c = r / (1 + r)."
BAD_MATRIX = "The matrix must be finite. To rule an action out, give it a large finite cost."
BAD_RATE = "prior must lie strictly between 0 and 1."
BAD_SHARES = "prior must sum to 1, and no share may be negative."


def checked(values: Tensor, bad: Tensor, message: str) -> Tensor:
    """`values`, unless any of `bad` is true. The check survives every kind of export."""
    capturing = values.is_cuda and torch.cuda.is_current_stream_capturing()
    if not (is_traced() or values.is_meta or capturing):
        if bad.any():
            raise ValueError(message)
        return values
    if is_transformed():
        return values  # `vmap` can make no check
    assert_in_graph(~bad.any(), message)
    # ONNX and TorchScript drop assertions, but refuse an index that is out of range.
    return values + values.new_zeros(1).gather(0, bad.any().long().view(1))[0]


def as_float64(values: Any, name: str, device: torch.device) -> Tensor:
    if isinstance(values, Tensor):
        return values.to(device).double()
    if not isinstance(values, Real | list | tuple) and not hasattr(values, "__array__"):
        raise TypeError(
            f"{name} must be a tensor, an array or a number, but is a {type(values).__name__}. "
            "From prices, c = cost_fn / (cost_fn + cost_fp)."
        )
    # A copy, since torch takes no reversed array.
    numbers = np.array(values, np.float64) if hasattr(values, "__array__") else values
    return torch.tensor(numbers, dtype=torch.float64, device=device)


def label_prior(prior: Tensor, labels: int | None) -> Tensor:
    """One rate, or one for each label."""
    if prior.ndim > 1 or prior.numel() not in (1, labels):
        each = "" if labels is None else f", or one for each of {labels} labels"
        raise ValueError(f"prior must be one rate{each}, but has shape {tuple(prior.shape)}.")
    return checked(prior, ~((prior > 0) & (prior < 1)), BAD_RATE)


def class_prior(prior: Tensor, classes: int) -> Tensor:
    if prior.shape != (classes,):
        raise ValueError(f"prior has shape {tuple(prior.shape)}, but there are {classes} classes.")
    return checked(prior, ~((prior >= 0) & ((prior.sum() - 1).abs() <= PRIOR_SLACK)), BAD_SHARES)


def class_probabilities(z: Tensor, temperature: Tensor, biases: Tensor) -> Tensor:
    """`MulticlassRule.probability`."""
    if z.ndim != 2 or z.shape[1] != biases.shape[0]:
        raise ValueError(
            f"The rule is for logits of shape (rows, {biases.shape[0]}), but they have shape "
            f"{tuple(z.shape)}."
        )
    tempered = z / temperature + biases
    # Checked before the softmax, which in ONNX Runtime need not pass a NaN on.
    bad = tempered.isnan().any(1) | tempered.amax(1).isinf()
    return checked(tempered, bad, BAD_LOGITS).softmax(1)


def cheapest_actions(chances: Tensor, matrix: Tensor) -> Tensor:
    """`MulticlassRule.predict`."""
    require_matrix_for(tuple(matrix.shape), *chances.shape)
    matrix = checked(matrix, ~matrix.isfinite(), BAD_MATRIX)
    regrets = matrix - matrix.amin(-1, keepdim=True)
    expected = chances @ regrets if matrix.ndim == 2 else (chances[:, :, None] * regrets).sum(1)
    least = expected.amin(1, keepdim=True)
    # An exported constant may be float32, in which 1 + TIE_TOLERANCE would be 1.
    cheapest = expected - least <= least * TIE_TOLERANCE
    return cheapest.int().argmax(1)


class Curves(NamedTuple):
    """A `DecisionRule`'s curves. Their knots have shape (knots,) or (labels, knots)."""

    logits: Tensor
    log_odds: Tensor
    label_dim: int | None

    def labels(self) -> int | None:
        return None if self.label_dim is None else self.logits.shape[0]

    def flags(self, z: Tensor, cost: Tensor) -> Tensor:
        """`DecisionRule.predict`."""
        cost = checked(cost, ~((cost >= 0) & (cost <= 1)), BAD_COST)
        needed = -cost.logit()
        if self.label_dim is not None:
            needed = needed[(None,) * (z.ndim - needed.ndim)].movedim(self.label_dim, 0)
            needed = needed.expand(self.logits.shape[0], *needed.shape[1:])
            needed = needed.movedim(0, self.label_dim)
        elif z.ndim == 1:
            needed = needed.reshape(-1)
        return z > self._interpolated(needed, self.log_odds, self.logits, math.inf)

    def probabilities(self, z: Tensor) -> Tensor:
        """`DecisionRule.probability`."""
        return self._interpolated(z, self.logits, self.log_odds, None).sigmoid()

    def _interpolated(self, at: Tensor, xs: Tensor, ys: Tensor, beyond: float | None) -> Tensor:
        """Each label's curve through (xs, ys). Past its ends it is +-`beyond`, or else level."""
        by_label = at[None] if self.label_dim is None else at.movedim(self.label_dim, 0)
        knots = xs.shape[-1]
        xs = xs.view(-1, knots)
        ys = ys.view(-1, knots)
        x = by_label.reshape(xs.shape[0], -1)
        # A binary search for how many knots are at most x, since ONNX has no `searchsorted`.
        after = torch.zeros_like(x, dtype=torch.long)
        for bit in reversed(range(int(knots).bit_length())):
            tried = (after + 2**bit).clamp(max=knots)
            after = torch.where(xs.gather(1, tried - 1) <= x, tried, after)
        right = after.clamp(1, knots - 1)
        x0, x1 = xs.gather(1, right - 1), xs.gather(1, right)
        y0, y1 = ys.gather(1, right - 1), ys.gather(1, right)
        y = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
        y = torch.where(after == 0, ys[:, :1] if beyond is None else -beyond, y)
        y = torch.where(after == knots, ys[:, -1:] if beyond is None else beyond, y)
        y = y.view(by_label.shape)
        return y[0] if self.label_dim is None else y.movedim(0, self.label_dim)
