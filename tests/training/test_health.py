"""A run that has gone wrong is stopped, one that may have says so, and a sound one stays quiet."""

import pytest
import torch
from torch import nn, optim

from tests.small_models import COSTS, LOSSES, labelled_batch, network
from tests.tolerances import assert_close
from tests.training.runs import (
    BATCHES,
    VALIDATION,
    Interrupted,
    X,
    Y,
    batches_of,
    interrupt,
    said,
    trainer_for,
)
from wauc_fast import SACCL, CostSpaceLoss, WAUCLoss, accumulate_gradients
from wauc_fast.common.batches import Batch
from wauc_fast.training import sample
from wauc_fast.training.validation import reading_of

WITH_BASELINE = LOSSES | {"bce": nn.BCEWithLogitsLoss}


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


def test_a_run_is_judged_by_how_it_ends():
    batches = BATCHES * 6 + [(x, y.roll(1)) for x, y in BATCHES] * 2
    assert "Nothing was learnt" in said(trainer_for(LOSSES["cost_space"]()), batches, 1)[0]


def test_logits_that_explode():
    batches = [(3000 * x, y) for x, y in BATCHES]
    model = nn.Linear(3, 1).double()
    nn.init.ones_(model.weight)
    assert "logits have exploded" in said(trainer_for(LOSSES["wauc"](), 0.3, model), batches)[0]


def test_no_pair_to_rank_is_refused_but_a_perfect_ranking_is_not():
    loss = LOSSES["partial_auc"](surrogate="tight")
    with pytest.raises(ValueError, match="loss was 0 throughout.*larger batches"):
        said(trainer_for(loss), batches_of(X[:30], Y[:30], 1))
    model = nn.Linear(1, 1).double()
    nn.init.constant_(model.weight, 2)
    assert said(trainer_for(loss, model=model), batches_of(Y[:, None], Y), 2) == []


def test_weights_that_never_move_are_refused_unless_the_optimiser_has_converged():
    with pytest.raises(RuntimeError, match="no weight moved"):
        said(trainer_for(LOSSES["wauc"](), 0), epochs=2)
    model = nn.Linear(3, 1).double()
    optimizer = optim.LBFGS(model.parameters(), tolerance_grad=1e-4)
    trainer = SACCL(model, nn.BCEWithLogitsLoss(), optimizer)
    trainer.step((X, Y))
    converged = model.weight.clone()
    assert said(trainer, [(X, Y)], 20) == [] and torch.equal(model.weight, converged)


def test_weights_that_are_held_outside_the_model_are_not_judged():
    weights = torch.zeros(3, 1, dtype=X.dtype, requires_grad=True)
    model = nn.Module()
    model.placeholder = nn.Parameter(torch.empty(0))
    model.forward = lambda x: x @ weights
    assert said(SACCL(model, LOSSES["cost_space"](), optim.Adam([weights], 0.02)), epochs=2) == []


@pytest.mark.parametrize("name", WITH_BASELINE)
@pytest.mark.parametrize(
    "unlabelled", [lambda y: 0 * y - 100, lambda y: y * torch.nan, lambda y: (y, 0 * y)]
)
def test_a_run_with_no_label_is_refused_after_one_epoch(name, unlabelled, tmp_path):
    model = network()
    trainer = SACCL(model, WITH_BASELINE[name](), optim.AdamW(model.parameters()))
    batches = [(x, unlabelled(y)) for x, y in BATCHES[:2]]
    with pytest.raises(ValueError, match="no row had a label"):
        said(trainer, batches, checkpoint=tmp_path / "run.pt")
    assert trainer.epoch == 0 and not list(tmp_path.iterdir())


def test_one_class_is_refused_but_small_shares_of_a_positive_are_not():
    with pytest.raises(ValueError, match="of one class"):
        said(trainer_for(nn.BCEWithLogitsLoss()), batches_of(X, 0 * Y), 2)
    assert said(trainer_for(nn.BCEWithLogitsLoss()), batches_of(X, 0.3 * Y), 2) == []


