"""What labels, weights, masks and pixels cost on one CPU thread."""

import pytest
import torch

from benchmarks.memory import peak_tensor_bytes
from benchmarks.test_training import COSTS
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
    logits, target = torch.randn(shape, requires_grad=True), (torch.rand(shape) < 0.05).float()
    target = target.masked_fill(torch.rand(shape) < 0.2 * masked, -100)
    weight = torch.rand(shape) if weighted else None

    def step():
        logits.grad = None
        criterion(logits, target, weight).backward()

    return step


@EACH
def test_fourteen_labels(race, loss):
    many, one = step_of(LOSSES[loss]([0.05] * 14), 256, 14), step_of(LOSSES[loss](0.05), 256 * 14)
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
