"""`wauc demo`: train with each loss on real data, and have the oracle confirm the figures.

This is the only module that imports both packages.
"""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import wauc_fast
import wauc_ref
from wauc_fast import SACCL, Costs, CostSpaceLoss, DecisionRule, WAUCLoss
from wauc_fast.arrays import Floats
from wauc_fast.files import atomic_write

LOW, HIGH = 5, 20
SHOWN_RATIOS = np.array([5, 10, 20])
STEPS, BATCH = 600, 256


class Trained(NamedTuple):
    rule: DecisionRule
    test_logits: Floats


def _train(criterion: torch.nn.Module, X: Floats, y: np.ndarray, X_test: Floats) -> Trained:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(X.shape[1], 1), torch.nn.Flatten(0)).double()
    rows = TensorDataset(torch.tensor(X), torch.tensor(y).double())
    batches = BatchSampler(RandomSampler(rows, num_samples=STEPS * BATCH), BATCH, drop_last=False)
    trainer = SACCL(model, criterion, torch.optim.Adam(model.parameters(), 0.02, weight_decay=1e-3))
    trainer.fit(DataLoader(rows, sampler=batches, batch_size=None))
    with torch.no_grad():
        train_logits, test_logits = (model(torch.tensor(part)).numpy() for part in (X, X_test))
    return Trained(DecisionRule().fit(y, train_logits), test_logits)


def _figures(package: Any, y: np.ndarray, model: Trained, costs: Costs) -> Floats:
    logits, thresholds = model.test_logits, model.rule.threshold(costs)
    return np.array(
        [
            package.expected_cost(y, logits, costs, thresholds=thresholds),
            package.wauc(y, expit(logits), costs),
            package.auc(y, logits),
        ]
    )


def _draw(y: np.ndarray, models: dict[str, Trained], path: str) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax, ratios = figure.subplots(), np.geomspace(1, 50, 60)
    each = [Costs.from_ratios(ratio) for ratio in ratios]
    for name, (rule, logits) in models.items():
        paid = [wauc_fast.expected_cost(y, logits, c, thresholds=rule.threshold(c)) for c in each]
        ax.plot(ratios, paid, label=name)
    ax.plot(ratios, np.minimum(ratios * y.mean(), 1 - y.mean()), "k--", label="no model")
    ax.axvspan(LOW, HIGH, color="0.92", zorder=0, label="costs trained for")
    ax.set(xscale="log", ylim=(0, None), ylabel="held-out cost (false alarms per row)")
    ax.set_xlabel("cost of a missed positive, in false alarms")
    ax.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    ax.legend(frameon=False)
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)


def demonstrate(X: Floats, y: np.ndarray, picture: str) -> None:
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
    centre, spread = X.mean(axis=0), X.std(axis=0) + 1e-9
    X, X_test = (X - centre) / spread, (X_test - centre) / spread
    costs, prior = Costs.from_ratio_range(LOW, HIGH), y.mean()
    print(f"{len(y):,} rows train a linear model, {len(y_test):,} held out; {prior:.1%} positive.")
    print(f"A missed positive costs {LOW} to {HIGH} false alarms, uniformly.\n", flush=True)
    losses = CostSpaceLoss(costs, prior), WAUCLoss(costs, prior), torch.nn.BCEWithLogitsLoss()
    models = {type(loss).__name__: _train(loss, X, y, X_test) for loss in losses}

    print(f"\n{'Held out':<19}{'cost':>7}{'WAUC':>7}{'AUC':>7}   logit thresholds at FN:FP")
    print(" " * 41 + "".join(f"{ratio:>6}:1" for ratio in SHOWN_RATIOS))
    difference = 0.0
    for name, model in models.items():
        fast, exact = (_figures(each, y_test, model, costs) for each in (wauc_fast, wauc_ref))
        difference = np.maximum(difference, np.abs(fast - exact).max())
        cuts = "".join(f"{t:8.2f}" for t in model.rule.threshold(Costs.from_ratios(SHOWN_RATIOS)))
        print(f"{name:<19}{fast[0]:7.4f}{fast[1]:7.3f}{fast[2]:7.3f} {cuts}")
    print(f"{'trivial rule':<19}{wauc_fast.expected_cost(y_test, 0 * y_test, costs):7.4f}")
    print(
        "\nCost is in false alarms per row, at thresholds fitted on the training rows. The trivial"
        "\nrule flags everybody or nobody. A higher WAUC, the paper's metric, need not cost less."
        f"\nLargest difference from wauc_ref: {difference:.1e}"
    )
    _draw(y_test, models, picture)
    print(f"Cost curves saved to {picture}")


def run(options: Namespace) -> None:
    torch.set_num_threads(1)  # the model is too small to gain from more
    X, digit = load_digits(return_X_y=True)
    print("Finding the eights among scikit-learn's handwritten digits.")
    demonstrate(X, (digit == 8).astype(int), options.picture)
