"""What labels, weights, masks and pixels cost on one CPU thread."""

import pytest
import torch

from benchmarks.memory import peak_bytes_on_meta, peak_tensor_bytes
from benchmarks.models import COSTS
from wauc_fast import CostSpaceLoss, PartialAUCLoss, WAUCLoss

LOSSES = {
    "CostSpaceLoss": lambda prior: CostSpaceLoss(COSTS, prior),
    "WAUCLoss": lambda prior: WAUCLoss(COSTS, prior),
    "PartialAUCLoss": lambda prior: PartialAUCLoss(
        (0, 0.1), label_dim=None if prior == 0.05 else 1
    ),
}
EACH = pytest.mark.parametrize("loss", LOSSES)


def step_of(criterion, *shape, masked=False, weighted=False):
    logits = torch.randn(shape, requires_grad=True)
    target = (torch.rand(shape) < 0.05).float()
    target = target.masked_fill(torch.rand(shape) < 0.2 * masked, -100)
    weight = torch.rand(shape) if weighted else None

    def step():
        logits.grad = None
        criterion(logits, target, weight).backward()

    return step


@pytest.mark.parametrize("scores", ["untrained", "confident"])
@pytest.mark.parametrize(
    ("shape", "target"), [((256,), 12), ((4096,), 12), ((4096, 4), 30)], ids=str
)
def test_three_inner_steps_of_the_default(race, shape, target, scores):
    """Only confident scores pass the kink of Eq. (12), and have to be sorted."""
    torch.manual_seed(0)
    y = (torch.rand(shape) < 0.05).float()
    logits = torch.randn(shape) if scores == "untrained" else 1.5 * torch.randn(shape) + 6 * y - 4
    logits.requires_grad_()
    loss = WAUCLoss(COSTS, [0.05] * shape[1] if shape[1:] else 0.05)
    bce = torch.nn.BCEWithLogitsLoss()

    def ours():
        logits.grad = None
        loss.stepped_loss(logits, y, steps=3).backward()

    def plain():
        logits.grad = None
        bce(logits, y).backward()

    race(ours, plain, "BCEWithLogitsLoss", target, rounds=40)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_the_defaults_memory_on_a_device_with_no_kernels(benchmark, note, weighted):
    logits, y, weight = torch.empty(3, 2**24, device="meta")
    loss = WAUCLoss(COSTS, 0.05).to("meta")
    options = {"weight": weight if weighted else None, "steps": 3}

    def step():
        loss.stepped_loss(logits.detach().requires_grad_(), y, **options).backward()

    benchmark.pedantic(step)
    note(peak_bytes_on_meta(step) / 2**24, "bytes a row", 120)


@EACH
def test_fourteen_labels(race, loss):
    many = step_of(LOSSES[loss]([0.05] * 14), 256, 14)
    one = step_of(LOSSES[loss](0.05), 256 * 14)
    race(many, one, "one label of as many elements", 3, rounds=40)


@EACH
@pytest.mark.parametrize("extra", ["masked", "weighted", "masked and weighted"])
def test_a_batch_of_4096(race, loss, extra):
    options = dict.fromkeys(extra.split(" and "), True)
    steps = step_of(LOSSES[loss](0.05), 4096, **options), step_of(LOSSES[loss](0.05), 4096)
    race(*steps, "a plain one", 1.25, rounds=40)


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "masked and weighted"])
def test_segmentation_memory(benchmark, note, extras):
    step = step_of(LOSSES["CostSpaceLoss"](0.05), 8, 512, 512, masked=extras, weighted=extras)
    benchmark.pedantic(step)
    note(peak_tensor_bytes(step) / (8 * 512 * 512), "bytes a pixel", 64)
