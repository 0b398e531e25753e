"""A run shows its health, says once when it has gone wrong, and stays quiet when it has not."""

import json
import resource
import signal
import warnings
import zipfile

import pytest
import torch
from matplotlib.figure import Figure
from torch import nn, optim
from torch.utils.data import DataLoader, IterableDataset

import wauc_fast
from tests.tolerances import assert_close
from tests.small_models import COSTS, LOSSES, dataset, gradients_of, network, parameters_of
from wauc_fast import SACCL, CostSpaceLoss, TrainingWarning, WAUCLoss

X, Y = dataset(1024).tensors
BATCHES, VALIDATION = list(zip(X.split(64), Y.split(64), strict=True)), [dataset(seed=7).tensors]


def trainer_for(loss, rate=0.02, model=None, **options):
    model = model or network()
    return SACCL(model, loss, optim.Adam(model.parameters(), rate), **options)


def said(trainer, batches=BATCHES, epochs=4, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        trainer.fit(batches, epochs, progress=False, **options)
    assert all(each.category is TrainingWarning for each in caught)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("clip", [None, 1e-3])
def test_a_record(clip, capsys):
    trainer = trainer_for(LOSSES["cost_space"](), max_grad_norm=clip)
    history = trainer.fit(BATCHES, 2, validation=VALIDATION)
    (x, y), record = VALIDATION[0], json.loads(json.dumps(history))[-1]
    assert_close(record["trivial_cost"], wauc_fast.expected_cost(y, 0 * y, COSTS, prior=0.3))
    assert_close(record["auc"], wauc_fast.auc(y, trainer.model(x)))
    if clip is None:
        assert_close(record["gradient_norm"], gradients_of(trainer.model).norm())
    assert record["gradient_norm"] > 0.01 and history.stop_reason == "epochs"
    assert "trivial_cost" in capsys.readouterr().err
    axes = wauc_fast.plot_history(history, Figure().subplots())
    assert [len(each.lines) for each in axes.figure.axes] == [2, 3] and "epochs" in axes.get_title()


def test_why_a_run_stopped():
    def callback(record):
        if record["epoch"] == 2:
            raise StopIteration

    options = {"validation": VALIDATION, "progress": False}
    history = trainer_for(LOSSES["wauc"]()).fit(BATCHES, 9, callback=callback, **options)
    assert (len(history), history.stop_reason) == (2, "callback")
    history = trainer_for(LOSSES["cost_space"]()).fit(BATCHES, 99, patience=1, **options)
    assert len(history) < 99 and history.stop_reason == "patience"


@pytest.mark.parametrize("validation", [None, VALIDATION])
def test_a_sound_run_is_quiet(make_loss, validation):
    assert said(trainer_for(make_loss()), validation=validation) == []


@pytest.mark.parametrize("validation", [None, VALIDATION])
def test_a_network_that_a_high_rate_has_killed(validation):
    model = network()
    model[1] = nn.ReLU()
    nn.init.constant_(model[0].bias, -50)
    (message,) = said(trainer_for(LOSSES["cost_space"](), 1, model), validation=validation)
    assert "Nothing was learnt: the AUC" in message and "learning rate" in message


def test_logits_that_explode():
    batches = [(3000 * x, y) for x, y in BATCHES]
    model = nn.Linear(3, 1).double()
    nn.init.ones_(model.weight)
    assert "logits have exploded" in said(trainer_for(LOSSES["wauc"](), 0.3, model), batches)[0]


def test_no_pair_to_rank_and_no_weight_moved():
    single = list(zip(X[:9].split(1), Y[:9].split(1), strict=True))
    (message,) = said(trainer_for(LOSSES["partial_auc"]()), single)
    assert "loss was 0 throughout" in message
    (message,) = said(trainer_for(LOSSES["wauc"](), 0))
    assert "no weight moved" in message


@pytest.mark.parametrize("kind", [CostSpaceLoss, WAUCLoss])
def test_a_rate_far_from_the_declared_one(kind):
    (message,) = said(trainer_for(kind(COSTS, 0.01)))
    assert "against 0.01" in message and "sampling_prior" in message
    assert said(trainer_for(kind(COSTS, 0.01, sampling_prior=0.3))) == []
    weighted = [(x, (y, torch.where(y > 0, 0.025, 1))) for x, y in BATCHES]
    assert not any("rate is far" in each for each in said(trainer_for(kind(COSTS, 0.01)), weighted))


@pytest.mark.parametrize("path", ["host", "device"])
@pytest.mark.parametrize(
    ("values", "odd"),
    [((0, 1, 255), True), ((1, 2, 2), True), ((0, 255, 255), False), ((-1, 1, -100), False)],
)
def test_a_third_kind_of_target_is_said_once(make_loss, path, values, odd, request):
    if path == "device":
        request.getfixturevalue("device_path")
    kind = Y.long() + (Y > 0) * (torch.arange(len(Y)) % 5 == 0)
    batches = list(zip(X.split(64), torch.tensor(values)[kind].split(64), strict=True))
    assert (
        sum("trains as positive" in each for each in said(trainer_for(make_loss()), batches)) == odd
    )


def test_a_losss_first_call_looks_at_the_targets(make_loss):
    loss, target = make_loss(), torch.tensor([0, 1, 255, 0])
    with pytest.warns(TrainingWarning, match="0, 1, 255.*ignore_index"):
        loss(X[:4, 0], target)
    loss(X[:4, 0], target)
    make_loss(ignore_index=255)(X[:4, 0], target)
    for first in 0, 1:
        with pytest.raises(ValueError, match="3 classes.*one label for each class"):
            make_loss()(X[:4, 0], first + torch.tensor([0, 1, 2, 0]))


def test_statistics_that_overflow_in_float16():
    model, batches = (
        network(normalised=True, dtype=torch.float32),
        [(x.float(), y) for x, y in BATCHES],
    )
    model.register_buffer("mask", torch.tensor(-torch.inf))  # which is meant to be so
    options = {"autocast": torch.float16, "scaler": torch.amp.GradScaler("cpu", init_scale=4)}
    assert said(trainer_for(LOSSES["cost_space"](), model=model, **options), batches, 2) == []
    batches[3][0][0, 0] = 9e4
    with pytest.raises(RuntimeError, match=r"buffer 1\.running_mean is not finite.*bfloat16"):
        said(trainer_for(LOSSES["cost_space"](), model=model, **options), batches)


def test_a_skipped_step_does_not_move_the_scheduler():
    scaler, model = torch.amp.GradScaler("cpu", init_scale=4), network(dtype=torch.float32)
    trainer = trainer_for(LOSSES["wauc"](), model=model, scaler=scaler, schedule_every="step")
    trainer.scheduler = optim.lr_scheduler.StepLR(trainer.optimizer, 1, 0.9)
    for k, (x, y) in enumerate(BATCHES):
        trainer.step((x.float() / (k % 5 != 1), y))
    assert trainer.scheduler.last_epoch == len(BATCHES) - 3


def test_the_baseline_takes_the_same_batches_and_is_judged_by_cost():
    trainer, (x, y) = trainer_for(nn.BCEWithLogitsLoss()), VALIDATION[0]
    batches = [(x, y > 0) for x, y in BATCHES]
    with pytest.raises(ValueError, match="pass costs="):
        trainer.fit(batches, validation=VALIDATION)
    options = {"validation": VALIDATION, "costs": COSTS, "prior": 0.1, "progress": False}
    record = trainer.fit(batches, 3, **options)[-1]
    expected = wauc_fast.expected_cost(y, trainer.model(x), COSTS, prior=0.1)
    assert_close(record["validation_cost"], expected)


def test_resume_chooses(tmp_path):
    path, options = tmp_path / "run.pt", {"progress": False}
    with pytest.raises(FileNotFoundError, match="no checkpoint at"):
        trainer_for(LOSSES["wauc"]()).fit(BATCHES, checkpoint=path, resume=True)
    (old := trainer_for(LOSSES["wauc"]())).fit(BATCHES, checkpoint=path, **options)
    new = trainer_for(LOSSES["wauc"](), 0.05)
    (message,) = said(new, epochs=1, checkpoint=path)
    assert "Nothing was left to train" in message and "resume=False" in message
    (new := trainer_for(LOSSES["wauc"](), 0.05)).fit(
        BATCHES, checkpoint=path, resume=False, **options
    )
    assert not torch.equal(parameters_of(new.model), parameters_of(old.model))
    assert len(new.fit(BATCHES, 2, checkpoint=path, resume=True, **options)) == 2


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (CostSpaceLoss, {"sampling_prior": 0.5}),
        (CostSpaceLoss, {"temperature": 0.1}),
        (CostSpaceLoss, {"bce_weight": 0.5}),
        (CostSpaceLoss, {"soft_targets": True}),
        (WAUCLoss, {"inner": wauc_fast.ConvexPenalized()}),
        (WAUCLoss, {"inner": wauc_fast.Penalized(reading="literal")}),
        (WAUCLoss, {"bandwidth": 0.45}),
        (WAUCLoss, {"kernel": "logistic"}),
        (WAUCLoss, {"damping": 1.0}),
    ],
)
def test_a_state_knows_its_settings(kind, change):
    ((name, value),), saved = change.items(), kind(COSTS, 0.3, **change)
    assert f"{name}={value!r}" in repr(saved)
    kind(COSTS, 0.3, **change).load_state_dict(saved.state_dict())
    with pytest.warns(TrainingWarning, match=f"its {name} is"):
        kind(COSTS, 0.3).load_state_dict(saved.state_dict())


