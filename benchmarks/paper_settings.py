"""The settings of the paper's loss on tables, against cross-entropy in the same loop.

A quarter of the training rows choose when to stop, and fit the `DecisionRule`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from torch import nn

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, cost_laws, geometric_mean, split, tables
from wauc_fast import (
    SACCL,
    ConvexPenalized,
    Costs,
    CostSpaceLoss,
    DecisionRule,
    Softplus,
    WAUCLoss,
    expected_cost,
)

BASELINE = "BCE"
SETTINGS: dict[str, Callable[[Costs, float], nn.Module]] = {
    BASELINE: lambda *_: nn.BCEWithLogitsLoss(),
    "defaults": WAUCLoss,
    "convex": partial(WAUCLoss, inner=ConvexPenalized()),
    "convex, bandwidth 0.45": partial(WAUCLoss, inner=ConvexPenalized(), bandwidth=0.45),
    "Softplus, bandwidth 0.45": partial(WAUCLoss, inner=Softplus(), bandwidth=0.45),
    "CostSpaceLoss": CostSpaceLoss,
}
MODELS: dict[str, Callable[[int], nn.Module]] = {
    "linear": lambda columns: nn.Linear(columns, 1),
    "network": lambda columns: nn.Sequential(nn.Linear(columns, 16), nn.ReLU(), nn.Linear(16, 1)),
}
BATCH, LOOKS = 256, 5


def measure(data: Split, model_name: str, setting: str, seed: int, steps: int) -> list[Row]:
    train, test = (torch.tensor(each).float() for each in data.standardised())
    fitted, held = train_test_split(
        np.arange(len(train)), test_size=0.25, stratify=data.y_train, random_state=seed
    )
    X, y = train[fitted], torch.tensor(data.y_train[fitted]).float()[:, None]
    prior, y_held, rows = data.y_train.mean(), data.y_train[held], []
    for law, costs in cost_laws(prior).items():
        torch.manual_seed(seed)
        model, looks = MODELS[model_name](X.shape[1]), []
        optimizer = torch.optim.Adam(model.parameters(), 0.02, fused=True)
        trainer = SACCL(model, SETTINGS[setting](costs, prior), optimizer)
        for batches in torch.randint(len(X), (LOOKS, steps // LOOKS, BATCH)):
            for batch in batches:
                trainer.step((X[batch], y[batch]))
            looks.append([model(each).detach().numpy() for each in (train[held], test)])
        z_held, z_test = min(looks, key=lambda look: expected_cost(y_held, look[0], costs))
        cuts = DecisionRule().fit(y_held, z_held).threshold(costs)
        rows.append(
            {"law": law, "cost": expected_cost(data.y_test, z_test, costs, thresholds=cuts)}
        )
    return rows


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results, steps = Results("paper_settings", options), 500 if options.data else 10
    for seed in range(options.seeds):
        for name, table in tables(options.data):
            data = split(table, seed)
            for model in MODELS:
                for setting in SETTINGS:
                    key = {"table": name, "seed": seed, "model": model, "setting": setting}
                    results.run(key, measure, data, model, setting, seed, steps)
    costs = results.frame().pivot_table(
        "cost", ["model", "table", "seed"], "setting", geometric_mean, sort=False
    )
    logs = np.log(costs.drop(columns=BASELINE).div(costs[BASELINE], axis=0))
    for model in MODELS:
        by_table, by_seed = (logs.loc[model].groupby(key).mean() for key in ("table", "seed"))
        show(f"{model}: test cost over {BASELINE}'s", np.exp(by_table))
        errors = {"se over tables": by_table.sem(), "se over seeds": by_seed.sem()}
        show("All tables", pd.DataFrame({"ratio": np.exp(by_table.mean()), **errors}))


if __name__ == "__main__":
    main()
