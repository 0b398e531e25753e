"""Implementations with one bug each, written from docs/protocol.md alone."""

from dataclasses import replace
from functools import wraps
from inspect import signature
from types import SimpleNamespace

import numpy as np
from scipy.special import entr

import wauc_ref
from wauc_ref.costs import exact_costs, finite_costs
from wauc_ref.inputs import positive_rows, read_sample, row_weights
from wauc_ref.kernels import KERNELS
from wauc_ref.laws import Law
from wauc_ref.metrics.cost import _decisions
from wauc_ref.metrics.rates import rule_at
from wauc_ref.problems.results import Loss
from wauc_ref.svm.structure import Constraint, read_problem


def offer(**names):
    return SimpleNamespace(Costs=wauc_ref.Costs, **names)


def offer_problem(**names):
    shared = [
        "saccl_step",
        "LinearModel",
        "SACCLState",
        "Neumann",
        "Penalized",
        "Softplus",
        "Sigmoid",
    ]
    return offer(**{name: getattr(wauc_ref, name) for name in shared} | names)


def variant(oracle):
    """The oracle runs first, and so refuses bad input. The body gets its answer and arguments."""

    def decorate(body):
        @wraps(oracle)
        def function(*args, **kwargs):
            right = oracle(*args, **kwargs)
            bound = signature(oracle).bind(*args, **kwargs)
            bound.apply_defaults()
            return body(right, SimpleNamespace(**bound.arguments))

        return function

    return decorate


def sample_of(a):
    return read_sample(a.y_true, a.y_score, a.sample_weight, a.pos_label)


def shares(weights):
    return (weights / weights.sum()).astype(np.float64)


@variant(wauc_ref.auc)
def c01(right, a):
    sample = sample_of(a)
    up, down = sample.positives[:, None], sample.negatives
    won = np.where(np.isclose(up, down), 0.5, up > down)
    return float(shares(sample.positive_weights) @ won @ shares(sample.negative_weights))


@variant(wauc_ref.partial_auc)
def c02(right, a):
    if a.scale != "mcclish":
        return right
    area = wauc_ref.partial_auc(**vars(a) | {"scale": "raw"})
    width = a.fpr_range[1] - a.fpr_range[0]
    chance = width**2 / 2
    return (1 + (area - chance) / (width - chance)) / 2


@variant(wauc_ref.weighted_auc)
def c03(right, a):
    if not a.normalize:
        return right
    area = wauc_ref.weighted_auc(**vars(a) | {"normalize": False})
    return float(area / np.mean([a.weight(s) for s in sample_of(a).negatives.astype(np.float64)]))


@variant(wauc_ref.roc_hull)
def c04(right, a):
    if a.prior is not None or a.sample_weight is None:
        return right
    sample = sample_of(a)
    prior = len(sample.positives) / (len(sample.positives) + len(sample.negatives))
    return wauc_ref.roc_hull(**vars(a) | {"prior": prior})


@variant(wauc_ref.optimal_thresholds)
def c05(right, a):
    order = np.argsort(finite_costs(a.costs).values, kind="stable")
    swept = right[order]
    return swept[order]


@variant(wauc_ref.expected_cost)
def c06(right, a):
    if a.thresholds is None:
        return right
    given = np.asarray(a.thresholds, dtype=np.float64)
    return wauc_ref.expected_cost(**vars(a) | {"thresholds": given if given.any() else None})


@variant(wauc_ref.h_measure)
def c07(right, a):
    prior, costs = float(sample_of(a).prior(a.prior)), exact_costs(a.costs)
    if isinstance(costs, Law):
        fn = costs.partial_mean(0, 1)
        fp = 1 - fn
    else:
        fn, fp = costs.weights @ costs.cost_fn, costs.weights @ costs.cost_fp
    return float(1 - wauc_ref.expected_cost(**vars(a)) / min(fn * prior, fp * (1 - prior)))


@variant(wauc_ref.wauc)
def c08(right, a):
    sample, density, total = sample_of(a), KERNELS[a.kernel].density, 0.0
    for decision in _decisions(sample, a.costs, a.thresholds, sample.prior(a.prior)):
        t = np.clip(decision.rule.threshold, 0, 1)
        offsets = (sample.negatives.astype(np.float64) - float(t)) / a.bandwidth
        height = shares(sample.negative_weights) @ density(offsets) / a.bandwidth
        total += decision.probability * float(rule_at(sample, t).tpr) * height
    return float(total)


