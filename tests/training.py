"""Small models and calls that the torch tests share."""

import numpy as np
import torch

import wauc_fast

COSTS = wauc_fast.Costs.from_ratio_range(1, 8, size=5)
LOSSES = {
    "cost_space": lambda **options: wauc_fast.CostSpaceLoss(COSTS, 0.3, **options),
    "wauc": lambda **options: wauc_fast.WAUCLoss(COSTS, 0.3, **options),
    "partial_auc": lambda **options: wauc_fast.PartialAUCLoss((0.05, 0.4), **options),
}
BILEVEL = ["cost_space", "wauc"]


def tensors(*arrays):
    return tuple(torch.as_tensor(array) for array in arrays)


def value_and_gradient(loss, logits, target):
    leaf = torch.as_tensor(logits).detach().clone().requires_grad_()
    value = loss(leaf, torch.as_tensor(target))
    value.backward()
    return value.detach(), leaf.grad


def linear_model(parameters):
    """The twin of `wauc_ref.LinearModel`, whose bias comes last."""
    model = torch.nn.Linear(len(parameters) - 1, 1, dtype=torch.float64)
    torch.nn.utils.vector_to_parameters(torch.tensor(np.array(parameters)), model.parameters())
    return model


def parameters_of(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().clone()


def gradients_of(model):
    return torch.cat([weights.grad.flatten() for weights in model.parameters()])


def state_of(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def same_state(module, state):
    return all(torch.equal(value, state[name]) for name, value in module.state_dict().items())
