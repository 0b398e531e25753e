"""How often `wauc_ref.convergence.check` is wrong at its defaults, on `saccl_step`'s trainers.

A seed takes a minute or two for each trainer. So the chains of all seeds are also pooled, and more
checks are drawn from them with replacement.
"""

from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.experiment import Results, Row, parser, show
from tests.convergence import trainers
from wauc_ref.convergence import Progress, Report, check

PROBLEMS = trainers.problems(0.3, costs=0.7)
#: Each is a problem, whether the series stands for the division, and a fault.
TRAINERS = [
    *((name, False, None) for name in PROBLEMS),
    ("ConvexPenalized", True, None),
    *(("ConvexPenalized", fault == "misprint", fault) for fault in trainers.FAULTS),
]
BY_CHAIN = Progress._fields[:-1]
DRAWS = 1000


def as_row(report: Report) -> Row:
    """A report in a form that JSON holds."""
    row = {"horizons": report.horizons, "squares": report.squares.tolist()}
    assert report.progress is not None
    return row | {name: np.array(v).tolist() for name, v in report.progress._asdict().items()}


def from_rows(rows: list[Row], chains: slice | NDArray[np.int64] = slice(None)) -> Report:
    """The report on some of the chains of all these rows."""

    def pooled(name: str) -> NDArray[np.float64]:
        return np.hstack([row[name] for row in rows])[..., chains]

    progress = Progress(*map(pooled, BY_CHAIN), rows[0]["duration"])
    return Report(tuple(rows[0]["horizons"]), pooled("squares"), progress)


def measure(name: str, series: bool, fault: str | None, seed: int) -> list[Row]:
    train = trainers.by_the_oracle(fault, series=series)
    return [as_row(check(train, PROBLEMS[name], seed=seed))]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results = Results("convergence_errors", options)
    for seed in range(options.seeds):
        for name, series, fault in TRAINERS:
            trainer = f"{name}, {'series' if series else 'division'}, {fault or 'right'}"
            results.run({"trainer": trainer, "seed": seed}, measure, name, series, fault, seed)
    rng = np.random.default_rng(0)
    table = {}
    for trainer, frame in results.frame().groupby("trainer", sort=False):
        rows = frame.to_dict("records")
        chains = len(rows[0]["start"])
        draws = rng.integers(chains * len(rows), size=(DRAWS, chains))
        table[trainer] = {
            "verdicts": dict(Counter(from_rows([row]).verdict for row in rows)),
            "drawn checks that pass": np.mean([from_rows(rows, each).ok for each in draws]),
            "slope": from_rows(rows).slope,
        }
    show("Verdicts", pd.DataFrame.from_dict(table, orient="index"))


if __name__ == "__main__":
    main()