@variant(wauc_ref.realised_cost)
def c09(right, a):
    rows = len(positive_rows(a.y_true, a.pos_label))
    return float(right * row_weights(a.sample_weight, rows).mean())


class C10(wauc_ref.WAUCProblem):
    def inner_step(self, logits, target, state, *, step_size, weight=None):
        super().inner_step(logits, target, state, step_size=step_size, weight=weight)
        objectives = self.objectives(logits, target, weight)
        parts = zip(objectives, self._thresholds(state), self.costs.weights, strict=True)
        return np.array([np.clip(t - step_size * p * g.slope(t), *g.domain) for g, t, p in parts])


class C11(wauc_ref.WAUCProblem):
    def _curvatures(self, batch, thresholds):
        return super()._curvatures(batch, thresholds) - getattr(self.inner, "ridge", 0.0)


class C12(wauc_ref.CostSpaceProblem):
    def loss(self, logits, target, state, *, weight=None):
        right = super().loss(logits, target, state, weight=weight)
        batch, pi, q = self._read(logits, target, weight), self.prior, self.sampling_prior
        z, y = batch.logits, batch.positive
        up, down = y * pi / q, (1 - y) * (1 - pi) / (1 - q)
        change = 1 / (entr(q) + entr(1 - q)) - 1 / (entr(pi) + entr(1 - pi))
        share = self._kept_share() * self.bce_weight * change * shares(batch.weights)
        miss, alarm = np.logaddexp(0, -z), np.logaddexp(0, z)
        value = share @ (up * miss + down * alarm)
        gradient = share * (down * np.exp(-miss) - up * np.exp(-alarm))
        return Loss(right.value + float(value), right.gradient + batch.spread(gradient))


class C13(wauc_ref.CostSpaceProblem):
    def inner_step(self, logits, target, state, *, step_size, weight=None):
        new = super().inner_step(logits, target, state, step_size=step_size, weight=weight)
        batch, keep = self._counts(self._read(logits, target, weight)), 1 - step_size
        if state.positives and batch.positives:
            fnr = keep * state.misses / state.positives + step_size * batch.misses / batch.positives
            new = replace(new, misses=fnr * new.positives)
        if state.negatives and batch.negatives:
            fpr = keep * state.alarms / state.negatives + step_size * batch.alarms / batch.negatives
            new = replace(new, alarms=fpr * new.negatives)
        return new


@wraps(wauc_ref.saccl_step)
def c14(problem, model, state, inner_batches, outer_batch, **settings):
    right = wauc_ref.saccl_step(problem, model, state, inner_batches, outer_batch, **settings)
    stale = wauc_ref.saccl_step(problem, model, state, [], outer_batch, **settings)
    return wauc_ref.SACCLState(stale.parameters, right.inner)


@variant(wauc_ref.most_violated_constraint)
def c15(right, a):
    problem, coef = read_problem(a.X, a.y, a.fpr_range, a.bound, a.pos_label), np.asarray(a.coef)
    order = np.argsort(-(problem.negatives @ coef), kind="stable")
    gaps = problem.positives[:, None] - problem.negatives[order[: len(problem.loss_weights)]]
    under = problem.loss_weights - problem.feature_weights * (gaps @ coef) > 0
    loss = float(under.sum(axis=0) @ problem.loss_weights / problem.pairs)
    direction = np.einsum("ij,j,ijd->d", under, problem.feature_weights, gaps) / problem.pairs
    return Constraint(float(loss - direction @ coef), loss, direction)


BUGS = {
    "c01": offer(auc=c01),
    "c02": offer(partial_auc=c02),
    "c03": offer(weighted_auc=c03),
    "c04": offer(roc_hull=c04),
    "c05": offer(optimal_thresholds=c05),
    "c06": offer(expected_cost=c06),
    "c07": offer(h_measure=c07),
    "c08": offer(wauc=c08),
    "c09": offer(realised_cost=c09),
    "c10": offer_problem(WAUCProblem=C10),
    "c11": offer_problem(WAUCProblem=C11),
    "c12": offer_problem(CostSpaceProblem=C12),
    "c13": offer_problem(CostSpaceProblem=C13),
    "c14": offer_problem(WAUCProblem=wauc_ref.WAUCProblem, saccl_step=c14),
    "c15": offer(most_violated_constraint=c15),
}
