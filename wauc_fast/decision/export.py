"""A model and its decision rule as one torch module, for serving."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.outputs import logits_of, parameters_of
from wauc_fast.decision.rule import DecisionRule
from wauc_fast.decision.shapes import require_fitting_shape


class DecisionModule(nn.Module):
    """`(x, cost) -> flag`, equal to `rule.predict(model(x), cost, prior=prior)`.

    `cost` is a tensor with one c, or one that broadcasts against the logits. A mapping `x` goes to
    the model by keyword, less "labels" and "weight". An output's `.logits` are used. As in a loss,
    shapes are checked and values are not.

    `prior` is the positive rate in deployment, if it is not the rule's own.

    >>> rule = DecisionRule().fit([0, 0, 1, 1], [-2.0, -1.0, 1.0, 2.0])
    >>> decide = DecisionModule(torch.nn.Identity(), rule)
    >>> decide(torch.tensor([-3.0, 3.0]), torch.tensor(0.5)).tolist()
    [False, True]
    """

    #: The knots of the rule: (knots,), or (labels, knots).
    logits: Tensor
    log_odds: Tensor
    # These defaults serve a module that the first release pickled.
    label_dim: int | None = None
    _elementwise = _any_keyword = False
    _keywords: Sequence[str] = ()

    def __init__(
        self, model: nn.Module, rule: DecisionRule, *, prior: ArrayLike | None = None
    ) -> None:
        super().__init__()
        self.model, curves = model, rule.curves(prior=prior)
        self.label_dim, self._elementwise = rule.label_dim_, rule.elementwise_
        parameters = parameters_of(model.forward)
        self._keywords = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        self._any_keyword = any(each.kind == each.VAR_KEYWORD for each in parameters)
        device = next((weights.device for weights in model.parameters()), None)
        knots = max(len(curve.logits) for curve in curves)
        for name, by_label in zip(("logits", "log_odds"), zip(*curves, strict=True), strict=True):
            table = np.stack([np.pad(each, (0, knots - len(each)), "edge") for each in by_label])
            values = torch.tensor(table[0] if self.label_dim is None else table, device=device)
            # As bit patterns, so that casting the model to half precision cannot round the rule.
            self.register_buffer(name, values.view(torch.int64))

    def forward(self, x: Any, cost: Tensor) -> Tensor:
        """Booleans: which elements of the model's output on `x` to flag at `cost`."""
        z, axis = logits_of(self._called(x)).double(), self.label_dim
        labels = None if axis is None else self.logits.shape[0]
        require_fitting_shape(z.shape, axis, labels, self._elementwise)
        if axis is None and z.shape[1:] in ((), (1,)):
            z, cost = z.reshape(-1), cost.reshape(-1)
        needed = -cost.double().logit()
        if axis is None:
            return z > self._thresholds(needed.reshape(1, -1)).view(needed.shape)
        needed = needed[(None,) * (z.ndim - needed.ndim)].movedim(axis, 0)
        needed = needed.expand(self.logits.shape[0], *needed.shape[1:])
        return z > self._thresholds(needed.flatten(1)).view(needed.shape).movedim(0, axis)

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

    def _thresholds(self, needed: Tensor) -> Tensor:
        """Where each label's curve reaches the `needed` log-odds. Both are (labels, costs)."""
        logits, log_odds = (
            each.view(torch.float64).view(-1, each.shape[-1])
            for each in (self.logits, self.log_odds)
        )
        after = torch.searchsorted(log_odds, needed.contiguous(), right=True)
        right = after.clamp(1, logits.shape[1] - 1)
        (z0, z1), (odds0, odds1) = (
            (each.gather(1, right - 1), each.gather(1, right)) for each in (logits, log_odds)
        )
        threshold = z0 + (needed - odds0) / (odds1 - odds0) * (z1 - z0)
        threshold = threshold.masked_fill(after == 0, -math.inf)
        return threshold.masked_fill(after == logits.shape[1], math.inf)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Another rule has another number of knots."""
        for name in "logits", "log_odds":
            own, saved = getattr(self, name), state_dict.get(prefix + name)
            if saved is not None and saved.shape[:-1] != own.shape[:-1]:
                theirs, ours = (math.prod(each.shape[:-1]) for each in (saved, own))
                raise ValueError(f"The saved rule has {theirs} labels, but this module has {ours}.")
            if saved is not None:
                setattr(self, name, own.new_empty(saved.shape))
        super()._load_from_state_dict(state_dict, prefix, *args)
