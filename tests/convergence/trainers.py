"""Trainers for `wauc_ref.convergence.check`, right and wrong, and the problems that they run on."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from sklearn.datasets import load_digits

import wauc_fast
import wauc_ref
from wauc_fast.losses.threshold import steps as threshold_steps
from wauc_ref import CostSpaceProblem, Softplus, WAUCProblem
from wauc_ref.conformance.pytorch import as_module

COSTS = wauc_ref.Costs.from_ratios([5, 10, 20])
#: Added to every parameter's gradient, over the root of their number.
BIAS = 0.05
#: Algorithm 1's inner step over its outer one. The longest inner step then stays below 1 / L.
INNER_OVER_OUTER = 0.4


def problems(prior, costs=COSTS):
    return {
        "CostSpaceLoss": CostSpaceProblem(costs, prior),
        "ConvexPenalized": WAUCProblem(costs, prior),
        "Softplus": WAUCProblem(costs, prior, inner=Softplus()),
    }


def series_terms(horizon):
    """N = 2 ln K, since the series' bias must shrink as the run grows."""
    return math.ceil(2 * math.log(horizon))


def step_size_of(setup, horizon, fault):
    """A fixed step is the one that suits 128 steps."""
    return setup.step_size * (math.sqrt(horizon / 128) if fault == "fixed step" else 1)


def bias_of(setup, fault):
    return BIAS / math.sqrt(len(setup.parameters)) if fault == "biased gradient" else 0.0


def batches_of(setup, steps, fault):
    """Each step's inner batches, and then its outer one."""
    rng = np.random.default_rng(np.frombuffer(setup.parameters.tobytes(), np.uint32))
    for inner, outer in steps:
        batches = [*inner, outer]
        if fault == "shuffled labels":
            batches = [(X, rng.permutation(y)) for X, y in batches]
        yield batches


def by_the_oracle(setup, steps, fault=None):
    state = wauc_ref.SACCLState(setup.parameters, setup.problem.initial_state())
    sizes = {"step_size": setup.step_size, "inner_step_size": setup.inner_step_size}
    for *inner, outer in batches_of(setup, steps, fault):
        state = wauc_ref.saccl_step(setup.problem, setup.model, state, inner, outer, **sizes)
        yield state.parameters


def misprinted():
    """While this is entered, `wauc_fast` has the series with the inverse that the paper prints."""
    right = threshold_steps.neumann_inverse

    def printed(curvatures, *arguments, **options):
        return right((1 / each for each in curvatures), *arguments, **options)

    return mock.patch.object(threshold_steps, "neumann_inverse", printed)


class Method(NamedTuple):
    #: From the costs, the prior and any options to the loss.
    loss: Callable
    #: Whether it is Algorithm 1 to the letter: fresh inner batches, an inner step in proportion to
    #: the outer one, and a series of drawn depth. If not, it has `SACCL`'s own defaults.
    as_printed: bool = False


METHODS = {
    "WAUCLoss": Method(wauc_fast.WAUCLoss),
    "Algorithm 1": Method(wauc_fast.WAUCLoss, as_printed=True),
    "CostSpaceLoss": Method(wauc_fast.CostSpaceLoss),
    "Softplus": Method(partial(wauc_fast.WAUCLoss, inner=wauc_fast.Softplus())),
}
#: The method that each fault is planted in. Under the defaults, the implicit term is too small on
#: the network for its loss to show.
CONTROLS = {
    "shuffled labels": "WAUCLoss",
    "misprint": "Algorithm 1",
    "fixed step": "CostSpaceLoss",
    "biased gradient": "WAUCLoss",
    "no implicit term": "Softplus",
}


def options_of(method, setup, fault):
    options = {"inner_step_size": INNER_OVER_OUTER * setup.step_size} if method.as_printed else {}
    if fault == "no implicit term":
        options["damping"] = 1e9
    return options


def by_saccl(method, fault=None):
    """`wauc_fast.SACCL` in float32, with one fault at most."""

    def train(setup, steps):
        model = as_module(setup).float()
        if bias := bias_of(setup, fault):
            for each in model.parameters():
                each.register_hook(lambda gradient: gradient + bias)
        loss = method.loss(
            setup.problem.costs, setup.problem.prior, **options_of(method, setup, fault)
        )
        size = step_size_of(setup, len(steps), fault)
        decay = setup.model.weight_decay
        optimizer = torch.optim.SGD(model.parameters(), size, weight_decay=decay, fused=True)
        trainer = wauc_fast.SACCL(model, loss, optimizer, seed=int(1e6 * abs(setup.parameters[0])))
        for batches in batches_of(setup, steps, fault):
            *inner, outer = ((torch.from_numpy(X).float(), torch.from_numpy(y)) for X, y in batches)
            if method.as_printed:
                trainer.step(outer, inner_batches=inner, neumann=series_terms(len(steps)))
            else:
                trainer.step(outer)
            yield torch.nn.utils.parameters_to_vector(model.parameters())

    return train


@cache
def digits():
    """Every other row, since the oracle's cost grows with the pairs of rows."""
    X, digit = (each[::2] for each in load_digits(return_X_y=True))
    return (X - X.mean(axis=0)) / 16, (digit == 8).astype(int)


def on_the_network(name, fault=None, **options):
    """The eights against the other digits, with a 64-16-1 network of 1,057 parameters."""
    settings = {
        "model": wauc_ref.NetworkModel(hidden=16, weight_decay=0.01),
        "data": digits(),
        "horizons": (128, 512, 2048),
        "chains": 4,
        "batch_size": 64,
        "step_scale": 4,
    }
    method = METHODS[name]
    problem = wauc_ref.twin(method.loss(COSTS, np.mean(digits()[1])))
    with misprinted() if fault == "misprint" else nullcontext():
        return wauc_ref.convergence.check(by_saccl(method, fault), problem, **settings | options)
