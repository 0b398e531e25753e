"""A loss is its arguments and its state, and neither changes behind the other's back."""

import inspect
import io
import pickle
import pickletools
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn

import wauc_fast
import wauc_ref
from tests.backends import stepped
from tests.losses.cases import Y, Z
from tests.small_models import COSTS, same_state, state_of, tensors
from tests.tolerances import assert_close
from wauc_fast import CostSpaceLoss, PartialAUCLoss, Penalized, WAUCLoss

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("loss", "problem"),
    [
        (CostSpaceLoss, wauc_ref.CostSpaceProblem),
        (WAUCLoss, wauc_ref.WAUCProblem),
        (PartialAUCLoss, wauc_ref.PartialAUCProblem),
    ],
)
def test_a_loss_has_its_oracles_defaults(loss, problem):
    built = loss((0, 0.1)) if loss is PartialAUCLoss else loss(0.5, 0.3)
    for name, parameter in inspect.signature(problem).parameters.items():
        if parameter.default not in (parameter.empty, None):
            assert repr(getattr(built, name)) == repr(parameter.default), name


def test_settings_are_read_only(make_loss):
    loss = make_loss()
    fixed = inspect.signature(type(loss)).parameters.keys()
    for name in fixed - {"inner_step_size", "backend", "distributed"}:
        with pytest.raises(AttributeError, match=f"{name} is read-only|no setter"):
            setattr(loss, name, 0.9)
    for name in {"outer", "labels"} & vars(loss).keys():
        with pytest.raises(AttributeError, match=f"{name} is read-only"):
            setattr(loss, name, None)
    for name in {"inner_step_size", "backend"} & fixed:
        with pytest.raises(ValueError, match=f"{name} must be"):
            setattr(loss, name, -1)
    loss.distributed = False
    assert not pickle.loads(pickle.dumps(loss)).distributed


def test_a_subclasss_own_steps_are_used(make_bilevel):
    class Offset:
        def outer_loss(self, logits, target):
            return super().outer_loss(logits, target) + 100

    kind = type(make_bilevel())
    loss = type("Mine", (Offset, kind), {})(COSTS, 0.3)
    assert_close(loss(*tensors(Z, Y)), make_bilevel()(*tensors(Z, Y)) + 100)


def test_a_pickle_names_no_private_class(make_loss):
    stored = pickle.dumps(make_loss(), protocol=2)
    named = [text for code, text, _ in pickletools.genops(stored) if code.name == "GLOBAL"]
    ours = {text.split()[1] for text in named if text.startswith("wauc_")}
    assert ours and ours <= set(wauc_fast.__all__)


class Scaled(CostSpaceLoss):
    def __init__(self, scale):
        super().__init__(0.7, 0.3, bce_weight=0.5)
        self.layer = nn.Linear(1, 1)
        self._note = "mine"
        self.register_buffer("scale", torch.tensor(scale))


def test_a_subclass_pickles_with_what_it_added():
    loss = Scaled(3.0)
    loss(*tensors(Z, Y))
    loaded = pickle.loads(pickle.dumps(loss.eval()))
    assert same_state(loaded, state_of(loss)) and state_of(loaded).keys() == state_of(loss).keys()
    assert (loaded._note, loaded.training) == ("mine", False)
    assert loaded(*tensors(Z, Y)) == loss(*tensors(Z, Y))


@pytest.mark.parametrize(
    ("kind", "saved", "present"),
    [
        (CostSpaceLoss, {"sampling_prior": 0.5}, {}),
        (CostSpaceLoss, {}, {"sampling_prior": 0.5}),
        (CostSpaceLoss, {"sampling_prior": 0.5, "shift_logits": False}, {"sampling_prior": 0.5}),
        (CostSpaceLoss, {"bce_weight": 0.5}, {}),
        (WAUCLoss, {"inner": Penalized(), "bandwidth": 0.2}, {}),
    ],
)
def test_a_state_for_other_settings_is_refused_with_the_arguments_that_load_it(
    kind, saved, present
):
    original = kind(0.7, 0.3, **saved)
    original(*tensors(Z, Y))
    loss = kind(0.7, 0.3, **present)
    before = state_of(loss)
    with pytest.raises(ValueError, match="build the loss with") as refusal:
        loss.load_state_dict(original.state_dict())
    assert same_state(loss, before)
    step = str(refusal.value).partition("build the loss with ")[2].partition(";")[0]
    rebuilt = kind(0.7, 0.3, **present | eval(f"dict({step})"))
    rebuilt.load_state_dict(original.state_dict())
    assert rebuilt(*tensors(Z, Y)) == original(*tensors(Z, Y))


def test_a_state_that_names_no_settings_is_of_the_earlier_defaults():
    state = WAUCLoss(0.7, 0.3, inner=Penalized(), bandwidth=0.2).state_dict()
    del state["settings"]
    with pytest.raises(ValueError, match=r"with inner=Penalized\(\), bandwidth=0.2;"):
        WAUCLoss(0.7, 0.3).load_state_dict(state)
    WAUCLoss(0.7, 0.3, inner=Penalized(), bandwidth=0.2).load_state_dict(state)


@pytest.mark.parametrize("stored", ["pickles_3.pt", "pickles_4.pt"], ids=["0.2", "0.3"])
def test_stored_losses_keep_their_settings_and_their_state(stored):
    """Each loss is stored beside its settings, and the gradient of its next step."""
    z, y, losses = torch.load(STORED / stored, weights_only=False)
    assert len(losses) == 8
    for loss, settings, expected in losses:
        assert {name: repr(getattr(loss, name)) for name in settings} == settings
        again = io.BytesIO()
        torch.save(loss, again)
        assert b"Discarded" not in again.getvalue()
        assert_close(stepped(loss, z, y)[1], expected)


@pytest.mark.parametrize(
    "batches",
    [
        [[1, 1, 1, 2]],
        [[0, 0, 1, 255]],
        [[-1, 0, 1, 1]],
        [[0, 0.3, 0.7, 1]],
        [[0, 1, 0, 1], [0, 0, 0, 255]],
        [[0, 0, 0, 255], [0, 1, 0, 1]],
        [[1] * 4, [2] * 4],
    ],
    ids=str,
)
def test_other_codes_in_the_target_are_refused(make_loss, batches):
    loss = make_loss()
    *sound, last = (torch.tensor(each) for each in batches)
    for target in sound:
        loss(torch.zeros(4), target)
    for _ in range(2):  # a caught error must not let the same batch through
        with pytest.raises(ValueError, match="target has the values"):
            loss(torch.zeros(4), last)


def test_a_new_code_is_seen_beneath_a_large_ignore_index(make_loss):
    loss = make_loss(ignore_index=255)
    loss(torch.zeros(4), torch.tensor([0, 1, 1, 255]))
    with pytest.raises(ValueError, match="3 classes"):
        loss(torch.zeros(4), torch.tensor([0, 1, 2, 255]))


def test_a_gpus_first_batch_is_looked_at_once_its_copy_has_arrived(monkeypatch):
    """Against a stand-in for CUDA's stream and event."""
    cuda = mock.Mock(**{"is_current_stream_capturing.return_value": False})
    arrived = cuda.current_stream.return_value.record_event.return_value.query
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    loss = PartialAUCLoss((0, 0.5))
    arrived.return_value = False
    for target in [0, 1, 255], [0, 1, 0]:
        loss(torch.zeros(3), torch.tensor(target))
    arrived.return_value = True
    with pytest.raises(ValueError, match="target has the values 0, 1, 255"):
        loss(torch.zeros(3), torch.tensor([0, 1, 0]))
