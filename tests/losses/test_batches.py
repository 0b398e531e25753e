"""What weights, masks, shapes and labels mean, for every loss on every backend."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import wauc_fast
from tests.backends import GRADIENT, VALUE, needs_triton, stepped
from tests.samples import binormal, seeds, weights_for
from tests.small_models import state_of
from tests.tolerances import assert_close
from wauc_fast import Costs, CostSpaceLoss, PartialAUCLoss, WAUCLoss
from wauc_fast.losses.partial_auc_surrogates import SURROGATES

LAWS = [Costs([0.4, 0.85]), Costs.from_ratios(3), Costs([0.6, 0.7], [1, 3])]
PRIORS = [0.3, 0.1, 0.45]


@pytest.fixture(
    params=[
        "CostSpaceLoss torch",
        "WAUCLoss torch",
        "PartialAUCLoss torch",
        "tight torch",
        pytest.param("CostSpaceLoss triton", marks=[needs_triton, pytest.mark.slow]),
        pytest.param("WAUCLoss triton", marks=[needs_triton, pytest.mark.slow]),
    ]
)
def make(request):
    name, backend = request.param.split()

    def make(costs=LAWS[0], prior=0.3, **options):
        if name == "tight":
            options["surrogate"] = name
        if name in ("PartialAUCLoss", "tight"):
            axis = options.pop("label_dim", 1 if np.ndim(prior) else None)
            return PartialAUCLoss((0.1, 0.45), label_dim=axis, **options)
        # By default the moving average's rate follows the number of rows, which repeats change.
        fixed = {"inner_step_size": 0.05} if name == "CostSpaceLoss" else {}
        return getattr(wauc_fast, name)(costs, prior, backend=backend, **fixed | options)

    def same(found, expected):
        assert_close(found[0], expected[0], VALUE[backend])
        assert_close(found[1], expected[1], GRADIENT[backend], floor=1e-6)

    make.same = same
    make.tolerance = VALUE[backend]
    return make


some = settings(max_examples=settings().max_examples // 8)


@some
@given(seeds, st.data())
def test_whole_weights_equal_repeated_rows(make, seed, data):
    weighted = make()
    repeated = make()
    for step in range(2):
        y, z = binormal(14, seed=seed + step)
        times = data.draw(weights_for(y, whole=True))
        rows = np.arange(14).repeat(times)
        value, gradient = stepped(repeated, z[rows], y[rows])
        make.same(stepped(weighted, z, y, times), (value, np.bincount(rows, gradient, 14)))


@some
@given(seeds, st.sampled_from([1e-4, 3, 1e5]), st.data())
def test_only_the_weights_ratios_matter(make, seed, scale, data):
    one = make()
    other = make()
    for step in range(2):
        y, z = binormal(14, seed=seed + step)
        weight = data.draw(weights_for(y))
        make.same(stepped(one, z, y, weight * scale), stepped(other, z, y, weight))


@some
@given(seeds, st.sampled_from([math.nan, math.inf, -1e30, 0.5]))
def test_a_masked_row_equals_an_absent_one(make, seed, hidden):
    y, z = binormal(24, seed=seed)
    masked = make()
    absent = make()
    target = y.astype(float)
    weight = np.ones(24)
    kept = np.arange(24) < 15
    target[15:18] = math.nan
    target[18:21] = -100
    weight[21:] = 0
    weight[[15, 18]] = math.nan, -5  # as when the weights are worked out from the targets
    value, gradient = stepped(masked, np.where(kept, z, hidden), target, weight)
    make.same((value, gradient[kept]), stepped(absent, z[kept], y[kept]))
    assert (gradient[~kept] == 0).all()
    for name, state in state_of(absent).items():
        assert_close(masked.state_dict()[name], state, make.tolerance)


@some
@given(seeds, st.sampled_from([1, -1, 0]))
def test_three_labels_equal_three_losses(make, seed, axis):
    together = make(LAWS, PRIORS, label_dim=axis)
    apart = [make(*each) for each in zip(LAWS, PRIORS, strict=True)]
    for step in range(2):
        y, z = (each.reshape(3, 4, 5) for each in binormal(60, seed=seed + step))
        y[1] *= step  # at first one label has no positive
        y[2, 0] = -100
        weight = np.random.default_rng(seed).random((3, 4, 1))
        found = stepped(together, *(np.moveaxis(each, 0, axis) for each in (z, y, weight)))
        values, gradients = zip(*map(stepped, apart, z, y, weight), strict=True)
        make.same(found, (sum(values) / 3, torch.stack(gradients).movedim(0, axis) / 3))


def test_with_one_prior_every_element_is_a_row(make):
    y, z = binormal(48)
    value, gradient = stepped(make(), z, y)
    shaped = (torch.tensor(each).view(4, 3, 2, 2).transpose(0, 1) for each in (z, y))
    make.same(stepped(make(), *shaped), (value, gradient.view(4, 3, 2, 2).transpose(0, 1)))


def test_another_ignore_index_and_a_mask_image(make):
    y, z = binormal(20)
    value, gradient = stepped(make(ignore_index=255), z, np.append(y[:15], [255] * 5).astype("u1"))
    make.same((value, gradient[:15]), stepped(make(), z[:15], 255 * y[:15].astype("u1")))


def test_a_label_with_no_known_row(make):
    y, z = (each.reshape(10, 2) for each in binormal(20))
    y[:, 1] = -100
    value, gradient = stepped(make(LAWS[0], [0.3, 0.3]), z, y)
    assert value.isfinite() and gradient[:, 0].any() and not gradient[:, 1].any()


@given(seeds)
def test_a_soft_target_is_a_share_of_each_class(seed):
    z = binormal(20, seed=seed)[1]
    t = np.random.default_rng(seed).random(20)
    soft, hard = (CostSpaceLoss(LAWS[0], 0.3, soft_targets=each) for each in (True, False))
    value, gradient = stepped(hard, np.tile(z, 2), np.arange(40) < 20, np.append(t, 1 - t))
    for found, expected in zip(
        stepped(soft, z, t), (value, gradient.view(2, 20).sum(0)), strict=True
    ):
        assert_close(found, expected)
    assert stepped(soft, z, t + 1)[0].isnan()


@given(seeds, st.data())
def test_the_code_for_accelerators_gives_what_a_cpus_does(seed, data):
    y, z = (each.reshape(20, 2) for each in binormal(40, seed=seed))
    weight = data.draw(st.none() | weights_for(y[:, 0]).map(lambda w: w[:, None]))

    def results():
        losses = [CostSpaceLoss(LAWS[:2], PRIORS[:2])]
        losses += [PartialAUCLoss((0.1, 0.6), surrogate=each, label_dim=1) for each in SURROGATES]
        return [part for loss in losses for part in stepped(loss, z, y, weight)]

    expected = results()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wauc_fast.common.batches.is_traced", lambda: True)
        for pair in zip(results(), expected, strict=True):
            assert_close(*pair)


def zeros(*shape):
    return torch.zeros(shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda k: k(0.5, 0.1)(zeros(4, 3), zeros(4)),
            r"\(4, 3\).*\(4,\)\. They must be the same\. More than two.*MulticlassRule",
        ),
        (
            lambda k: k(0.5, 0.1)(zeros(4, 2), zeros(3, 2)),
            r"\(4, 2\).*\(3, 2\)\. They must be the same\.$",
        ),
        (
            lambda k: k(0.5, 0.1)(zeros(4, 2, 5, 5), zeros(4, 5, 5)),
            r"two outputs, pass logits\[:, 1\]",
        ),
        (
            lambda k: k(0.5, 0.1)(zeros(4, 7, 2), zeros(4, 7)),
            r"two outputs, pass logits\[\.\.\., 1\]",
        ),
        (lambda k: k(0.5, PRIORS)(zeros(4, 5), zeros(4, 5)), r"3 labels.*\(4, 5\) has 5"),
        (lambda k: k(0.5, PRIORS)(zeros(3), zeros(3)), r"3 labels.*\(3,\)"),
        (
            lambda k: k(0.5, PRIORS)(zeros(4, 3), zeros(4, 3), zeros(4)),
            r"\(4,\).*\(4, 3\).*weight\[:, None\]",
        ),
        (lambda k: k(LAWS[:2], PRIORS), "2 laws, but there are 3 priors"),
        (lambda k: k(LAWS, 0.1), "3 laws, but there is one prior"),
        (lambda k: k(0.5, PRIORS, sampling_prior=[0.5] * 2), "2 values, but there are 3"),
        (lambda k: k(0.5, [0.1, 0]), r"prior\[1\]"),
        (
            lambda k: k(0.5, PRIORS).load_state_dict(k(0.5, PRIORS[:2]).state_dict()),
            "2 labels.*3 labels",
        ),
        (lambda k: k(0.5, PRIORS).load_state_dict(k(0.5, 0.3).state_dict()), "1 label.*3 labels"),
    ],
)
@pytest.mark.parametrize("kind", [CostSpaceLoss, WAUCLoss])
def test_an_error_names_both_sides(kind, call, message):
    with pytest.raises(ValueError, match=message):
        call(kind)
