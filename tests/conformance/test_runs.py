"""Whole runs and series: right ones pass, and a fault shows at the step that makes it."""

import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import wauc_fast
import wauc_ref
from tests.backends import needs_triton
from tests.conformance import fast_adapter
from tests.convergence.trainers import by_the_oracle, digits, problems
from tests.losses.cases import Hinges, SmoothedCost
from tests.small_models import COSTS, LABELLED, LOSSES, value_and_gradient
from tests.tolerances import assert_close, typical_binning
from wauc_ref import convergence
from wauc_ref.conformance import check, check_run, pytorch

DAMPED = wauc_fast.WAUCLoss([0.5, 0.9], 0.3, inner=wauc_fast.Penalized(), bandwidth=0.2)
PROBLEMS = problems(0.3) | {"damped": wauc_ref.twin(DAMPED)}
NETWORK = wauc_ref.NetworkModel(hidden=3, weight_decay=0.05)
DTYPES = pytest.mark.parametrize("dtype", ["float64", "float32"])


@DTYPES
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(
    ("optimizer", "model"), [("sgd", None), ("momentum", NETWORK), ("adam", NETWORK)]
)
def test_saccl_passes(name, dtype, optimizer, model):
    options = {"model": model, "dtype": dtype, "optimizer": optimizer}
    assert (report := check_run(fast_adapter.train, PROBLEMS[name], **options)), report


@needs_triton
@pytest.mark.slow
@pytest.mark.parametrize("name", ["CostSpaceLoss", "ConvexPenalized"])
def test_saccl_passes_on_the_kernels(name, monkeypatch):
    monkeypatch.setattr(fast_adapter, "BACKEND", "triton")
    assert (report := check_run(fast_adapter.train, PROBLEMS[name], dtype="float32")), report


def test_it_takes_the_users_own_data():
    X, y = digits()
    data = (torch.tensor(X, requires_grad=True), y == 1)
    seen = []

    def train(setup, steps):
        seen.append(steps[0].outer_batch[0].shape)
        return fast_adapter.train(setup, steps)

    assert check_run(train, PROBLEMS["Softplus"], data=data, model=NETWORK) and seen == [(64, 64)]


def faulty(fault):
    def train(setup, steps):
        problem = setup.problem
        kept = 0
        state = None
        w = setup.parameters
        for count, step in enumerate(steps):
            if state is None or fault == "resets its state":
                state = problem.initial_state()
            sizes = {"step_size": 1, "inner_step_size": setup.inner_step_size}
            after, state = wauc_ref.saccl_step(problem, setup.model, (w, state), *step, **sizes)
            kept = w - after + (kept if fault == "no zero_grad" else 0)
            size = setup.step_size * (0.99**count if fault == "decays" else 1)
            moved = size * kept * (1.1 if fault == "a tenth too long" else 1)
            if fault == "a frozen bias":
                moved[-1] = 0
            if fault == "NaN" and count == 4:
                moved[:] = np.nan
            w = (w - moved).astype(w.dtype)
            yield w

    return train


@DTYPES
@pytest.mark.parametrize("name", ["CostSpaceLoss", "ConvexPenalized", "Softplus"])
@pytest.mark.parametrize(
    ("fault", "step"),
    [
        (None, None),
        ("a tenth too long", 1),
        ("a frozen bias", 1),
        ("no zero_grad", 2),
        ("resets its state", 2),
        ("decays", 2),
        ("NaN", 5),
    ],
)
def test_a_fault_shows_at_its_first_step(name, dtype, fault, step):
    report = check_run(faulty(fault), PROBLEMS[name], dtype=dtype)
    # At first the repaired loss's state moves the result by less than float32's allowance.
    late = (name, dtype, fault) == ("CostSpaceLoss", "float32", "resets its state")
    assert report.step in (range(2, 6) if late else [step]), report
    assert (report.part == "the bias") == (fault == "a frozen bias")
    assert ("It is 1.1 times the right move" in str(report)) == (fault == "a tenth too long")


@DTYPES
@pytest.mark.parametrize("factor", [0.99, 1.01])
@pytest.mark.parametrize("train", [faulty(None), fast_adapter.train], ids=["exact", "binned"])
def test_a_step_that_is_a_hundredth_off_is_not_put_down_to_binning(train, factor, dtype):
    def scaled(setup, steps):
        return train(replace(setup, step_size=factor * setup.step_size), steps)

    report = check_run(scaled, PROBLEMS["CostSpaceLoss"], dtype=dtype)
    assert report.part == "the move's length"
    assert float(re.search(r"about (\S+) times", str(report))[1]) == pytest.approx(factor, abs=1e-3)


def test_nor_is_a_loss_that_is_a_hundredth_too_large():
    loss = LOSSES["cost_space"]()
    loss.register_forward_hook(lambda module, given, value: 1.01 * value)
    assert "times the right gradient" in str(pytorch.check_loss(loss))


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_another_optimiser_fails(optimizer):
    assert not check_run(by_the_oracle, PROBLEMS["Softplus"], optimizer=optimizer)


def test_the_kit_asks_for_runs_too():
    options = {"without": "optimizer", "inners": "softplus"}
    assert check(SimpleNamespace(train=faulty(None)), **options)
    report = check(SimpleNamespace(train=faulty("no zero_grad")), **options)
    assert [failure.problem[:6] for failure in report.failures] == ["step 2"] * 2


@DTYPES
@pytest.mark.parametrize("losses", [LOSSES, LABELLED], ids=["one label", "three"])
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_agrees_with_its_twin(name, losses, dtype):
    assert (report := pytorch.check_loss(losses[name](), dtype=dtype)), report


