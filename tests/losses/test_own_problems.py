"""A user's own inner and outer problems: what they get, and how their mistakes are named."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import softplus
from torch.utils.checkpoint import checkpoint

import wauc_fast
import wauc_ref
from tests.backends import stepped
from tests.losses.cases import Hinges, SmoothedCost, Y, Z, awkward
from tests.samples import cost_sets, logit_batches, priors, weights_for
from tests.small_models import dataset, network, ranks_well, tensors
from tests.tolerances import FINITE_DIFFERENCE, SHARP, SHARP_SINGLE, assert_close
from wauc_fast import InnerProblem, OuterProblem, ThresholdLoss, WAUCLoss
from wauc_ref.conformance.pytorch import check_loss

COSTS = [0.3, 0.8]
OURS = [
    wauc_fast.ConvexPenalized(),
    wauc_fast.Penalized(gap_weight=3, bound_weight=5, sharpness=9, reading="literal"),
    wauc_fast.Softplus(),
    wauc_fast.Sigmoid(),
]


def own(costs=COSTS, prior=0.3, **options):
    return ThresholdLoss(costs, prior, **{"inner": Hinges(), "outer": SmoothedCost()} | options)


def changed(base, **members):
    return type("Mine", (base,), members)()


@settings(max_examples=settings().max_examples // 4)
@given(logit_batches, cost_sets(most=3), priors, st.sampled_from([0, 0.5]), st.data())
def test_a_step_agrees_with_the_twin(batch, costs, prior, damping, data):
    y, z = batch
    weight = data.draw(st.none() | weights_for(y))
    loss = own(costs, prior, damping=damping)
    problem = wauc_ref.twin(loss)
    value, gradient = stepped(loss, z, y, weight)
    state = problem.inner_step(z, y, problem.initial_state(), step_size=1 / 2.5, weight=weight)
    assert_close(loss.thresholds, state, SHARP)
    assert_close(value, problem.loss(z, y, state, weight=weight).value, SHARP)
    assert_close(gradient, problem.hypergradient(z, y, state, weight=weight).total, SHARP)


def test_the_gradient_is_that_of_the_loss_at_solved_thresholds():
    y = Y[:12]
    z = Z[:12]
    loss = own()
    problem = wauc_ref.twin(loss)
    loss.inner_step(*tensors(z, y), steps=120)
    solution = problem.inner_solution(z, y)
    assert_close(loss.thresholds, solution.state, SHARP)
    assert 0 <= solution.value - solution.lower_bound <= 1e-9

    def solved(logits):
        return problem.loss(logits, y, problem.inner_solution(logits, y).state).value

    direction = np.cos(np.arange(12))
    slope = (solved(z + 1e-3 * direction) - solved(z - 1e-3 * direction)) / 2e-3
    parts = problem.hypergradient(z, y)
    assert abs(parts.implicit @ direction) > 100 * FINITE_DIFFERENCE
    assert_close(stepped(loss.eval(), z, y)[1].numpy() @ direction, slope, FINITE_DIFFERENCE)


@pytest.mark.parametrize("inner", OURS, ids=repr)
@pytest.mark.parametrize("kernel", ["gaussian", "logistic"])
def test_our_derivatives_by_hand_are_those_of_our_values(inner, kernel):
    """A subclass that restates one term loses all that was worked out by hand."""
    by_hand = WAUCLoss(COSTS, 0.3, inner=inner, kernel=kernel)
    plain_inner, plain_outer = (
        type("Plain", (type(each),), {"positive": type(each).positive})(**vars(each))
        for each in (inner, by_hand.outer)
    )
    assert plain_inner.formulas is None and not plain_outer.in_kernels
    by_autograd = own(inner=plain_inner, outer=plain_outer)
    for _ in range(3):
        for pair in zip(stepped(by_autograd, 2 * Z, Y), stepped(by_hand, 2 * Z, Y), strict=True):
            assert_close(*pair)
    numeric, literal = (
        wauc_ref.twin(each).inner_solution(2 * Z, Y) for each in (by_autograd, by_hand)
    )
    assert_close(numeric.value, literal.value, SHARP)


def test_a_subclass_of_one_of_ours_is_trained_and_checked_as_written():
    mine = changed(wauc_fast.Softplus, own=lambda self, t: (t - 0.2) ** 2, lipschitz=3.5)
    loss = WAUCLoss(COSTS, 0.3, inner=mine)
    assert check_loss(copy.deepcopy(loss), steps=2).ok
    ours = wauc_ref.WAUCProblem(COSTS, 0.3, inner=wauc_ref.Softplus())
    assert not check_loss(loss, ours, steps=2).ok


def test_labels_with_laws_of_their_own():
    loss = own([wauc_fast.Costs(COSTS), wauc_fast.Costs(0.5)], [0.3, 0.1])
    assert check_loss(loss, steps=3).ok


def test_a_term_with_a_kink_and_one_that_is_a_number():
    inner = changed(Hinges, positive=lambda *_: 0, negative=lambda _, m, b: m.relu() ** 2 / 2)
    assert check_loss(own(inner=inner), steps=5).ok


def test_float32_with_masks_weights_and_an_absent_class():
    single = own()
    double = own()
    for share in 0.3, 0:
        z, y, weight = awkward(60, share, weighted=True)
        leaf = z.requires_grad_()
        single(leaf, y, weight).backward()
        assert_close(leaf.grad, stepped(double, z, y, weight)[1], SHARP_SINGLE, floor=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda loss: lambda *batch: checkpoint(loss, *batch, use_reentrant=False),
        pytest.param(
            lambda loss: torch.compile(loss, fullgraph=True, backend="aot_eager"),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["checkpointed", "compiled"],
)
def test_a_wrapped_step_equals_the_eager_one(wrap):
    for pair in zip(stepped(wrap(own()), Z, Y), stepped(own(), Z, Y), strict=True):
        assert_close(*pair)


def test_it_validates_in_inference_mode_and_never_reads_from_a_device():
    expected = own()(*tensors(Z, Y))
    with torch.inference_mode():
        assert_close(own()(*tensors(Z, Y)), expected)
    logits = torch.empty(9, device="meta", requires_grad=True)
    own().to("meta")(logits, torch.empty(9, device="meta")).backward()
    assert logits.grad.is_meta


def test_saccl_trains_it_and_refuses_a_checkpoint_of_other_constants(tmp_path):
    def fit(loss, epochs):
        model = network()
        trainer = wauc_fast.SACCL(model, loss, torch.optim.Adam(model.parameters(), 0.05))
        batches = [dataset().tensors] * 10
        trainer.fit(batches, epochs, checkpoint=tmp_path / "run.pt", progress=False)
        return model

    fit(own(), 2)
    assert ranks_well(fit(own(), 3))
    with pytest.raises(ValueError, match=r"inner=Hinges\(ridge=0.5, checksum"):
        fit(own(inner=Hinges(0.4)), 4)


def test_a_state_is_refused_if_a_constant_outside_the_problem_has_changed():
    constants = [0.5]
    loss = own(inner=changed(Hinges, own=lambda _, t: constants[0] * t**2))
    state = loss.state_dict()
    loss.load_state_dict(state)
    constants[0] = 0.51
    with pytest.raises(ValueError, match="checksum_of_terms"):
        loss.load_state_dict(state)


@pytest.mark.parametrize(
    "negative", [lambda _, m, b: softplus(40 * m) / 400, lambda _, m, b: m.relu() ** 2 / 2]
)
def test_a_steepness_that_is_too_low_is_refused(negative):
    inner = changed(Hinges, negative=negative, steepness=8)
    with pytest.raises(ValueError, match="Mine.steepness is 8, but"):
        own(inner=inner, outer=changed(SmoothedCost, steepness=8))


def test_thresholds_that_run_away_are_named_and_not_kept():
    loss = own(inner_step_size=1e200)
    with pytest.raises(ValueError, match="threshold of Hinges is not finite"):
        loss.inner_step(*tensors(Z, Y), steps=3)
    assert (loss.thresholds == 0.5).all()


def test_the_twin_differentiates_a_ratio_of_tiny_means():
    outer = changed(SmoothedCost, value=lambda _, up, down: -(up / (up + down + 0.1)).log())
    assert check_loss(own(prior=1e-5, outer=outer), steps=2).ok


def test_it_pickles():
    loss = own()
    loss(*tensors(Z, Y))
    assert pickle.loads(pickle.dumps(loss))(*tensors(Z, Y)) == loss(*tensors(Z, Y))


@pytest.mark.parametrize(
    ("part", "members", "message"),
    [
        ("inner", {"positive": lambda _, m, a: (a * m**2).mean()}, r"returned shape \(\)"),
        ("inner", {"own": lambda _, t: t.sum(-1)}, "returned shape"),
        ("outer", {"value": lambda _, up, down: (up + down)[..., None]}, "returned shape"),
        ("outer", {"negative": lambda _, m, b: m - m.mean()}, "mixes its argument's elements"),
        ("inner", {"negative": lambda _, m, b: m.log()}, "value of .* is not finite .* is -1"),
        ("outer", {"positive": lambda _, m, a: m.abs().sqrt()}, "first derivative .* not finite"),
        ("inner", {"negative": lambda _, m, b: (200 * m).exp().log1p()}, "not finite in .*32"),
        ("inner", {"negative": lambda _, m, b: m.relu()}, "jumps near 0.00"),
        ("inner", {"own": lambda _, t: 5 * t**2}, "lipschitz is 2.5, .* at least 10"),
        ("inner", {"lipschitz": 0}, "Mine.lipschitz must be positive"),
        ("inner", {"domain": (1, 0)}, r"Mine.domain must be \(low, high\)"),
    ],
)
def test_a_bad_term_is_named_when_the_loss_is_built(part, members, message):
    with pytest.raises(ValueError, match=message):
        own(**{part: changed(Hinges if part == "inner" else SmoothedCost, **members)})


def test_what_is_missing_is_named():
    with pytest.raises(TypeError, match="Mine has no lipschitz"):
        own(inner=changed(InnerProblem, positive=Hinges.positive, negative=Hinges.negative))
    with pytest.raises(NotImplementedError, match=r"Mine must define negative\("):
        own(outer=changed(OuterProblem, positive=SmoothedCost.positive))
    with pytest.raises(TypeError, match="outer must be an instance"):
        own(outer=SmoothedCost)
    with pytest.raises(ValueError, match="Hinges has no formulas for the kernels|needs Triton"):
        own(backend="triton")(*(each.float() for each in tensors(Z, Y)))


@pytest.mark.parametrize("bend", [0, -1])
def test_a_curvature_that_is_not_positive_is_named_unless_it_is_damped(bend, monkeypatch):
    terms = {"positive": lambda _, m, a: -a * m, "negative": lambda _, m, b: b * m}
    inner = changed(Hinges, **terms, own=lambda _, t: bend * t**2)
    with pytest.raises(ValueError, match=f"curvature of Mine is {2 * bend}.*must be positive"):
        stepped(own(inner=inner), Z, Y)
    assert stepped(own(inner=inner, damping=1), Z, Y)[1].isfinite().all()
    monkeypatch.setattr("wauc_fast.common.batches.is_traced", lambda: True)  # as on a GPU
    assert stepped(own(inner=inner), Z, Y)[0].isnan()


def test_the_twin_says_when_there_is_no_minimiser():
    inner = changed(Hinges, positive=lambda *_: 0, own=lambda *_: 0, negative=lambda _, m, b: m)
    with pytest.raises(ValueError, match="no minimiser"):
        wauc_ref.twin(own(inner=inner)).inner_solution(Z, Y)


@pytest.mark.parametrize("kind", [WAUCLoss, wauc_ref.WAUCProblem])
def test_a_class_that_only_looks_like_ours_is_refused(kind):
    @dataclass(frozen=True)
    class Sigmoid:
        slope: float = 7.0

    with pytest.raises(TypeError, match="InnerProblem"):
        kind(0.5, 0.3, inner=Sigmoid())


def test_a_subclass_of_the_oracle_has_the_hypergradient_of_its_own_loss():
    class Doubled(wauc_ref.WAUCProblem):
        def loss(self, *arguments, **options):
            found = super().loss(*arguments, **options)
            return type(found)(2 * found.value, 2 * found.gradient)

    plain, doubled = (kind(COSTS, 0.3).hypergradient(Z, Y) for kind in (Doubled.__base__, Doubled))
    assert_close(doubled.implicit, 2 * plain.implicit, FINITE_DIFFERENCE, floor=0)
    assert_close(doubled.direct, 2 * plain.direct)
