"""LibAUC's losses, each with its own optimiser and the balanced batches that it needs."""

from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from benchmarks.losses.tuning import Learner, Trial

INSTALLED = find_spec("libauc") is not None
POSITIVE_SHARE = 0.25


def _losses() -> ModuleType:
    from libauc.losses import auc

    # It checks that a batch has a positive with Python's `sum`, which takes most of a step.
    auc.sum = torch.sum
    return auc


def aucm(trials: list[Trial]) -> Learner:
    from libauc.optimizers import PESG

    losses = [_losses().AUCMLoss() for _ in trials]
    optimizers = [
        PESG(trial.parameters(), loss, trial.rate, mode="adam", verbose=False)
        for trial, loss in zip(trials, losses, strict=True)
    ]

    def total(logits: Tensor, y: Tensor, rows: Tensor) -> Tensor:
        scores = logits.sigmoid().unbind(1)
        return sum(loss(own, y) for loss, own in zip(losses, scores, strict=True))

    return Learner(total, optimizers, POSITIVE_SHARE)


def pauc_dro(trials: list[Trial], training_rows: int, temperature: float = 1.0) -> Learner:
    """`temperature` is its Lambda: the lower, the more it weighs the top negatives."""
    from libauc.optimizers import SOPAs

    losses = [_losses().pAUC_DRO_Loss(training_rows, Lambda=temperature) for _ in trials]
    optimizers = [SOPAs(trial.parameters(), trial.rate, verbose=False) for trial in trials]

    def total(logits: Tensor, y: Tensor, rows: Tensor) -> Tensor:
        scores = logits.sigmoid().unbind(1)
        return sum(loss(own, y, rows) for loss, own in zip(losses, scores, strict=True))

    return Learner(total, optimizers, POSITIVE_SHARE)
