"""Evaluating a stream of batches, and exporting a model with its rule."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wauc_fast
from tests.samples import binormal, cost_sets, logit_batches
from tests.tolerances import assert_close
from tests.training import COSTS, dataset, tensors


@pytest.fixture(scope="module")
def streamed():
    pytest.importorskip("torchmetrics")

    def metric(y, z, costs, **options):
        made = wauc_fast.ExpectedCostMetric(costs, **options)
        for batch in zip(*(each.split(7) for each in tensors(z, y)), strict=True):
            made(*batch)
        return made

    return metric


@given(logit_batches, cost_sets(), st.integers(1, 50))
def test_small_batches_give_the_cost_of_one_large_batch(streamed, batch, costs, bins):
    expected = wauc_fast.expected_cost(*batch, costs, prior=0.2)
    assert_close(streamed(*batch, costs, prior=0.2).compute(), expected)
    binned = streamed(*batch, costs, prior=0.2, bins=bins, score_range=(-3, 5))
    assert -1e-13 <= binned.compute() - expected <= binned.error_bound() + 1e-13


def test_bins_keep_memory_constant_and_more_tighten_the_bound(streamed):
    metric, coarse = (streamed(*binormal(5000), COSTS, bins=bins) for bins in (4096, 256))
    assert metric.error_bound() < coarse.error_bound() / 4
    assert sum(state.numel() for state in metric.metric_state.values()) == 2 * 4098 + 1


@pytest.mark.parametrize("bins", [None, 16])
def test_a_stream_with_a_nan_or_one_class_raises(streamed, bins):
    with pytest.raises(ValueError, match="NaN"):
        streamed([0, 1], [0.0, torch.nan], COSTS, bins=bins).compute()
    with pytest.raises(ValueError, match="one class"):
        streamed([0, 0], [0.0, 1.0], COSTS, bins=bins).compute()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("per_row", [False, True])
def test_an_exported_module_decides_as_the_rule_does(tmp_path, per_row):
    model, (X, y) = torch.nn.Linear(3, 1), dataset(dtype=torch.float32).tensors
    torch.nn.init.ones_(model.weight)
    rule, rows = wauc_fast.DecisionRule().fit(y, model(X)), torch.export.Dim("rows")
    module = wauc_fast.DecisionModule(model, rule, prior=0.2).float().eval()
    costs = [torch.linspace(0, 1, len(X))] if per_row else torch.linspace(0, 1, 11)
    example = X[:8], torch.rand(8 if per_row else ())
    shapes = {0: rows}, {0: rows} if per_row else None
    torch.export.save(
        torch.export.export(module, example, dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    served = torch.export.load(tmp_path / "m.pt2").module()
    for cost in costs:
        assert torch.equal(served(X, cost), rule.predict(model(X), cost, prior=0.2))
