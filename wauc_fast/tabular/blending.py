"""Training the members that a kind of model asks for, and weighing them by out-of-fold cost."""

from itertools import product
from typing import Protocol

import numpy as np
import torch

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.members import (
    MEMBERS,
    Blend,
    Member,
    forest_training,
    network_training,
    scorecard_training,
)
from wauc_fast.tabular.task import Task, trust

#: Blends are tried in quarters, and a member that ends with less than LEAST_SHARE is left out.
PARTS = 4
LEAST_SHARE = 0.02


class Trainer(Protocol):
    """The module that trains one kind of member."""

    def fit(self, task: Task) -> tuple[Member, Floats]:
        """The model, and the out-of-fold logits of `task.judged`."""

    def total_steps(self, task: Task) -> int:
        """How far `fit` moves the progress bar, through `task.tick`."""


TRAINERS: dict[str, Trainer] = {
    "linear": scorecard_training,
    "network": network_training,
    "trees": forest_training,
}


def member_names(model: str) -> list[str]:
    return list(MEMBERS) if model == "auto" else [model]


def total_steps(task: Task, names: list[str]) -> int:
    return sum(TRAINERS[name].total_steps(task) for name in names)


def blend(task: Task, fitted: dict[str, tuple[Member, Floats]]) -> tuple[Blend, Floats]:
    """The blend, and its out-of-fold logits."""
    logits = {name: held_out for name, (_, held_out) in fitted.items()}
    tried = [p for p in product(range(PARTS + 1), repeat=len(fitted)) if sum(p) == PARTS]
    mixes = [Blend({}, dict(zip(fitted, np.divide(p, PARTS), strict=True))) for p in tried]
    found = trust([task.row_costs(each.mix(logits)) for each in mixes]) @ tried / PARTS
    kept = {name: s for name, s in zip(fitted, found.tolist(), strict=True) if s >= LEAST_SHARE}
    shares = {name: share / sum(kept.values()) for name, share in kept.items()}
    chosen = Blend({name: fitted[name][0] for name in kept}, shares)
    return chosen, chosen.mix(logits)


def fit_blend(task: Task, names: list[str]) -> tuple[Blend, Floats]:
    with torch.inference_mode(False), torch.enable_grad():  # whatever the caller is in the midst of
        return blend(task, {name: TRAINERS[name].fit(task) for name in names})
