"""Trainers for `wauc_ref.convergence.check`, right and wrong, and the problems that they run on."""

import math
from functools import cache

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import wauc_fast
import wauc_ref
from wauc_ref import ConvexPenalized, CostSpaceProblem, Softplus, WAUCProblem

COSTS = wauc_ref.Costs.from_ratios([5, 10, 20])
FAULTS = "fixed step", "no implicit term", "printed series", "biased gradient"
RIGHT = "CostSpaceLoss", "ConvexPenalized", "Softplus"
#: On the network, the implicit term of `ConvexPenalized` is too small for its loss to show.
CONTROLS = [
    ("CostSpaceLoss", "fixed step"),
    ("Softplus", "no implicit term"),
    ("Softplus", "printed series"),
    ("ConvexPenalized", "biased gradient"),
]
#: Added to every parameter's gradient, over the root of their number.
BIAS = 0.05


def problems(prior, costs=COSTS):
    return {
        "CostSpaceLoss": CostSpaceProblem(costs, prior),
        "ConvexPenalized": WAUCProblem(costs, prior, inner=ConvexPenalized(), bandwidth=0.45),
        "Softplus": WAUCProblem(costs, prior, inner=Softplus(), bandwidth=0.45),
        "defaults": WAUCProblem(costs, prior, inner=wauc_ref.Penalized(), bandwidth=0.2),
    }


def step_size_of(setup, steps, fault):
    """A fixed step is the one that suits 128 steps."""
    return setup.step_size * (math.sqrt(len(steps) / 128) if fault == "fixed step" else 1)


def by_the_oracle(fault=None):
    """`saccl_step`, with one fault at most."""

    class Faulty(WAUCProblem):
        def hypergradient(self, *batch):
            if fault == "no implicit term":
                return super().hypergradient(*batch, damping=1e9)
            return super().hypergradient(*batch, neumann=wauc_ref.Neumann(8))

        def _curvatures(self, *arguments):
            curvatures = super()._curvatures(*arguments)
            return 1 / curvatures if fault == "printed series" else curvatures

    def train(setup, steps):
        problem, size = setup.problem, step_size_of(setup, steps, fault)
        if fault in ("no implicit term", "printed series"):
            problem.__class__ = Faulty  # the trainer's own copy
        state = wauc_ref.SACCLState(setup.parameters, problem.initial_state())
        sizes = {"step_size": size, "inner_step_size": setup.inner_step_size}
        bias = size * BIAS / math.sqrt(len(setup.parameters)) * (fault == "biased gradient")
        for step in steps:
            state = wauc_ref.saccl_step(problem, setup.model, state, *step, **sizes)
            state = state._replace(parameters=state.parameters - bias)
            yield state.parameters

    return train


class PrintedSeries(wauc_fast.WAUCLoss):
    def _inverse(self, curvature, neumann, world):
        return super()._inverse(1 / curvature, wauc_fast.Neumann(8), world)


def loss_for(problem, fault):
    if isinstance(problem, CostSpaceProblem):
        return wauc_fast.CostSpaceLoss(problem.costs, problem.prior)
    kind = PrintedSeries if fault == "printed series" else wauc_fast.WAUCLoss
    options = {"inner": problem.inner, "bandwidth": problem.bandwidth}
    damping = 1e9 if fault == "no implicit term" else None
    return kind(problem.costs, problem.prior, damping=damping, **options)


def by_saccl(fault=None):
    """`wauc_fast.SACCL` as people run it: in float32, with its default inner steps on one batch."""

    def train(setup, steps):
        hidden, columns = setup.model.hidden, steps[0].outer_batch[0].shape[1]
        layers = torch.nn.Linear(columns, hidden), torch.nn.Tanh(), torch.nn.Linear(hidden, 1)
        model = torch.nn.Sequential(*layers)
        vector_to_parameters(torch.tensor(setup.parameters).float(), model.parameters())
        if fault == "biased gradient":
            for each in model.parameters():
                each.register_hook(lambda g: g + BIAS / math.sqrt(len(setup.parameters)))
        size, decay = step_size_of(setup, steps, fault), setup.model.weight_decay
        optimizer = torch.optim.SGD(model.parameters(), size, weight_decay=decay, fused=True)
        trainer = wauc_fast.SACCL(model, loss_for(setup.problem, fault), optimizer)
        for X, y in (step.outer_batch for step in steps):
            trainer.step((torch.from_numpy(X).float(), torch.from_numpy(y)))
            yield parameters_to_vector(model.parameters()).detach().numpy()

    return train


@cache
def digits():
    X, digit = load_digits(return_X_y=True)
    return (X - X.mean(axis=0)) / 16, (digit == 8).astype(int)


def on_the_network(name, fault=None, **options):
    """The eights against the other digits, with a 64-16-1 network of 1,057 parameters."""
    settings = {
        "model": wauc_ref.NetworkModel(hidden=16, weight_decay=0.1),
        "data": digits(),
        "horizons": (128, 512, 2048),
        "chains": 3 if fault or name == "defaults" else 8,  # a miss is wide, and needs few
        "batch_size": 64,
        "step_scale": 4,
    }
    problem = problems(np.mean(digits()[1]))[name]
    return wauc_ref.convergence.check(by_saccl(fault), problem, **settings | options)
