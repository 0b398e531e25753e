"""`wauc demo`: train with each loss on real data, and have the oracle confirm the figures.

This is the only module that imports both packages.
"""

import os
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedShuffleSplit
from tqdm.auto import tqdm

import wauc_fast
import wauc_ref
from wauc_fast import SACCL, Costs, CostSpaceLoss, DecisionRule, WAUCLoss
from wauc_fast.cli.demo_results import HIGH, LOW, TEST_SHARE, Trained, draw, summary
from wauc_fast.cli.demo_tables import write_tables
from wauc_fast.common.arrays import Floats
from wauc_fast.common.devices import as_device, with_float64
from wauc_fast.losses.bilevel import Backend
from wauc_fast.losses.fused.backend import require_kernels

COSTS = Costs.from_ratio_range(LOW, HIGH)
SPLITS = 10
STEPS = 300
BATCH = 512
#: The interpreter takes seconds for a step.
INTERPRETED_STEPS = 2
#: How far a gradient may be from the oracle's. `CostSpaceLoss` bins its logits, which costs up to
#: (slope x step)^2 / 8. The grid of `WAUCLoss` promises the other figure.
ALLOWED = {"CostSpaceLoss": (2.5 * 0.25) ** 2 / 8, "WAUCLoss": 1e-4}
#: Two float64 routes to one metric.
ROUNDING = 1e-11


class Setup(NamedTuple):
    device: torch.device
    backend: Backend
    splits: int = SPLITS
    steps: int = STEPS

    def losses(self, prior: float) -> list[torch.nn.Module]:
        repaired = CostSpaceLoss(COSTS, prior, backend=self.backend)
        paper = WAUCLoss(COSTS, prior, backend=self.backend)
        return [each.to(self.device) for each in (repaired, paper, torch.nn.BCEWithLogitsLoss())]


def _logits(
    loss: torch.nn.Module, X: Floats, y: np.ndarray, rows: np.ndarray, setup: Setup
) -> Floats:
    """Every row's, from a linear model trained on `rows`."""
    standard = (X - X[rows].mean(axis=0)) / (X[rows].std(axis=0) + 1e-9)
    inputs, target = (
        torch.tensor(each).float().to(setup.device) for each in (standard, y[:, None])
    )
    torch.manual_seed(0)
    model = torch.nn.Linear(X.shape[1], 1).to(setup.device)
    optimizer = torch.optim.Adam(model.parameters(), 0.04, weight_decay=1e-3)
    trainer = SACCL(model, loss, optimizer, graph=True)
    for batch in torch.tensor(rows)[torch.randint(len(rows), (setup.steps, BATCH))].to(
        setup.device
    ):
        trainer.step((inputs[batch], target[batch]))
    return model(inputs).detach().cpu().double().numpy().ravel()


def _metric_difference(model: Trained, device: torch.device) -> float:
    y = model.labels
    z = model.logits
    cuts = model.rule.threshold(COSTS)

    def figures(package: Any, labels: Any, logits: Any, scores: Any) -> list[float]:
        return [
            float(package.expected_cost(labels, logits, COSTS, thresholds=cuts)),
            float(package.expected_cost(labels, logits, COSTS)),
            float(package.wauc(labels, scores, COSTS)),
            float(package.auc(labels, logits)),
        ]

    device = with_float64(device)
    found = figures(wauc_fast, *(torch.tensor(each, device=device) for each in (y, z, expit(z))))
    return float(np.abs(np.subtract(found, figures(wauc_ref, y, z, expit(z)))).max())


def _gradient_difference(loss: torch.nn.Module, model: Trained, setup: Setup) -> float:
    """Of a new loss's first step on the held-out logits, relative to the oracle's gradient."""
    y = model.labels
    z = model.logits
    leaf = torch.tensor(z, dtype=torch.float32, device=setup.device, requires_grad=True)
    if isinstance(loss, WAUCLoss):
        start = np.linspace(0.05, 0.95, len(COSTS))  # spread out, so that the implicit term counts
        loss.thresholds.copy_(torch.tensor(start, dtype=loss.thresholds.dtype))
        paper = wauc_ref.WAUCProblem(COSTS, loss.prior)
        state = paper.inner_step(z, y, start, step_size=loss.inner_step_size)
        exact = paper.hypergradient(z, y, state).total
    else:
        exact = wauc_ref.CostSpaceProblem(COSTS, y.mean()).hypergradient(z, y).total
    loss(leaf, torch.tensor(y, device=setup.device)).backward()
    assert leaf.grad is not None
    return float(np.linalg.norm(leaf.grad.cpu().numpy() - exact) / np.linalg.norm(exact))


def _confirm(models: dict[str, list[Trained]], setup: Setup) -> None:
    first = {name: each[0] for name, each in models.items()}
    worst = np.max([_metric_difference(model, setup.device) for model in first.values()])
    print(f"Largest difference from wauc_ref: {worst:.1e} in the metrics")
    agrees = worst <= ROUNDING
    for loss in setup.losses(first["WAUCLoss"].labels.mean())[:2]:
        name = type(loss).__name__
        gap = _gradient_difference(loss, first[name], setup)
        print(f"  {gap:.1e} in the gradient of {name}, where {ALLOWED[name]:.0e} is allowed")
        agrees &= gap <= ALLOWED[name]
    if not agrees:
        raise ValueError("the oracle does not confirm these results. Try --backend torch.")
    print("The oracle confirms them.")


def trained(X: Floats, y: np.ndarray, setup: Setup) -> dict[str, list[Trained]]:
    """For each loss, one model for each split."""
    models: dict[str, list[Trained]] = {}
    splits = StratifiedShuffleSplit(setup.splits, test_size=TEST_SHARE, random_state=0).split(X, y)
    for rows, held in tqdm(splits, total=setup.splits, unit="split", leave=False, disable=None):
        for loss in setup.losses(y[rows].mean()):
            z = _logits(loss, X, y, rows, setup)
            model = Trained(DecisionRule().fit(y[rows], z[rows]), y[held], z[held])
            models.setdefault(type(loss).__name__, []).append(model)
    return models


def _setup(options: Namespace) -> Setup:
    wants_gpu = options.backend == "triton" and torch.cuda.is_available()
    setup = Setup(as_device(options.device or ("cuda" if wants_gpu else "cpu")), options.backend)
    if options.backend == "triton":
        if setup.device.type == "cpu":
            os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton
            setup = setup._replace(splits=1, steps=INTERPRETED_STEPS)
        require_kernels(setup.device)
    return setup


def run(options: Namespace) -> None:
    if options.tables:
        write_tables()
        return
    setup = _setup(options)
    torch.set_num_threads(1)  # the model is too small to gain from more
    X, digit = load_digits(return_X_y=True)
    y = (digit == 8).astype(int)
    print(f"Finding the eights among {len(y):,} handwritten digits; {y.mean():.1%} are eights.")
    print(f"A missed eight costs {LOW} to {HIGH} false alarms.")
    if setup.splits == 1:
        print(f"Triton's interpreter runs the kernels for {setup.steps} steps, on the CPU. That")
        print("checks their arithmetic, and says nothing of their speed.\n", flush=True)
        _confirm(trained(X, y, setup), setup)
        return
    graph = ", each step a CUDA graph" if setup.device.type == "cuda" else ""
    print(
        f"Training linear models on {setup.splits} random splits ({setup.device}{graph}).\n",
        flush=True,
    )
    models = trained(X, y, setup)
    print(summary(models, COSTS), end="\n\n")
    _confirm(models, setup)
    draw(models, options.picture)
    print(f"Cost curves saved to {options.picture}")