@pytest.mark.parametrize("kind", [CostSpaceLoss, WAUCLoss])
def test_a_rate_far_from_the_declared_one_is_refused_after_one_epoch(kind):
    trainer = trainer_for(kind(COSTS, 0.01))
    with pytest.raises(ValueError, match=f"against 0.01.*sampling_prior={Y.mean():.2g}"):
        said(trainer)
    assert trainer.epoch == 0
    assert said(trainer_for(kind(COSTS, 0.01, sampling_prior=0.3))) == []
    weighted = [(x, (y, torch.where(y > 0, 0.025, 1))) for x, y in BATCHES]
    assert said(trainer_for(kind(COSTS, 0.01)), weighted, 1) == []


def test_the_label_whose_rate_is_far_is_named():
    x, y, _ = labelled_batch(512)
    loss = CostSpaceLoss(COSTS, [0.3, 0.01, 0.3])
    with pytest.raises(ValueError, match="against 0.01 for label 1"):
        said(trainer_for(loss, model=network(outputs=3)), [(x, y)])


def test_chance_may_explain_the_rate_of_a_few_images():
    """The pixels of one image are alike, so they count as one row."""
    target = torch.zeros(8, 500)
    target[0] = 1
    images = (target + torch.randn(8, 500))[..., None]
    model = nn.Sequential(nn.Linear(1, 1), nn.Flatten())
    assert said(trainer_for(CostSpaceLoss(COSTS, 0.02), model=model), [(images, target)], 1) == []


def test_the_rest_of_a_sorted_epoch_is_not_judged(tmp_path):
    order = Y.argsort()
    batches = batches_of(X[order], Y[order])
    options = {"checkpoint": tmp_path / "run.pt", "checkpoint_every": 12}
    trainer = trainer_for(LOSSES["cost_space"]())
    interrupt(trainer, after=13)
    with pytest.raises(Interrupted):
        said(trainer, batches, 1, **options)
    assert said(trainer_for(LOSSES["cost_space"]()), batches, 1, **options) == []


