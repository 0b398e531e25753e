"""`SACCL.fit`: validation, early stopping, divergence and checkpoints."""

import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import optim
from torch.utils.data import DataLoader, default_collate

import wauc_fast
from tests.tolerances import assert_close
from tests.small_models import COSTS, LOSSES, dataset, network, parameters_of, same_state, state_of
from wauc_fast import SACCL, CostSpaceLoss, WAUCLoss

ROOT = Path(__file__).parents[2]
VALIDATION = [dataset(seed=7).tensors]


def trainer_for(criterion, rate=0.02, **options):
    model = network(normalised=True, dropout=0.2)
    return SACCL(model, criterion, optim.Adam(model.parameters(), rate), **options)


def augmented(rows):
    X, y = default_collate(rows)
    return X + (np.random.normal() + random.random()) / 10, y


def run(name, epochs, path=None, seed=0):
    """A run that draws from every generator, and has every kind of state."""
    trainer = trainer_for(LOSSES[name](), scaler=torch.amp.GradScaler("cpu"))
    trainer.scheduler = optim.lr_scheduler.MultiStepLR(trainer.optimizer, [1, 3])
    for set_seed in random.seed, np.random.seed, torch.manual_seed:
        set_seed(seed)
    loader = DataLoader(
        dataset(), 64, True, collate_fn=augmented, generator=torch.Generator().manual_seed(seed)
    )
    options = {"fresh_batches": True, "neumann": 4, "validation": VALIDATION, "patience": 9}
    return trainer, trainer.fit(loader, epochs, checkpoint=path, progress=False, **options)


def assert_identical(one, other):
    assert one[1] == other[1]
    assert same_state(one[0].model, state_of(other[0].model))
    assert same_state(one[0].criterion, state_of(other[0].criterion))


@pytest.mark.parametrize("name", LOSSES)
def test_resuming_is_bit_identical(name, tmp_path):
    run(name, 2, tmp_path / "run.pt")
    assert torch.load(tmp_path / "run.pt", weights_only=True)["wauc_checkpoint"] == 1
    assert_identical(run(name, 4, tmp_path / "run.pt", seed=1), run(name, 4))


KILLED_WHILE_SAVING = """
import os, signal, sys, torch
from tests.training.test_fit import run

def save(state, stream, whole=torch.save):
    if state["epoch"] < 3:
        return whole(state, stream)
    stream.write(b"half a file"), stream.flush(), os.kill(os.getpid(), signal.SIGKILL)

torch.set_num_threads(1)
torch.save = save
run("wauc", 4, sys.argv[1])
"""


@pytest.mark.slow
def test_being_killed_in_the_middle_of_a_save(tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "run.pt"], cwd=ROOT
    )
    assert killed.returncode == -signal.SIGKILL
    assert torch.load(tmp_path / "run.pt", weights_only=True)["epoch"] == 2
    assert_identical(run("wauc", 4, tmp_path / "run.pt", seed=1), run("wauc", 4))


@pytest.mark.parametrize("name", LOSSES)
def test_a_checkpoint_of_format_1_still_resumes(name, tmp_path):
    (tmp_path / "run.pt").write_bytes(
        (ROOT / "tests/stored" / f"checkpoint_1_{name}.pt").read_bytes()
    )
    saved = torch.load(tmp_path / "run.pt", weights_only=True)
    with pytest.warns(wauc_fast.TrainingWarning, match="Nothing was left to train"):
        trainer, history = run(name, 2, tmp_path / "run.pt")
    assert history == saved["run"]["history"] and same_state(
        trainer.model, saved["run"]["best"]["model"]
    )
    assert len(run(name, 3, tmp_path / "run.pt")[1]) == 3


