"""A small network for each fold: trained on cross-entropy, then fine-tuned by SACCL."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.members.network import Network, Ramps
from wauc_fast.tabular.members.ramps import fit_ramps, relevance
from wauc_fast.tabular.task import Task, trust
from wauc_fast.training.saccl import SACCL

WIDTH = 64
BATCH = 256
RATE = 3e-3
#: The share of columns, and of hidden units, that each step leaves out.
COLUMN_DROPOUT = 0.15
DROPOUT = 0.1
#: Each column has a gate, which learns at this rate and is pushed shut by this share of it.
GATE_RATE = 0.03
GATE_PUSH = 0.3
#: The weights that are kept are a moving average over about this many steps.
AVERAGED = 20


class _Members(nn.Module):
    """All the folds' networks at once. It takes (folds, rows, columns), and gives flat logits."""

    def __init__(self, task: Task, ramps: Ramps) -> None:
        super().__init__()
        self.draws = torch.Generator().manual_seed(int(task.rng.integers(2**62)))
        self.ramps = Ramps(*(torch.from_numpy(part).to(task.device) for part in ramps))
        self.layers = nn.ParameterList()
        for inputs, outputs in pairwise([len(ramps.column), WIDTH, WIDTH, 1]):
            uniform = torch.rand(
                task.folds, inputs, outputs, generator=self.draws, dtype=torch.float32
            )
            self.layers.append((2 * uniform - 1) / math.sqrt(max(inputs, 1)))
            self.layers.append(uniform.new_zeros(task.folds, 1, outputs))
        self.layers[-1].data += logit(task.prior)
        self.gates = nn.Parameter(torch.from_numpy(relevance(task, ramps)))

    def arrays(self, kept: Tensor | float = 1) -> list[Tensor]:
        first, *rest = self.layers
        return [first * (self.gates * kept)[:, self.ramps.column, None], *rest]

    def _kept(self, shape: torch.Size, dropout: float) -> Tensor:
        return (torch.rand(shape, generator=self.draws) > dropout).to(self.gates) / (1 - dropout)

    def forward(self, X: Tensor) -> Tensor:
        layers = self.arrays(self._kept(self.gates.shape, COLUMN_DROPOUT))
        hidden = layers[1].baddbmm(self.ramps.apply(X), layers[0]).relu()
        hidden = layers[3].baddbmm(hidden * self._kept(hidden.shape[1:], DROPOUT), layers[2]).relu()
        return layers[5].baddbmm(hidden, layers[4]).flatten()


class _ShiftedEntropy(nn.Module):
    """Cross-entropy on batches that are rich in one class, with logits that stay calibrated."""

    def __init__(self, shift: float) -> None:
        super().__init__()
        self.shift = shift

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(logits + self.shift, target)


def _averages(
    task: Task, model: _Members, criterion: nn.Module, share: float, rate: float
) -> Iterator[list[Tensor]]:
    """Train for as long as asked, and give the averaged parameters after each step."""
    groups: list[dict[str, Any]] = [
        {"params": list(model.layers)},
        {"params": [model.gates], "lr": GATE_RATE * rate},
    ]
    trainer = SACCL(model, criterion, torch.optim.Adam(groups, RATE * rate, fused=True), 1)
    average = [weights.detach().clone() for weights in model.parameters()]
    push = GATE_PUSH * GATE_RATE * rate * math.sqrt(300 / task.rarer)
    for step, batch in enumerate(task.batches(BATCH, round(BATCH * share)), 1):
        trainer.step(batch)
        task.tick()
        model.gates.data.sub_(push).clamp_(min=0.02)
        for mean, weights in zip(average, model.parameters(), strict=True):
            mean.lerp_(weights.detach(), 1 / min(step, AVERAGED))
        yield average


def _frozen(ramps: Ramps, parameters: list[Tensor]) -> Network:
    gates, first, *rest = (weights.cpu().numpy().copy() for weights in parameters)
    return Network(ramps, [first * gates[:, ramps.column, None], *rest])


def held_out(task: Task, network: Network) -> Floats:
    return task.out_of_fold(lambda fold, rows: network.member_logits(task.X[rows], fold))


def warm_up_steps(task: Task) -> int:
    """At most: training stops once the held-out log-loss no longer falls."""
    return int(np.clip(30 * len(task.X) / BATCH, min(300, 10 + len(task.X)), 1500))


def tuning_steps(task: Task) -> int:
    return min(60, warm_up_steps(task) // 5)


def _warm_up(task: Task, model: _Members, ramps: Ramps, share: float) -> list[Tensor]:
    shift = logit(share) - logit(task.prior)
    rows, weights = task.judged
    sign = np.where(task.positive[rows], -1, 1)
    weights = weights * np.where(task.positive[rows], np.exp(shift), 1)
    least = np.inf
    best: list[Tensor] = []
    best_step = 0
    due = 10.0
    averages = _averages(task, model, _ShiftedEntropy(shift), share, 1)
    last = warm_up_steps(task)
    for step, average in zip(range(1, last + 1), averages, strict=False):
        if step < min(due, last):
            continue
        due = max(step + 10, step * 1.2)
        loss = weights @ np.logaddexp(0, sign * (held_out(task, _frozen(ramps, average)) + shift))
        if loss < least:
            least = loss
            best = [each.clone() for each in average]
            best_step = step
        elif step > 1.6 * best_step + 30:
            break
    task.tick(last - step)
    return best


def network_path(task: Task) -> list[Network]:
    """The networks before SACCL, and after it."""
    ramps = fit_ramps(task)
    share = float(np.clip(task.prior, 0.25, 0.75))
    share = round(BATCH * share) / BATCH
    model = _Members(task, ramps).to(task.device)
    start = _warm_up(task, model, ramps, share)
    for weights, best in zip(model.parameters(), start, strict=True):
        weights.data.copy_(best)
    averages = _averages(task, model, task.criterion(share), share, 0.2)
    tuned = [next(averages) for _ in range(tuning_steps(task))][-1]
    return [_frozen(ramps, start), _frozen(ramps, tuned)]


def shrunk(task: Task, path: list[Network]) -> tuple[Network, Floats]:
    """The model, as far along the path as it pays to go, and its out-of-fold logits."""
    before, after = path
    moved = float(trust([task.row_costs(held_out(task, each)) for each in path])[1])
    layers = [a + moved * (b - a) for a, b in zip(before.layers, after.layers, strict=True)]
    network = Network(before.ramps, layers)
    return network, held_out(task, network)


def total_steps(task: Task) -> int:
    return warm_up_steps(task) + tuning_steps(task)


def fit(task: Task) -> tuple[Network, Floats]:
    return shrunk(task, network_path(task))
