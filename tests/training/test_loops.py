"""Each loss in place of `BCEWithLogitsLoss`, in the loops that people already have."""

import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn, optim
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, WeightedRandomSampler

import wauc_fast
from tests.small_models import (
    COSTS,
    dataset,
    gradients_of,
    labelled_batch,
    network,
    parameters_of,
    ranks_well,
    same_state,
    state_of,
    value_and_gradient,
)
from tests.tolerances import assert_close
from wauc_fast import SACCL, accumulate_gradients


def plain_loop(model, criterion, loader, epochs=1):
    optimizer = optim.Adam(model.parameters(), 0.02)
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
    return model


def test_a_plain_loop_with_a_shuffled_loader(make_loss):
    assert ranks_well(plain_loop(network(), make_loss(), DataLoader(dataset(1024), 64, True), 4))


def test_a_balanced_sampler(make_loss):
    rows = dataset(1024)
    model = network()
    sampler = WeightedRandomSampler(torch.where(rows.tensors[1] > 0, 7.0, 3.0), 4096)
    ranking = isinstance(make_loss(), wauc_fast.PartialAUCLoss)
    criterion = make_loss() if ranking else make_loss(sampling_prior=0.5)
    assert ranks_well(plain_loop(model, criterion, DataLoader(rows, 64, sampler=sampler)))


def test_a_balanced_batch_has_the_gradient_of_the_real_mix():
    X, y = dataset(8, prior=0.5).tensors
    rows = [torch.nonzero(y == label)[:2, 0] for label in (1, 0)]
    found = []
    for index, rate in (torch.cat(rows), 0.5), (torch.cat([rows[0], rows[1].repeat(4)]), 0.2):
        model = network()
        wauc_fast.CostSpaceLoss(COSTS, 0.2, sampling_prior=rate, shift_logits=False)(
            model(X[index]), y[index]
        ).backward()
        found.append(gradients_of(model))
    assert_close(*found)


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(
    "optimizer",
    [
        lambda weights: optim.SGD(weights, 0.1, momentum=0.9),
        lambda weights: optim.AdamW(weights, 0.02),
        lambda weights: optim.LBFGS(weights, 0.1, max_iter=2, history_size=1),
    ],
    ids=["sgd", "adamw", "lbfgs"],
)
def test_saccl_with_any_optimiser(make_loss, optimizer, fresh):
    model = network()
    trainer = SACCL(model, make_loss(), optimizer(model.parameters()), 2, max_grad_norm=1)
    trainer.fit(DataLoader(dataset(1024), 256, True), 10, fresh_batches=fresh, progress=False)
    assert ranks_well(model)


def test_clipping_limits_the_step(make_loss):
    model = network()
    trainer = SACCL(model, make_loss(), optim.SGD(model.parameters(), 1), max_grad_norm=1e-3)
    before = parameters_of(model)
    trainer.step(dataset().tensors)
    assert (parameters_of(model) - before).norm() == pytest.approx(1e-3, rel=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_lightning_matches_the_plain_loop(make_loss):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = network(dtype=torch.float32)
            self.criterion = make_loss()

        def training_step(self, batch):
            return self.criterion(self.model(batch[0]), batch[1])

        validation_step = training_step

        def configure_optimizers(self):
            return optim.Adam(self.parameters(), 0.02)

    task = Task()
    loader = DataLoader(dataset(dtype=torch.float32), 64)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet).fit(task, loader, loader)
    expected = plain_loop(network(dtype=torch.float32), make_loss(), loader, 2)
    assert torch.equal(parameters_of(task.model), parameters_of(expected))


@pytest.mark.filterwarnings("ignore")
def test_accelerate_matches_the_plain_loop(make_loss):
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True)
    model = network()
    parts = model, make_loss(), optim.Adam(model.parameters(), 0.02), DataLoader(dataset(), 64)
    model, criterion, optimizer, loader = accelerator.prepare(*parts)
    for x, y in loader:
        optimizer.zero_grad()
        accelerator.backward(criterion(model(x), y))
        optimizer.step()
    assert torch.equal(
        parameters_of(model), parameters_of(plain_loop(network(), make_loss(), parts[3]))
    )


def test_extra_forward_passes_leave_batch_norm_alone(make_loss):
    model = network(normalised=True)
    batch = dataset().tensors
    other = dataset(seed=5).tensors
    twin = copy.deepcopy(model)
    twin(batch[0])
    trainer = SACCL(model, make_loss(), optim.SGD(model.parameters(), 0))
    trainer.step(batch, inner_batches=[other] * 3, neumann=wauc_fast.Neumann(2, batches=[other]))
    assert same_state(model, state_of(twin))