def test_the_twin_has_the_losss_own_defaults():
    options = {"costs": COSTS, "prior": 0.01, "sampling_prior": 0.5}
    loss = wauc_fast.CostSpaceLoss(**options)
    z = np.linspace(-2, 2, 200)
    y = np.arange(200) % 2
    value = value_and_gradient(loss.eval(), z, y)[0]
    problem = wauc_ref.twin(loss)
    assert_close(value, problem.loss(z, y, problem.initial_state()).value, typical_binning())
    assert wauc_ref.twin(DAMPED).damping == pytest.approx(62.5 / 3)
    with pytest.raises(TypeError, match="loss of wauc_fast"):
        wauc_ref.twin(torch.nn.BCEWithLogitsLoss())


class Forgetful(wauc_fast.WAUCLoss):
    def forward(self, *batch):
        self.thresholds.fill_(0.5)
        return super().forward(*batch)


class AlwaysLearning(wauc_fast.WAUCLoss):
    def forward(self, logits, target, weight=None):
        return self.stepped_loss(logits, target, weight=weight)


class ReadsUnknownAsNegative(wauc_fast.PartialAUCLoss):
    def forward(self, logits, target, weight=None):
        return super().forward(logits, target.clamp(min=0), weight)


def test_a_stateful_loss_that_forgets_fails_at_its_second_batch():
    report = pytorch.check_loss(Forgetful(COSTS, 0.3))
    assert (report.step, report.part) == (2, "the gradient")


def test_a_loss_that_learns_in_eval_mode_fails():
    (failure,) = check(SimpleNamespace(WAUCLoss=AlwaysLearning)).failures
    assert failure.exposes == "a call in eval mode"


def test_each_surrogate_is_asked_about():
    def always(fixed):
        def loss(fpr_range, *, surrogate):
            return wauc_fast.PartialAUCLoss(fpr_range, surrogate=fixed)

        return SimpleNamespace(PartialAUCLoss=loss)

    assert not check(always("tight")) and not check(always("focused"))
    assert check(always("tight"), without="surrogate")


def test_unknown_labels_are_asked_about_on_request():
    client = SimpleNamespace(PartialAUCLoss=ReadsUnknownAsNegative)
    assert check(client, including="one_class")
    assert not check(client, including="unknown_labels")


class Foreign:
    """A problem that is none of ours, and has only the five methods."""

    def __init__(self):
        self.ours = PROBLEMS["Softplus"]

    def initial_state(self):
        return {"thresholds": self.ours.initial_state()}

    def inner_step(self, z, y, state, *, step_size):
        return {"thresholds": self.ours.inner_step(z, y, state["thresholds"], step_size=step_size)}

    def inner_solution(self, z, y):
        return SimpleNamespace(state={"thresholds": self.ours.inner_solution(z, y).state})

    def loss(self, z, y, state):
        return SimpleNamespace(value=self.ours.loss(z, y, state["thresholds"]).value)

    def hypergradient(self, z, y, state):
        return SimpleNamespace(total=self.ours.hypergradient(z, y, state["thresholds"]).total)


def test_every_check_takes_any_problem_with_the_five_methods():
    def train(setup, steps):
        return fast_adapter.train(replace(setup, problem=setup.problem.ours), steps)

    def loss(bandwidth):
        ours = Foreign().ours
        return wauc_fast.WAUCLoss(
            ours.costs, ours.prior, inner=wauc_fast.Softplus(), bandwidth=bandwidth
        )

    assert isinstance(Foreign(), convergence.Problem)
    assert check_run(train, Foreign()) and not check_run(faulty("decays"), Foreign())
    assert pytorch.check_loss(loss(0.45), Foreign())
    assert not pytorch.check_loss(loss(0.44), Foreign())
    short = {"horizons": (2, 4, 8), "chains": 2}
    foreign, ours = (
        convergence.check(lambda setup, steps: [setup.parameters] * len(steps), problem, **short)
        for problem in (Foreign(), Foreign().ours)
    )
    assert_close(foreign.squares, ours.squares)
    assert_close(foreign.progress.descended, ours.progress.descended)


def test_every_check_takes_the_twin_of_a_users_own_problem():
    def loss(ridge=0.5, **options):
        return wauc_fast.ThresholdLoss(
            0.7, 0.3, inner=Hinges(ridge), outer=SmoothedCost(), **options
        )

    def train(setup, steps, ridge=0.5):
        model = pytorch.as_module(setup)
        decay = setup.model.weight_decay
        optimizer = torch.optim.SGD(model.parameters(), setup.step_size, weight_decay=decay)
        criterion = loss(ridge, inner_step_size=setup.inner_step_size)
        trainer = wauc_fast.SACCL(model, criterion, optimizer)
        for step in pytorch.as_tensors(steps):
            trainer.step(step.outer_batch, inner_batches=step.inner_batches)
            yield model

    problem = wauc_ref.twin(loss())
    assert pytorch.check_loss(loss(), steps=3) and not pytorch.check_loss(loss(0.6), problem)
    assert check_run(train, problem, steps=3) and not check_run(partial(train, ridge=0.6), problem)
    report = convergence.check(train, problem, horizons=(2, 4, 8), chains=2)
    assert report.slope < -0.5 and (report.progress.trained < report.progress.start / 1.5).all()


@pytest.mark.parametrize("checker", [check_run, convergence.check])
def test_what_is_no_problem_is_told_what_it_lacks(checker):
    with pytest.raises(TypeError, match="lacks initial_state, inner_step, inner_solution, hyper"):
        checker(faulty(None), wauc_ref.PartialAUCProblem((0, 0.5)))
    with pytest.raises(TypeError, match=r"pass wauc_ref.twin\(loss\)"):
        checker(faulty(None), DAMPED)
    with pytest.raises(TypeError, match="not the class WAUCProblem"):
        checker(faulty(None), wauc_ref.WAUCProblem)