def test_an_iterable_dataset_gets_a_new_order_each_epoch():
    class Stream(IterableDataset):
        epochs = ()

        def set_epoch(self, epoch):
            self.epochs += (epoch,)

        def __iter__(self):
            return zip(X, Y, strict=True)

    assert said(trainer_for(LOSSES["wauc"]()), DataLoader(stream := Stream(), 256), 3) == []
    assert stream.epochs == (0, 1, 2)


def test_an_entry_that_is_marked_as_a_folder_is_refused(tmp_path):
    said(trainer_for(LOSSES["wauc"]()), epochs=1, checkpoint=(path := tmp_path / "run.pt"))
    with zipfile.ZipFile(path) as archive:
        entries = [(each, archive.read(each)) for each in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in entries:
            entry.external_attr |= 0x10 * entry.filename.endswith("data/3")
            archive.writestr(entry, data)
    with pytest.raises(ValueError, match="damaged.*data/3 is marked as a folder"):
        said(trainer_for(LOSSES["wauc"]()), checkpoint=path)


def test_a_checkpoint_that_hits_a_size_limit_names_its_path(tmp_path):
    trainer = trainer_for(
        LOSSES["wauc"](), model=nn.Sequential(nn.Linear(3, 9000), nn.Linear(9000, 1)).double()
    )
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*run\.pt"):
            trainer.fit(BATCHES[:1], checkpoint=tmp_path / "run.pt", progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(tmp_path.iterdir())


def test_sound_runs_of_unusual_models_and_losses_are_left_alone():
    class TwoLogits(CostSpaceLoss):
        def inner_step(self, logits, target, **options):
            return super().inner_step(logits.diff()[:, 0], target, **options)

        def outer_loss(self, logits, target, **options):
            return super().outer_loss(logits.diff()[:, 0], target, **options)

    model = nn.Sequential(nn.Linear(X.shape[1], 2))
    model.codes = nn.Parameter(torch.ones(3, dtype=torch.int8), requires_grad=False)
    model.register_forward_pre_hook(
        lambda own, _: own.register_buffer("mask", torch.full((2,), -torch.inf))
    )
    assert said(trainer_for(TwoLogits(COSTS, 0.3), model=model.to(X.dtype))) == []


def test_stray_targets_are_found_in_validation_and_under_cross_entropy():
    stray = Y.where(torch.arange(len(Y)) % 9 > 0, 255)
    trainer = trainer_for(LOSSES["cost_space"]())
    assert "0, 1, 255" in said(trainer, validation=[(X, stray)])[0]
    assert "outside 0 to 1" in said(trainer_for(nn.BCEWithLogitsLoss()), [(X, stray)], 1)[0]


def test_a_run_is_judged_by_how_it_ends():
    batches = BATCHES * 6 + [(x, y.roll(1)) for x, y in BATCHES] * 2
    assert "Nothing was learnt" in said(trainer_for(LOSSES["cost_space"]()), batches, 1)[0]


def test_states_can_be_averaged():
    states = [LOSSES["wauc"]().state_dict() for _ in range(3)]
    mean = {key: sum(each[key] for each in states) / 3 for key in states[0]}
    with warnings.catch_warnings(action="error"):
        assert not LOSSES["wauc"]().load_state_dict(mean).missing_keys
