"""How often the 95% intervals of `compare` hold the truth, on populations where it is known."""

from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import norm, sem

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import Costs, compare
from wauc_fast.common.arrays import Floats

COSTS = Costs.from_ratio_range(5, 20)
#: Rows, prior, and the rows in a group: 0 for no groups, or "uneven".
SETTINGS = [(500, 0.1, 0), (2000, 0.1, 0), (10_000, 0.02, 0)]
SETTINGS += [(2000, 0.1, 1), (10_000, 0.1, 10), (10_000, 0.1, "uneven")]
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


def grouped(rows: int, prior: float, size: Any, rng: np.random.Generator) -> tuple[Any, ...]:
    """A group shares its label and 80% of its scores' variance. Uneven sizes are log-normal."""
    if size == "uneven":  # half have up to 4 rows, and the largest some hundreds
        sizes = np.ceil(rng.lognormal(1.2, 1.4, rows // 10)).astype(int)
    else:
        sizes = np.full(rows // size, size)
    group = np.arange(len(sizes)).repeat(sizes)
    shared = 0.8 * rng.normal(size=len(sizes)) + 0.6 * rng.normal(size=(3, len(sizes)))
    noise = 0.8**0.5 * shared[:, group] + 0.2**0.5 * rng.normal(size=(3, len(group)))
    return (rng.random(len(sizes)) < prior)[group], noise, group


def trial(rows: int, prior: float, seed: int, group_size: Any = 0) -> Row:
    """Three models with correlated errors: a good one, its equal, and a worse one."""
    rng, group = np.random.default_rng(seed), None
    if group_size:
        y, noise, group = grouped(rows, prior, group_size, rng)
    else:
        y = rng.random(rows) < prior
        noise = 0.8 * rng.normal(size=rows) + 0.6 * rng.normal(size=(3, rows))
    scores = {
        "good": expit(noise[0] + 1.8 * y),
        "equal": noise[1] + 1.8 * y,
        "worse": noise[2] + 1.4 * y,
    }
    found = compare(y, scores, COSTS, random_state=seed, groups=group)
    good, (equal, worse, _) = found.models["good"], found.differences
    truth = least_cost(1.8, prior)
    return {
        "cost": good.interval[0] <= truth <= good.interval[1],
        "difference": worse.interval[0] <= truth - least_cost(1.4, prior) <= worse.interval[1],
        "no difference": equal.interval[0] <= 0 <= equal.interval[1],
        "AUC": good.auc_interval[0] <= norm.cdf(1.8 / 2**0.5) <= good.auc_interval[1],
        "control": control_covers(y, noise[0] + 1.8 * y, 1.8, prior),
        "false win at some cost": any(each.winner != "cannot tell" for each in found.stretches),
        "cross-fitted / true": good.cost / truth,
        "optimistic / true": good.optimistic / truth,
    }


def trials(rows: int, prior: float, seeds: range, group_size: Any) -> list[Row]:
    return [trial(rows, prior, seed, group_size) for seed in seeds]


def main(arguments: list[str] | None = None) -> None:
    made = parser(__doc__, seeds=3000)
    made.add_argument("--grouped", action="store_true", help="only the settings with groups")
    options = made.parse_args(arguments)
    results = Results("coverage", options)
    for rows, prior, size in SETTINGS[3 * options.grouped :]:
        for first in range(0, options.seeds, SAVED_TOGETHER):
            seeds = range(options.seeds)[first : first + SAVED_TOGETHER]
            key = {"rows": rows, "prior": prior, "group": str(size), "seeds": str(seeds)}
            results.run(key, trials, rows, prior, seeds, size)
    show(
        "The share of trials, and mean ratios",
        results.frame().drop(columns="seeds").groupby(["rows", "prior", "group"]).mean(),
    )


if __name__ == "__main__":
    main()
