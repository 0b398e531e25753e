"""How often `compare_runs` covers the truth, and how often it names a winner among equals."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import CostMatrices, Costs, compare_runs
from wauc_fast.common.arrays import Floats

COSTS = Costs.from_ratio_range(5, 20)
PRIOR = 0.1
#: A wrong class costs 1. The classes are equally common, so the best action is the top logit.
CLASSES = 4
MATRICES = CostMatrices(1 - np.eye(CLASSES))
#: Gauss-Hermite nodes and weights, for means over a standard normal.
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


class Setting(NamedTuple):
    """Two methods. A seed's scores part the classes by a gap, which is normal around the mean's."""

    seeds: tuple[int, int]
    #: The standard deviation of each method's gap over seeds.
    luck: tuple[float, float]
    gaps: tuple[float, float] = 1.8, 1.8
    kind: str = "one label"
    rows: int = 1000


SETTINGS = {
    "2 seeds, no luck": Setting((2, 2), (0, 0)),
    "2 seeds, much luck": Setting((2, 2), (0.5, 0.5)),
    "2 seeds, luck in one": Setting((2, 2), (0.5, 0.05)),
    "2 and 6 seeds": Setting((2, 6), (0.5, 0.3)),
    "3 seeds, much luck": Setting((3, 3), (0.5, 0.5)),
    "5 seeds, a true gap": Setting((5, 5), (0.15, 0.15), (1.8, 1.4)),
    "3 seeds, groups of 5": Setting((3, 3), (0.1, 0.1), kind="groups", rows=2000),
    "2 seeds, 2 labels": Setting((2, 2), (0.3, 0.3), kind="labels"),
    "3 seeds, 4 classes": Setting((3, 3), (0.3, 0.3), kind="classes"),
}


def least_cost(gap: float, kind: str) -> float:
    """Of scores with unit variance, whose mean is `gap` for the true class and 0 otherwise."""
    if kind == "classes":
        return float(1 - WEIGHTS @ norm.cdf(NODES + gap) ** (CLASSES - 1))
    if gap <= 0:
        return float(np.minimum(COSTS.cost_fn * PRIOR, 1 - PRIOR).mean())
    cuts = gap / 2 + np.log((1 - PRIOR) / (COSTS.cost_fn * PRIOR)) / gap
    missed = COSTS.cost_fn * PRIOR * norm.cdf(cuts - gap)
    return float(np.mean(missed + (1 - PRIOR) * norm.sf(cuts)))


def true_costs(setting: Setting) -> Floats:
    """Each method's mean over all seeds and all rows."""
    by_node = [
        [least_cost(gap + luck * node, setting.kind) for node in NODES]
        for gap, luck in zip(setting.gaps, setting.luck, strict=True)
    ]
    return by_node @ WEIGHTS


def trial(setting: Setting, truth: Floats, seed: int) -> Row:
    """Runs share most of their noise, and a method's runs some more, as real models' do."""
    rng = np.random.default_rng(seed)
    repeats = 5 if setting.kind == "groups" else 1
    units = setting.rows // repeats
    options: dict[str, Any] = {"costs": COSTS, "resamples": 400, "random_state": seed}
    if setting.kind == "classes":
        y = rng.integers(CLASSES, size=units)
        signal = np.eye(CLASSES)[y]
        options["costs"] = MATRICES
    elif setting.kind == "labels":
        y = signal = rng.random((units, 2)) < PRIOR
        options["label_dim"] = 1
    else:
        y = signal = rng.random(units) < PRIOR
    if repeats > 1:
        options["groups"] = np.arange(units).repeat(repeats)

    common = rng.normal(size=signal.shape)
    runs = {}
    for name, seeds, gap, luck in zip("ab", setting.seeds, setting.gaps, setting.luck, strict=True):
        shared = 0.8**0.5 * common + 0.15**0.5 * rng.normal(size=signal.shape)
        noise = shared + 0.05**0.5 * rng.normal(size=(seeds, *signal.shape))
        scores = noise + np.multiply.outer(rng.normal(gap, luck, seeds), signal)
        # Rounding adds a thousandth to the variance, and makes the rules much quicker to fit.
        runs[name] = scores.round(1).repeat(repeats, axis=1)
    found = compare_runs(y.repeat(repeats, 0), runs, **options)
    low, high = found.differences[0].interval
    own_low, own_high = found.methods["a"].interval
    better = "a" if setting.gaps[0] > setting.gaps[1] else None
    return {
        "difference covered": low <= truth[0] - truth[1] <= high,
        "cost covered": own_low <= truth[0] <= own_high,
        "false winner": found.winner not in (better, "cannot tell"),
        "true winner": found.winner == better,
    }


def trials(setting: Setting, seeds: range) -> list[Row]:
    truth = true_costs(setting)
    return [trial(setting, truth, seed) for seed in seeds]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=100).parse_args(arguments)
    results = Results("seeds", options)
    for name, setting in SETTINGS.items():
        results.run(
            {"setting": name, "trials": options.seeds}, trials, setting, range(options.seeds)
        )
    show("The share of trials", results.frame().groupby("setting", sort=False).mean())


if __name__ == "__main__":
    main()
