"""Table 2 of the WAUC paper. A name with * is our reconstruction, and one with ** a guess."""

import numpy as np
import pandas as pd
import torch

from benchmarks.experiment import show
from benchmarks.images.methods import METHODS
from benchmarks.images.runs import Runs, image_parser
from benchmarks.images.tasks import TASKS

#: As the paper prints them for CIFAR-10-LT: WAUC, cost and AUC on each task in turn.
PAPER = {
    "BCE*": [0.525, 0.027, 0.822, 0.533, 0.015, 0.960, 0.318, 0.029, 0.870],
    "ExAUC*": [0.516, 0.029, 0.845, 0.518, 0.013, 0.963, 0.366, 0.028, 0.858],
    "SqAUC*": [0.407, 0.028, 0.811, 0.548, 0.012, 0.933, 0.327, 0.031, 0.867],
    "NWAUC**": [0.565, 0.030, 0.786, 0.574, 0.017, 0.885, 0.396, 0.027, 0.827],
    "PAUC-exp*": [0.549, 0.029, 0.650, 0.508, 0.015, 0.801, 0.354, 0.028, 0.736],
    "PAUC-poly*": [0.526, 0.028, 0.661, 0.470, 0.015, 0.812, 0.354, 0.029, 0.742],
    "PAUCI*": [0.516, 0.027, 0.704, 0.520, 0.015, 0.847, 0.382, 0.028, 0.734],
    "CS-hinge**": [0.566, 0.026, 0.675, 0.633, 0.010, 0.782, 0.377, 0.022, 0.762],
    "ECL**": [0.589, 0.026, 0.694, 0.561, 0.014, 0.918, 0.388, 0.020, 0.762],
    "WAUC-Gau": [0.679, 0.024, 0.787, 0.660, 0.012, 0.934, 0.467, 0.015, 0.843],
    "WAUC-Log": [0.653, 0.023, 0.820, 0.674, 0.011, 0.958, 0.468, 0.014, 0.869],
}


#: Networks that train from scratch are slow, so by default they get only these.
MAIN_METHODS = ["plain BCE", "BCE*", "WAUC-Gau", "WAUC-Log", "thresholds at 0*", "CostSpaceLoss"]
BASELINE = "plain BCE"
SHOWN = [
    "cost",
    "optimistic",
    "AUC",
    "WAUC",
    "WAUC if tuned for",
    "WAUC, observed",
    "WAUC, observed, logits / 10",
]


def show_task(task: str, own: pd.DataFrame, dataset: str) -> None:
    by_method = own.groupby("method", sort=False)
    table = by_method[SHOWN].mean()
    table.insert(1, "cost sd", by_method.cost.std())
    if dataset == "cifar10":
        first = 3 * list(TASKS[dataset]).index(task)
        printed = pd.DataFrame(PAPER).T.iloc[:, first : first + 3]
        table = table.join(
            printed.set_axis(["paper's WAUC", "paper's cost", "paper's AUC"], axis=1)
        )
    show(f"{task}: the trivial rule costs {own['trivial normal'].iloc[0]:.4f}", table, 4)


def show_ratios(frame: pd.DataFrame) -> None:
    """Geometric means over the tasks and the seeds."""
    costs = frame.pivot_table("cost", ["seed", "task"], "method", sort=False)
    logs = np.log(costs.clip(lower=1e-9))
    by_seed = logs.sub(logs[BASELINE], axis=0).groupby("seed").mean()
    ratios = pd.DataFrame({"ratio": np.exp(by_seed.mean()), "se over seeds": by_seed.sem()})
    show(f"Cost over {BASELINE}'s", ratios)


def main(arguments: list[str] | None = None) -> None:
    parser = image_parser(__doc__, network="resnet18" if torch.cuda.is_available() else "small")
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=list(METHODS),
        metavar="NAME",
        help=f"of: {'; '.join(METHODS)}. Default: all on frozen features, otherwise the main six",
    )
    options = parser.parse_args(arguments)
    methods = options.methods or (list(METHODS) if options.network == "frozen" else MAIN_METHODS)
    runs = Runs(options)
    runs.run(methods)
    frame = runs.results.frame().rename(columns={"cost normal": "cost"})
    print(f"{__doc__}\nNetwork: {options.network}. Thresholds are fitted on the validation set.")
    for task, own in frame.groupby("task", sort=False):
        show_task(task, own, options.dataset)
    if BASELINE in methods:
        show_ratios(frame)


if __name__ == "__main__":
    main()
