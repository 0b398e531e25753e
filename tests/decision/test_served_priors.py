"""`DecisionModule` with either rule, and with the prior as an input, however it is served."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from tests.decision import several_classes
from tests.metrics.no_float64 import MPS, StandIn
from tests.samples import binormal
from tests.small_models import labelled_batch
from tests.tolerances import SINGLE, assert_close
from wauc_fast import CostMatrices, Costs, DecisionModule, DecisionRule, MulticlassRule

MATRIX = torch.tensor(several_classes.MATRIX, dtype=torch.float32)


def one_label():
    y, z = binormal(200)
    return DecisionRule().fit(y, z), z, 0.7, [0.05, 0.8]


def three_labels():
    z, y, _ = labelled_batch(200)
    return DecisionRule().fit(y, z), z.nan_to_num(), 0.7, [[0.1, 0.5, 0.02], [0.6, 0.1, 0.9]]


def classes():
    y, z = several_classes.sample(200)
    return MulticlassRule().fit(y, z), z, MATRIX, [[0.5, 0.5, 0, 0], [0.1, 0.2, 0.3, 0.4]]


def a_matrix_a_row():
    rule, z, _, priors = classes()
    return rule, z, np.random.default_rng(0).normal(size=(200, 4, 3)), priors


@pytest.fixture(params=[one_label, three_labels, classes, a_matrix_a_row], scope="module")
def case(request):
    """A rule; then logits, a cost and two priors, in float32."""
    rule, *inputs = request.param()
    return rule, *(torch.as_tensor(each).float() for each in inputs)


def exported(module, example):
    return torch.export.export(module, example, dynamic_shapes=any_rows(example)).module()


def any_rows(example):
    rows = {0: torch.export.Dim("rows")}
    return rows, rows if example[1].ndim == 3 else None, None


def compiled(module, example):
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend="eager")


def onnx(module, example):
    runtime, _ = map(pytest.importorskip, ("onnxruntime", "onnxscript"))
    program = torch.onnx.export(module, example, dynamic_shapes=any_rows(example), verbose=False)
    session = runtime.InferenceSession(program.model_proto.SerializeToString())

    def served(x, cost, prior):
        found = session.run(None, {"x": x.numpy(), "cost": cost.numpy(), "prior": prior.numpy()})
        return map(torch.tensor, found)

    return served


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "serve",
    [
        pytest.param(lambda module, example: module, id="eager"),
        exported,
        pytest.param(compiled, marks=pytest.mark.slow),
        pytest.param(onnx, marks=pytest.mark.slow),
    ],
)
def test_one_export_serves_every_prior_and_refuses_bad_input(case, serve):
    rule, z, cost, priors = case
    module = DecisionModule(nn.Identity(), rule, prior=priors[0], probabilities=True)
    served = serve(module, (z[:8], cost[:8] if cost.ndim == 3 else cost, priors[0]))
    assert not torch.equal(*(rule.predict(z, cost, prior=prior) for prior in priors))
    for prior in priors:
        decisions, chances = served(z, cost, prior)
        assert torch.equal(decisions, rule.predict(z, cost, prior=prior))
        assert_close(chances, rule.probability(z, prior=prior), SINGLE)
    spoilt = z.clone()
    spoilt.view(-1)[7] = torch.nan
    for words, *inputs in [
        ("NaN logit", spoilt, cost, prior),
        ("cost|matrix", z, cost * torch.nan, prior),
        ("prior", z, cost, 3 * prior),
        ("prior", z, cost, prior * torch.nan),
    ]:
        with pytest.raises(Exception, match="(?i)out of range" if serve is onnx else words):
            served(*inputs)


def test_plain_numbers_will_do_and_the_modules_own_prior_is_the_default(case):
    rule, z, cost, priors = case
    expected = rule.predict(z, cost, prior=priors[0])
    module = DecisionModule(nn.Identity(), rule)
    assert torch.equal(module(z, cost.tolist(), prior=priors[0].tolist()), expected)
    assert torch.equal(module(z, cost.numpy()), rule.predict(z, cost))
    assert torch.equal(DecisionModule(nn.Identity(), rule, prior=priors[0])(z, cost), expected)


def test_a_state_and_a_pickle_bring_their_prior(case):
    rule, z, cost, priors = case
    saved = DecisionModule(nn.Identity(), rule, prior=priors[0]).half()
    loaded = DecisionModule(nn.Identity(), rule)
    loaded.load_state_dict(saved.state_dict())
    for module in loaded, pickle.loads(pickle.dumps(saved)):
        assert torch.equal(module(z, cost), rule.predict(z, cost, prior=priors[0]))
        assert torch.equal(module(z, cost, priors[1]), rule.predict(z, cost, prior=priors[1]))


def test_a_state_of_format_1_decides_as_it_did_and_refuses_a_prior():
    rule, z, cost, _ = one_label()
    z = torch.tensor(z)
    state = DecisionModule(nn.Identity(), rule, prior=0.1).state_dict()
    del state["prior"]
    module = DecisionModule(nn.Identity(), rule)
    module.load_state_dict(state)
    assert torch.equal(module(z, cost), rule.predict(z, cost, prior=0.1))
    with pytest.raises(ValueError, match="Build it again"):
        module(z, cost, 0.3)


def test_states_of_format_2_still_load():
    stored = torch.load(Path(__file__).parents[1] / "stored" / "decision_modules_2.pt")
    for make in one_label, classes:
        state, inputs, expected = stored[make.__name__]
        module = DecisionModule(nn.Identity(), make()[0])
        module.load_state_dict(state)
        assert torch.equal(module(*inputs), expected)


def test_actions_that_tie_are_told_apart_as_the_rule_does():
    rule, z, _, _ = classes()
    tied = CostMatrices([[0.3, 0.1 + 0.2, 0.3, 0]] * 3 + [[0.3, 0.3, 0.3, 9]])
    found = DecisionModule(nn.Identity(), rule)(torch.tensor(z), tied)
    assert found.tolist() == rule.predict(z, tied).tolist() and set(found.tolist()) == {0, 3}


def test_a_device_with_no_float64_gets_the_same_decisions(case):
    rule, z, cost, priors = case
    module = DecisionModule(nn.Identity(), rule, probabilities=True)
    with StandIn():
        with pytest.raises(TypeError, match="float64"):
            z.to(MPS).double()
        module._apply(lambda tensor: tensor.to(MPS))
        decisions, chances = module(z.to(MPS), cost.to(MPS), priors[0].to(MPS))
        assert decisions.device == chances.device == MPS
        assert decisions.tolist() == rule.predict(z, cost, prior=priors[0]).tolist()


def test_a_rule_that_the_module_would_misuse_is_refused():
    rule = one_label()[0]
    rule.row_curve_ = rule.curve_
    with pytest.raises(ValueError, match="not their probability"):
        DecisionModule(nn.Identity(), rule, probabilities=True)
    rule.promised_ = True
    with pytest.raises(ValueError, match="promise"):
        DecisionModule(nn.Identity(), rule)


@pytest.mark.parametrize(
    ("make", "shape", "cost", "prior", "message"),
    [
        (one_label, (5,), Costs.from_ratios([2, 3]), None, "cost must be a tensor"),
        (one_label, (5,), 1, None, "0.5 or"),
        (one_label, (5,), 0.5, [0.1, 0.2], "one rate"),
        (three_labels, (5, 3), 0.5, [0.1, 0.2], "each of 3 labels"),
        (classes, (5, 3), MATRIX, None, r"\(rows, 4\)"),
        (classes, (5, 4), MATRIX.T, None, r"\(4, actions\)"),
        (classes, (5, 4), 0.5, None, r"\(4, actions\)"),
        (classes, (5, 4), MATRIX, [0.5, 0.5], "4 classes"),
    ],
)
def test_bad_input_is_named(make, shape, cost, prior, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DecisionModule(nn.Identity(), make()[0])(torch.zeros(shape), cost, prior)


def test_shares_in_the_order_of_their_size_are_not_taken_for_the_classes():
    y, z = several_classes.sample(400, prior=several_classes.PRIOR[::-1])
    rule = MulticlassRule().fit(y, z)
    module = DecisionModule(nn.Identity(), rule)
    shares = pd.Series(y).value_counts(normalize=True)
    expected = rule.predict(z, MATRIX, prior=np.bincount(y) / len(y)).tolist()
    for decide in rule.predict, module:
        with pytest.raises(ValueError, match="sort_index"):
            decide(torch.tensor(z), MATRIX, prior=shares)
        assert decide(torch.tensor(z), MATRIX, prior=shares.sort_index()).tolist() == expected


@pytest.mark.parametrize(
    "held",
    [
        lambda shares: torch.tensor(shares, dtype=torch.float16),
        lambda shares: torch.tensor(shares, dtype=torch.bfloat16),
        lambda shares: np.array(shares[::-1])[::-1],
    ],
)
def test_a_prior_may_be_in_half_precision_or_a_reversed_view(held):
    y, z = several_classes.sample(400)
    rule = MulticlassRule().fit(y, z)
    shares = [0.8, 0.15, 0.05, 0.0]
    module = DecisionModule(nn.Identity(), rule, probabilities=True)
    expected = rule.probability(z, prior=shares)
    assert_close(rule.probability(z, prior=held(shares)), expected, 2**-7)
    assert_close(module(torch.tensor(z), MATRIX, held(shares))[1], expected, 2**-7)
