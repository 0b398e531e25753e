"""What `SACCL.fit` says of sound runs on the tables, with each loss. It should say nothing."""

import warnings
from functools import partial

import numpy as np
import torch
from torch import nn

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, cost_laws, split, tables
from wauc_fast import SACCL, CostSpaceLoss, PartialAUCLoss, TrainingWarning, WAUCLoss

MODELS = {
    "linear": lambda columns: nn.Linear(columns, 1),
    "network": lambda columns: nn.Sequential(nn.Linear(columns, 16), nn.ReLU(), nn.Linear(16, 1)),
}
LOSSES = {
    "BCE": lambda *_: nn.BCEWithLogitsLoss(),
    "CostSpaceLoss": CostSpaceLoss,
    "WAUCLoss": WAUCLoss,
    "PartialAUCLoss": lambda *_: PartialAUCLoss((0, 0.3)),
}


def measure(data: Split, model_name: str, loss: str, seed: int) -> list[Row]:
    torch.manual_seed(seed)
    X, held = (torch.tensor(each).float() for each in data.standardised())
    y = torch.tensor(data.y_train)
    prior = data.y_train.mean()
    batches = [
        (X[rows], y[rows]) for rows in torch.randperm(len(y)).tensor_split(-(-len(y) // 256))
    ]
    model = MODELS[model_name](X.shape[1])
    costs = cost_laws(prior)["balanced"]
    trainer = SACCL(model, LOSSES[loss](costs, prior), torch.optim.Adam(model.parameters(), 0.01))
    fit = partial(trainer.fit, batches, -(-300 // len(batches)), progress=False)
    with warnings.catch_warnings(record=True, action="always", category=TrainingWarning) as caught:
        try:
            history = fit(validation=[(held, torch.tensor(data.y_test))], costs=costs)
        except (ValueError, RuntimeError) as error:
            return [{"auc": np.nan, "said": f"Refused. {error}"}]
    return [{"auc": history[-1]["auc"], "said": " ".join(str(each.message) for each in caught)}]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=1).parse_args(arguments)
    results = Results("health", options)
    for seed in range(options.seeds):
        for name, table in tables(options.data):
            data = split(table, seed)
            for model in MODELS:
                for loss in LOSSES:
                    key = {"table": name, "seed": seed, "model": model, "loss": loss}
                    results.run(key, measure, data, model, loss, seed)
    frame = results.frame()
    show("The least validation AUC", frame.pivot_table("auc", "loss", "model", "min"))
    print(f"\n{np.count_nonzero(frame.said)} of {len(frame)} runs gave a warning or were refused.")
    for run in frame[frame.said != ""].itertuples():
        print(f"{run.table}, {run.model}, {run.loss}: {run.said}")


if __name__ == "__main__":
    main()
