"""Draw what the convergence suite and the consistency tests measure."""

import numpy as np
from matplotlib.figure import Figure

import wauc_fast
from benchmarks.convergence_errors import as_row, from_rows
from benchmarks.experiment import Results, Row, parser
from tests.convergence import trainers
from tests.ref import consistency

ESTIMATES = {
    "m = 0.2, from WAUC": {"shrinking": False},
    "m = 0.2, from the smoothed value": {
        "shrinking": False,
        "target": consistency.population(consistency.LAWS, 0.2),
    },
    "shrinking m, from WAUC": {"shrinking": True},
    "the same, 50 positives": {"shrinking": True, "positives": 50},
}


def rate_of(method: str, fault: str | None) -> list[Row]:
    report = trainers.on_the_network(method, fault, chains=2 if fault else 4)
    return [as_row(report)]


def errors(name: str) -> list[Row]:
    found = consistency.errors(wauc_fast, smooth=False, **ESTIMATES[name])
    return [{"x": x, "y": y} for x, y in zip(consistency.SIZES, found, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results = Results("method_plots", options)
    figures = {name: Figure(figsize=(9, 4), layout="constrained") for name in ("rate", "estimator")}
    rate, estimator = (each.subplots() for each in figures.values())
    runs: list[tuple[str, str | None]] = [(method, None) for method in trainers.METHODS]
    runs += [(method, fault) for fault, method in trainers.CONTROLS.items()]
    for method, fault in runs:
        results.run({"line": method, "fault": fault}, rate_of, method, fault)
        report = from_rows([results.rows[-1]])
        label = f"{method}, {fault}" if fault else method
        print(f"\n{label}\n{report}")
        report.plot(rate, label=label)
    for name in ESTIMATES:
        results.run({"line": name}, errors, name)
        x, y = results.frame().query("line == @name")[["x", "y"]].to_numpy().T
        slope = np.polyfit(np.log(x), np.log(y), 1)[0]
        estimator.loglog(x, y, "o-", label=f"{name}: slope {slope:+.2f}")
    estimator.set(xlabel="negatives", ylabel="root mean squared error of Eq. (8)")
    for name, figure in figures.items():
        figure.axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        figure.savefig(options.results / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
