"""How often the 95% intervals of `compare` hold the truth, on populations where it is known."""

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import Costs, compare

COSTS = Costs.from_ratio_range(5, 20)
SETTINGS = [(500, 0.1), (2000, 0.1), (10_000, 0.02)]


def least_cost(gap: float, prior: float) -> float:
    """For scores that are N(0, 1) among negatives and N(gap, 1) among positives."""
    a, b = COSTS.cost_fn * prior, 1 - prior
    best = gap / 2 + np.log(b / a) / gap
    return float(np.mean(a * norm.cdf(best - gap) + b * norm.sf(best)))


def trial(rows: int, prior: float, seed: int) -> Row:
    """Three models with correlated errors: a good one, its equal, and a worse one."""
    rng = np.random.default_rng(seed)
    y, noise = (
        rng.random(rows) < prior,
        0.8 * rng.normal(size=rows) + 0.6 * rng.normal(size=(3, rows)),
    )
    scores = {
        "good": expit(noise[0] + 1.8 * y),
        "equal": noise[1] + 1.8 * y,
        "worse": noise[2] + 1.4 * y,
    }
    found = compare(y, scores, COSTS, random_state=seed)
    good, (equal, worse, _) = found.models["good"], found.differences
    truth = least_cost(1.8, prior)
    return {
        "cost": good.interval[0] <= truth <= good.interval[1],
        "difference": worse.interval[0] <= truth - least_cost(1.4, prior) <= worse.interval[1],
        "no difference": equal.interval[0] <= 0 <= equal.interval[1],
        "false win at some cost": any(each.winner != "cannot tell" for each in found.stretches),
        "cross-fitted / true": good.cost / truth,
        "optimistic / true": good.optimistic / truth,
    }


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=1000).parse_args(arguments)
    results = Results("coverage", options)
    for rows, prior in SETTINGS:
        key = {"rows": rows, "prior": prior, "trials": options.seeds}
        results.run(
            key, lambda *setting: [trial(*setting, k) for k in range(options.seeds)], rows, prior
        )
    show(
        "The share of trials, and mean ratios",
        results.frame().astype(float).groupby(["rows", "prior"]).mean(),
    )


if __name__ == "__main__":
    main()
