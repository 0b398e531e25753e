"""How often `wauc_ref.convergence.check` is wrong at its defaults, on `saccl_step`'s trainers.

A seed takes about a minute for each trainer. So the chains of all seeds are also pooled, and more
checks are drawn from them with replacement.
"""

import numpy as np
import pandas as pd

from benchmarks.experiment import Results, Row, parser, show
from tests.convergence import trainers
from wauc_ref.convergence import Report, check

TRAINERS = [
    *((name, None) for name in trainers.RIGHT),
    *(("ConvexPenalized", fault) for fault in trainers.FAULTS),
]
DRAWS = 1000


def measure(name: str, fault: str | None, seed: int) -> list[Row]:
    report = check(trainers.by_the_oracle(fault), trainers.problems(0.3, 0.7)[name], seed=seed)
    return [{"horizons": report.horizons, "squares": report.squares.tolist(), "ok": report.ok}]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results, rng, rows = Results("convergence_errors", options), np.random.default_rng(0), {}
    for seed in range(options.seeds):
        for name, fault in TRAINERS:
            results.run(
                {"trainer": f"{name}, {fault or 'right'}", "seed": seed}, measure, name, fault, seed
            )
    for trainer, runs in results.frame().groupby("trainer", sort=False):
        horizons, pooled = runs.horizons.iloc[0], np.hstack(runs.squares.tolist())
        draws = rng.integers(pooled.shape[1], size=(DRAWS, pooled.shape[1] // len(runs)))
        rows[trainer] = {
            "seeds that pass": f"{runs.ok.sum()} of {len(runs)}",
            "drawn checks that pass": np.mean([Report(horizons, pooled[:, k]).ok for k in draws]),
            "slope": Report(horizons, pooled).slope,
        }
    show("Verdicts", pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
