"""The private names of torch and scikit-learn that we rely on still do what we need."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch.autograd import forward_ad
from torch.utils.data import DataLoader

from wauc_fast.common import sklearn_internals, torch_internals

PACKAGE = Path(__file__).parents[2] / "wauc_fast"


def test_private_names_stay_in_their_two_modules():
    private = re.compile(r"\b(torch|sklearn)(\.\w+)*(\.| import )_[a-zA-Z]")
    users = {path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text())}
    assert users == {"torch_internals.py", "sklearn_internals.py"}


def test_a_backward_pass_is_noticed():
    seen, leaf = [torch_internals.in_backward_pass()], torch.ones(1, requires_grad=True)
    leaf.register_hook(lambda _: seen.append(torch_internals.in_backward_pass()))
    (2 * leaf).backward()
    assert seen == [False, True]


def test_a_transform_is_noticed():
    seen = [torch_internals.is_transformed()]
    torch.func.grad(lambda x: seen.append(torch_internals.is_transformed()) or x)(torch.ones(()))
    with forward_ad.dual_level():
        seen.append(torch_internals.is_transformed())
    assert seen == [False, True, True]


def test_a_compiled_module_gives_its_original():
    model = torch.nn.Linear(1, 1)
    assert torch_internals.compiled_original(torch.compile(model, backend="eager")) is model
    assert torch_internals.compiled_original(model) is None


def test_a_copied_loader_does_not_share_its_persistent_workers():
    loader = DataLoader(range(4), num_workers=1, persistent_workers=True)
    first = iter(loader)
    assert iter(loader) is first
    assert iter(torch_internals.with_own_workers(loader)) is not first


def test_the_trees_and_their_baseline_give_the_models_scores():
    X, y = np.repeat([[0.0], [1.0]], 30, axis=0), np.arange(60) >= 30
    model = HistGradientBoostingClassifier(max_iter=1).fit(X, y)
    (nodes,), baseline = sklearn_internals.boosted_trees(model)
    leaves = nodes["value"][[nodes["left"][0], nodes["right"][0]]]
    assert nodes["num_threshold"][0] == 0.5 and nodes["is_leaf"].tolist() == [0, 1, 1]
    assert (baseline + leaves).tolist() == model.decision_function([[0.0], [1.0]]).tolist()


def test_rows_are_taken_by_position():
    frame = pd.DataFrame({"x": [5, 6, 7]}, index=[2, 1, 0])
    assert sklearn_internals.safe_indexing(frame, [0]).x.tolist() == [5]
