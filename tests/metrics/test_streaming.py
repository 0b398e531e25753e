"""`ExpectedCostMetric`: evaluating a stream of batches."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import wauc_fast
from tests.metrics.no_float64 import MPS, StandIn
from tests.samples import binormal, cost_sets, logit_batches
from tests.small_models import COSTS, dataset, labelled_batch, tensors
from tests.tolerances import ROUNDING, assert_close


@pytest.fixture(scope="module")
def streamed():
    pytest.importorskip("torchmetrics")

    def metric(y, z, costs, **options):
        made = wauc_fast.ExpectedCostMetric(costs, **options)
        for batch in zip(*(each.split(max(7, len(y) // 4)) for each in tensors(z, y)), strict=True):
            made(*batch)
        return made

    return metric


@given(logit_batches, cost_sets(), st.integers(1, 50))
def test_small_batches_give_the_cost_of_one_large_batch(streamed, batch, costs, bins):
    expected = wauc_fast.expected_cost(*batch, costs, prior=0.2)
    assert_close(streamed(*batch, costs, prior=0.2).compute(), expected)
    binned = streamed(*batch, costs, prior=0.2, bins=bins, score_range=(-3, 5))
    with pytest.MonkeyPatch.context() as patch:  # the bound must hold however coarse the bins are
        patch.setattr("wauc_fast.metrics.streaming.WIDE_BOUND", (2, 2))
        assert -1e-13 <= binned.compute() - expected <= binned.error_bound() + 1e-13


def test_bins_keep_memory_constant_and_more_tighten_the_bound(streamed):
    metric, coarse = (streamed(*binormal(5000), COSTS, bins=bins) for bins in (4096, 256))
    assert metric.error_bound() < coarse.error_bound() / 4
    few = streamed(*binormal(50), COSTS, bins=4096).metric_state
    assert all(state.shape == few[name].shape for name, state in metric.metric_state.items())


@pytest.mark.parametrize("bins", [None, 16])
def test_a_stream_with_a_nan_raises_and_one_class_gives_nan(streamed, bins):
    with pytest.raises(ValueError, match="NaN"):
        streamed([0, 1], [0.0, torch.nan], COSTS, bins=bins).compute()
    with pytest.warns(UserWarning, match="one class"):  # as in Lightning's sanity check
        assert streamed([0, 0], [0.0, 1.0], COSTS, bins=bins).compute().isnan()


KEPT = pytest.mark.parametrize("options", [{}, {"bins": 2**16}, {"thresholds": 0.25}], ids=str)


@KEPT
def test_unknown_labels_are_left_out_and_a_third_class_raises(streamed, options):
    y, z = binormal(60)
    expected = streamed(y[:50], z[:50], COSTS, **options).compute()
    for unknown, more in (-100, {}), (np.nan, {}), (255, {"ignore_index": 255}):
        masked = np.append(y[:50], [unknown] * 10), np.append(z[:50], [np.nan] * 10)
        assert streamed(*masked, COSTS, **options | more).compute() == expected
    for target, scores in (np.append(y[:50], [255] * 10), z), (z, 1.0 * y):
        with pytest.raises(ValueError, match=r"two classes.*update\(scores, target\)"):
            streamed(target, scores, COSTS, **options).compute()


@KEPT
@pytest.mark.parametrize("accelerator", [False, True])
def test_labels_weights_and_pixels(streamed, options, accelerator, request):
    z, y, weight = labelled_batch(120)
    laws = [COSTS, COSTS, wauc_fast.Costs(0.6)]
    priors = [0.3, 0.1, 0.2]
    known = y >= 0
    expected = [
        wauc_fast.expected_cost(
            y[rows, k],
            z[rows, k],
            laws[k],
            prior=priors[k],
            sample_weight=weight[rows, k],
            thresholds=options.get("thresholds"),
        )
        for k, rows in enumerate(known.T)
    ]
    if accelerator:
        request.getfixturevalue("device_path")
    metric = wauc_fast.ExpectedCostMetric(laws, prior=priors, **options)
    for part in zip(*(each.view(4, 30, 3).mT.split(3) for each in (z, y, weight)), strict=True):
        metric.update(*part)
    slack = ROUNDING + 3 * float(metric.error_bound())
    assert_close(metric.by_label(), expected, slack)
    assert_close(metric.compute(), np.mean(expected), slack)


def test_deployed_thresholds_for_each_label_and_cost(streamed):
    z, y, _ = labelled_batch()
    cuts = np.random.default_rng(0).normal(size=(3, len(COSTS)))
    y = y == 1
    cuts[0, :3] = (z[4, 0], np.inf, z[4, 0])  # a score at its threshold is not flagged
    found = streamed(y, z, COSTS, labels=3, thresholds=cuts).by_label()
    own = (wauc_fast.expected_cost(y[:, k], z[:, k], COSTS, thresholds=cuts[k]) for k in range(3))
    assert_close(found, list(own))
    with pytest.raises(ValueError, match="for 2 labels, but there are 3"):
        wauc_fast.ExpectedCostMetric(COSTS, labels=3, thresholds=[0, 0])


def test_only_metrics_on_the_same_bins_merge(streamed):
    y, z = binormal(400)
    for options in {}, {"bins": 4096}:
        first, second = (
            streamed(y[part], z[part], COSTS, **options) for part in np.split(np.arange(400), 2)
        )
        first.compute()
        first.merge_state(second)
        assert first.compute() == streamed(y, z, COSTS, **options).compute()
    for other in {"bins": 4096, "score_range": (-4, 4)}, {"bins": 64}, {}:
        with pytest.raises(ValueError, match="cannot be merged"):
            first.merge_state(streamed(y, z, COSTS, **other))


def test_bins_that_do_not_suit_the_scores_are_refused_and_the_counts_stay(streamed):
    y, z = binormal(2000, prior=0.01)
    metric = streamed(y, expit(z - 7), wauc_fast.Costs.from_ratios(100), bins=1024)
    for ask in metric.compute, metric.by_label:
        with pytest.raises(ValueError, match="too coarse.*score_range"):
            ask()
    assert metric.counts.sum() == 2000 and metric.error_bound() > 0.5


def test_one_tie_in_a_small_sample_is_no_reason_to_refuse(streamed):
    X, y = dataset(64, 0).tensors
    metric = streamed(y, X[:, 0], COSTS, bins=256)
    assert metric.error_bound() > 0.05 * metric.compute()


@KEPT
def test_a_device_with_no_float64_gets_the_same_cost(streamed, options):
    y, z = (each.float() for each in tensors(*binormal(200)))
    expected = streamed(y, z, COSTS, **options).compute()
    metric = wauc_fast.ExpectedCostMetric(COSTS, **options)
    with StandIn():
        metric._apply(lambda tensor: tensor.to(MPS))
        assert metric(z.to(MPS), y.to(MPS), torch.ones(200).to(MPS)).device == MPS
        assert metric.compute() == expected


@KEPT
def test_casting_a_parent_module_leaves_the_counts_whole(streamed, options):
    metric = streamed(*binormal(5000), COSTS, **options)
    expected = metric.clone().compute()
    torch.nn.ModuleList([metric]).half()
    assert metric.compute() == expected


def test_calling_the_metric_gives_the_batchs_cost_for_lightning(streamed):
    y, z = binormal(60)
    metric = streamed(y[:30], z[:30], COSTS)
    value = metric(*tensors(z[30:], y[30:]))
    assert value is metric._forward_cache
    assert_close(value, wauc_fast.expected_cost(y[30:], z[30:], COSTS))
    assert_close(metric.compute(), wauc_fast.expected_cost(y, z, COSTS))
