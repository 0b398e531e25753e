"""The test cost of one small network under each loss. LibAUC's are run if it is installed."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, cost_laws, split, tables
from wauc_fast import Costs, CostSpaceLoss, DecisionRule, WAUCLoss, expected_cost

OURS, THEIRS = ["BCE", "CostSpaceLoss", "WAUCLoss"], ["AUCM", "pAUC-DRO"]
#: Each loss gets three learning rates. A quarter of every batch is positive, as LibAUC needs.
RATES, BATCH, POSITIVES, CHECKS = (1 / 3, 1, 3), 256, 64, 10


def _parts(name: str, model: nn.Module, y: Tensor, costs: Costs, rate: float) -> tuple[Any, Any]:
    """The loss as a function of logits and row numbers, and its optimiser."""
    if name in OURS:
        prior = float(y.mean())
        kind = {"CostSpaceLoss": CostSpaceLoss, "WAUCLoss": WAUCLoss}.get(name)
        ours = (
            kind(costs, prior, sampling_prior=POSITIVES / BATCH) if kind else nn.BCEWithLogitsLoss()
        )
        return lambda z, rows: ours(z, y[rows]), torch.optim.Adam(model.parameters(), 3e-3 * rate)
    from libauc import losses, optimizers

    if name == "AUCM":
        loss = losses.AUCMLoss()
        descent = optimizers.PESG(model.parameters(), loss, 0.3 * rate, verbose=False)
        return lambda z, rows: loss(z.sigmoid(), y[rows]), descent
    loss = losses.pAUC_DRO_Loss(len(y))
    descent = optimizers.SOPAs(model.parameters(), 3e-3 * rate, verbose=False)
    return lambda z, rows: loss(z.sigmoid(), y[rows], rows), descent


def measure(data: Split, name: str, seed: int, steps: int) -> list[Row]:
    X, test = (torch.tensor(each).float().clamp(-5, 5) for each in data.standardised())
    costs, held = cost_laws(data.y_train.mean())["balanced"], np.zeros(len(X), bool)
    for side in 0, 1:
        held[np.flatnonzero(data.y_train == side)[::4]] = True
    train, y = X[~held], torch.tensor(data.y_train[~held]).float()
    pools = [(y.nonzero()[:, 0], POSITIVES), ((1 - y).nonzero()[:, 0], BATCH - POSITIVES)]

    def trials() -> Iterator[tuple[Tensor, Tensor]]:
        for rate in RATES:
            torch.manual_seed(seed)
            model = nn.Sequential(
                nn.Linear(X.shape[1], 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(0)
            )
            loss, optimizer = _parts(name, model, y, costs, rate)
            for step in range(1, steps + 1):
                rows = torch.cat([pool[torch.randint(len(pool), (n,))] for pool, n in pools])
                optimizer.zero_grad()
                loss(model(train[rows]), rows).backward()
                optimizer.step()
                if step % (steps // CHECKS) == 0:
                    yield model(X[held]).detach(), model(test).detach()

    validation, logits = min(
        trials(), key=lambda each: expected_cost(data.y_train[held], each[0], costs)
    )
    thresholds = DecisionRule().fit(data.y_train[held], validation).threshold(costs)
    return [{"cost": float(expected_cost(data.y_test, logits, costs, thresholds=thresholds))}]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results, steps = Results("peer_losses", options), 400 if options.data else 20
    for name, table in tables(options.data):
        for seed in range(options.seeds):
            for loss in OURS + THEIRS * bool(find_spec("libauc")):
                key = {"table": name, "seed": seed, "loss": loss}
                results.run(key, measure, split(table, seed), loss, seed, steps)
    logs = np.log(results.frame().pivot_table("cost", ["table", "seed"], "loss", sort=False))
    by_table = logs.sub(logs["BCE"], axis=0).groupby("table").mean()
    show("Test cost over that of BCE", np.exp(by_table))
    show("Geometric mean", np.exp(by_table.mean()).to_frame("ratio").assign(se=by_table.sem()))


if __name__ == "__main__":
    main()
