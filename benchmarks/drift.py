"""How often `estimate_prior` says that the rows have changed, with normal logits."""

import warnings

import numpy as np
from scipy.special import expit

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import DecisionRule


def trial(rows: int, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    z = rng.normal(size=5 * rows) - 3
    y = rng.random(len(z)) < expit(z)
    rule = DecisionRule().fit(y[:rows], z[:rows])
    z = z[rows:]
    y = y[rows:]
    positives = rng.binomial(rows, 0.2)
    new = {
        "nothing": z[:rows],
        "the rate, threefold": np.append(z[y][:positives], z[~y][: rows - positives]),
        "x, by -0.2": z[:rows] - 0.2,
        "x, by +0.3": z[:rows] + 0.3,
    }
    with warnings.catch_warnings(action="ignore"):
        return {name: rule.estimate_prior(logits).rows_changed for name, logits in new.items()}


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=200).parse_args(arguments)
    results = Results("drift", options)
    for rows in 2000, 5000, 20_000:
        key = {"rows": rows, "seeds": options.seeds}
        results.run(key, lambda n: [trial(n, seed) for seed in range(options.seeds)], rows)
    show("What has changed", results.frame().drop(columns="seeds").groupby("rows").mean())


if __name__ == "__main__":
    main()
