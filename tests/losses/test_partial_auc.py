"""The focused surrogate against its oracle and by hand, and the tight one against the SVM's."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import wauc_ref
from tests.backends import stepped
from tests.samples import binormal, logit_batches, weights_for
from tests.small_models import tensors
from tests.tolerances import FINITE_DIFFERENCE, assert_close
from wauc_fast import PartialAUCLoss, partial_auc
from wauc_ref.svm.structure import bound_by_sorting, read_problem

Y, Z = binormal(64)
SURROGATES = pytest.mark.parametrize("surrogate", ["focused", "tight"])
spans = st.sampled_from([(0, 0.05), (0, 0.5), (0, 1), (0.1, 0.45), (0.25, 0.5), (0.6, 1)])
tight = partial(PartialAUCLoss, surrogate="tight")


@given(logit_batches, spans, st.data())
def test_the_default_agrees_with_the_oracles_default(batch, span, data):
    y, z = batch
    weight = data.draw(st.none() | weights_for(y))
    value, gradient = stepped(PartialAUCLoss(span), z, y, weight)
    expected = wauc_ref.PartialAUCProblem(span).loss(z, y, weight=weight)
    assert_close(value, expected.value)
    assert_close(gradient, expected.gradient)


@pytest.mark.parametrize(
    ("span", "lowest", "highest"),
    [((0, 0.5), 1, math.inf), ((0, 0.51), 0, math.inf), ((0.25, 0.75), 0, 1)],
)
def test_the_focus_by_hand(span, lowest, highest):
    """Each negative spans a quarter of the rates."""
    z = np.array([-1.0, 0, 1, 2, 0.5, 3])
    y = np.array([0, 0, 0, 0, 1, 1])
    focus = 0.05 + expit(z - lowest) * expit(highest - z)
    shares = focus / np.where(y, focus[4:].sum(), focus[:4].sum()) / 2
    for weight in None, np.full(6, 0.1):
        value, gradient = stepped(PartialAUCLoss(span), z, y, weight)
        assert_close(value, shares @ (np.logaddexp(0, z) - y * z))
        assert_close(gradient, shares * (expit(z) - y))


@pytest.mark.parametrize("span", [(0, 0.1), (0.1, 0.3)])
def test_with_no_negative_it_is_half_of_plain_cross_entropy(span):
    expected = (expit(Z) - 1) / 64 / 2
    assert_close(stepped(PartialAUCLoss(span), Z, np.ones(64))[1], expected)
    assert_close(wauc_ref.PartialAUCProblem(span).loss(Z, np.ones(64)).gradient, expected)


@pytest.mark.parametrize("fault", ["nan", "inf", "-inf", "weight"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_bad_row_spoils_the_focused_loss(fault, side):
    z = Z.copy()
    weight = np.ones(64)
    row = np.flatnonzero(Y == side)[0]
    if fault == "weight":
        weight[row] = -1
    else:
        z[row] = float(fault)
    value, gradient = stepped(PartialAUCLoss((0.1, 0.5)), z, Y, weight)
    assert not value.isfinite() and not gradient.isfinite().all()


def test_on_noisy_data_the_default_ranks_where_the_tight_bound_collapses():
    y, x = tensors(*binormal(4000, prior=0.2, gap=0.7))

    def learned_slope(loss):
        slope = torch.tensor(0.3, dtype=x.dtype, requires_grad=True)
        bias = torch.zeros_like(slope, requires_grad=True)
        optimizer = torch.optim.Adam([slope, bias], 0.05)
        for step in range(150):
            optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 150)
            optimizer.zero_grad()
            loss(slope * x + bias, y).backward()
            optimizer.step()
        return slope.item()

    assert partial_auc(y, x, (0, 0.05)) > 2 * 0.05 / 2  # twice what chance gives
    assert abs(learned_slope(tight((0, 0.05)))) < 0.01
    assert learned_slope(PartialAUCLoss((0, 0.05))) > 0.35  # half the true log-odds' slope


def test_an_unknown_surrogate_is_refused():
    for kind in PartialAUCLoss, wauc_ref.PartialAUCProblem:
        with pytest.raises(ValueError, match="surrogate must be one of"):
            kind((0, 0.1), surrogate="hinge")


@pytest.mark.parametrize("span", [(0, 0.3), (0.13, 0.4), (0.25, 0.5), (0.6, 1)])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_tight_surrogate_is_the_oracles_bound(span, on_cpu, monkeypatch):
    y, z = binormal(16, gap=0)
    bound = partial(bound_by_sorting, read_problem(np.eye(16), y, span, "tight", None))
    slopes = [(bound(z + step) - bound(z - step)) / 2e-5 for step in 1e-5 * np.eye(16)]
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu)
    for weight in None, np.full(16, 0.3):
        value, gradient = stepped(tight(span), z, y, weight)
        assert_close(value, bound(z))
        assert_close(gradient, slopes, FINITE_DIFFERENCE)


def test_a_range_that_ends_inside_a_row_when_nearly_all_are_negative():
    """The range takes 4.5 of the 15 negatives, and 0.3 of all 16 rows rounds down to 4."""
    y = np.arange(16) == 0
    z = np.linspace(0, 1, 16)
    problem = read_problem(np.eye(16), y, (0, 0.3), "tight", None)
    assert_close(stepped(tight((0, 0.3)), z, y, None)[0], bound_by_sorting(problem, z))


@SURROGATES
def test_many_light_rows_may_fill_the_range(surrogate):
    y = np.arange(40) < 4
    z = np.linspace(0, 1, 40)
    loss = PartialAUCLoss((0, 0.2), surrogate=surrogate)
    weight = np.where(np.arange(40) < 12, 20, 1)
    repeated = stepped(loss, z.repeat(weight), y.repeat(weight), None)
    assert_close(stepped(loss, z, y, weight / 20)[0], repeated[0])


def test_more_labels_than_places_in_the_range():
    z, y = tensors(Z.reshape(8, 8), np.eye(8))
    apart = [tight((0, 0.2))(z[:, k], y[:, k]) for k in range(8)]
    assert_close(tight((0, 0.2), label_dim=1)(z, y), torch.stack(apart).mean())
