"""How often the 95% intervals of `compare` hold the truth, on populations where it is known."""

import numpy as np
from scipy.special import expit
from scipy.stats import norm, sem

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import Costs, compare
from wauc_fast.arrays import Floats

COSTS = Costs.from_ratio_range(5, 20)
SETTINGS = [(500, 0.1), (2000, 0.1), (10_000, 0.02)]
SAVED_TOGETHER = 250


def best_thresholds(gap: float, prior: float) -> Floats:
    """For scores that are N(0, 1) among negatives and N(gap, 1) among positives."""
    return gap / 2 + np.log((1 - prior) / (COSTS.cost_fn * prior)) / gap


def least_cost(gap: float, prior: float) -> float:
    a, b, best = COSTS.cost_fn * prior, 1 - prior, best_thresholds(gap, prior)
    return float(np.mean(a * norm.cdf(best - gap) + b * norm.sf(best)))


def control_covers(y: np.ndarray, scores: Floats, gap: float, prior: float) -> bool:
    """The textbook interval at the true thresholds. It shows how lucky the samples were."""
    flagged = scores[:, None] > best_thresholds(gap, prior)
    paid = np.where(y[:, None], ~flagged * COSTS.cost_fn, flagged).mean(axis=1)
    return bool(abs(paid.mean() - least_cost(gap, prior)) <= norm.ppf(0.975) * sem(paid))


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
        "control": control_covers(y, noise[0] + 1.8 * y, 1.8, prior),
        "false win at some cost": any(each.winner != "cannot tell" for each in found.stretches),
        "cross-fitted / true": good.cost / truth,
        "optimistic / true": good.optimistic / truth,
    }


def trials(rows: int, prior: float, seeds: range) -> list[Row]:
    return [trial(rows, prior, seed) for seed in seeds]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=3000).parse_args(arguments)
    results = Results("coverage", options)
    for rows, prior in SETTINGS:
        for first in range(0, options.seeds, SAVED_TOGETHER):
            seeds = range(options.seeds)[first : first + SAVED_TOGETHER]
            key = {"rows": rows, "prior": prior, "seeds": str(seeds)}
            results.run(key, trials, rows, prior, seeds)
    show(
        "The share of trials, and mean ratios",
        results.frame().drop(columns="seeds").astype(float).groupby(["rows", "prior"]).mean(),
    )


if __name__ == "__main__":
    main()
