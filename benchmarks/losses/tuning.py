"""The training and the tuning that every loss gets: a few step sizes, and a few looks at each.

The models are tiny, so a step's time goes to Python. They are therefore trained side by side, on
the same batches, and a loss takes their logits as so many labels.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from benchmarks.tables import Split

RATES = 0.004, 0.02, 0.1
STEPS = 500
BATCH = 256
#: A larger table is cut to this many, before it is split.
MOST_ROWS = 20_000
#: How many times in a run the validation rows are scored. After each, the step size falls.
LOOKS = 10


class Part(NamedTuple):
    x: Tensor
    y: np.ndarray


class Parts(NamedTuple):
    train: Part
    validation: Part
    test: Part


def parts_of(data: Split, seed: int) -> Parts:
    """A quarter of the training rows validate. Features are cut at five standard deviations."""
    x, x_test = (torch.tensor(each).float().clamp(-5, 5) for each in data.standardised())
    y = data.y_train
    fitted, held = train_test_split(
        np.arange(len(y)), test_size=0.25, stratify=y, random_state=seed
    )
    return Parts(Part(x[fitted], y[fitted]), Part(x[held], y[held]), Part(x_test, data.y_test))


class Trial(nn.Module):
    """One network at one step size, in several copies that start alike and share no weight.

    A loss that depends on the goal, such as a law of costs, has one copy for each goal.
    """

    def __init__(self, widths: Sequence[int], rate: float, copies: int) -> None:
        super().__init__()
        self.rate = rate
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise([*widths, 1])]
        self.weights = nn.ParameterList(each.weight.T.repeat(copies, 1, 1) for each in layers)
        self.biases = nn.ParameterList(each.bias.repeat(copies, 1, 1) for each in layers)
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, x: Tensor) -> Tensor:
        """From (rows, features) to logits of shape (rows, copies)."""
        for depth, (weight, bias) in enumerate(self.layers):
            x = x.relu() if depth else x.expand(len(weight), -1, -1)
            x = torch.baddbmm(bias, x, weight)
        return x[..., 0].T


class Learner(NamedTuple):
    """A loss, set up for some trials."""

    #: From the logits (rows, trials, copies), the targets (rows,) and the rows' numbers.
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    optimizers: list[torch.optim.Optimizer]
    #: The share of every batch that is positive; or None, to draw rows at random.
    positive_share: float | None = None


def with_adamw(loss: Callable[[Tensor, Tensor], Tensor], trials: list[Trial]) -> Learner:
    """For a loss that takes logits and targets of one shape, (rows, trials, copies)."""
    groups = [{"params": trial.parameters(), "lr": trial.rate} for trial in trials]
    return Learner(
        lambda logits, y, _: loss(logits, y[:, None, None].expand_as(logits)),
        [torch.optim.AdamW(groups, fused=True)],
    )


def trials_of(columns: int, hidden: Sequence[int], copies: int, seed: int) -> list[Trial]:
    """One for each step size. A seed gives every loss the same starting weights."""
    trials = []
    for rate in RATES:
        torch.manual_seed(seed)
        trials.append(Trial([columns, *hidden], rate, copies))
    return trials


class Looks(NamedTuple):
    """Logits of shape (trials, LOOKS, copies, rows)."""

    validation: np.ndarray
    test: np.ndarray


def train(trials: list[Trial], learner: Learner, parts: Parts, steps: int, seed: int) -> Looks:
    """The step size falls along a cosine."""
    x = parts.train.x
    y = torch.tensor(parts.train.y).float()
    schedules = [
        torch.optim.lr_scheduler.CosineAnnealingLR(each, LOOKS) for each in learner.optimizers
    ]
    validation = []
    test = []
    for batches in _batches(y, steps, learner.positive_share, seed).tensor_split(LOOKS):
        for rows in batches:
            for optimizer in learner.optimizers:
                optimizer.zero_grad()
            learner.loss(_logits(trials, x[rows]), y[rows], rows).backward()
            for optimizer in learner.optimizers:
                optimizer.step()
        for schedule in schedules:
            schedule.step()
        with torch.no_grad():
            for found, part in (validation, parts.validation), (test, parts.test):
                found.append(torch.cat([_logits(trials, each) for each in part.x.split(1024)]))
    return Looks(*(torch.stack(each).permute(2, 0, 3, 1).numpy() for each in (validation, test)))


def _logits(trials: list[Trial], x: Tensor) -> Tensor:
    return torch.stack([trial(x) for trial in trials], 1)


def _batches(y: Tensor, steps: int, positive_share: float | None, seed: int) -> Tensor:
    """(steps, BATCH) numbers of rows."""
    generator = torch.Generator().manual_seed(seed)

    def drawn(pool: Tensor, count: int) -> Tensor:
        return pool[torch.randint(len(pool), (steps, count), generator=generator)]

    rows = torch.arange(len(y))
    if positive_share is None:
        return drawn(rows, BATCH)
    positives = round(positive_share * BATCH)
    return torch.cat([drawn(rows[y == 1], positives), drawn(rows[y == 0], BATCH - positives)], 1)


class Choice(NamedTuple):
    rate: float
    validation: np.ndarray
    test: np.ndarray


def chosen(looks: Looks, goal: int, error: Callable[[np.ndarray], float]) -> Choice:
    """Of one network's trials, the step size and the look whose validation logits err least."""
    copy = goal if looks.validation.shape[2] > 1 else 0
    validation, test = (each[:, :, copy].astype(float) for each in looks)
    finite = np.isfinite(validation).all(2) & np.isfinite(test).all(2)
    best = min(zip(*finite.nonzero(), strict=True), key=lambda at: error(validation[at]))
    return Choice(RATES[best[0]], validation[best], test[best])
