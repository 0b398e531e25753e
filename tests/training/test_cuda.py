"""The tests that need an NVIDIA GPU. They need no CVXPY: `pytest -m cuda`."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

import wauc_fast
import wauc_ref
from tests.backends import stepped
from tests.samples import METRICS, linear_task, unit_scores
from tests.small_models import (
    COSTS,
    LOSSES,
    dataset,
    gradients_of,
    labelled_batch,
    network,
    parameters_of,
    ranks_well,
    value_and_gradient,
)
from tests.tolerances import GRID, SHARP, SHARP_SINGLE, SINGLE, assert_close
from wauc_fast import SACCL
from wauc_fast.cli.main import main
from wauc_fast.common.batches import as_batch
from wauc_fast.training.accumulation import same_draws
from wauc_fast.training.graphs import Cuda
from wauc_fast.training.health import Health
from wauc_fast.training.objective import Scored

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
INNER_PROBLEMS = [
    wauc_fast.ConvexPenalized(),
    wauc_fast.Penalized(),
    wauc_fast.Softplus(),
    wauc_fast.Sigmoid(),
]


@contextmanager
def never_waiting():
    def mode(name):
        with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
            torch.cuda.set_sync_debug_mode(name)

    mode("error")
    try:
        yield
    finally:
        mode("default")


@pytest.mark.parametrize("name", METRICS)
def test_metrics_agree_with_the_oracle(name):
    y, s = unit_scores()
    found = METRICS[name](wauc_fast, torch.tensor(y).cuda(), torch.tensor(s).cuda(), COSTS)
    found = torch.stack(found) if isinstance(found, tuple) else found
    assert found.is_cuda
    assert_close(found, METRICS[name](wauc_ref, y, s, COSTS))


def test_the_paper_loss_agrees_with_the_oracle():
    X, y = dataset().tensors
    criterion = wauc_fast.WAUCLoss(COSTS, 0.3)
    gradient = value_and_gradient(criterion, X[:, 0].cuda(), y.cuda())[1]
    expected = wauc_ref.WAUCProblem(COSTS, 0.3).hypergradient(
        X[:, 0], y, criterion.thresholds.cpu()
    )
    assert_close(gradient, expected.total, SHARP)


def test_losses_agree_with_the_cpu_and_never_wait(make_loss):
    X, y = dataset(dtype=torch.float32).tensors
    criterion = make_loss().cuda()
    batch = (X[:, 0].cuda(), y.cuda())
    with never_waiting():
        gradient = value_and_gradient(criterion, *batch)[1]
    assert_close(gradient, value_and_gradient(make_loss(), X[:, 0], y)[1], SINGLE, floor=0)


def test_auto_takes_the_kernels(make_bilevel):
    assert make_bilevel().cuda()._takes_kernels(as_batch(*torch.zeros(2, 1, device="cuda")))


@pytest.mark.parametrize("rows", [256, 513, 5000, 2**18 + 3])
def test_labels_weights_and_masks_agree_with_the_cpu_and_repeat(make_labelled, rows):
    z, y, weight = labelled_batch(rows)
    z = z.float()
    found = []
    for _ in range(2):
        loss = make_labelled().cuda()
        leaf = z.cuda().requires_grad_()
        (value := loss(leaf, y.cuda(), weight.cuda())).backward()
        found.append((value.detach(), leaf.grad))
    expected = stepped(make_labelled(), z, y, weight)
    assert_close(found[0][0], expected[0], SINGLE)
    assert (found[0][1].cpu() - expected[1]).norm() <= SHARP_SINGLE * expected[1].norm()
    if not isinstance(loss, wauc_fast.PartialAUCLoss):  # whose running sums of weights may not
        assert all(map(torch.equal, *found))


def test_a_step_captured_by_hand_replays(make_loss):
    batch = [each.cuda() for each in dataset(dtype=torch.float32).tensors]
    models = [network(dtype=torch.float32).cuda() for _ in range(2)]
    captured, eager = (SACCL(m, make_loss().cuda(), optim.SGD(m.parameters(), 0.1)) for m in models)
    side = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        captured.step(batch)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        captured.step(batch)
    eager.step(batch)
    for _ in range(5):
        graph.replay()
        eager.step(batch)
    assert_close(gradients_of(models[0]), gradients_of(models[1]), SINGLE)


@pytest.mark.parametrize("autocast", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("fresh", [False, True])
def test_a_graphed_run_gives_the_eager_weights(make_loss, autocast, fresh):
    def weights(graph):
        model = network(normalised=True, dropout=0.2, dtype=torch.float32).cuda()
        optimizer = optim.AdamW(model.parameters(), 0.02)
        options = {"scheduler": optim.lr_scheduler.StepLR(optimizer, 2), "max_grad_norm": 0.5}
        options["scaler"] = torch.amp.GradScaler(init_scale=8, enabled=autocast is torch.float16)
        trainer = SACCL(model, make_loss(), optimizer, autocast=autocast, graph=graph, **options)
        loader = DataLoader(dataset(300, dtype=torch.float32), 128, pin_memory=True)
        trainer.fit(loader, 8, fresh_batches=fresh, progress=False)
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("rows", [256, 5000])
@pytest.mark.parametrize("inner", INNER_PROBLEMS, ids=repr)
def test_each_inner_problem_in_a_graph(inner, rows, backend):
    def weights(graph):
        model = network(dtype=torch.float32).cuda()
        loss = wauc_fast.WAUCLoss(COSTS, 0.3, inner=inner, backend=backend)
        trainer = SACCL(model, loss, optim.SGD(model.parameters(), 0.1), graph=graph)
        for seed in range(7):
            trainer.step(dataset(rows, seed, torch.float32).tensors)
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
def test_a_compiled_model_in_a_graph(make_loss, autocast):
    def weights(graph):
        torch.compiler.reset()
        model = torch.compile(network(normalised=True, dtype=torch.float32).cuda())
        optimizer = optim.SGD(model.parameters(), 0.1)
        trainer = SACCL(model, make_loss(), optimizer, autocast=autocast, graph=graph)
        # The short last batch makes it compile a second time, for any size.
        trainer.fit(DataLoader(dataset(300, dtype=torch.float32), 128), 6, progress=False)
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


def test_a_lazy_layer_in_a_graph():
    def weights(graph):
        torch.manual_seed(0)
        model = nn.LazyLinear(1, device="cuda")
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        trainer.fit([dataset(dtype=torch.float32).tensors], 6, progress=False)
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


def test_the_health_checks_never_wait_in_a_step():
    X, y = (each.cuda() for each in dataset(4096, dtype=torch.float32).tensors)
    health = Health(network(), LOSSES["cost_space"](), world=1)
    with never_waiting():
        for _ in range(100):  # enough to thin the sample out
            health.see(Scored(X[:, 0], y, None))
    health.end_epoch()
    assert health.epochs == 1


def test_a_model_that_waits_is_told_so():
    model = nn.Sequential(nn.BatchNorm1d(3, momentum=None), nn.Linear(3, 1)).cuda()
    loss = wauc_fast.CostSpaceLoss(COSTS, 0.3)
    trainer = SACCL(model, loss, optim.SGD(model.parameters(), 0.1), graph=True)
    with pytest.raises(RuntimeError, match="waits for the GPU"):
        trainer.fit([dataset(dtype=torch.float32).tensors], 5, progress=False)
    assert torch.cuda.get_sync_debug_mode() == 0


def test_fit_moves_the_batches(make_loss):
    model = network(dtype=torch.float32).cuda()
    trainer = SACCL(model, make_loss(), optim.Adam(model.parameters(), 0.02))
    trainer.fit([dataset(1024, dtype=torch.float32).tensors], 60, progress=False)
    assert ranks_well(model.cpu())


@pytest.mark.parametrize("loss", ["cost_space", "wauc"])
@pytest.mark.parametrize("model", ["linear", "network"])
def test_the_classifier(model, loss):
    X, y = linear_task(1000)
    options = {"model": model, "loss": loss, "random_state": 0}
    found, expected = (
        wauc_fast.CostSpaceClassifier(COSTS, device=device, **options).fit(X, y).predict_proba(X)
        for device in ("cuda", "cpu")
    )
    assert np.abs(found - expected).mean() < 0.01  # the same draws, but other rounding


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--device", "cuda", "--picture", str(tmp_path / "curves.png")]) == 0
    assert "CUDA graph" in (printed := capsys.readouterr().out) and "confirms" in printed


@pytest.mark.filterwarnings("ignore")
def test_reduce_overhead_equals_eager(make_bilevel):
    torch.compiler.reset()
    (model, loss), (twin, eager) = (
        (network(dtype=torch.float32).cuda(), make_bilevel().cuda()) for _ in range(2)
    )
    step = torch.compile(lambda x, y: loss(model(x), y), mode="reduce-overhead")
    for seed in range(6):
        X, y = (each.cuda() for each in dataset(64, seed, torch.float32).tensors)
        model.zero_grad()
        twin.zero_grad()
        (step(X, y) + eager(twin(X), y)).backward()
        assert_close(gradients_of(model), gradients_of(twin), SHARP_SINGLE, floor=0)


def test_a_graph_of_slices_and_packed_sequences():
    class Recurrent(nn.GRU):
        def forward(self, packed):
            return super().forward(packed)[1][0]

    def weights(graph):
        torch.manual_seed(0)
        model = Recurrent(3, 1).cuda()
        y = (torch.arange(40.0) % 2).cuda()
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        for k in range(12):
            sizes = torch.tensor([4, 4, 2] if k % 2 else [4, 3, 3])
            trainer.step((PackedSequence(torch.randn(10, 3), sizes), y[k + 1 : k + 5]))
        return parameters_of(model)

    assert_close(weights(True), weights(False), SINGLE)


@pytest.mark.filterwarnings("ignore")
def test_a_graph_of_bert_with_a_mask():
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(
        vocab_size=9, hidden_size=12, num_hidden_layers=1, num_labels=1
    )
    model = transformers.BertForSequenceClassification(config).cuda()
    trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=True)
    ids = torch.randint(9, (8, 5))
    batch = {"input_ids": ids, "attention_mask": (ids >= 0).long(), "labels": torch.arange(8) % 2}
    assert all(trainer.step(batch).isfinite() for _ in range(6))


def test_a_failed_capture_leaves_the_stream():
    before = torch.cuda.current_stream()
    cuda = Cuda(torch.device("cuda"))
    with pytest.raises(RuntimeError):
        cuda.capture(lambda: torch.ones(1, device="cuda").item())
    assert torch.cuda.current_stream() == before


@pytest.mark.parametrize("inner", INNER_PROBLEMS, ids=repr)
def test_the_grid_agrees_with_the_cpu_and_never_waits(inner):
    X, y = dataset(5000).tensors
    loss, exact = (wauc_fast.WAUCLoss(COSTS, 0.3, inner=inner, backend="torch") for _ in range(2))
    loss = loss.cuda()
    batch = (X[:, 0].float().cuda(), y.cuda())
    with never_waiting():
        gradient = value_and_gradient(loss, *batch)[1]
    assert_close(gradient, value_and_gradient(exact, X[:, 0], y)[1], GRID, floor=0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus(make_bilevel):
    X, y = dataset(dtype=torch.float32).tensors
    with pytest.raises(RuntimeError, match="same device"):
        make_bilevel()(X[:, 0].to("cuda:1"), y.to("cuda:0"))
    model = nn.DataParallel(network(dropout=0.5, dtype=torch.float32).cuda())
    with same_draws(model):
        first = model(X.cuda())
    assert torch.equal(first, model(X.cuda()))
