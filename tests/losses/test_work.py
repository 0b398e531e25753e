"""Bounds on what the plain path and the metrics ask of an accelerator."""

import pytest
import torch

import wauc_fast
from tests.samples import METRICS, unit_scores
from tests.work import Work

ROWS = 100_000
COSTS = wauc_fast.Costs.from_ratio_range(5, 20)
Y, S = (torch.tensor(each) for each in unit_scores(rows=ROWS, prior=0.05))
Y = Y.bool()
S = S.float()


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_metric_sorts_the_rows_once_and_scatters_none(device_path, name, weighted):
    with Work() as work:
        METRICS[name](wauc_fast, Y, S, COSTS, sample_weight=S if weighted else None)
    assert work.sorted <= ROWS + Y.sum() and work.scattered == 0


@pytest.mark.parametrize(("name", "most"), [("auc", 24), ("expected_cost", 48)])
def test_bytes_written_for_each_row(device_path, name, most):
    """A sort writes 12, and the table of 50 costs by 5% of the rows 20."""
    with Work() as work:
        METRICS[name](wauc_fast, Y, S, COSTS)
    assert 12 <= work.bytes / ROWS <= most


def test_many_costs_are_priced_in_blocks(device_path, monkeypatch):
    expected = wauc_fast.optimal_thresholds(Y.numpy(), S.numpy(), COSTS)
    monkeypatch.setattr("wauc_fast.metrics.search.PAIRS", 40_000)
    assert wauc_fast.optimal_thresholds(Y, S, COSTS).tolist() == expected.tolist()


@pytest.mark.parametrize("weight", [None, S.to("meta")])
def test_the_partial_auc_loss_scatters_no_rows_onto_few_slots(weight):
    with Work() as work:
        wauc_fast.PartialAUCLoss((0.02, 0.1), surrogate="tight")(
            S.to("meta").requires_grad_(), Y.to("meta"), weight
        ).backward()
    assert work.scattered == 0 and work.sorted == ROWS and work.names["topk"] == 1


def test_the_streaming_metric_scatters_none_either(device_path):
    pytest.importorskip("torchmetrics")
    metric = wauc_fast.ExpectedCostMetric(COSTS, bins=64)
    with Work() as work:
        metric.update(S, Y)
    assert work.scattered == 0 and work.sorted == ROWS


def test_the_count_sees_a_scatter():
    with Work() as work:
        torch.zeros(2).scatter_add(0, Y.long(), S)
    assert work.scattered == ROWS
