"""How often the 95% intervals of `MulticlassRule.estimate_prior` hold each class's share.

With `--data`, a folder of tables whose `label` has several classes, it uses real logits too.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import quantile_transform

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import MulticlassRule
from wauc_fast.common.arrays import Floats

CLASSES = 10
TAIL = 0.01 ** (np.arange(CLASSES) / (CLASSES - 1))
TAIL /= TAIL.sum()
NEW_PRIORS = {"same": TAIL, "even": np.full(CLASSES, 1 / CLASSES), "reversed": TAIL[::-1]}


class Setting(NamedTuple):
    fitted_rows: int
    new_rows: int
    #: How many standard deviations a class's own logit stands out by.
    gap: float
    new_prior: str
    #: How many fitted rows the rarest class has, if that is not left to chance.
    rarest: int | None = None


SETTINGS = [
    Setting(fitted, new, gap, prior)
    for fitted, new in [(5000, 500), (2000, 2000), (500, 5000)]
    for gap in (1.5, 3.0, 6.0)
    for prior in NEW_PRIORS
]
SETTINGS += [
    Setting(1000, 2000, gap, prior, rarest)
    for rarest in (5, 0)
    for gap in (1.5, 3.0, 6.0)
    for prior in ("same", "even")
]


def covered(rule: MulticlassRule, logits: Floats, truth: Floats) -> list[Row]:
    low, high = rule.estimate_prior(logits).interval
    held = (low <= truth) & (truth <= high)
    return [{"class": k, "covered": held[k], "width": high[k] - low[k]} for k in range(len(truth))]


def trial(setting: Setting, seed: int) -> list[Row]:
    """The model is too sure of itself, and was trained for shares that are too even."""
    rng = np.random.default_rng(seed)

    def logits(y: np.ndarray) -> Floats:
        features = rng.normal(size=(len(y), CLASSES)) + setting.gap * np.eye(CLASSES)[y]
        return 1.5 * (setting.gap * features + np.log(TAIL) / 2)

    y = rng.choice(CLASSES, setting.fitted_rows, p=TAIL)
    if setting.rarest is not None:
        y = np.append(y[y < CLASSES - 1], np.full(setting.rarest, CLASSES - 1))
    truth = NEW_PRIORS[setting.new_prior]
    rule = MulticlassRule().fit(y, logits(y))
    return covered(rule, logits(rng.choice(CLASSES, setting.new_rows, p=truth)), truth)


def trials(setting: Setting, seeds: range) -> list[Row]:
    return [row for seed in seeds for row in trial(setting, seed)]


def real_trials(path: Path, seeds: range) -> list[Row]:
    """A linear model's logits on half a table are the population, from which both samples come."""
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    y = pd.factorize(table.pop("label"))[0]
    X = quantile_transform(pd.get_dummies(table).astype(float), n_quantiles=100, random_state=0)
    half = len(y) // 2
    z = LogisticRegression(C=10, max_iter=500).fit(X[:half], y[:half]).decision_function(X[half:])
    y = y[half:]
    counts = np.bincount(y)
    found = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        truth = rng.dirichlet(np.full(len(counts), 2.0))
        fitted = rng.integers(len(y), size=2000)
        new = rng.choice(len(y), 2000, p=(truth / counts)[y])
        found += covered(MulticlassRule().fit(y[fitted], z[fitted]), z[new], truth)
    return found


def summary(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    by_class = frame.groupby([*keys, "class"], dropna=False)[["covered", "width"]].mean()
    return by_class.groupby(keys, dropna=False).agg(
        covered=("covered", "mean"), worst_class=("covered", "min"), width=("width", "mean")
    )


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=60).parse_args(arguments)
    seeds = range(options.seeds)
    results = Results("class_priors", options)
    for setting in SETTINGS:
        results.run(setting._asdict() | {"trials": options.seeds}, trials, setting, seeds)
    show("Generated logits", summary(results.frame(), list(Setting._fields)))
    if options.data:
        results = Results("real_class_priors", options)
        for path in sorted(options.data.glob("*.csv*")):
            results.run({"table": path.name, "trials": options.seeds}, real_trials, path, seeds)
        show("Real logits", summary(results.frame(), ["table"]))


if __name__ == "__main__":
    main()
