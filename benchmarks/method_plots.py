"""Draw what the convergence suite and the consistency tests measure."""

import numpy as np
from matplotlib.figure import Figure

import wauc_fast
from benchmarks.experiment import Results, Row, parser
from tests.convergence import protocol
from tests.properties import consistency

CHAINS = {
    "Eq. (12)": ("penalized", None),
    "Softplus": ("softplus", None),
    "CostSpaceLoss": ("cost_space", None),
    "WAUCLoss at its defaults": ("defaults", None),
    "Eq. (12), no implicit term": ("penalized", "no implicit term"),
    "Eq. (12), stray inverse": ("penalized", "stray inverse"),
}
ESTIMATES = {
    "m = 0.2, from WAUC": {"shrinking": False},
    "m = 0.2, from the smoothed value": {
        "shrinking": False,
        "target": consistency.population(consistency.LAWS, 0.2),
    },
    "shrinking m, from WAUC": {"shrinking": True},
    "the same, 50 positives": {"shrinking": True, "positives": 50},
}


def gradients(name: str) -> list[Row]:
    found = protocol.trend(*CHAINS[name]).whole.mean(axis=1)
    return [{"x": x, "y": y} for x, y in zip(protocol.HORIZONS, found, strict=True)]


def errors(name: str) -> list[Row]:
    found = consistency.errors(wauc_fast, smooth=False, **ESTIMATES[name])
    return [{"x": x, "y": y} for x, y in zip(consistency.SIZES, found, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results, figure = (
        Results("method_plots", options),
        Figure(figsize=(10, 4.6), layout="constrained"),
    )
    panels = [
        (CHAINS, gradients, "iterations K", "mean squared hypergradient"),
        (ESTIMATES, errors, "negatives", "root mean squared error of Eq. (8)"),
    ]
    for ax, (names, measure, across, up) in zip(figure.subplots(1, 2), panels, strict=True):
        for name in names:
            results.run({"line": name}, measure, name)
            x, y = results.frame().query("line == @name")[["x", "y"]].to_numpy().T
            ax.loglog(
                x, y, "o-", label=f"{name}: slope {np.polyfit(np.log(x), np.log(y), 1)[0]:+.2f}"
            )
        ax.set(xlabel=across, ylabel=up)
        ax.legend(loc="upper left", bbox_to_anchor=(0, -0.2), frameon=False)
    figure.savefig(options.results / "method.png", dpi=100)


if __name__ == "__main__":
    main()