@pytest.mark.parametrize(("rows", "period"), [(1, 2), (8, 16), (8, 64), (600, 3), (9000, 5)])
def test_periodic_targets_are_counted_exactly_and_sampled_evenly(rows, period, monkeypatch):
    monkeypatch.setattr(sample, "KEPT_ELEMENTS", 2**10)
    target = (torch.arange(min(3000 * rows, 27_000)) % period < period // 2).float()[:, None]
    kept = sample.Sample(reading_of(nn.BCEWithLogitsLoss()))
    for part in target.split(rows):
        kept.add(Batch(part, part, None), examples=len(part))
    assert_close(kept.totals()[0], [(1 - target).sum(), target.sum(), len(target)])
    found = kept.rows().target
    assert 2**8 < len(found) <= 2**10
    assert abs(found.mean() - target.mean()) < 3 * 0.5 / len(found) ** 0.5


@pytest.mark.parametrize("name", WITH_BASELINE)
@pytest.mark.parametrize("last", [nn.Sigmoid(), nn.Softmax(0)], ids=["Sigmoid", "Softmax"])
def test_a_model_that_gives_probabilities_is_refused(name, last):
    model = nn.Sequential(network(), last, nn.Flatten(0))
    message = f"ends in a {type(last).__name__}"
    with pytest.raises(ValueError, match=message):
        trainer_for(WITH_BASELINE[name](), model=model).step(BATCHES[0])
    with pytest.raises(ValueError, match=message):
        accumulate_gradients(model, WITH_BASELINE[name](), BATCHES[:2])


def test_a_sigmoid_that_is_hidden_is_named_and_one_that_does_no_harm_is_not():
    model = nn.Sequential(network(), nn.Sigmoid(), nn.ReLU())
    (message,) = said(trainer_for(LOSSES["cost_space"](), model=model))
    assert "look like probabilities" in message and "Sigmoid" in message
    model = nn.Sequential(network(), nn.Sigmoid())
    assert said(trainer_for(LOSSES["partial_auc"](surrogate="tight"), model=model), epochs=2) == []


@pytest.mark.parametrize("values", [(0, 1, 255), (1, 2, 2)])
def test_a_third_kind_of_target_is_refused_on_a_device(make_loss, values, device_path):
    kind = Y.long() + (Y > 0) * (torch.arange(len(Y)) % 5 == 0)
    with pytest.raises(ValueError, match="would train as positive"):
        said(trainer_for(make_loss()), batches_of(X, torch.tensor(values)[kind]), 1)


@pytest.mark.parametrize("values", [(0, 255), (-1, 1)])
def test_two_codes_that_a_half_parts_are_targets(make_loss, values, device_path):
    target = torch.tensor(values)[Y.long()]
    target[::9] = -100
    assert said(trainer_for(make_loss()), batches_of(X, target), 1) == []


def test_stray_targets_are_refused_in_validation_and_under_cross_entropy():
    stray = Y.where(torch.arange(len(Y)) % 9 > 0, 255)
    with pytest.raises(ValueError, match="0, 1, 255"):
        said(trainer_for(LOSSES["cost_space"]()), validation=[(X, stray)])
    with pytest.raises(ValueError, match="255, outside 0 to 1"):
        said(trainer_for(nn.BCEWithLogitsLoss()), [(X, stray)], 1)


def test_statistics_that_overflow_in_float16():
    model = network(normalised=True, dtype=torch.float32)
    batches = [(x.float(), y) for x, y in BATCHES]
    model.register_buffer("mask", torch.tensor(-torch.inf))  # which is meant to be so
    options = {"autocast": torch.float16, "scaler": torch.amp.GradScaler("cpu", init_scale=4)}
    assert said(trainer_for(LOSSES["cost_space"](), model=model, **options), batches, 2) == []
    batches[3][0][0, 0] = 9e4
    with pytest.raises(RuntimeError, match=r"buffer 1\.running_mean is not finite.*bfloat16"):
        said(trainer_for(LOSSES["cost_space"](), model=model, **options), batches)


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


def test_a_subclass_of_cross_entropy_may_mark_unknown_labels_in_its_own_way():
    class Masked(nn.BCEWithLogitsLoss):
        def forward(self, logits, target):
            return super().forward(logits[target >= 0, 0], target[target >= 0])

    assert said(trainer_for(Masked()), batches_of(X, Y.where(X[:, 1] > 0, -1)), 2) == []


def test_a_loss_that_only_follows_the_protocol_is_watched():
    class Own(nn.Module):
        label_axis = None
        ignore_index = 7
        distributed = False
        costs = COSTS
        prior = sampling_prior = 0.01

        def forward(self, logits, target, weight=None):
            return (logits[:, 0] - target).square().mean()

    with pytest.raises(ValueError, match="against 0.01"):
        said(trainer_for(Own()), batches_of(X, Y.where(X[:, 1] > 0, 7)))


class WithoutFloat64(torch.Tensor):
    """A stand-in for a tensor on MPS: nothing makes float64 of it, and `cpu` takes it off there."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        result = super().__torch_function__(function, types, arguments, options)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if isinstance(result, cls):
            with torch._C.DisableTorchFunctionSubclass():
                if result.dtype == torch.float64:
                    raise TypeError("MPS has no float64")
        return result


def test_validation_with_an_ignored_label_needs_no_float64(make_labelled):
    x, y, weight = (each.float() for each in labelled_batch(256))
    on_device = x.as_subclass(WithoutFloat64), y.as_subclass(WithoutFloat64)
    with pytest.raises(TypeError, match="no float64"):
        on_device[1].double()

    def record(validation):
        trainer = trainer_for(make_labelled(), model=network(outputs=3, dtype=torch.float32))
        return trainer.fit([(x, (y, weight))], validation=[validation], progress=False)

    assert record(on_device) == record((x, y))


def test_the_health_checks_need_no_float64():
    batches = [tuple(each.float().as_subclass(WithoutFloat64) for each in b) for b in BATCHES]
    batches[0][1][0] = -100
    trainer = trainer_for(nn.BCEWithLogitsLoss(), model=network(dtype=torch.float32))
    assert said(trainer, batches, 2) == []
