"""A model and its decision rule as one torch module, for serving."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from wauc_fast.common import legacy
from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.outputs import in_eval_mode, log_odds_of, logits_of, parameters_of
from wauc_fast.common.torch_internals import assert_in_graph, is_traced, is_transformed
from wauc_fast.decision.rule import DecisionRule
from wauc_fast.decision.shapes import require_fitting_shape

KNOTS = "logits", "log_odds"
BAD_LOGIT = "The model gave a NaN logit, which cannot be decided. Check its input for NaN."
BAD_COST = "cost must lie in [0, 1]. For a ratio r = FN:FP, pass c = r / (1 + r)."


class DecisionModule(nn.Module):
    """`(x, cost) -> flag`, equal to `rule.predict(model(x), cost, prior=prior)` in eval mode.

    `cost` is a tensor with one c, or one that broadcasts against the logits. A mapping `x` goes to
    the model by keyword, less "labels" and "weight". An output's `.logits` are used. For a head
    with two logits, fit the rule on the second minus the first. A NaN logit, or a cost outside
    [0, 1], raises an error, also once exported.

    `prior` is the positive rate in deployment, if it is not the rule's own. With `probabilities`
    it returns the flags and `rule.probability`.

    >>> rule = DecisionRule().fit([0, 0, 1, 1], [-2.0, -1.0, 1.0, 2.0])
    >>> decide = DecisionModule(torch.nn.Identity(), rule)
    >>> decide(torch.tensor([-3.0, 3.0]), torch.tensor(0.5)).tolist()
    [False, True]
    """

    #: The knots of the rule: (knots,), or (labels, knots).
    logits: Tensor
    log_odds: Tensor

    def __init__(
        self,
        model: nn.Module,
        rule: DecisionRule,
        *,
        prior: ArrayLike | None = None,
        probabilities: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.probabilities, curves = model, probabilities, rule.curves(prior=prior)
        self.label_dim, self._elementwise = rule.label_dim_, rule.elementwise_
        self._logit_axes = rule.logit_axes_
        parameters = parameters_of(model.forward)
        self._keywords = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        self._any_keyword = any(each.kind == each.VAR_KEYWORD for each in parameters)
        device = next((weights.device for weights in model.parameters()), None)
        knots = max(len(curve.logits) for curve in curves)
        for name, by_label in zip(KNOTS, zip(*curves, strict=True), strict=True):
            table = np.stack([np.pad(each, (0, knots - len(each)), "edge") for each in by_label])
            values = table[0] if self.label_dim is None else table
            self.register_buffer(name, torch.tensor(values, device=device))

    def forward(self, x: Any, cost: Tensor) -> Any:
        """Booleans: which elements of the model's output on `x` to flag at `cost`."""
        with in_eval_mode(self.model):  # live dropout would decide at random
            z, axis = self._one_logit(logits_of(self._called(x))).double(), self.label_dim
        labels = None if axis is None else self.logits.shape[0]
        require_fitting_shape(z.shape, axis, labels, self._elementwise)
        z = _checked(z, z.isnan(), BAD_LOGIT)
        cost = _checked(cost.double(), ~((cost >= 0) & (cost <= 1)), BAD_COST)
        if axis is None and z.shape[1:] in ((), (1,)):
            z, cost = z.reshape(-1), cost.reshape(-1)
        needed = -cost.logit()
        if axis is not None:
            needed = needed[(None,) * (z.ndim - needed.ndim)].movedim(axis, 0)
            needed = needed.expand(self.logits.shape[0], *needed.shape[1:]).movedim(0, axis)
        flags = z > self._interpolated(needed, self.log_odds, self.logits, math.inf)
        if not self.probabilities:
            return flags
        return flags, self._interpolated(z, self.logits, self.log_odds, None).sigmoid()

    def _one_logit(self, z: Tensor) -> Tensor:
        """An axis of two is a head's if the rule was fitted without it."""
        fitted_axes = self._logit_axes if self._elementwise else 1
        if self.label_dim is None and z.ndim > (fitted_axes or z.ndim):
            for axis in -1, 1:
                if z.shape[axis] == 2:
                    return log_odds_of(z, axis)
        return z

    def _called(self, x: Any) -> Any:
        if not isinstance(x, Mapping):
            return self.model(x)
        inputs = {key: value for key, value in x.items() if key not in ("labels", "weight")}
        named, only_one = [key in self._keywords for key in inputs], len(self._keywords) == 1
        if not (all(named) or (self._any_keyword and (any(named) or only_one))):
            return self.model(x)  # its one argument is the mapping itself
        if only_one and not self._any_keyword:
            # `forward(self, x)` may want the mapping {"x": ...}, or the tensor in it.
            with suppress(TypeError, IndexError, KeyError, AttributeError):
                return self.model(x)
        return self.model(**inputs)

    def _interpolated(self, at: Tensor, xs: Tensor, ys: Tensor, beyond: float | None) -> Tensor:
        """Each label's curve through (xs, ys). Past its ends it is +-`beyond`, or else level."""
        by_label = at[None] if self.label_dim is None else at.movedim(self.label_dim, 0)
        xs, ys = xs.view(-1, xs.shape[-1]), ys.view(-1, ys.shape[-1])
        x, knots = by_label.reshape(xs.shape[0], -1), xs.shape[1]
        # A binary search for how many knots are at most x, since ONNX has no `searchsorted`.
        after = torch.zeros_like(x, dtype=torch.long)
        for bit in reversed(range(int(knots).bit_length())):
            tried = (after + 2**bit).clamp(max=knots)
            after = torch.where(xs.gather(1, tried - 1) <= x, tried, after)
        right = after.clamp(1, knots - 1)
        (x0, x1), (y0, y1) = ((e.gather(1, right - 1), e.gather(1, right)) for e in (xs, ys))
        y = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
        y = torch.where(after == 0, ys[:, :1] if beyond is None else -beyond, y)
        y = torch.where(after == knots, ys[:, -1:] if beyond is None else beyond, y)
        y = y.view(by_label.shape)
        return y[0] if self.label_dim is None else y.movedim(0, self.label_dim)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Casting the model to half precision must not round the rule."""
        exact = {name: getattr(self, name) for name in KNOTS}
        super()._apply(fn, recurse)
        for name, knots in exact.items():
            if (applied := getattr(self, name)).dtype != knots.dtype:
                setattr(self, name, knots.to(applied.device))
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Another rule has another number of knots."""
        for name in KNOTS:
            own, saved = getattr(self, name), state_dict.get(prefix + name)
            if saved is not None and saved.shape[:-1] != own.shape[:-1]:
                theirs, ours = (math.prod(each.shape[:-1]) for each in (saved, own))
                raise ValueError(f"The saved rule has {theirs} labels, but this module has {ours}.")
            if saved is not None:
                state_dict[prefix + name] = legacy.as_knots(saved)
                setattr(self, name, own.new_empty(saved.shape))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.module_state(state))


def _checked(values: Tensor, bad: Tensor, message: str) -> Tensor:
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
