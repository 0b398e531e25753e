"""`CostMatrices` and `multiclass_cost`, in both packages."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import wauc_fast
import wauc_ref
from tests.samples import cost_sets, priors, seeds, tied_scores, weights_for
from tests.tolerances import assert_close
from wauc_fast.common import classes

Y = [0, 1, 2, 2]
CHANCES = np.array([[0.8, 0.2, 0.0], [0.4, 0.3, 0.3], [0.0, 0.1, 0.9], [0.9, 0.1, 0.0]])
#: The fourth action is a review.
MATRIX = np.array([[0, 1, 1, 0.5], [2, 0, 1, 0.5], [7, 7, 0, 0.5]])


def test_by_hand(package):
    """The rows get the actions 0, review, 2 and 0. With no review, the second gets 2."""
    assert package.multiclass_cost(Y, CHANCES, MATRIX) == (0 + 0.5 + 0 + 7) / 4
    dear = MATRIX + np.array([0, 0, 0, 9])
    law = package.CostMatrices([MATRIX, dear], weights=[3, 1])
    assert_close(package.multiclass_cost(Y, CHANCES, law), 0.75 * 7.5 / 4 + 0.25 * 8 / 4)
    found = package.multiclass_cost(Y, CHANCES, MATRIX, prior=[0.2, 0.7, 0.1])
    assert_close(found, 0.7 * 0.5 + 0.1 * 7 / 2)
    assert_close(package.multiclass_cost(Y, CHANCES, MATRIX - 3), 7.5 / 4 - 3)


@given(seeds, st.integers(2, 5), st.integers(2, 5), st.booleans(), st.booleans())
def test_the_packages_agree(seed, count, actions, tied, with_prior):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(count), rng.integers(count, size=6))
    chances = softmax(3 * rng.normal(size=(len(y), count)), axis=1)
    matrices = rng.normal(size=(3, count, actions))
    if tied:
        chances = rng.multinomial(10, chances) / 10
        matrices = matrices.round() / 10
    options = {
        "sample_weight": rng.integers(3, size=len(y)) + (np.arange(len(y)) < count),
        "prior": rng.dirichlet(np.ones(count)) if with_prior else None,
    }
    law = wauc_ref.CostMatrices(matrices, rng.random(3))
    expected = wauc_ref.multiclass_cost(y, chances, law, **options)
    assert_close(wauc_fast.multiclass_cost(y, chances, law, **options), expected)


def test_many_blocks_and_more_actions_than_a_byte_counts(monkeypatch):
    monkeypatch.setattr(classes, "BLOCK", 1)
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=150)
    chances = rng.dirichlet(np.ones(3), 150)
    matrix = rng.random((3, 300))
    expected = matrix[y, (chances @ matrix).argmin(axis=1)].mean()
    assert_close(wauc_fast.multiclass_cost(y, chances, matrix), expected)


@given(tied_scores, cost_sets(), st.none() | priors, st.data())
def test_two_classes_cost_what_the_bayes_cut_offs_do(package, sample, costs, prior, data):
    y, p = sample
    weights = data.draw(weights_for(y))
    # A probability that ties with 1 - c, up to rounding, is not flagged.
    cuts = 1 - costs.values + 1e-12 * costs.values * (1 - costs.values)
    expected = package.expected_cost(
        y, p, costs, thresholds=cuts, prior=prior, sample_weight=weights
    )
    matrices = [[[0, fp], [fn, 0]] for fn, fp in zip(costs.cost_fn, costs.cost_fp, strict=True)]
    found = package.multiclass_cost(
        y,
        np.stack([1 - p, p], axis=1),
        package.CostMatrices(matrices, costs.weights),
        prior=prior and [1 - prior, prior],
        sample_weight=weights,
    )
    assert_close(found, expected)


def test_weights_are_repeats_and_no_order_matters(package):
    expected = package.multiclass_cost(Y, CHANCES, MATRIX, sample_weight=[1, 2, 0, 3])
    rows = [3, 1, 3, 0, 1, 3]
    backwards = 2 - np.take(Y, rows), CHANCES[rows, ::-1], MATRIX[::-1, ::-1]
    assert_close(package.multiclass_cost(*backwards), expected)


def test_containers(package):
    expected = package.multiclass_cost(Y, CHANCES, MATRIX)
    for other in wauc_fast, wauc_ref:
        law = other.CostMatrices(pd.DataFrame(MATRIX))
        assert (
            package.multiclass_cost(pd.Series(Y, dtype=float), pd.DataFrame(CHANCES), law)
            == expected
        )


def test_tensors_in_give_a_tensor_out():
    chances = torch.tensor(CHANCES, dtype=torch.bfloat16, requires_grad=True)
    found = wauc_fast.multiclass_cost(torch.tensor(Y), chances, torch.tensor(MATRIX))
    assert torch.is_tensor(found) and found == 7.5 / 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1, 2],), r"shape \(3,\)"),
        (([[0], [1]],), "two actions"),
        ((np.zeros((0, 2, 2)),), "shape"),
        (([[0, 1], [1]],), "one shape"),
        (([[0, 1], [np.nan, 0]],), r"entry \[1, 0\] is NaN"),
        (([[0, np.inf], [1, 0]],), "infinite"),
        ((MATRIX, [1, 1]), "1 matrices.*length 2"),
        ((MATRIX, [-1]), "negative"),
        ((MATRIX, [0]), "all zero"),
    ],
)
def test_bad_matrices(package, arguments, message):
    with pytest.raises(ValueError, match=message):
        package.CostMatrices(*arguments)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"y_true": [1, 2, 3, 3]}, "from 0 to 2.*entry 2 is 3"),
        ({"y_true": [0, -1, 2, 2]}, "entry 1 is -1"),
        ({"y_true": [0, 0.5, np.nan, 2]}, "entry 1 is 0.5"),
        ({"y_true": ["a", "b", "c", "c"]}, "entry 0 is 'a'"),
        ({"y_true": [0, 1]}, "length 2"),
        ({"y_probability": CHANCES - 0.1}, "softmax"),
        ({"y_probability": CHANCES * np.nan}, "NaN"),
        ({"costs": MATRIX.T}, r"\(rows, 4\).*\(4, 3\)"),
        ({"prior": [0.5, 0.3, 0.3]}, "sum to 1, but sums to 1.1"),
        ({"prior": [0.5, 0.5]}, "2 values.*3 classes"),
        ({"prior": [1.5, -0.5, 0]}, "negative"),
        ({"prior": [0.2, 0.7, 0.1], "sample_weight": [1, 0, 1, 1]}, "Class 1 .* no row"),
    ],
)
def test_bad_input(package, changed, message):
    with pytest.raises(ValueError, match=message):
        package.multiclass_cost(
            **{"y_true": Y, "y_probability": CHANCES, "costs": MATRIX} | changed
        )


def test_the_two_kinds_of_costs_are_not_taken_for_each_other():
    with pytest.raises(TypeError, match="multiclass_cost"):
        wauc_fast.expected_cost([0, 1], [0, 1], wauc_fast.CostMatrices(MATRIX))
    with pytest.raises(TypeError, match="yes-or-no"):
        wauc_fast.multiclass_cost(Y, CHANCES, wauc_fast.Costs(0.5))


def test_the_rows_own_matrices_are_not_taken_for_a_law():
    y = Y * 5
    chances = np.tile(CHANCES, (5, 1))
    with pytest.raises(ValueError, match="not paired with the rows"):
        wauc_fast.multiclass_cost(y, chances, [MATRIX] * 20)
    law = wauc_fast.CostMatrices([MATRIX] * 21, [1] * 20 + [0])
    assert_close(
        wauc_fast.multiclass_cost(y, chances, law), wauc_ref.multiclass_cost(y, chances, MATRIX)
    )
