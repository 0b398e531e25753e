"""`SACCL.fit`: its records, validation, early stopping, schedulers and divergence."""

import json

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch import nn, optim
from torch.utils.data import DataLoader, IterableDataset

import wauc_fast
from tests.small_models import (
    COSTS,
    LABELLED,
    LOSSES,
    dataset,
    gradients_of,
    labelled_batch,
    network,
    parameters_of,
    same_state,
    state_of,
)
from tests.tolerances import assert_close
from tests.training.runs import (
    BATCHES,
    VALIDATION,
    Interrupted,
    X,
    Y,
    assert_identical,
    interrupt,
    noisy_trainer_for,
    said,
    trainer_for,
)
from wauc_fast import SACCL, CostSpaceLoss, expected_cost


@pytest.mark.parametrize("clip", [None, 1e-3])
def test_a_record(clip, capsys, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)  # older versions of tqdm cut the bar to it
    trainer = trainer_for(LOSSES["cost_space"](), max_grad_norm=clip)
    history = trainer.fit(BATCHES, 2, validation=VALIDATION)
    x, y = VALIDATION[0]
    record = json.loads(json.dumps(history))[-1]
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


def test_early_stopping_restores_the_best_epoch(make_loss):
    trainer = noisy_trainer_for(make_loss(), rate=0.3)
    seen = []

    def keep(record):
        seen.append((record, state_of(trainer.model), state_of(trainer.criterion)))

    options = {"validation": VALIDATION, "patience": 3, "callback": keep, "progress": False}
    history = trainer.fit(DataLoader(dataset(), 64), 200, **options)
    best = int(np.argmin([record["validation_cost"] for record in history]))
    assert history == [each[0] for each in seen] and len(history) == best + 4
    assert same_state(trainer.model, seen[best][1]) and same_state(trainer.criterion, seen[best][2])
    assert trainer.model.training


def test_validation_is_the_expected_cost_at_the_deployed_prior():
    trainer = noisy_trainer_for(CostSpaceLoss(COSTS, 0.1, sampling_prior=0.3))
    X, y = VALIDATION[0]
    (record,) = trainer.fit([dataset().tensors], validation=VALIDATION, progress=False)
    assert_close(
        record["validation_cost"],
        wauc_fast.expected_cost(y, trainer.model.eval()(X), COSTS, prior=0.1),
    )


@pytest.mark.parametrize(("every", "rate"), [("epoch", 1 / 4), ("step", 1 / 64)])
def test_schedulers(every, rate):
    trainer = noisy_trainer_for(LOSSES["wauc"](), rate=1, schedule_every=every)
    trainer.scheduler = optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.5)
    trainer.fit([dataset().tensors] * 3, 2, progress=False)
    assert trainer.scheduler.get_last_lr() == [rate]


def test_a_plateau_scheduler_watches_the_validation_cost():
    trainer = noisy_trainer_for(LOSSES["wauc"]())
    trainer.scheduler = optim.lr_scheduler.ReduceLROnPlateau(trainer.optimizer)
    (record,) = trainer.fit([dataset().tensors], validation=VALIDATION, progress=False)
    assert trainer.scheduler.best == record["validation_cost"]


@pytest.mark.parametrize(("fresh", "passes"), [(False, 4), (True, 16)])
def test_forward_passes_and_the_progress_bar(fresh, passes, capsys):
    trainer = noisy_trainer_for(LOSSES["cost_space"]())
    seen = []
    trainer.model.register_forward_hook(lambda *_: seen.append(None))
    trainer.fit(DataLoader(dataset(), 64), fresh_batches=fresh)
    assert len(seen) == passes and "4/4" in capsys.readouterr().err


def test_divergence_raises_and_keeps_the_last_checkpoint(make_loss, tmp_path):
    trainer = noisy_trainer_for(make_loss())
    X, y = dataset().tensors
    trainer.fit([(X, y)], checkpoint=tmp_path / "run.pt", progress=False)
    good = parameters_of(trainer.model)
    with pytest.raises(RuntimeError, match="diverged in epoch 2.*learning rate"):
        trainer.fit([(X / 0, y)], 2, checkpoint=tmp_path / "run.pt", resume=True, progress=False)
    trainer.load_state_dict(torch.load(tmp_path / "run.pt", weights_only=True))
    assert torch.equal(parameters_of(trainer.model), good)


def test_misuse():
    trainer = noisy_trainer_for(LOSSES["wauc"]())
    batch = dataset().tensors
    with pytest.raises(ValueError, match="patience needs validation"):
        trainer.fit([batch], patience=2)
    with pytest.raises(ValueError, match="serves only once"):
        trainer.fit(iter([batch]), 2, progress=False)
    with pytest.raises(TypeError, match="pair"):
        trainer.step({"x": batch[0]})


