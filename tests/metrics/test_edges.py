"""Corners of the metrics in which a mutant once survived. See docs/trust.md."""

import inspect
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import wauc_fast
import wauc_ref
from tests.samples import COSTS, METRICS, binormal, unit_scores
from tests.small_models import tensors
from tests.tolerances import assert_close
from wauc_fast.metrics import core, search, summary
from wauc_fast.metrics.by_label import for_each_label


@pytest.fixture
def never_waiting(device_path, monkeypatch):
    """The path of a traced graph, on tensors whose values can be read afterwards."""
    monkeypatch.setattr(core, "_can_wait", lambda scores: False)


@pytest.fixture
def streaming():
    pytest.importorskip("torchmetrics")
    return wauc_fast.ExpectedCostMetric


@pytest.mark.parametrize("name", [name for name in METRICS if name != "roc_hull"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_metric_that_cannot_wait_gives_the_oracles_answer(never_waiting, name, weighted):
    y, s = unit_scores(rows=20)
    weight = np.arange(20) % 4 / 2 if weighted else None
    found = METRICS[name](wauc_fast, *tensors(y, s), COSTS, sample_weight=weight)
    assert_close(found, METRICS[name](wauc_ref, y, s, COSTS, sample_weight=weight))


@pytest.mark.parametrize("label", [0, 1])
def test_a_metric_that_cannot_wait_names_the_missing_class(label, request):
    def message():
        with pytest.raises(ValueError) as caught:
            wauc_fast.auc(torch.full((2,), label), torch.tensor([0.1, 0.2]))
        return str(caught.value)

    expected = message()
    request.getfixturevalue("never_waiting")
    assert message() == expected


@pytest.mark.parametrize("name", METRICS)
def test_every_argument_may_be_named_as_in_the_oracle(name):
    def by_name(*arguments):
        given = inspect.signature(getattr(wauc_ref, name)).bind(*arguments).arguments
        return getattr(wauc_fast, name)(**given)

    sample = *unit_scores(rows=20), COSTS
    found = METRICS[name](SimpleNamespace(**{name: by_name}), *sample)
    assert_close(found, METRICS[name](wauc_fast, *sample))


def test_one_class_on_a_device_is_refused_or_if_unvalidated_is_nan(device_path):
    sample = tensors([1, 1], [0.1, 0.2])
    with pytest.raises(ValueError, match="class"):
        wauc_fast.auc(*sample)
    assert wauc_fast.auc(*sample, validate=False).isnan()


def test_a_labels_bad_score_is_not_blamed_on_its_weights():
    table = torch.tensor([[[torch.nan, 1, 0]], [[0.5, 0, 1]]])
    with pytest.raises(ValueError, match="y_score"):
        for_each_label(table, lambda label, y, scores, weight: wauc_fast.auc(y, scores))


@pytest.mark.parametrize(("excess", "threshold"), [(1e-10, 0.5), (1e-8, 2.5)])
def test_a_tie_is_judged_against_the_whole_cost(package, excess, threshold):
    """The two best rules lose 1001 and 1001 + excess, and tie within 1e-12 of that."""
    weight = [1000, 1e6, 1 + excess, 1, 1]
    found = package.optimal_thresholds([0, 1, 0, 1, 0], [4, 3, 2, 1, 0], 0.5, sample_weight=weight)
    assert found.tolist() == [threshold]


@pytest.mark.parametrize("scale", [2.0**-1040, 2.0**1000])
def test_the_hull_ignores_the_unit_of_the_weights(scale):
    y, z = binormal(40)
    weight = 1.0 + np.arange(40) % 3
    found, expected = (wauc_fast.roc_hull(y, z, sample_weight=k * weight) for k in (scale, 1))
    assert_close(found[:3], expected[:3])


def test_more_rules_than_a_block_holds(device_path, monkeypatch):
    y, z = binormal(40)
    monkeypatch.setattr(search, "PAIRS", 1)
    found = wauc_fast.optimal_thresholds(*tensors(y, z), COSTS)
    assert_close(found, wauc_ref.optimal_thresholds(y, z, COSTS))


@pytest.mark.parametrize("options", [{}, {"bins": 4096}, {"thresholds": 0.25}], ids=str)
def test_a_reset_stream_forgets_its_rows(streaming, options):
    (y, z), used, fresh = tensors(*binormal(40)), *(streaming(0.7, **options) for _ in range(2))
    used.update(-z, y)
    used.reset()
    for metric in used, fresh:
        metric.update(z, y)
    assert used.compute() == fresh.compute()


@pytest.mark.parametrize("accelerator", [False, True])
def test_a_streamed_score_at_its_threshold_is_not_flagged(streaming, accelerator, request):
    if accelerator:
        request.getfixturevalue("device_path")
    metric = streaming(0.75, thresholds=0.5)
    metric.update(*tensors([0.5, 0.0], [1, 0]))
    assert metric.compute() == 0.75 / 2


def test_a_stream_keeps_its_prior_as_given(streaming):
    assert streaming(0.7, prior=0.2).prior == 0.2
    assert streaming(0.7, prior=[0.2, 0.4]).prior == [0.2, 0.4]


@pytest.mark.parametrize(("cuts", "message"), [([0, 1], "one per cost"), (np.nan, "NaN")])
def test_a_stream_refuses_bad_thresholds_at_once(streaming, cuts, message):
    with pytest.raises(ValueError, match=message):
        streaming([0.2, 0.5, 0.7], thresholds=cuts)


def test_a_stream_refuses_bad_costs_at_once(streaming):
    with pytest.raises(ValueError, match="from_ratios"):
        streaming(12.5)


def test_a_stream_merges_a_state_but_not_other_labels(streaming):
    y, z = binormal(40)
    first = streaming(0.7)
    second = streaming(0.7)
    second.update(*tensors(z, y))
    first.merge_state(second.metric_state)
    first.update(*tensors(z, y))
    assert_close(first.compute(), wauc_ref.expected_cost(y, z, 0.7))
    with pytest.raises(ValueError, match="labels=2 into labels=None"):
        first.merge_state(streaming(0.7, labels=2))


@pytest.mark.parametrize(("lacking", "ending"), [(10, "8, 9"), (11, "8, 9, ...")])
def test_a_warning_lists_ten_labels_that_lack_a_class(streaming, lacking, ending):
    metric = streaming(0.7, labels=12)
    y = torch.zeros(2, 12)
    y[0, lacking:] = 1
    metric.update(y, y)
    with pytest.warns(UserWarning) as caught:
        metric.compute()
    assert f"{ending}. The mean" in str(caught[0].message)


def test_a_stream_without_torchmetrics_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchmetrics", None)
    monkeypatch.delitem(sys.modules, "wauc_fast.metrics.streaming", raising=False)
    with pytest.raises(ImportError, match="pip install torchmetrics"):
        runpy.run_module("wauc_fast.metrics.streaming")


def test_the_streaming_metric_refuses_integers_that_it_would_tie():
    pytest.importorskip("torchmetrics")
    with pytest.raises(ValueError, match="too large"):
        wauc_fast.ExpectedCostMetric(0.5).update(2**60 + torch.arange(4), torch.arange(4) > 1)


@pytest.mark.parametrize(
    ("probability", "threshold", "message"),
    [([0.2, 0.7], 1.5, "one is 1.5"), ([-0.2, 0.7], 0.5, "sigmoid"), ([0.2, 1.7], 0.5, "sigmoid")],
)
def test_net_benefit_refuses_what_is_no_probability(probability, threshold, message):
    with pytest.raises(ValueError, match=message):
        wauc_fast.net_benefit([0, 1], probability, threshold)


@pytest.mark.parametrize("weights", [[-1.0, 0], [0, -1.0], [torch.inf, 0]], ids=str)
def test_a_labels_bad_weight_is_refused(weights):
    with pytest.raises(ValueError, match="Weights must be"):
        for_each_label(torch.tensor([[[0.5, *weights]]]), lambda *_: 0)


def test_a_streams_bound_lifts_positives_only_within_their_bin(streaming):
    """The default range in 32 bins has an edge at every whole number, down to -16."""
    metric = streaming(0.5, bins=32)
    metric.update(*tensors([-15.8, -15.7, -14.5, -14.4], [0, 1, 0, 1]))
    assert metric.error_bound() == 0.5 * (2 - 1) / 4  # two mistakes when tied, and one when lifted
    assert metric.layout[0, 0].tolist() == list(range(-16, 17))


def test_a_summarys_keys_rise_with_the_scores():
    edges = np.array([-1e300, -1, 0, 1e-300, 0.25, 0.5, 0.75, 1 - 1e-15, 1, 1 + 1e-15, 2, 1e300])
    assert (np.diff(summary._keys(edges)) > 0).all()
