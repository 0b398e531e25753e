"""Each public name has an example that runs, and types that a checker sees."""

import doctest
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import pyplot

from tests import public

ROOT = Path(__file__).parents[1]
EXTRAS = {"CostTrainer": "transformers", "ExpectedCostMetric": "torchmetrics"}


NAMES = [
    (module, name)
    for module in public.MODULES
    for name in public.names_of(module)
    if f"{module}.{name}" not in public.MODULES
]


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_the_example_runs(module, name):
    if name in EXTRAS:
        pytest.importorskip(EXTRAS[name])
    package = module.partition(".")[0]
    known = {"np": np, "torch": torch} | {
        each: getattr(import_module(home), each)
        for home, each in NAMES
        if home.startswith(package) and (each == name or each not in EXTRAS)
    }
    example = doctest.DocTestParser().get_doctest(known[name].__doc__, known, name, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert tried and not failed


@pytest.mark.slow
def test_a_type_checker_sees_every_name_and_refuses_wrong_calls(tmp_path):
    pytest.importorskip("mypy")
    right = [f"import {module}; {module}.{name}" for module, name in NAMES] + [
        "import numpy as np, torch",
        "wauc_fast.auc(torch.ones(2), np.ones(2))",
        "wauc_fast.expected_cost([0, 1], [0.1, 0.2], wauc_ref.Costs(0.5))",
        "wauc_ref.expected_cost([0, 1], [0.1, 0.2], wauc_fast.Costs(0.5))",
        "wauc_fast.CostSpaceLoss([wauc_fast.Costs(0.5)] * 2, [0.1, 0.2])",
    ]
    wrong = [
        "wauc_fast.expected_costs",
        "wauc_fast.CostSpaceClassifier(0.5, model='tree')",
        "wauc_fast.expected_cost([0, 1], [0.1, 0.2], None)",
        "wauc_fast.WAUCLoss(0.5, 0.1, inner='softplus')",
    ]
    (program := tmp_path / "program.py").write_text("\n".join(right + wrong))
    command = [sys.executable, "-m", "mypy", str(program)]  # no flags, so mypy's cache serves
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line}
    assert refused == {len(right) + k for k in range(1, len(wrong) + 1)}, printed