@pytest.mark.parametrize("reentrant", [False, True])
def test_attention_under_activation_checkpointing(make_loss, reentrant):
    def run(wrapped):
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True).double()
        x = torch.randn(32, 5, 4, dtype=torch.float64, requires_grad=True)
        criterion = make_loss()

        def loss(x):
            return criterion(layer(x)[:, 0, 0], dataset(32).tensors[1])

        (checkpoint(loss, x, use_reentrant=reentrant) if wrapped else loss(x)).backward()
        return gradients_of(layer), criterion

    found, criterion = run(True)
    expected, twin = run(False)
    assert expected.any() and torch.equal(found, expected)
    assert same_state(criterion, state_of(twin))  # the second forward pass took no inner step


def test_accumulation_equals_the_large_batch(make_loss):
    X, y = dataset().tensors
    large = network()
    small = network()
    criterion = make_loss()
    twin = make_loss()
    expected = twin(large(X), y)
    expected.backward()
    parts = zip(X.split([1, 100, 155]), y.split([1, 100, 155]), strict=True)
    assert_close(accumulate_gradients(small, criterion, parts), expected)
    assert_close(gradients_of(small), gradients_of(large))
    for name, value in twin.state_dict().items():
        assert_close(criterion.state_dict()[name], value)


def test_accumulation_with_dropout_and_batch_norm(make_loss):
    X, y = dataset().tensors
    whole = network(normalised=True, dropout=0.5)
    make_loss()(torch.cat([whole(x) for x in X.split(100)]), y).backward()
    model = network(normalised=True, dropout=0.5)
    accumulate_gradients(model, make_loss(), zip(X.split(100), y.split(100), strict=True))
    assert_close(gradients_of(model), gradients_of(whole))
    assert same_state(model, state_of(whole))


def test_accumulation_with_labels_weights_and_masks(make_labelled):
    X, y, weight = labelled_batch()
    large = network(outputs=3)
    small = network(outputs=3)
    weight[:10] = 1  # the first part comes without any
    (expected := make_labelled()(large(X), y, weight)).backward()
    parts = [(X[:10], y[:10]), (X[10:11], (y[10:11], weight[10:11]))]
    parts.append({"input": X[11:], "labels": y[11:], "weight": weight[11:]})
    assert_close(accumulate_gradients(small, make_labelled(), parts), expected)
    assert_close(gradients_of(small), gradients_of(large))


class Wrapped(nn.Module):
    """As the models of Transformers are: keywords in, and an object with `.logits` out."""

    def __init__(self):
        super().__init__()
        self.inner = network(outputs=3)

    def forward(self, features, scale=1):
        return SimpleNamespace(logits=self.inner(features) * scale)


def test_every_form_of_batch_takes_the_same_step(make_labelled):
    X, y, weight = labelled_batch()
    model = network(outputs=3)
    loss = make_labelled()
    loss(model(X), y, weight).backward()
    for batch in (X, [y, weight]), {"features": X, "scale": 1, "labels": y, "weight": weight}:
        twin = Wrapped()
        SACCL(twin, make_labelled(), optim.SGD(twin.parameters(), 0), 1).step(batch)
        assert_close(gradients_of(twin), gradients_of(model))


def test_a_loss_of_the_users_own_needs_only_two_methods():
    class Own(nn.Module):
        calls = 0

        def inner_step(self, logits, target):
            self.calls += 1

        def outer_loss(self, logits, target):
            return (logits[:, 0] - target[0] + target[1]).square().mean()

    X, y = dataset().tensors
    model = network()
    loss = Own()
    trainer = SACCL(model, loss, optim.SGD(model.parameters(), 0.1), 4)
    assert trainer.step((X, (y, y))) > 0 and loss.calls == 4
    with pytest.raises(TypeError, match="Own takes no argument `weight`"):
        trainer.step({"input": X, "labels": y, "weight": y})


def test_what_cannot_work_is_refused(make_loss):
    model = network()
    with pytest.raises(ValueError, match="GradScaler.*LBFGS"):
        SACCL(
            model, make_loss(), optim.LBFGS(model.parameters()), scaler=torch.amp.GradScaler("cpu")
        )
    with pytest.raises(ValueError, match="neumann"):
        SACCL(model, make_loss(), optim.SGD(model.parameters(), 1)).step(
            dataset().tensors, neumann=-5
        )


def test_a_second_derivative_raises_and_a_first_with_a_graph_does_not(make_loss):
    X, y = dataset(16).tensors
    loss = make_loss().eval()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.functional.hessian(lambda z: loss(z, y), X[:, 0])
    _, slope = torch.autograd.functional.jvp(lambda z: loss(z, y), X[:, 0], X[:, 1])
    assert_close(slope, value_and_gradient(loss, X[:, 0], y)[1] @ X[:, 1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_func_follows_the_partial_auc_loss():
    X, y = dataset(16).tensors
    loss = wauc_fast.PartialAUCLoss((0, 0.5))
    expected = value_and_gradient(loss, X[:, 0], y)[1]
    assert_close(torch.func.grad(loss)(X[:, 0], y), expected)
    assert_close(
        torch.func.jvp(lambda z: loss(z, y), (X[:, 0],), (X[:, 1],))[1], expected @ X[:, 1]
    )
