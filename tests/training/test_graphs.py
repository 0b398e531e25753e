"""`SACCL(graph=True)` against a stand-in for CUDA. `test_cuda.py` has the real thing.

Like a CUDA graph, the stand-in replays the recorded operations into the very same memory, and runs
no Python of the model's. So a stale input, gradient or setting shows as other weights.
"""

import copy
import random
from contextlib import nullcontext

import pytest
import torch
from torch import nn, optim
from torch.nn.utils.rnn import PackedSequence
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils.data import DataLoader

from tests.small_models import LOSSES, dataset, network, parameters_of, state_of
from tests.tolerances import assert_close
from tests.work import tensors_in
from wauc_fast import SACCL
from wauc_fast.training import graphs
from wauc_fast.training.graph_conditions import Condition


def results_of(value):
    return tensors_in(list(value) if isinstance(value, tuple) else value)


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.before = {}

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        for each in tensors_in(arguments, options):
            if (memory := each.untyped_storage()).data_ptr() not in self.before:
                self.before[memory.data_ptr()] = memory, torch.UntypedStorage.clone(memory)
        result = function(*arguments, **(options or {}))
        # Aliases, since autograd takes over a gradient only if nobody else holds that very tensor.
        kept = [each.detach() for each in results_of(result)]
        if function.namespace == "aten" and function.__name__ != "detach.default":
            self.calls.append((function, arguments, options or {}, kept))
        return result

    def replay(self):
        with torch.inference_mode():
            for function, arguments, options, kept in self.calls:
                for slot, value in zip(
                    kept, results_of(function(*arguments, **options)), strict=True
                ):
                    if slot.data_ptr() != value.data_ptr():
                        slot.copy_(value)


class Impatient(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.overloadpacket.__name__ in ("_local_scalar_dense", "item", "nonzero"):
            raise RuntimeError("called a synchronizing CUDA operation")
        return function(*arguments, **(options or {}))


@pytest.fixture
def captures(monkeypatch, device_path):
    made = []

    class StandIn:
        serves = staticmethod(lambda device: True)
        aside = nullcontext
        refusing_to_wait = Impatient

        def __init__(self, device):
            self.device = device

        def capture(self, work):
            with Recording() as recording:
                loss = work()
            for memory, before in recording.before.values():  # capturing runs nothing
                memory.copy_(before)
            made.append(recording)
            return recording.replay, loss

    monkeypatch.setattr(graphs, "Cuda", StandIn)
    return made


def assert_graph_equals_eager(train):
    graphed = train(True)
    eager = train(False)
    assert_close(parameters_of(graphed.model), parameters_of(eager.model))
    for part in "model", "criterion":
        for name, value in state_of(getattr(eager, part)).items():
            assert_close(getattr(graphed, part).state_dict()[name], value)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_short_last_batch_a_scheduler_clipping_and_a_scaler(make_loss, captures, fresh):
    def train(graph):
        model = network(normalised=True, dtype=torch.float32)
        optimizer = optim.AdamW(model.parameters(), 0.02)
        options = {"scheduler": optim.lr_scheduler.StepLR(optimizer, 4, 0.5), "max_grad_norm": 0.1}
        options |= {
            "schedule_every": "step",
            "scaler": torch.amp.GradScaler("cpu", growth_interval=3),
        }
        trainer = SACCL(model, make_loss(), optimizer, 2, graph=graph, **options)
        rows = dataset(80, dtype=torch.float32)
        trainer.fit(
            DataLoader(rows, 32), 6, fresh_batches=fresh, validation=[rows.tensors], progress=False
        )
        return trainer

    assert_graph_equals_eager(train)
    assert len(captures) >= 2


def test_lbfgs_weights_and_a_neumann_series(captures):
    def train(graph):
        model = network()
        trainer = SACCL(
            model, LOSSES["wauc"](), optim.LBFGS(model.parameters(), 0.1, 2), graph=graph
        )
        for seed in range(12):
            X, y = dataset(32, seed).tensors
            trainer.step({"input": X, "labels": y, "weight": X[:, 0].abs()}, neumann=2)
        return trainer

    assert_graph_equals_eager(train)
    assert captures


CHANGES = {
    "frozen": lambda t: t.model[0].requires_grad_(False),
    "eval": lambda t: t.model[1].eval(),
    "setting": lambda t: setattr(t.criterion, "inner_step_size", 1e-4),
    "hook": lambda t: t.model[0].register_forward_hook(lambda _, __, output: 2 * output),
    "momentum": lambda t: setattr(t.model[1], "momentum", 0.5),
    "layer": lambda t: t.model.__setitem__(2, nn.ReLU()),
    "assigned": lambda t: t.criterion.load_state_dict(t.first["criterion"], assign=True),
    "steps": lambda t: setattr(t, "inner_steps", 1),
    "loss": lambda t: setattr(t, "criterion", LOSSES["cost_space"]()),
    "moved": lambda t: t.model.float().double(),
    "loaded": lambda t: t.load_state_dict(t.first),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_the_capture_is_seen(captures, change):
    def train(graph):
        model = network(normalised=True)
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        trainer.first = trainer.state_dict()
        for seed in range(10):
            trainer.step(dataset(32, seed).tensors)
            if seed == 4:
                CHANGES[change](trainer)
        return trainer

    assert_graph_equals_eager(train)
    assert len(captures) == 2


class Odd(nn.Linear):
    def __init__(self, habit):
        super().__init__(3, 1, dtype=torch.float64)
        self.habit = habit
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        return super().forward(x) + (self.habit(self, x) or 0)


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        (lambda model, x: x.max().item(), "waits for the GPU"),
        (lambda model, x: random.random(), "random numbers on the CPU"),
        (lambda model, x: setattr(model, "calls", model.calls + 1), "Odd.calls"),
        (lambda model, x: setattr(model, "in_features", model.in_features + 1), "Odd.in_features"),
    ],
)
def test_a_model_that_cannot_be_captured_is_told_why(captures, habit, reason):
    model = Odd(habit)
    trainer = SACCL(model, LOSSES["cost_space"](), optim.SGD(model.parameters(), 0.1), graph=True)
    with pytest.raises(RuntimeError, match=f"cannot be a CUDA graph.*{reason}.*graph=False"):
        trainer.fit([dataset().tensors], 5, progress=False)


