"""Checkpoints of every format load, and one that is damaged or for another loss is left alone."""

import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import nn

from tests.small_models import COSTS, LOSSES, dataset, parameters_of, same_state, state_of
from tests.training.runs import BATCHES, assert_identical, full_run, said, trainer_for
from wauc_fast import CostSpaceLoss, PartialAUCLoss, Penalized, TrainingWarning, WAUCLoss
from wauc_fast.training import checkpoints

ROOT = Path(__file__).parents[2]
#: The settings that the checkpoints of format 1 were made with.
EARLIER = {
    "cost_space": {},
    "wauc": {"inner": Penalized(), "bandwidth": 0.2},
    "partial_auc": {"surrogate": "tight"},
}


def stored(name, folder):
    return shutil.copy(ROOT / "tests/stored" / f"checkpoint_{name}.pt", folder / "run.pt")


@pytest.mark.parametrize(
    ("number", "name"), [(1, "cost_space"), (1, "wauc"), (1, "partial_auc"), (2, "cost_space")]
)
def test_a_stored_checkpoint_still_resumes(number, name, tmp_path):
    path = stored(f"{number}_{name}", tmp_path)
    saved = torch.load(path, weights_only=True)
    assert saved["wauc_checkpoint"] == number
    with pytest.warns(TrainingWarning, match="Nothing was left to train"):
        trainer, history = full_run(LOSSES[name](**EARLIER[name]), 2, path)
    assert history == saved["run"]["history"]
    assert same_state(trainer.model, saved["run"]["best"]["model"])
    for epochs in 3, 4:  # the second time it has today's format
        assert len(full_run(LOSSES[name](**EARLIER[name]), epochs, path)[1]) == epochs


def test_a_stored_checkpoint_of_format_2_knows_its_run(tmp_path):
    with pytest.raises(ValueError, match="lr was 0.02"):
        full_run(LOSSES["cost_space"](), 3, stored("2_cost_space", tmp_path), rate=0.1)


@pytest.mark.parametrize(
    ("name", "arguments"), [("wauc", "inner=Penalized.*bandwidth=0.2"), ("partial_auc", "'tight'")]
)
def test_a_checkpoint_of_the_earlier_defaults_names_them(name, arguments, tmp_path):
    with pytest.raises(ValueError, match=arguments):
        full_run(LOSSES[name](), 3, stored(f"1_{name}", tmp_path))


KILLED_WHILE_SAVING = """
import os, signal, sys, torch
from tests.small_models import LOSSES
from tests.training.runs import full_run

def save(state, stream, whole=torch.save):
    if state["epoch"] < 3:
        return whole(state, stream)
    stream.write(b"half a file")
    stream.flush()
    os.kill(os.getpid(), signal.SIGKILL)

torch.set_num_threads(1)
torch.save = save
full_run(LOSSES["wauc"](), 4, sys.argv[1])
"""


@pytest.mark.slow
def test_being_killed_in_the_middle_of_a_save(tmp_path):
    path = tmp_path / "run.pt"
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, path], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert torch.load(path, weights_only=True)["epoch"] == 2
    assert_identical(full_run(LOSSES["wauc"](), 4, path, seed=1), full_run(LOSSES["wauc"](), 4))


