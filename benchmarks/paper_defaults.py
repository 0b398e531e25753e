"""Linear models trained with the paper's loss, against logistic regression.

Both get the thresholds that are optimal on their training rows.
"""

from typing import Any

import torch
from sklearn.linear_model import LogisticRegression

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, cost_laws, geometric_mean, split, tables
from wauc_fast import (
    SACCL,
    Penalized,
    Sigmoid,
    Softplus,
    WAUCLoss,
    expected_cost,
    optimal_thresholds,
)

NO_IMPLICIT_TERM = 1e9
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "implicit term off": {"damping": NO_IMPLICIT_TERM},
    "(2, 4, 200), damping 1": {
        "inner": Penalized(gap_weight=2, bound_weight=4, sharpness=200),
        "damping": 1.0,
    },
    "Softplus": {"inner": Softplus()},
    "Softplus, bandwidth 0.45": {"inner": Softplus(), "bandwidth": 0.45},
    "Sigmoid": {"inner": Sigmoid()},
}


def implicit_share(criterion: WAUCLoss, logits: torch.Tensor, target: torch.Tensor) -> float:
    """The size of the implicit term over that of the direct one."""
    gradients = []
    for criterion.damping in criterion.damping, NO_IMPLICIT_TERM:  # noqa: B020
        gradients += torch.autograd.grad(criterion.outer_loss(logits, target), logits)
    return float((gradients[0] - gradients[1]).norm() / gradients[1].norm())


def measure(data: Split, settings: dict[str, Any], seed: int, steps: int) -> list[Row]:
    train, test = data.standardised()
    logistic = LogisticRegression(max_iter=500).fit(train, data.y_train).coef_[0]
    X, y = torch.tensor(train).float(), torch.tensor(data.y_train)
    rows = []
    for law, costs in cost_laws(data.y_train.mean()).items():
        torch.manual_seed(seed)
        model = torch.nn.Linear(X.shape[1], 1)
        criterion = WAUCLoss(costs, data.y_train.mean(), **settings)
        trainer = SACCL(model, criterion, torch.optim.Adam(model.parameters(), 0.02), 1)
        for batch in torch.randint(len(X), (steps, 512)):
            trainer.step((X[batch], y[batch]))
        paid = []
        for w in model.weight.detach().numpy()[0], logistic:
            cuts = optimal_thresholds(data.y_train, train @ w, costs)
            paid.append(expected_cost(data.y_test, test @ w, costs, thresholds=cuts))
        share = implicit_share(criterion, model(X), y)
        rows.append({"law": law, "ratio": paid[0] / paid[1], "implicit": share})
    return rows


def main(arguments: list[str] | None = None) -> None:
    command = parser(__doc__)
    command.add_argument(
        "--settings",
        nargs="+",
        choices=list(SETTINGS),
        default=list(SETTINGS),
        metavar="NAME",
        help=f"of: {'; '.join(SETTINGS)}",
    )
    options = command.parse_args(arguments)
    results, steps = Results("paper_defaults", options), 500 if options.data else 20
    for name, table in tables(options.data):
        for seed in range(options.seeds):
            for label in options.settings:
                key = {"table": name, "seed": seed, "setting": label}
                results.run(key, measure, split(table, seed), SETTINGS[label], seed, steps)
    frame = results.frame()
    by_table = frame.pivot_table("ratio", "table", "setting", geometric_mean, sort=False)
    show("Test cost over logistic regression's", by_table)
    summary = frame.groupby("setting", sort=False).agg(
        {"ratio": geometric_mean, "implicit": "median"}
    )
    show("Geometric mean, and the median size of the implicit term over the direct one", summary)


if __name__ == "__main__":
    main()
