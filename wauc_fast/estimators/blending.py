"""Training the members that a kind of model asks for, and weighing them by out-of-fold cost."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch

from wauc_fast.arrays import Floats
from wauc_fast.estimators import linear, network, trees
from wauc_fast.estimators.scorers import Blend, Member
from wauc_fast.estimators.task import Task, trust

FITS: dict[str, Callable[[Task], tuple[Member, Floats]]] = {
    "linear": lambda task: linear.shrunk(task, linear.linear_path(task)),
    "network": lambda task: network.shrunk(task, network.network_path(task)),
    "trees": trees.fit_forest,
}
#: Blends are tried in quarters, and a member that ends with less than LEAST_SHARE is left out.
PARTS, LEAST_SHARE = 4, 0.02


def member_names(task: Task, model: str) -> list[str]:
    return list(FITS) if model == "auto" else [model]


def total_steps(task: Task, names: list[str]) -> int:
    steps = {
        "linear": linear.steps(task) * len(linear.tilts(task)),
        "network": network.warm_up_steps(task) + network.tuning_steps(task),
        "trees": trees.TICKS * task.folds,
    }
    return sum(steps[name] for name in names)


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
        return blend(task, {name: FITS[name](task) for name in names})
