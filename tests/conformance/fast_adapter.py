"""`wauc_fast`'s losses, trainer and SVM under the oracle's names. None of it calls the oracle."""

from dataclasses import asdict, replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import brentq
from scipy.special import logit

import wauc_fast
from tests.backends import KERNEL_DEVICE, placed
from tests.small_models import linear_model, parameters_of, tensors, value_and_gradient
from wauc_fast.common.arguments import as_fpr_range
from wauc_fast.svm.oracle import Oracle
from wauc_ref.conformance import pytorch

#: The tests of the kernels replace this.
BACKEND = "torch"
#: Where an inner problem's minimiser is sought, if not in [0, 2].
SEARCHED = {wauc_fast.Softplus: (-6, 7), wauc_fast.Sigmoid: (0, 1)}
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
}


def _batch(logits, target, weight):
    batch = tensors(logits, target) if BACKEND == "torch" else placed(BACKEND, logits, target)
    return batch, {
        "weight": None if weight is None else torch.as_tensor(weight).to(batch[0].device)
    }


def _finite(values):
    """A loss answers bad values with NaN, and does not wait for the device to raise."""
    if not values.isfinite().all():
        raise ValueError("The loss is not finite.")
    return values


def _loss(criterion, logits, target, weight):
    batch, options = _batch(logits, target, weight)
    value, gradient = value_and_gradient(partial(criterion.outer_loss, **options), *batch)
    _finite(value)
    return SimpleNamespace(value=value, gradient=gradient)


class WAUCProblem:
    def __init__(self, costs, prior, **options):
        self.template = wauc_fast.WAUCLoss(costs, prior, **options)
        self.options = options

    def at(self, state, **changes):
        options = {"damping": 0.0, "backend": BACKEND} | self.options | changes
        criterion = wauc_fast.WAUCLoss(self.template.costs, self.template.prior, **options)
        criterion.thresholds.copy_(torch.as_tensor(state))
        return criterion

    def inner_step(self, logits, target, state, *, step_size, weight=None):
        criterion = self.at(state)
        batch, options = _batch(logits, target, weight)
        criterion.inner_step(*batch, step_size=step_size, **options)
        _finite(criterion.outer_loss(*batch, **options))
        return criterion.thresholds

    def inner_solution(self, logits, target, *, weight=None):
        """`WAUCLoss` only takes steps. Their lengths are slopes, which add up to the objective."""
        self.loss(logits, target, np.full(len(self.template.costs), 0.5), weight=weight)
        options = {"step_size": 1e-5, "weight": None if weight is None else torch.tensor(weight)}

        def solved(cost):
            def slopes(at):
                twin = WAUCProblem(np.full(np.size(at), cost), self.template.prior, **self.options)
                criterion = twin.at(at, backend="torch")  # thousands of costs at once
                criterion.inner_step(*tensors(logits, target), **options)
                return (at - criterion.thresholds.numpy()) / 1e-5

            grid = np.linspace(*SEARCHED.get(type(self.template.inner), (0, 2)), 8001)
            best = np.argmin(cumulative_trapezoid(slopes(grid), grid, initial=0))
            ends = grid[[max(best - 1, 0), min(best + 1, len(grid) - 1)]]
            crosses = np.prod(slopes(ends)) < 0
            return brentq(lambda t: slopes(np.array([t]))[0], *ends) if crosses else grid[best]

        return SimpleNamespace(state=np.array([solved(c) for c in self.template.costs.values]))

    def loss(self, logits, target, state, *, weight=None):
        return _loss(self.at(state, damping=1e15), logits, target, weight)

    def hypergradient(self, logits, target, state=None, *, weight=None):
        state = self.inner_solution(logits, target, weight=weight).state if state is None else state
        return SimpleNamespace(total=_loss(self.at(state), logits, target, weight).gradient)


class CostSpaceProblem:
    """Its state is the batch that the inner problem was solved on."""

    def __init__(self, costs, prior, **options):
        self.build = partial(wauc_fast.CostSpaceLoss, costs, prior, backend=BACKEND, **options)

    def at(self, state, **changes):
        criterion = self.build(**changes)
        batch, options = _batch(*state)
        criterion.inner_step(*batch, step_size=1, **options)
        return criterion

    def inner_solution(self, logits, target, *, weight=None):
        return SimpleNamespace(state=(logits, target, weight))

    def loss(self, logits, target, state, *, weight=None):
        return _loss(self.at(state), logits, target, weight)

    def hypergradient(self, logits, target, state=None, *, weight=None):
        state = (logits, target, weight) if state is None else state
        return SimpleNamespace(total=self.loss(logits, target, state, weight=weight).gradient)


def solve_inner(y_true, y_score, cost, **constants):
    problem = WAUCProblem(cost, np.mean(y_true), inner=wauc_fast.Penalized(**constants))
    logits = logit(y_score).clip(-40, 40)
    return SimpleNamespace(threshold=problem.inner_solution(logits, y_true).state[0])


def saccl_step(problem, model, state, inner_batches, outer_batch, **options):
    criterion = problem.at(state.inner, inner_step_size=options["inner_step_size"])
    outer = tensors(*outer_batch)
    network = linear_model(state.parameters).to(_batch(*outer_batch, None)[0][0])
    optimizer = torch.optim.SGD(
        network.parameters(), options["step_size"], weight_decay=model.weight_decay
    )
    neumann = options.get("neumann")
    if neumann is not None and neumann.batches:
        neumann = replace(neumann, batches=[tensors(*batch) for batch in neumann.batches])
    inner = [tensors(*batch) for batch in inner_batches]
    wauc_fast.SACCL(network, criterion, optimizer).step(outer, inner_batches=inner, neumann=neumann)
    return SimpleNamespace(
        parameters=parameters_of(network), inner=getattr(criterion, "thresholds", None)
    )


def most_violated_constraint(X, y, coef, fpr_range, *, bound="tight"):
    oracle = Oracle(X, y == 1, as_fpr_range(fpr_range), bound)
    scores = oracle.scores(coef.astype(float))
    return oracle.value(scores), *oracle.cut(scores)


def train(setup, steps):
    problem = setup.problem
    model = pytorch.as_module(setup)
    options = {"inner_step_size": setup.inner_step_size, "backend": BACKEND}
    if hasattr(problem, "inner"):
        kind = wauc_fast.WAUCLoss
        names = "inner bandwidth kernel sigmoid_slope damping"
    else:
        kind = wauc_fast.CostSpaceLoss
        names = "sampling_prior slope temperature bce_weight"
        options |= {"grid_size": len(problem.grid), "grid_limit": problem.grid[-1]}
        options["shift_logits"] = bool(problem.shift)
    options |= {name: getattr(problem, name) for name in names.split()}
    if "inner" in options:  # the same settings, as wauc_fast's class
        inner = options["inner"]
        options["inner"] = getattr(wauc_fast, type(inner).__name__)(**asdict(inner))
    if BACKEND == "triton":
        model.to(KERNEL_DEVICE)
    optimizer = OPTIMIZERS[setup.optimizer](
        model.parameters(), setup.step_size, weight_decay=setup.model.weight_decay
    )
    trainer = wauc_fast.SACCL(model, kind(problem.costs, problem.prior, **options), optimizer)
    for step in pytorch.as_tensors(steps):
        trainer.step(step.outer_batch, inner_batches=step.inner_batches)
        yield model
