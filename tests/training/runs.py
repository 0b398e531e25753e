"""Trainers and runs that the tests of `SACCL.fit` share."""

import random
import warnings

import numpy as np
import torch
from torch import optim
from torch.utils.data import DataLoader, default_collate

from tests.small_models import dataset, network, same_state, state_of
from wauc_fast import SACCL, TrainingWarning

X, Y = dataset(1024).tensors
VALIDATION = [dataset(seed=7).tensors]


def batches_of(X, y, size=64):
    return list(zip(X.split(size), y.split(size), strict=True))


BATCHES = batches_of(X, Y)


class Interrupted(Exception):
    pass


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def trainer_for(loss, rate=0.02, model=None, **options):
    model = model or network()
    return SACCL(model, loss, optim.Adam(model.parameters(), rate), **options)


def noisy_trainer_for(loss, rate=0.02, **options):
    """Its model has buffers, and draws random numbers."""
    return trainer_for(loss, rate, network(normalised=True, dropout=0.2), **options)


def interrupt(trainer, after):
    """Raise in place of one step of the optimiser."""
    steps = iter(range(after, -(2**20), -1))

    def count(*_):
        if next(steps) == 0:
            raise Interrupted

    trainer.optimizer.register_step_pre_hook(count)


def said(trainer, batches=BATCHES, epochs=4, **options):
    """The warnings of a run."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        trainer.fit(batches, epochs, progress=False, **options)
    assert all(each.category is TrainingWarning for each in caught)
    return [str(each.message) for each in caught]


def augmented(rows):
    X, y = default_collate(rows)
    return X + (np.random.normal() + random.random()) / 10, y


def full_run(loss, epochs, path=None, seed=0, rate=0.02):
    """A run that draws from every generator, and has every kind of state."""
    trainer = noisy_trainer_for(loss, rate, scaler=torch.amp.GradScaler("cpu"))
    trainer.scheduler = optim.lr_scheduler.MultiStepLR(trainer.optimizer, [1, 3])
    seed_all(seed)
    generator = torch.Generator().manual_seed(seed)
    loader = DataLoader(dataset(), 64, True, collate_fn=augmented, generator=generator)
    options = {"fresh_batches": True, "neumann": 4, "validation": VALIDATION, "patience": 9}
    return trainer, trainer.fit(loader, epochs, checkpoint=path, progress=False, **options)


def assert_identical(one, other):
    """Each is a trainer and its history."""
    assert one[1] == other[1]
    assert same_state(one[0].model, state_of(other[0].model))
    assert same_state(one[0].criterion, state_of(other[0].criterion))
