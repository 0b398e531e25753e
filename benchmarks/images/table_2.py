"""Table 2 of the WAUC paper. A name with * is our reconstruction, and one with ** a guess."""

import numpy as np
import pandas as pd

from benchmarks.experiment import show
from benchmarks.images.methods import METHODS
from benchmarks.images.runs import Runs, image_parser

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


def main(arguments: list[str] | None = None) -> None:
    parser = image_parser(__doc__)
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=list(METHODS),
        default=list(METHODS),
        metavar="NAME",
        help=f"of: {'; '.join(METHODS)}",
    )
    options = parser.parse_args(arguments)
    runs = Runs(options)
    runs.run(options.methods)
    frame = runs.results.frame().rename(columns={"cost normal": "cost"})
    print(f"{__doc__}\nNetwork: {options.network}. Thresholds are fitted on the validation set.")
    for k, task in enumerate(runs.images.tasks):
        own = frame[frame.task == task].groupby("method", sort=False)
        table = (
            own[["WAUC", "WAUC if tuned for", "cost", "optimistic", "AUC"]]
            .mean()
            .assign(**{"cost sd": own.cost.std()})
        )
        if options.dataset == "cifar10":
            printed = pd.DataFrame(PAPER).T.iloc[:, 3 * k : 3 * k + 3]
            table = table.join(
                printed.set_axis(["paper's WAUC", "paper's cost", "paper's AUC"], axis=1)
            )
        show(f"{task}: the trivial rule costs {own['trivial normal'].mean().iloc[0]:.4f}", table, 4)
    if "plain BCE" not in options.methods:
        return
    logs = np.log(
        frame.pivot_table("cost", ["seed", "task"], "method", sort=False).clip(lower=1e-9)
    )
    by_seed = logs.sub(logs["plain BCE"], axis=0).groupby("seed").mean()
    show(
        "Cost over plain BCE's",
        pd.DataFrame({"ratio": np.exp(by_seed.mean()), "se over seeds": by_seed.sem()}),
    )


if __name__ == "__main__":
    main()
