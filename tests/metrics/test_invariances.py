"""What must not change a metric. Each test runs over the registry, so none is left out."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import METRICS, TAKE_PRIOR, cost_sets, labelled, seeds, tied_scores, weights_for
from tests.tolerances import assert_close

#: These depend on the scores' values. The rest depend only on their order.
SCALED = {"wauc", "weighted_auc", "net_benefit"}
coarse_scores = labelled(st.integers(0, 64).map(lambda k: k / 64))


def test_the_registry_is_complete(package):
    functions = filter(inspect.isfunction, (getattr(package, name) for name in package.__all__))
    metrics = {
        f.__name__: inspect.signature(f).parameters
        for f in functions
        if ".metrics." in f.__module__
    }
    metrics.pop("guaranteed_threshold", None)  # it takes no weights
    del metrics["multiclass_cost"]  # it takes a table, and test_classes.py has its invariances
    assert set(metrics) == set(METRICS)
    assert {name for name in metrics if "prior" in metrics[name]} == set(TAKE_PRIOR)


@pytest.mark.parametrize("name", METRICS)
@given(tied_scores, cost_sets(), seeds)
def test_row_order(package, name, sample, costs, seed):
    y, s = sample
    order = np.random.default_rng(seed).permutation(len(sample[0]))
    assert_close(
        METRICS[name](package, y[order], s[order], costs), METRICS[name](package, y, s, costs)
    )


@pytest.mark.parametrize("name", METRICS)
@given(tied_scores, cost_sets(), st.data())
def test_weights_are_repeats(package, name, sample, costs, data):
    y, s = sample
    counts = data.draw(weights_for(sample[0], whole=True))
    repeated = METRICS[name](package, y.repeat(counts), s.repeat(counts), costs)
    assert_close(METRICS[name](package, y, s, costs, sample_weight=counts), repeated)


def by_order(package, name, y, s, costs):
    """The result, with each threshold replaced by how many rows it flags."""
    result = METRICS[name](package, y, s, costs)
    if name == "roc_hull":
        return result._replace(thresholds=(s[:, None] > result.thresholds).sum(0))
    return (s[:, None] > result).sum(0) if name == "optimal_thresholds" else result


@pytest.mark.parametrize("name", sorted(METRICS.keys() - SCALED))
@given(coarse_scores, cost_sets())
def test_rising_maps(package, name, sample, costs):
    y, s = sample
    mapped = 0.5 + np.sinh(9 * (s - 0.5))  # it keeps 0.5, where `realised_cost` cuts
    assert_close(by_order(package, name, y, mapped, costs), by_order(package, name, y, s, costs))


@given(coarse_scores, st.floats(0.1, 0.9))
def test_halving_scores_and_bandwidth_doubles_wauc(package, sample, threshold):
    y, s = sample
    halved = package.wauc(y, s / 2, 0.5, thresholds=threshold / 2, bandwidth=0.1)
    assert_close(halved, 2 * package.wauc(y, s, 0.5, thresholds=threshold))


@given(tied_scores)
def test_thresholds_fall_as_the_cost_rises(package, sample):
    thresholds = package.optimal_thresholds(*sample, np.linspace(0, 1, 21))
    assert (thresholds[1:] <= thresholds[:-1]).all()


@pytest.mark.parametrize("name", sorted(set(TAKE_PRIOR) - {"roc_hull", "net_benefit"}))
@given(tied_scores, cost_sets(), st.floats(0.001, 0.999))
def test_a_change_of_prior_is_a_change_of_cost(package, name, sample, costs, prior):
    y, s = sample
    prices = costs.cost_fn * prior / y.mean(), costs.cost_fp * (1 - prior) / (1 - y.mean())
    shifted = package.Costs.from_amounts(*prices, weights=costs.weights)
    assert_close(
        METRICS[name](package, y, s, costs, prior=prior), METRICS[name](package, y, s, shifted)
    )


@given(tied_scores, st.floats(0.001, 0.999))
def test_each_vertex_is_optimal_over_its_range_of_cost(package, sample, prior):
    hull = package.roc_hull(*sample, prior=prior)
    for costs in hull.cost_low, hull.cost_high:
        at_vertices = package.expected_cost(*sample, costs, thresholds=hull.thresholds, prior=prior)
        assert_close(at_vertices, package.expected_cost(*sample, costs, prior=prior))