def test_shapes_beyond_the_limit_run_eagerly(captures, monkeypatch):
    def train(graph):
        model = network()
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        trainer.fit([dataset(rows).tensors for rows in (8, 9)], 6, progress=False)
        return copy.deepcopy(trainer)

    monkeypatch.setattr(graphs, "MAX_GRAPHS", 1)
    assert_graph_equals_eager(train)
    assert len(captures) == 1


def test_on_a_cpu_it_does_nothing(make_loss):
    def train(graph):
        model = network(dropout=0.5)
        trainer = SACCL(model, make_loss(), optim.SGD(model.parameters(), 0.1), graph=graph)
        trainer.fit([dataset().tensors], 5, progress=False)
        return trainer

    assert_graph_equals_eager(train)


class Watching(nn.Linear):
    """Like BERT with a mask, it waits for the device unless a graph is being captured."""

    def __init__(self):
        super().__init__(3, 1, dtype=torch.float64)
        self.seen = []

    def forward(self, x):
        self.seen.append((x.data_ptr(), x.storage_offset()))
        if _get_current_dispatch_mode() is None:
            x.max().item()
        return super().forward(x)


def test_a_wait_that_is_skipped_while_capturing_and_a_warm_up_on_the_static_copies(captures):
    model = Watching()
    X, y = dataset().tensors
    trainer = SACCL(model, LOSSES["cost_space"](), optim.SGD(model.parameters(), 0.1), graph=True)
    for start in range(1, 7):
        trainer.step((X[start : start + 100], y[start : start + 100]))
    assert len(captures) == 1 and model.seen[-2] == model.seen[-1]
    assert [offset for _, offset in model.seen] == [0] * 4


def test_packed_sequences_of_other_lengths_get_their_own_graph(captures):
    class LastStep(nn.Linear):
        def forward(self, packed):
            return super().forward(packed.data[packed.batch_sizes.numpy()[1] :][:4])

    def train(graph):
        torch.manual_seed(0)
        model = LastStep(3, 1, dtype=torch.float64)
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        for k in range(12):
            sizes = torch.tensor([4, 4, 2] if k % 2 else [4, 3, 3])
            trainer.step((PackedSequence(torch.randn(10, 3).double(), sizes), torch.arange(4) % 2))
        return trainer

    assert_graph_equals_eager(train)
    assert len(captures) == 2


def test_a_graph_holds_plain_tensors_and_tuples_fixed_but_not_their_identity():
    module = nn.Identity()
    module.scale = torch.ones(1)
    module.span = (0.0, 0.1)
    module.tables = (torch.ones(1), torch.ones(1))
    for name, value in (
        ("scale", torch.ones(1)),
        ("span", (0.1, 0.0)),
        ("tables", module.tables[::-1]),
    ):
        condition = Condition([module])
        setattr(module, name, value)
        assert not condition.holds() and condition.first_change() == f"Identity.{name}"
    condition = Condition([module])
    module.span = tuple(map(float, ["0.1", "0"]))
    assert condition.holds()


def test_a_lazy_layer(captures):
    def train(graph):
        torch.manual_seed(0)
        model = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.LazyLinear(1)).double()
        trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=graph)
        trainer.fit([dataset().tensors], 6, progress=False)
        return trainer

    assert_graph_equals_eager(train)
    assert len(captures) == 1


@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_buffer_or_input_is_refused(captures, sparse):
    model = network()
    X, y = dataset().tensors
    trainer = SACCL(model, LOSSES["wauc"](), optim.SGD(model.parameters(), 0.1), graph=True)
    with pytest.raises(RuntimeError, match="in the batch is sparse.*graph=False"):
        trainer.step((sparse(X), y))
    model[0].register_buffer("neighbours", sparse(torch.eye(3)))
    with pytest.raises(RuntimeError, match="Linear.neighbours is sparse.*graph=False"):
        trainer.step((X, y))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
def test_a_compiled_model_compiles_before_the_capture_and_never_in_it(
    captures, monkeypatch, autocast
):
    """Dynamo would not run under the recording, so this capture only runs the step."""
    captured = []

    def capture(self, work):
        with torch.compiler.set_stance("fail_on_recompile"):
            captured.append(work())
        return lambda: None, captured[0]

    monkeypatch.setattr(graphs.Cuda, "capture", capture)
    monkeypatch.setattr(graphs.Cuda, "refusing_to_wait", nullcontext)
    torch.compiler.reset()
    model = torch.compile(network(dtype=torch.float32), backend="eager")
    caches = []
    model.register_forward_pre_hook(lambda *_: caches.append(torch.is_autocast_cache_enabled()))
    optimizer = optim.SGD(model.parameters(), 0.1)
    trainer = SACCL(model, LOSSES["wauc"](), optimizer, autocast=autocast, graph=True)
    trainer.fit([dataset(dtype=torch.float32).tensors], 5, progress=False)
    assert len(captured) == 1 and caches == [False] * (graphs.EAGER_STEPS + 1)
