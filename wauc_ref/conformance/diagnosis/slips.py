"""Bugs that no change of the arguments can imitate. Each is built from the oracle's own calls."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import wauc_ref as ref
from wauc_ref.costs import finite_costs
from wauc_ref.inner.penalized import PenalizedObjective
from wauc_ref.inputs import Floats, positive_rows, read_sample
from wauc_ref.kernels import logistic
from wauc_ref.metrics.rates import cost_of, curve_of
from wauc_ref.problems.results import Hypergradient

#: A name, and an implementation that offers only the operations which the bug touches.
Slips = Iterator[tuple[str, Any]]


def _choosing(choose: Callable[..., Any]) -> SimpleNamespace:
    """The metrics at the thresholds that `choose` gives, in place of `optimal_thresholds`."""

    def at_those(metric: Any, y: Any, s: Any, costs: Any, **given: Any) -> float:
        if "thresholds" not in given:
            own = {k: v for k, v in given.items() if k not in ("bandwidth", "kernel")}
            given["thresholds"] = choose(y, s, costs, **own)
        return metric(y, s, costs, **given)

    def h_measure(y: Any, s: Any, costs: Any, **given: Any) -> float:
        trivial = ref.expected_cost(y, 0 * s, costs, **given)
        return 1 - at_those(ref.expected_cost, y, s, costs, **given) / trivial

    metrics = {each.__name__: partial(at_those, each) for each in (ref.expected_cost, ref.wauc)}
    return SimpleNamespace(optimal_thresholds=choose, h_measure=h_measure, **metrics)


def _among(kept: slice, y: Any, s: Any, costs: Any, prior: Any = None, **given: Any) -> list[float]:
    sample = read_sample(y, s, **given)
    prices = finite_costs(costs)
    curve = curve_of(sample)
    pi = sample.prior(prior)
    rules = [curve.rule(k) for k in range(len(curve.thresholds))][kept][::-1]
    pairs = zip(prices.cost_fn, prices.cost_fp, strict=True)
    return [min(rules, key=partial(cost_of, cost_fn=a, cost_fp=b, prior=pi))[0] for a, b in pairs]


def _chosen_with(**changes: Any) -> SimpleNamespace:
    return _choosing(lambda *sample, **given: ref.optimal_thresholds(*sample, **given | changes))


def _one_trivial_rule(y: Any, s: Any, costs: Any, **given: Any) -> float:
    best, *ends = (
        ref.expected_cost(y, s, costs, thresholds=t, **given) for t in (None, np.inf, -np.inf)
    )
    return 1 - best / min(ends)


def _mcclish(chance: Callable[..., float], y: Any, s: Any, span: Any, **given: Any) -> float:
    if given.get("scale") != "mcclish":
        return ref.partial_auc(y, s, span, **given)
    area = ref.partial_auc(y, s, span, **dict[str, Any](given, scale="raw"))
    return (1 + (area - chance(*span)) / (span[1] - span[0] - chance(*span))) / 2


def _plain_normaliser(y: Any, s: Any, weight: Any, normalize: bool = True, **given: Any) -> float:
    negative = ~positive_rows(y, given.get("pos_label")) & (given.get("sample_weight", 1) > 0)
    mass = weight(s[negative]).mean() if normalize else 1
    return ref.weighted_auc(y, s, weight, normalize=False, **given) / mass


def _wauc_clipped(y: Any, s: Any, costs: Any, **given: Any) -> float:
    clipped = _choosing(lambda *sample, **own: ref.optimal_thresholds(*sample, **own).clip(0, 1))
    given |= {"thresholds": np.clip(given["thresholds"], 0, 1)} if "thresholds" in given else {}
    return clipped.wauc(y, s, costs, **given)


def _of_metrics() -> Slips:
    yield 'the rule "flag everybody" is missing', _choosing(partial(_among, slice(-1)))
    yield 'the rule "flag nobody" is missing', _choosing(partial(_among, slice(1, None)))
    bayes = _choosing(lambda y, s, costs, **_: 1 - finite_costs(costs).values)
    yield "the threshold is 1 - c, not the sample's best", bayes
    yield "thresholds are chosen without the prior", _chosen_with(prior=None)
    yield "thresholds are chosen without sample_weight", _chosen_with(sample_weight=None)
    yield "one trivial rule serves every cost", SimpleNamespace(h_measure=_one_trivial_rule)
    short = SimpleNamespace(partial_auc=partial(_mcclish, lambda low, high: (high - low) ** 2 / 2))
    yield "McClish's chance area is (hi - lo)^2 / 2", short
    yield "the normaliser ignores sample_weight", SimpleNamespace(weighted_auc=_plain_normaliser)
    yield "the TPR is taken at the clipped threshold", SimpleNamespace(wauc=_wauc_clipped)


def _inner(
    change: Callable[[Any], dict[str, Any]], *, series: bool | None = None
) -> SimpleNamespace:
    """`change` gives what to replace in an objective: always, or with or without a `series`."""

    class Slipped(ref.WAUCProblem):
        active = True

        def objectives(self, *batch: Any, **options: Any) -> list[Any]:
            found = super().objectives(*batch, **options)
            for each in found if self.active else []:
                vars(each).update(change(each))
            return found

        def hypergradient(self, *batch: Any, **options: Any) -> Hypergradient:
            self.active = series in (None, options.get("neumann") is not None)
            return super().hypergradient(*batch, **options)

    return SimpleNamespace(WAUCProblem=Slipped, saccl_step=ref.saccl_step)


def _curvature(change: Callable[[Any, Any], Any], **when: Any) -> SimpleNamespace:
    return _inner(
        lambda g: {"curvature": lambda t, H=g.curvature: change(np.float64(H(t)), g)}, **when
    )


def _detached(g: Any) -> dict[str, Any]:
    def cross(t: float) -> list[Floats]:
        sides = zip((g.task.positives, g.task.negatives), g.task.shares, strict=True)
        return [-g.A * g.kappa * logistic(g.kappa * (s - t)) * shares for s, shares in sides]

    return {"cross": cross} if isinstance(g, PenalizedObjective) else {}


def _stale(
    problem: Any, model: Any, state: Any, inner: Any, outer: Any, **options: Any
) -> ref.SACCLState:
    before, after = (
        ref.saccl_step(problem, model, state, b, outer, **options) for b in (inner[:0], inner)
    )
    return after._replace(parameters=before.parameters)


def _bias_spared(
    problem: Any, model: Any, state: Any, *batches: Any, **options: Any
) -> ref.SACCLState:
    after = ref.saccl_step(problem, model, state, *batches, **options)
    after.parameters[-1] += options["step_size"] * model.weight_decay * state.parameters[-1]
    return after


def _of_problems() -> Slips:
    yield "implicit term dropped", _curvature(lambda *_: 0.0, series=False)
    yield "implicit term has the wrong sign", _curvature(lambda H, _: -H, series=False)
    yield "multiplies by the Hessian", _curvature(lambda H, _: 1 / H, series=False)
    yield "the curvature's sign is dropped", _curvature(lambda H, _: abs(H))
    yield "the curvature leaves out the ridge", _curvature(lambda H, g: H - getattr(g, "ridge", 0))
    yield "stray inverse in the Neumann series", _curvature(lambda H, _: 1 / H, series=True)
    yield "P and N detached", _inner(_detached)
    yield "the inner domain's bounds are ignored", _inner(lambda _: {"domain": (-np.inf, np.inf)})
    stale = SimpleNamespace(saccl_step=_stale, CostSpaceProblem=ref.CostSpaceProblem)
    yield "the outer step uses the state from before the inner steps", stale
    spared = SimpleNamespace(saccl_step=_bias_spared, CostSpaceProblem=ref.CostSpaceProblem)
    yield "weight decay spares the bias", spared


SLIPS = [*_of_metrics(), *_of_problems()]
