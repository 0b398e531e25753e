"""Exporting a model with its rule."""

import pytest
import torch

import wauc_fast
from tests.samples import binormal
from tests.small_models import dataset, tensors
from tests.tolerances import SINGLE, assert_close
from wauc_fast.common.outputs import in_eval_mode


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("per_row", [False, True])
def test_an_exported_module_decides_as_the_rule_does(tmp_path, per_row):
    model = torch.nn.Linear(3, 1)
    (X, y) = dataset(dtype=torch.float32).tensors
    torch.nn.init.ones_(model.weight)
    rule = wauc_fast.DecisionRule().fit(y, model(X))
    rows = torch.export.Dim("rows")
    module = wauc_fast.DecisionModule(model, rule, prior=0.2).float().eval()
    costs = [torch.linspace(0, 1, len(X))] if per_row else torch.linspace(0, 1, 11)
    example = X[:8], torch.rand(8 if per_row else ())
    shapes = {0: rows}, {0: rows} if per_row else None
    torch.export.save(
        torch.export.export(module, example, dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    served = torch.export.load(tmp_path / "m.pt2").module()
    for cost in costs:
        assert torch.equal(served(X, cost), rule.predict(model(X), cost, prior=0.2))


def served_model(outputs=1):
    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, outputs))
    X = dataset(dtype=torch.float32).tensors[0]
    z = model[1](X).detach()
    z = z[:, 0] if outputs == 1 else z[:, 1] - z[:, 0]
    return model, X, z, wauc_fast.DecisionRule().fit(z + X[:, 0] / 3 > z.median(), z)


SERVED = {
    "eager": lambda module, example: module,
    "exported": lambda module, example: torch.export.export(module, example).module(),
    "compiled": lambda module, example: torch.compile(module, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", SERVED)
@pytest.mark.parametrize("outputs", [1, 2])
def test_serving_has_no_dropout_gives_probabilities_and_refuses_bad_input(how, outputs):
    torch.compiler.reset()
    (model, X, z, rule) = served_model(outputs)
    cost = torch.tensor(0.7)
    module = wauc_fast.DecisionModule(model, rule, prior=0.2, probabilities=True)
    served = SERVED[how](module, (X, cost))
    flags, chances = served(X, cost)
    assert torch.equal(flags, rule.predict(z, cost, prior=0.2)) and model[0].training
    assert_close(chances, rule.probability(z, prior=0.2), SINGLE)
    bad = [(X.index_fill(0, torch.tensor(3), torch.nan), cost, "NaN logit")]
    for x, c, words in [*bad, *((X, torch.tensor(c), "ratio") for c in (19.0, -0.1, torch.nan))]:
        with pytest.raises((ValueError, RuntimeError), match=words):
            served(x, c)


def test_two_logits_for_each_token_and_a_cast_that_spares_the_rule():
    z = torch.randn(40, 2, 2)
    odds = z[..., 1] - z[..., 0]
    rule = wauc_fast.DecisionRule().fit(odds + torch.randn(40, 2) > 0, odds, label_dim=None)
    module = wauc_fast.DecisionModule(torch.nn.Identity(), rule).half()
    for logits in z, odds:
        assert torch.equal(module(logits, torch.tensor(0.7)), rule.predict(odds, torch.tensor(0.7)))
    old = {name: knots.view(torch.int64) for name, knots in module.state_dict().items()}
    del old["prior"]
    module.load_state_dict(old)
    assert module.logits.tolist() == rule.curve().logits.tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_onnx_runtime_decides_alike_and_refuses_bad_input(tmp_path):
    runtime, _ = map(pytest.importorskip, ("onnxruntime", "onnxscript"))
    (model, X, z, rule) = served_model(2)
    cost = torch.tensor(0.7)
    module = wauc_fast.DecisionModule(model, rule, probabilities=True)
    shapes = ({0: "rows"}, None)
    torch.onnx.export(module, (X[:8], cost), tmp_path / "m.onnx", dynamic_shapes=shapes)
    session = runtime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    for c in torch.linspace(0, 1, 6):
        flags, chances = session.run(None, {"x": X.numpy(), "cost": c.numpy()})
        assert flags.tolist() == rule.predict(z, c).tolist()
    assert_close(chances, rule.probability(z), SINGLE)
    for x, c in (X * torch.nan, cost), (X, 19 * cost):
        with pytest.raises(Exception, match="(?i)out of range"):
            session.run(None, {"x": x.numpy(), "cost": c.numpy()})


def test_a_model_stays_in_eval_mode_until_its_last_caller_is_done():
    model = torch.nn.Dropout()
    first = in_eval_mode(model)
    second = in_eval_mode(model)
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not model.training
    second.__exit__(None, None, None)
    assert model.training


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_frozen_model_is_served():
    model = torch.nn.Linear(1, 1).eval()
    rule = wauc_fast.DecisionRule().fit(*binormal(200))
    x = torch.linspace(-9, 9, 20)[:, None]
    c = torch.tensor(0.9)
    served = wauc_fast.DecisionModule(torch.jit.freeze(torch.jit.script(model)), rule)
    assert served(x, c).equal(wauc_fast.DecisionModule(model, rule)(x, c))


def test_a_mapping_that_names_the_models_one_argument_goes_by_keyword_in_one_call():
    calls = []

    class Model(torch.nn.Module):
        def forward(self, x):
            calls.append(x)
            return x

    y, z = tensors(*binormal(20))
    wauc_fast.DecisionModule(Model(), wauc_fast.DecisionRule().fit(y, z))({"x": z}, 0.7)
    assert len(calls) == 1 and calls[0] is z
