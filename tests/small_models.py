"""Small models and calls that the torch tests share."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

import wauc_fast
from tests.samples import linear_task

COSTS = wauc_fast.Costs.from_ratio_range(1, 8, size=5)
LOSSES = {
    "cost_space": lambda **options: wauc_fast.CostSpaceLoss(COSTS, 0.3, **options),
    "wauc": lambda **options: wauc_fast.WAUCLoss(COSTS, 0.3, **options),
    "partial_auc": lambda **options: wauc_fast.PartialAUCLoss((0.05, 0.4), **options),
}
#: The same for three labels.
LABELLED = {
    "cost_space": lambda **options: wauc_fast.CostSpaceLoss(COSTS, [0.3, 0.2, 0.4], **options),
    "wauc": lambda **options: wauc_fast.WAUCLoss(COSTS, [0.3, 0.2, 0.4], **options),
    "partial_auc": lambda **options: wauc_fast.PartialAUCLoss((0.05, 0.4), label_dim=1, **options),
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


def network(seed=0, *, normalised=False, dropout=0.0, outputs=1, dtype=torch.float64):
    torch.manual_seed(seed)
    middle = [nn.Tanh(), nn.Dropout(dropout)]
    if normalised:
        middle.insert(0, nn.BatchNorm1d(8))
    return nn.Sequential(nn.Linear(3, 8), *middle, nn.Linear(8, outputs)).to(dtype)


def dataset(rows=256, seed=0, dtype=torch.float64, prior=0.3):
    return TensorDataset(*(each.to(dtype) for each in tensors(*linear_task(rows, seed, prior))))


def labelled_batch(rows=64, seed=0):
    """Three columns that serve as inputs or as logits, targets with some unknown, and weights."""
    generator = torch.Generator().manual_seed(seed)
    X, noise, weight = torch.randn(3, rows, 3, generator=generator, dtype=torch.float64)
    y = (X + noise > 0.7).double()
    y[::5, 0] = torch.nan
    y[2::7, 2] = -100
    return X, y, weight.abs()


def ranks_well(model):
    """The best possible AUC on `dataset` is 0.836."""
    X, y = dataset(2000, seed=99, dtype=next(model.parameters()).dtype).tensors
    return wauc_fast.auc(y, model.eval()(X)) > 0.78