def test_validation_of_several_labels_is_their_mean():
    X, y, weight = labelled_batch()
    model = network(outputs=3)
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


def test_a_skipped_step_does_not_move_the_scheduler():
    scaler = torch.amp.GradScaler("cpu", init_scale=4)
    model = network(dtype=torch.float32)
    trainer = trainer_for(LOSSES["wauc"](), model=model, scaler=scaler, schedule_every="step")
    trainer.scheduler = optim.lr_scheduler.StepLR(trainer.optimizer, 1, 0.9)
    for k, (x, y) in enumerate(BATCHES):
        trainer.step((x.float() / (k % 5 != 1), y))
    assert trainer.scheduler.last_epoch == len(BATCHES) - 3


def test_the_baseline_takes_the_same_batches_and_is_judged_by_cost():
    trainer = trainer_for(nn.BCEWithLogitsLoss())
    x, y = VALIDATION[0]
    batches = [(x, y > 0) for x, y in BATCHES]
    with pytest.raises(ValueError, match="pass costs="):
        trainer.fit(batches, validation=VALIDATION)
    options = {"validation": VALIDATION, "costs": COSTS, "prior": 0.1, "progress": False}
    record = trainer.fit(batches, 3, **options)[-1]
    expected = wauc_fast.expected_cost(y, trainer.model(x), COSTS, prior=0.1)
    assert_close(record["validation_cost"], expected)


def test_an_iterable_dataset_gets_a_new_order_each_epoch():
    class Stream(IterableDataset):
        epochs = ()

        def set_epoch(self, epoch):
            self.epochs += (epoch,)

        def __iter__(self):
            return zip(X, Y, strict=True)

    assert said(trainer_for(LOSSES["wauc"]()), DataLoader(stream := Stream(), 256), 3) == []
    assert stream.epochs == (0, 1, 2)


@pytest.mark.parametrize("pos_weight", [None, torch.tensor([1.0, 2.0, 5.0])])
def test_the_baseline_takes_weights_and_unknown_labels(pos_weight):
    x, y, weight = labelled_batch()
    loss = nn.BCEWithLogitsLoss(pos_weight=pos_weight)
    each = nn.BCEWithLogitsLoss(pos_weight=pos_weight, reduction="none")
    known = y >= 0
    twin = network(outputs=3)
    expected = (each(twin(x), y.where(known, 0)) * weight)[known].sum() / weight[known].sum()
    expected.backward()

    model = network(outputs=3)
    assert_close(trainer_for(loss, 0, model).step((x, (y, weight))), expected)
    assert_close(gradients_of(model), gradients_of(twin))

    model = network(outputs=3)
    parts = [(x[rows], (y[rows], weight[rows])) for rows in torch.arange(64).split(50)]
    assert_close(wauc_fast.accumulate_gradients(model, loss, parts), expected)
    assert_close(gradients_of(model), gradients_of(twin))


class Swapping(optim.SGD):
    """As schedulefree's: the weights that it trains are not those that it is judged by."""

    training = False

    def train(self):
        self._swap(True, 2)

    def eval(self):
        self._swap(False, 0.5)

    def _swap(self, training, factor):
        if self.training != training:
            self.training = training
            for parameter in self.param_groups[0]["params"]:
                parameter.data *= factor

    def step(self, closure=None):
        assert self.training
        super().step()


def test_an_optimiser_with_modes_validates_saves_and_ends_in_eval_mode(tmp_path):
    def run(path, stop_after=None):
        model = network()
        trainer = SACCL(model, LOSSES["cost_space"](), Swapping(model.parameters(), 0.1))
        if stop_after is not None:
            interrupt(trainer, stop_after)
        options = {"validation": VALIDATION, "checkpoint": path, "checkpoint_every": 3}
        return trainer, trainer.fit(BATCHES[:4], 2, progress=False, **options)

    trainer, history = run(tmp_path / "unbroken.pt")
    x, y = VALIDATION[0]
    assert not trainer.optimizer.training
    assert same_state(trainer.model, torch.load(tmp_path / "unbroken.pt")["model"])
    assert_close(history[-1]["auc"], wauc_fast.auc(y, trainer.model(x)))
    with pytest.raises(Interrupted):
        run(tmp_path / "run.pt", stop_after=7)
    assert_identical(run(tmp_path / "run.pt"), (trainer, history))


def test_states_can_be_averaged():
    states = [LOSSES["wauc"]().state_dict() for _ in range(3)]
    mean = {key: sum(each[key] for each in states) / 3 for key in states[0]}
    assert not LOSSES["wauc"]().load_state_dict(mean).missing_keys
