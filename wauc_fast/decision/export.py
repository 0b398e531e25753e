"""A model and its decision rule as one torch module, for serving."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from wauc_fast.common import legacy
from wauc_fast.common.arrays import ArrayLike, on_host
from wauc_fast.common.classes import refuse_unsorted_index
from wauc_fast.common.devices import with_float64
from wauc_fast.common.outputs import in_eval_mode, log_odds_of, logits_of, parameters_of
from wauc_fast.costs.finite import refuse_bare_one
from wauc_fast.costs.matrices import only_matrix
from wauc_fast.decision import served
from wauc_fast.decision.multiclass import MulticlassRule, scaling_of
from wauc_fast.decision.rule import DecisionRule
from wauc_fast.decision.shapes import require_fitting_shape

KNOTS = "logits", "log_odds"
NO_PRIOR = (
    "This module was saved before it could take a prior. Build it again from its rule: "
    "DecisionModule(model, rule)."
)


class DecisionModule(nn.Module):
    """`(x, cost, prior=None) -> decisions`, equal to `rule.predict(model(x), cost, prior=prior)`.

    The model runs in eval mode, and an output's `.logits` are used. A NaN logit, or a cost or a
    prior that makes no sense, raises an error, also once exported.

    Args:
        model: From `x` to logits. A mapping `x` goes to it by keyword, less "labels" and "weight".
        rule: A fitted `DecisionRule` or `MulticlassRule`. A `DecisionRule` takes a head with two
            logits too, if it was fitted on the second minus the first.
        prior: The one to use when a call gives none, if it is not the rule's own.
        probabilities: Whether to return `rule.probability` beside the decisions.

    >>> rule = DecisionRule().fit([0, 0, 1, 1], [-2.0, -1.0, 1.0, 2.0])
    >>> decide = DecisionModule(torch.nn.Identity(), rule)
    >>> decide(torch.tensor([-1.0, 3.0]), 0.5).tolist()
    [False, True]
    >>> decide(torch.tensor([-1.0, 3.0]), 0.5, prior=0.9).tolist()
    [True, True]
    """

    #: The format of the `state_dict`. The first lacks `prior`.
    _version = 2
    #: A `DecisionRule`'s knots: (knots,), or (labels, knots).
    logits: Tensor
    log_odds: Tensor
    #: A `MulticlassRule`'s numbers.
    temperature: Tensor
    biases: Tensor
    #: The classes' shares when a call gives none. Some may be 0, so `biases` cannot absorb them.
    default_prior: Tensor
    #: What those are for: one rate, or a share for each label or class. NaN if it is not known.
    prior: Tensor

    def __init__(
        self,
        model: nn.Module,
        rule: DecisionRule | MulticlassRule,
        *,
        prior: ArrayLike | None = None,
        probabilities: bool = False,
    ) -> None:
        super().__init__()
        self.model = model
        self.probabilities = probabilities
        parameters = parameters_of(model.forward)
        self._keywords = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        self._any_keyword = any(each.kind == each.VAR_KEYWORD for each in parameters)
        if isinstance(rule, MulticlassRule):
            numbers = _numbers_of_classes(rule, prior)
        elif isinstance(rule, DecisionRule):
            numbers = _numbers_of_labels(rule, prior, probabilities)
            self.label_dim = rule.label_dim_
            self._elementwise = rule.elementwise_
            self._logit_axes = rule.logit_axes_
        else:
            raise TypeError(
                f"rule must be a DecisionRule or a MulticlassRule, but is a {type(rule).__name__}."
            )
        device = next((with_float64(weights.device) for weights in model.parameters()), None)
        for name, values in numbers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64, device=device))

    def forward(self, x: Any, cost: Any, prior: Any = None) -> Any:
        """Which elements to flag, as booleans; or, for several classes, each row's action.

        Args:
            x: The model's input.
            cost: One c, or a tensor of them that broadcasts against the logits. For several
                classes, a (classes, actions) matrix, or (rows, classes, actions).
            prior: The positive rate now, or a share for each label or class. To export it as an
                input, give a tensor among the example's arguments.
        """
        with in_eval_mode(self.model):  # live dropout would decide at random
            logits = logits_of(self._called(x))
        device = with_float64(logits.device)
        if prior is not None:
            if "biases" in self._buffers and not isinstance(prior, Tensor):
                refuse_unsorted_index(prior)
            prior = served.as_float64(prior, "prior", device)
        if "biases" in self._buffers:
            matrix = served.as_float64(only_matrix(cost), "cost", device)
            z = logits.to(device).double()
            chances = served.class_probabilities(z, self.temperature, self._biases_at(prior))
            decisions = served.cheapest_actions(chances, matrix)
        else:
            refuse_bare_one(cost)
            curves = self._curves_at(prior)
            z = self._logits_for(curves, self._one_logit(logits).to(device).double())
            decisions = curves.flags(z, served.as_float64(cost, "cost", device))
            if self.probabilities:
                chances = curves.probabilities(z)
        decisions = decisions.to(logits.device)
        if not self.probabilities:
            return decisions
        return decisions, chances if device == logits.device else chances.float().to(logits.device)

    def _biases_at(self, prior: Tensor | None) -> Tensor:
        classes = self.prior.shape[0]
        shares = self.default_prior if prior is None else served.class_prior(prior, classes)
        return self.biases + (shares / self.prior).log()

    def _curves_at(self, prior: Tensor | None) -> served.Curves:
        curves = served.Curves(self.logits, self.log_odds, self.label_dim)
        if prior is None:
            return curves
        own = served.checked(self.prior, self.prior.isnan(), NO_PRIOR)
        shift = served.label_prior(prior, curves.labels()).logit() - own.logit()
        return served.Curves(self.logits, self.log_odds + shift[..., None], self.label_dim)

    def _logits_for(self, curves: served.Curves, z: Tensor) -> Tensor:
        require_fitting_shape(z.shape, self.label_dim, curves.labels(), self._elementwise)
        z = served.checked(z, z.isnan(), served.BAD_LOGIT)
        return z.reshape(-1) if self.label_dim is None and z.shape[1:] in ((), (1,)) else z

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
        named = [key in self._keywords for key in inputs]
        if all(named) or (self._any_keyword and (any(named) or len(self._keywords) == 1)):
            return self.model(**inputs)
        return self.model(x)  # its one argument is the mapping itself

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The rule follows the model's device if that has float64, and never takes its dtype."""
        own = {id(buffer) for buffer in self._buffers.values()}

        def sparing_the_rule(tensor: Tensor) -> Tensor:
            if id(tensor) not in own:
                return fn(tensor)
            device = with_float64(fn(tensor.float()).device)
            return torch.empty_like(tensor, device=device) if tensor.is_meta else tensor.to(device)

        return super()._apply(sparing_the_rule, recurse)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Another rule has another number of knots."""
        for name in KNOTS:
            own = self._buffers.get(name)
            saved = state_dict.get(prefix + name)
            if own is None or saved is None:
                continue
            if saved.shape[:-1] != own.shape[:-1]:
                theirs, ours = (math.prod(each.shape[:-1]) for each in (saved, own))
                raise ValueError(f"The saved rule has {theirs} labels, but this module has {ours}.")
            state_dict[prefix + name] = legacy.as_knots(saved)
            state_dict.setdefault(prefix + "prior", torch.full_like(self.prior, math.nan))
            setattr(self, name, own.new_empty(saved.shape))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.module_state(state))
        if "prior" not in self._buffers:
            self.register_buffer("prior", self.logits.new_full(self.logits.shape[:-1], math.nan))


def _numbers_of_classes(rule: MulticlassRule, prior: Any) -> dict[str, Any]:
    return scaling_of(rule)._asdict() | {"default_prior": scaling_of(rule, prior).prior}


def _numbers_of_labels(rule: DecisionRule, prior: Any, probabilities: bool) -> dict[str, Any]:
    if getattr(rule, "promised_", False):
        raise ValueError(
            "This rule belongs to a classifier that made a promise, which the rule alone would not "
            "keep. Decide with the classifier's predict."
        )
    if probabilities and rule.row_curve_ is not None:
        raise ValueError(
            "This rule decides by a curve that is weighted by the rows' prices, and is not their "
            "probability. Leave out probabilities=True, and call rule.probability."
        )
    curves = rule.curves(prior=prior)
    knots = max(len(curve.logits) for curve in curves)
    numbers = {}
    for name, by_label in zip(KNOTS, zip(*curves, strict=True), strict=True):
        table = np.stack([np.pad(each, (0, knots - len(each)), "edge") for each in by_label])
        numbers[name] = table[0] if rule.label_dim_ is None else table
    rates = rule.prior_ if prior is None else on_host(prior)
    return numbers | {"prior": np.full(numbers["logits"].shape[:-1], rates)}
