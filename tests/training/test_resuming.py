"""A run that is interrupted anywhere resumes to the same bits, or says why it cannot."""

import random

import numpy as np
import pytest
import torch
from torch import optim
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from tests.training.test_fit import assert_identical, augmented, trainer_for
from tests.tolerances import assert_close
from tests.small_models import COSTS, LABELLED, LOSSES, dataset, labelled_batch, network
from wauc_fast import SACCL, expected_cost


class Interrupted(Exception):
    pass


def run(loader, path=None, stop_after=None, *, rate=0.02, seed=0, **options):
    trainer = trainer_for(LOSSES["wauc"](), rate, schedule_every="step")
    trainer.scheduler = optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9)
    torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)
    left = [stop_after]

    def count(*_):
        if left[0] == 0:
            raise Interrupted
        left[0] -= 1

    if stop_after is not None:
        trainer.optimizer.register_step_pre_hook(count)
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


def test_damaged_weights_are_refused(tmp_path):
    trainer, _ = run(lambda: [dataset().tensors], path := tmp_path / "run.pt")
    weights = trainer.model[0].weight.detach().numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    with pytest.raises(ValueError, match="damaged.*checksum"):
        run(lambda: [dataset().tensors], path)


@pytest.mark.parametrize("keys", [["draws"], ["run", "history"], ["optimizer", "param_groups"]])
def test_a_missing_key_is_named(tmp_path, keys):
    run(lambda: [dataset().tensors], path := tmp_path / "run.pt")
    saved = torch.load(path)
    del (saved[keys[0]] if len(keys) > 1 else saved)[keys[-1]]
    torch.save(saved, path)
    with pytest.raises(ValueError, match=f"damaged: it lacks '{keys[-1]}'"):
        run(lambda: [dataset().tensors], path)


def test_validation_of_several_labels_is_their_mean():
    (X, y, weight), model = labelled_batch(), network(outputs=3)
    trainer = SACCL(model, loss := LABELLED["cost_space"](), optim.SGD(model.parameters(), 0))
    (record,) = trainer.fit([(X, y)], validation=[(X, (y, weight))], progress=False)
    costs = [
        expected_cost(
            y[rows, k], model(X)[rows, k], COSTS, prior=loss.prior[k], sample_weight=weight[rows, k]
        )
        for k, rows in enumerate((y >= 0).T)
    ]
    assert_close(record["validation_cost"], np.mean(costs))
    y[:, 1] = 0
    with pytest.warns(UserWarning, match="in label 1"):
        (record,) = trainer.fit([(X, y)], validation=[(X, (y, weight))], progress=False)
    assert_close(record["validation_cost"], np.mean(costs[::2]))