@pytest.mark.parametrize(
    ("saved", "other", "message"),
    [
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss([0.2, 0.4], 0.3), "costs"),
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss(COSTS, 0.3, grid_size=65), "grid_size.*129.*65"),
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss(COSTS, 0.3, grid_limit=15), "grid_limit"),
        (CostSpaceLoss(COSTS, 0.3), CostSpaceLoss(COSTS, 0.2), "prior.*0.3.*0.2"),
        (CostSpaceLoss(COSTS, 0.3, temperature=0.1), CostSpaceLoss(COSTS, 0.3), "temperature=0.1"),
        (CostSpaceLoss(COSTS, 0.3), WAUCLoss(COSTS, 0.3), "for CostSpaceLoss"),
        (WAUCLoss([0.2, 0.4], 0.3), WAUCLoss([0.2, 0.5], 0.3), "costs"),
        (PartialAUCLoss((0, 0.1)), PartialAUCLoss((0, 0.2)), "fpr_range"),
    ],
)
def test_a_state_for_another_problem_is_refused(saved, other, message):
    first = trainer_for(saved)
    first.step(dataset().tensors)
    second = trainer_for(other)
    before = state_of(second.model)
    with pytest.raises(ValueError, match=message):
        second.load_state_dict(first.state_dict())
    assert same_state(second.model, before)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot resume"),
        ({}, "not a SACCL"),
        ({"wauc_checkpoint": checkpoints.FORMAT + 1}, "Upgrade"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, content, message):
    path = tmp_path / "run.pt"
    if content is None:
        path.write_text("notes")
    else:
        torch.save(content, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        full_run(LOSSES["wauc"](), 1, path)
    assert path.read_bytes() == before


@pytest.fixture
def finished(tmp_path):
    """A run of one epoch, and its checkpoint."""
    trainer = trainer_for(LOSSES["cost_space"]())
    assert said(trainer, epochs=1, checkpoint=tmp_path / "run.pt") == []
    return trainer, tmp_path / "run.pt"


def resume(path):
    said(trainer_for(LOSSES["cost_space"]()), epochs=2, checkpoint=path)


def test_resume_chooses(finished):
    old, path = finished
    with pytest.raises(FileNotFoundError, match="no checkpoint at"):
        said(old, checkpoint=path.with_name("other.pt"), resume=True)
    (message,) = said(trainer_for(LOSSES["cost_space"]()), epochs=1, checkpoint=path)
    assert "Nothing was left to train" in message and "resume=False" in message
    new = trainer_for(LOSSES["cost_space"](), 0.05)
    assert said(new, epochs=1, checkpoint=path, resume=False) == []
    assert not torch.equal(parameters_of(new.model), parameters_of(old.model))
    assert len(new.fit(BATCHES, 2, checkpoint=path, resume=True, progress=False)) == 2


def test_damaged_weights_are_refused(finished):
    trainer, path = finished
    weights = trainer.model[0].weight.detach().numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    with pytest.raises(ValueError, match="damaged.*checksum"):
        resume(path)


@pytest.mark.parametrize(
    "keys",
    [["draws"], ["run", "history"], ["run", "identity", "data"], ["optimizer", "param_groups"]],
)
def test_a_missing_key_is_named(finished, keys):
    _, path = finished
    saved = part = torch.load(path)
    for key in keys[:-1]:
        part = part[key]
    del part[keys[-1]]
    torch.save(saved, path)
    with pytest.raises(ValueError, match=f"damaged: it lacks '{keys[-1]}'"):
        resume(path)


def test_an_entry_that_is_marked_as_a_folder_is_refused(finished):
    _, path = finished
    with zipfile.ZipFile(path) as archive:
        entries = [(each, archive.read(each)) for each in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in entries:
            if entry.filename.endswith("data/3"):
                entry.external_attr |= checkpoints.FOLDER
            archive.writestr(entry, data)
    with pytest.raises(ValueError, match="damaged.*data/3 is marked as a folder"):
        resume(path)


def test_eight_ranks_are_sent_one_copy(finished):
    trainer, path = finished
    with (
        mock.patch.object(dist, "get_rank", return_value=0),
        mock.patch.object(dist, "all_gather_object") as gather,
        mock.patch.object(dist, "broadcast_object_list") as broadcast,
    ):
        state = checkpoints.load(path, trainer.model, world=8)
    (sent,) = broadcast.call_args.args[0]
    assert sent is state and broadcast.call_count == 1 and not gather.called


def test_a_checkpoint_that_hits_a_size_limit_names_its_path(tmp_path):
    model = nn.Sequential(nn.Linear(3, 9000), nn.Linear(9000, 1)).double()
    trainer = trainer_for(LOSSES["wauc"](), model=model)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*run\.pt"):
            trainer.fit(BATCHES[:1], checkpoint=tmp_path / "run.pt", progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(tmp_path.iterdir())
