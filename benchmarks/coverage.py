"""How often the 95% intervals of `compare` and `estimate_prior` hold a known truth."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm, sem

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import Costs, DecisionRule, compare
from wauc_fast.common.arrays import Floats

COSTS = Costs.from_ratio_range(5, 20)
#: Rows, prior, and the rows in a group: 0 for no groups, or "uneven".
SETTINGS = [(500, 0.1, 0), (2000, 0.1, 0), (10_000, 0.02, 0)]
SETTINGS += [(2000, 0.1, 1), (10_000, 0.1, 10), (10_000, 0.1, "uneven")]
#: Few events: rows, prior, and the gap between the classes' scores. Wide gaps miss next to none.
SCARCE = [(800, 0.05, 3.7), (200, 0.06, 1.8), (200, 0.06, 3.7), (2000, 0.02, 4.5), (400, 0.3, 2.5)]
DEAR = Costs.from_ratio_range(20, 100)
CAPACITY = 0.1
LEAST_POSITIVES = 10
SAVED_TOGETHER = 250
#: For `estimate_prior`: the kind of logits, the fitted rows, the new rate, and the new rows.
PRIORS = [
    ("normal", 2000, 0.1, 5000),
    ("normal", 2000, 0.3, 5000),
    ("normal", 2000, 0.02, 100),
    ("normal", 300, 0.3, 5000),
    ("weak", 2000, 0.3, 5000),
    ("heavy", 10_000, 0.02, 20_000),
    ("tied", 10_000, 0.3, 20_000),
    ("weighted", 5000, 0.3, 5000),
    ("moved", 8000, None, 4000),
]


def best_thresholds(gap: float, prior: float) -> Floats:
    """For scores that are N(0, 1) among negatives and N(gap, 1) among positives."""
    return gap / 2 + np.log((1 - prior) / (COSTS.cost_fn * prior)) / gap


def least_cost(gap: float, prior: float) -> float:
    a = COSTS.cost_fn * prior
    b = 1 - prior
    best = best_thresholds(gap, prior)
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
    rng = np.random.default_rng(seed)
    group = None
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
    good = found.models["good"]
    equal, worse, _ = found.differences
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


def scarce_trial(rows: int, prior: float, gap: float, seed: int) -> Row:
    """Two models at fixed cut-offs, in two segments. Each entry says if its interval covers."""
    rng = np.random.default_rng(seed)
    gaps = {"good": gap, "worse": gap - 0.6}
    cut = 0.46 * gap
    while (y := rng.random(rows) < prior).sum() < LEAST_POSITIVES:
        pass
    noise = 0.8 * rng.normal(size=rows) + 0.6 * rng.normal(size=(2, rows))
    scores = {name: own + gaps[name] * y for name, own in zip(gaps, noise, strict=True)}
    options: Any = {"cuts": cut, "capacity": CAPACITY, "segments": rng.random(rows) < 0.4}
    found = compare(y, scores, DEAR, random_state=seed, **options)

    def cost(name: str, at: Any) -> float:
        missed = DEAR.cost_fn * prior * norm.cdf(at - gaps[name])
        return float(np.mean(missed + (1 - prior) * norm.sf(at)))

    def flagged(name: str, at: float) -> float:
        return float(prior * norm.sf(at - gaps[name]) + (1 - prior) * norm.sf(at))

    best = {k: g / 2 + np.log((1 - prior) / (DEAR.cost_fn * prior)) / g for k, g in gaps.items()}
    top = {k: brentq(lambda at, k=k: flagged(k, at) - CAPACITY, -9, 19) for k in gaps}
    caught = {k: norm.sf(top[k] - gaps[k]) for k in gaps}
    recall = norm.sf(cut - gap)
    good: Any = found.models["good"]
    part = good.segments[-1]
    pairs = {
        "cost": (good.interval, cost("good", best["good"])),
        "difference": (
            found.differences[0].interval,
            cost("good", best["good"]) - cost("worse", best["worse"]),
        ),
        "AUC": (good.auc_interval, norm.cdf(gap / 2**0.5)),
        "deployed": (good.deployed.interval, cost("good", cut)),
        "deployed difference": (
            found.deployed_differences[0].interval,
            cost("good", cut) - cost("worse", cut),
        ),
        "saving": (good.deployed.saving_interval, cost("good", cut) - cost("good", best["good"])),
        "capacity cost": (good.at_capacity.interval, cost("good", top["good"])),
        "caught": (good.at_capacity.caught_interval, caught["good"]),
        "caught difference": (
            found.caught_differences[0].interval,
            caught["good"] - caught["worse"],
        ),
        "segment cost": (part.interval, cost("good", cut)),
    }
    truths = [flagged("good", cut), recall, norm.sf(cut), prior * recall / flagged("good", cut)]
    for (name, rate), truth in zip(part.rates().items(), truths, strict=False):
        pairs |= {f"segment {name}": (rate.interval, truth)} if rate else {}
    return {name: low <= truth <= high for name, ((low, high), truth) in pairs.items()}


def scarce_trials(rows: int, prior: float, gap: float, seeds: range) -> list[Row]:
    return [scarce_trial(rows, prior, gap, seed) for seed in seeds]


def logits_of(kind: str, rows: int, rate: float, rng: np.random.Generator) -> tuple[Any, Floats]:
    """Labels and logits. All but "heavy" and "tied" are calibrated at a rate of 10%."""
    y = rng.random(rows) < rate
    if kind == "heavy":
        return y, rng.standard_t(2, rows) + 2 * y - 3
    gap = 0.4 if kind == "weak" else 2
    z = gap * (rng.normal(size=rows) + gap * y) - gap**2 / 2 + np.log(1 / 9)
    return y, 3 * np.round(z / 3) if kind == "tied" else z


def prior_trial(kind: str, fitted: int, rate: float | None, rows: int, seed: int) -> Row:
    """With no `rate`, it is the features that move, and every logit rises by 0.7."""
    rng = np.random.default_rng(seed)
    if rate is None:
        z = rng.normal(-2.5, 1.2, fitted)
        y = rng.random(fitted) < expit(z)
        new = rng.normal(-1.8, 1.2, rows)
        rate = float(expit(norm.ppf(np.arange(0.5, 2000) / 2000, -1.8, 1.2)).mean())
    else:
        y, z = logits_of(kind, fitted, 0.1, rng)
        new = logits_of(kind, rows, rate, rng)[1]
    weights = rng.lognormal(size=fitted) if kind == "weighted" else None
    with warnings.catch_warnings(action="ignore"):
        found = DecisionRule().fit(y, z, sample_weight=weights).estimate_prior(new)
    low, high = found.interval
    return {"covers": low <= rate <= high, "width": high - low, "estimate": found.prior}


def prior_trials(kind: str, fitted: int, rate: float | None, rows: int, seeds: range) -> list[Row]:
    return [prior_trial(kind, fitted, rate, rows, seed) for seed in seeds]


def trials(rows: int, prior: float, seeds: range, group_size: Any) -> list[Row]:
    return [trial(rows, prior, seed, group_size) for seed in seeds]


def main(arguments: list[str] | None = None) -> None:
    made = parser(__doc__, seeds=3000)
    made.add_argument("--grouped", action="store_true", help="only the settings with groups")
    made.add_argument("--scarce", action="store_true", help="only the settings with few events")
    made.add_argument("--prior", action="store_true", help="only estimate_prior")
    options = made.parse_args(arguments)
    if not (options.grouped or options.scarce):
        results = Results("prior_coverage", options)
        for setting in PRIORS:
            key = {"setting": str(setting), "seeds": options.seeds}
            results.run(key, prior_trials, *setting, range(options.seeds))
        means = results.frame().drop(columns="seeds").groupby("setting", sort=False).mean()
        show("estimate_prior: the logits, fitted rows, new rate and new rows", means)
    if options.prior:
        return
    if not options.grouped:
        results = Results("scarce_coverage", options)
        for rows, prior, gap in SCARCE:
            key = {"rows": rows, "prior": prior, "gap": gap, "seeds": options.seeds}
            results.run(key, scarce_trials, rows, prior, gap, range(options.seeds))
        covered = results.frame().drop(columns="seeds").groupby(["rows", "prior", "gap"]).mean()
        show("With few events, the share of trials", covered.T)
    if options.scarce:
        return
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
