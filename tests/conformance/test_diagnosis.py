"""A cause is named from the answers, or not at all."""

from types import SimpleNamespace

import numpy as np
import pytest

import wauc_ref as ref
from tests.conformance.planted import problem, wrapping
from wauc_ref.conformance import check
from wauc_ref.costs import finite_costs
from wauc_ref.problems.results import Loss


def test_a_gradient_that_is_n_times_too_large():
    def summed(self, z, y, state):
        right = ref.WAUCProblem.loss(self, z, y, state)
        return Loss(right.value, right.gradient * len(z))

    (failure,) = check(problem(loss=summed), operations="wauc_loss").failures
    assert failure.cause == "gradient is multiplied by the number of rows"


def test_a_missing_rule():
    def expected_cost(y, s, costs, **options):
        costs = finite_costs(costs)
        tried = np.unique(s[options.get("sample_weight", 1) + 0 * s > 0])
        each = map(ref.Costs.from_amounts, costs.cost_fn, costs.cost_fp)
        paid = [[ref.expected_cost(y, s, c, thresholds=t, **options) for t in tried] for c in each]
        return costs.weights @ np.min(paid, axis=1)

    def on_short_input(y, s, costs, **options):
        long = len(y) > 6 or np.size(costs) > 4
        return (ref.expected_cost if long else expected_cost)(y, s, costs, **options)

    client = SimpleNamespace(expected_cost=on_short_input)
    (failure,) = check(client, without=["law", "thresholds", "refusals"]).failures
    assert failure.cause.startswith('the rule "flag everybody" is missing'), failure


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: 2 * x, "result is 2 times the right value"),
        (lambda x: -x, "result has the wrong sign"),
        (lambda x: 1 - x, "result is the complement, 1 - the right value"),
        (lambda x: 2 * x - 1, "1 - result is 2 times the right value"),
        (lambda x: round(x, 3), "result is rounded to 3 decimals"),
        (lambda x: x + np.sin(97 * x) / 50, "not known"),
    ],
)
def test_relations(change, cause):
    report = check(wrapping("realised_cost", lambda right, *_, **__: change(right)))
    (failure,) = report.failures
    assert (failure.cause, failure.reproduced) == (cause, cause != "not known")
    passed, total = report.checked["realised_cost"]
    assert f"FAILED  {passed:>3} passed, {total - passed:>3} failed" in str(report)
