"""Laws of costs in both packages, against closed forms and SciPy's old-style functions."""

import copy
import pickle

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import wauc_fast
from tests.costs.two_grades import SAMPLE, least_cost, mean_least_cost
from tests.samples import linear_task
from tests.tolerances import QUADRATURE, assert_close

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
NORMAL_QUANTILES = 0.9 + 0.02 * special.ndtri(LEVELS)
COPIES = {
    "itself": lambda value: value,
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
}


def normal():
    return stats.Normal(mu=0.9, sigma=0.02)


def truncated():
    return stats.truncate(stats.Normal(mu=0.7, sigma=0.15), 0, 1)


#: The same law in the old style. Its support starts at -1e-16.
TRUNCNORM = stats.truncnorm(-0.7 / 0.15, 0.3 / 0.15, 0.7, 0.15)


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize(
    ("make", "quantiles"),
    [
        (normal, NORMAL_QUANTILES),
        (lambda: 0.02 * stats.Normal() + 0.9, NORMAL_QUANTILES),
        (lambda: 1 - normal() / 2, 1 - NORMAL_QUANTILES[::-1] / 2),
        (stats.Normal, [0, 0, 0, special.ndtri(0.7), 1]),
        (truncated, TRUNCNORM.ppf(LEVELS)),
        (
            lambda: stats.Mixture([stats.Uniform(a=0.1, b=0.2), normal()], weights=[0.4, 0.6]),
            [0.125, 0.175, *(0.9 + 0.02 * special.ndtri([1 / 6, 3 / 6, 5 / 6]))],
        ),
    ],
    ids=["normal", "scaled", "reflected", "standard", "truncated", "mixed"],
)
def test_a_new_style_normal_keeps_its_parameters(package, make, quantiles, copied):
    found = package.Costs.from_distribution(copied(make()), size=5, clip=True)
    assert_close(found.values, quantiles)


def test_a_copy_that_scipy_has_already_misread_is_mended(package):
    damaged = copy.deepcopy(truncated())
    damaged.support(), damaged.mean()  # fills its caches from the standard normal
    assert_close(package.expected_cost(*SAMPLE, damaged), mean_least_cost(TRUNCNORM), QUADRATURE)


def test_a_support_that_misses_by_rounding_is_accepted(package):
    assert TRUNCNORM.support()[0] < 0
    assert_close(package.expected_cost(*SAMPLE, TRUNCNORM), mean_least_cost(TRUNCNORM), QUADRATURE)
    assert_close(package.Costs.from_distribution(TRUNCNORM, size=5).values, TRUNCNORM.ppf(LEVELS))
    listed = stats.rv_discrete(values=([0, 0.5, 1], [0.25, 0.5, 0.25]))
    for rounded in listed(loc=-1e-16), listed(loc=3e-16):
        assert_close(package.expected_cost(*SAMPLE, rounded), least_cost(0.5) / 2)


@pytest.mark.parametrize("law", [stats.uniform(-1e-9, 0.5), stats.uniform(0.5, 0.5 + 1e-9)])
def test_one_that_misses_by_more_is_refused(package, law):
    with pytest.raises(ValueError, match=r"(-1e-09|1\.000000001).*clip=True"):
        package.expected_cost(*SAMPLE, law)


@pytest.mark.parametrize(("a", "b"), [(2, 2), (2, 4), (0.5, 0.5), (0.3, 7), (400, 200)])
def test_beta_laws_in_closed_form(package, a, b):
    def mean_of_min(miss, alarm):
        """Of min(miss c, alarm (1 - c)), by the incomplete beta function."""
        even = alarm / (miss + alarm)
        missed = special.betainc(a + 1, b, even)
        spared = special.betaincc(a, b + 1, even)
        return (miss * a * missed + alarm * b * spared) / (a + b)

    cost = (mean_of_min(3, 1) + mean_of_min(1, 2)) / 7
    law = stats.beta(a, b)
    assert_close(package.expected_cost(*SAMPLE, law), cost, QUADRATURE)
    assert_close(package.h_measure(*SAMPLE, law), 1 - cost / (mean_of_min(4, 3) / 7), QUADRATURE)
    assert_close(package.expected_cost(*SAMPLE, law, thresholds=1), 4 / 7 * a / (a + b), QUADRATURE)


@pytest.mark.parametrize(
    ("law", "values", "weights"),
    [
        (stats.rv_discrete(values=([0.6, 0.1], [0.3, 0.7])), [0.6, 0.1], [0.3, 0.7]),
        (stats.rv_discrete(values=([0.5, 0.1], [0.3, 0.7]))(loc=0.2), [0.7, 0.3], [0.3, 0.7]),
        (stats.bernoulli(0.3), [0, 1], [0.7, 0.3]),
    ],
)
def test_discrete_laws(package, law, values, weights):
    assert_close(package.expected_cost(*SAMPLE, law), least_cost(np.array(values)) @ weights)
    nobody = package.expected_cost(*SAMPLE, law, thresholds=1)
    assert_close(nobody, 4 / 7 * np.dot(values, weights), QUADRATURE)


@pytest.mark.parametrize("copied", [*COPIES.values(), clone], ids=[*COPIES, "clone"])
def test_a_copied_estimator_keeps_its_law(copied):
    linear = wauc_fast.CostSpaceClassifier(truncated(), model="linear")
    wrapped = copied(wauc_fast.CostThresholdClassifier(LogisticRegression(), truncated()))
    for model in copied(linear), wrapped:
        assert_close(model.costs.icdf(LEVELS), TRUNCNORM.ppf(LEVELS))
    wrapped.fit(*linear_task())
    assert_close(wrapped.default_cost_, TRUNCNORM.mean(), QUADRATURE)
    assert_close(wrapped.costs_.values, TRUNCNORM.ppf(np.arange(0.01, 1, 0.02)))


def test_a_deep_copy_keeps_a_law_that_cannot_be_pickled():
    model = wauc_fast.CostSpaceClassifier(stats.Uniform(a=0.1, b=0.9) ** 2)
    assert_close(copy.deepcopy(model).costs.icdf(0.5), 0.25)


def test_a_law_in_a_grid_of_parameters():
    model = wauc_fast.CostThresholdClassifier(LogisticRegression(), 0.5)
    search = GridSearchCV(model, {"costs": [truncated()]}, cv=2).fit(*linear_task(128))
    assert_close(search.best_estimator_.default_cost_, TRUNCNORM.mean(), QUADRATURE)


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_copied_scorer_keeps_its_law(copied):
    y = SAMPLE[0]
    X = np.array(SAMPLE[1])[:, None]
    scored = LogisticRegression().fit(X, y), X, y
    score = copied(wauc_fast.cost_scorer(truncated()))(*scored)
    assert_close(score, wauc_fast.cost_scorer(TRUNCNORM)(*scored), QUADRATURE)
    assert score != pytest.approx(wauc_fast.cost_scorer(stats.uniform())(*scored))


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_copied_streaming_metric_keeps_its_law(copied):
    pytest.importorskip("torchmetrics")
    metric = copied(wauc_fast.ExpectedCostMetric(truncated()))
    metric.update(torch.tensor(SAMPLE[1], dtype=torch.float64), torch.tensor(SAMPLE[0]))
    assert_close(metric.compute(), mean_least_cost(TRUNCNORM), QUADRATURE)