@pytest.mark.parametrize(
    ("saved", "other", "message"),
    [
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss([0.2, 0.4], 0.3), "its costs"),
        (
            CostSpaceLoss(COSTS, 0.3),
            CostSpaceLoss(COSTS, 0.3, grid_size=65),
            "grid_size is 129.*65",
        ),
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss(COSTS, 0.3, grid_limit=15), "grid_limit"),
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss(COSTS, 0.2), "prior is 0.3.*0.2"),
        (CostSpaceLoss(COSTS, 0.3), WAUCLoss(COSTS, 0.3), "for CostSpaceLoss"),
        (WAUCLoss([0.2, 0.4], 0.3), WAUCLoss([0.2, 0.5], 0.3), "its costs"),
        (wauc_fast.PartialAUCLoss((0, 0.1)), wauc_fast.PartialAUCLoss((0, 0.2)), "fpr_range"),
    ],
)
def test_a_state_for_another_problem_is_refused(saved, other, message):
    first, second = trainer_for(saved), trainer_for(other)
    first.step(dataset().tensors)
    before = state_of(second.model)
    with pytest.raises(ValueError, match=message):
        second.load_state_dict(first.state_dict())
    assert same_state(second.model, before)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot resume"), ({}, "not a SACCL"), ({"wauc_checkpoint": 2}, "Upgrade")],
)
def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, content, message):
    path = tmp_path / "run.pt"
    path.write_text("notes") if content is None else torch.save(content, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run("wauc", 1, path)
    assert path.read_bytes() == before


def test_early_stopping_restores_the_best_epoch(make_loss):
    trainer, seen = trainer_for(make_loss(), rate=0.3), []

    def keep(record):
        seen.append((record, state_of(trainer.model), state_of(trainer.criterion)))

    options = {"validation": VALIDATION, "patience": 3, "callback": keep, "progress": False}
    history = trainer.fit(DataLoader(dataset(), 64), 200, **options)
    best = int(np.argmin([record["validation_cost"] for record in history]))
    assert history == [each[0] for each in seen] and len(history) == best + 4
    assert same_state(trainer.model, seen[best][1]) and same_state(trainer.criterion, seen[best][2])
    assert trainer.model.training


def test_validation_is_the_expected_cost_at_the_deployed_prior():
    trainer, (X, y) = trainer_for(CostSpaceLoss(COSTS, 0.1, sampling_prior=0.3)), VALIDATION[0]
    (record,) = trainer.fit([dataset().tensors], validation=VALIDATION, progress=False)
    assert_close(
        record["validation_cost"],
        wauc_fast.expected_cost(y, trainer.model.eval()(X), COSTS, prior=0.1),
    )


@pytest.mark.parametrize(("every", "rate"), [("epoch", 1 / 4), ("step", 1 / 64)])
def test_schedulers(every, rate):
    trainer = trainer_for(LOSSES["wauc"](), rate=1, schedule_every=every)
    trainer.scheduler = optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.5)
    trainer.fit([dataset().tensors] * 3, 2, progress=False)
    assert trainer.scheduler.get_last_lr() == [rate]


def test_a_plateau_scheduler_watches_the_validation_cost():
    trainer = trainer_for(LOSSES["wauc"]())
    trainer.scheduler = optim.lr_scheduler.ReduceLROnPlateau(trainer.optimizer)
    (record,) = trainer.fit([dataset().tensors], validation=VALIDATION, progress=False)
    assert trainer.scheduler.best == record["validation_cost"]


@pytest.mark.parametrize(("fresh", "passes"), [(False, 4), (True, 16)])
def test_forward_passes_and_the_progress_bar(fresh, passes, capsys):
    trainer, seen = trainer_for(LOSSES["cost_space"]()), []
    trainer.model.register_forward_hook(lambda *_: seen.append(None))
    trainer.fit(DataLoader(dataset(), 64), fresh_batches=fresh)
    assert len(seen) == passes and "4/4" in capsys.readouterr().err


def test_divergence_raises_and_keeps_the_last_checkpoint(make_loss, tmp_path):
    trainer, (X, y) = trainer_for(make_loss()), dataset().tensors
    trainer.fit([(X, y)], checkpoint=tmp_path / "run.pt", progress=False)
    good = parameters_of(trainer.model)
    with pytest.raises(RuntimeError, match="diverged in epoch 2.*learning rate"):
        trainer.fit([(X / 0, y)], 2, checkpoint=tmp_path / "run.pt", progress=False)
    trainer.load_state_dict(torch.load(tmp_path / "run.pt", weights_only=True))
    assert torch.equal(parameters_of(trainer.model), good)


def test_misuse():
    trainer, batch = trainer_for(LOSSES["wauc"]()), dataset().tensors
    with pytest.raises(ValueError, match="patience needs validation"):
        trainer.fit([batch], patience=2)
    with pytest.raises(ValueError, match="serves only once"):
        trainer.fit(iter([batch]), 2, progress=False)
    with pytest.raises(TypeError, match="pair"):
        trainer.step({"x": batch[0]})
