"""A run that is interrupted anywhere resumes to the same bits, or says why it cannot."""

import numpy as np
import pytest
import torch
from torch import optim
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from tests.small_models import LOSSES, dataset
from tests.training.runs import (
    Interrupted,
    assert_identical,
    augmented,
    full_run,
    interrupt,
    noisy_trainer_for,
    seed_all,
)


def test_between_epochs(make_loss, tmp_path):
    full_run(make_loss(), 2, tmp_path / "run.pt")
    assert torch.load(tmp_path / "run.pt", weights_only=True)["wauc_checkpoint"] == 2
    assert_identical(
        full_run(make_loss(), 4, tmp_path / "run.pt", seed=1), full_run(make_loss(), 4)
    )


def run(loader, path=None, stop_after=None, *, rate=0.02, seed=0, **options):
    trainer = noisy_trainer_for(LOSSES["wauc"](), rate, schedule_every="step")
    trainer.scheduler = optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9)
    seed_all(seed)
    if stop_after is not None:
        interrupt(trainer, stop_after)
    return trainer, trainer.fit(loader(), 3, checkpoint=path, progress=False, **options)


def assert_resumes(loader, path, stop_after, **options):
    with pytest.raises(Interrupted):
        run(loader, path, stop_after, **options)
    unbroken = {key: value for key, value in options.items() if key != "checkpoint_every"}
    assert_identical(run(loader, path, seed=1, **options), run(loader, **unbroken))


@pytest.mark.parametrize("stop_after", [2, 5, 8, 11])
@pytest.mark.parametrize("fresh", [False, True])
def test_within_an_epoch(tmp_path, stop_after, fresh):
    def loader():
        return DataLoader(dataset(128), 32, True, collate_fn=augmented)

    options = {"checkpoint_every": 2, "fresh_batches": fresh, "validation": [dataset().tensors]}
    assert_resumes(loader, tmp_path / "run.pt", stop_after, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("stop_after", "every"), [(4, None), (2, 1), (7, 1)])
def test_with_persistent_workers(tmp_path, stop_after, every):
    def loader():
        return DataLoader(dataset(128), 32, True, num_workers=1, persistent_workers=True)

    assert_resumes(loader, tmp_path / "run.pt", stop_after, checkpoint_every=every)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_with_a_numpy_learning_rate(tmp_path, kind):
    assert_resumes(lambda: [dataset().tensors], tmp_path / "run.pt", 1, rate=kind(0.02))
    saved = torch.load(tmp_path / "run.pt", weights_only=True)
    saved["optimizer"]["param_groups"][0]["lr"] = kind(0.01)  # as the first release wrote it
    torch.save(saved, tmp_path / "run.pt")
    with pytest.warns(UserWarning, match="Nothing was left"):
        trainer, _ = run(lambda: [], tmp_path / "run.pt")
    assert trainer.optimizer.param_groups[0]["lr"] == kind(0.01)


def test_a_sampler_inside_a_batch_sampler_is_told_the_epoch():
    sampler = DistributedSampler(rows := dataset(64), 1, 0)
    run(lambda: DataLoader(rows, batch_sampler=BatchSampler(sampler, 32, False)))
    assert sampler.epoch == 2
