"""How often each promise holds under known laws, beside MAPIE where it is installed.

The second table is of a classifier that recognises rows it has seen, on rows that depend on one
another. Its promise is judged on new rows of the same population.
"""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.experiment import Results, Row, parser, show
from wauc_fast import CostThresholdClassifier, guaranteed_threshold
from wauc_fast.common.arrays import Floats
from wauc_fast.decision.promise import TooFewRows

#: The scores are this noise, plus `GAP` for a positive, and squashed into (0, 1) for MAPIE's sake.
LAWS = {"normal": stats.norm(), "t": stats.t(3), "tied": stats.binom(12, 0.5, loc=-6)}
PROMISES = {"recall": 0.9, "false_positive_rate": 0.05, "precision": 0.7}
PRIOR = 0.2
GAP = 3
DEPENDENCE = "copies", "groups", "time", "weights", "categories"


def squashed(z: Floats) -> Floats:
    return 0.5 + np.arctan(z / 2) / np.pi


def true_rates(law: str, threshold: float) -> Row:
    z = 2 * np.tan(np.pi * (np.clip(threshold, 0, 1) - 0.5))
    if law == "tied":  # exactly, since a threshold may lie next to a score
        support = np.arange(-6, 7 + GAP)
        z = support[squashed(support) <= threshold].max(initial=-7)
    recall = LAWS[law].sf(z - GAP)
    alarms = LAWS[law].sf(z)
    flagged = PRIOR * recall + (1 - PRIOR) * alarms
    precision = PRIOR * recall / flagged if flagged else 1.0
    return {"recall": recall, "false_positive_rate": alarms, "precision": precision}


def ours(y: np.ndarray, scores: Floats, rate: str) -> float | None:
    try:
        return guaranteed_threshold(y, scores, **{rate: PROMISES[rate]}).threshold  # type: ignore[arg-type]
    except ValueError:
        return None


def mapie(y: np.ndarray, scores: Floats, rate: str) -> float | None:
    from mapie.risk_control import BinaryClassificationController

    risk = "fpr" if rate == "false_positive_rate" else rate
    # Its default grid, less the thresholds that flag nobody: with one, it shows no precision.
    grid = np.linspace(0, 0.99, 100)
    controller = BinaryClassificationController(
        lambda s: np.c_[1 - s, s], risk, PROMISES[rate], 0.95, "auto", grid[grid <= scores.max()]
    )
    with warnings.catch_warnings(action="ignore"):
        found = controller.calibrate(scores, y.astype(int)).best_predict_param
    return None if found is None else float(np.nextafter(found, -1))  # it flags from there up


def trials(
    law: str, rows: int, rate: str, seeds: int, find: Callable[..., float | None]
) -> list[Row]:
    found = []
    for rng in map(np.random.default_rng, range(seeds)):
        y = rng.random(rows) < PRIOR
        threshold = find(y, squashed(LAWS[law].rvs(rows, random_state=rng) + GAP * y), rate)
        if threshold is None:
            found.append({"answers": False, "holds": True})
            continue
        true = true_rates(law, threshold)
        target = PROMISES[rate]
        holds = true[rate] <= target if rate == "false_positive_rate" else true[rate] >= target
        needless = true["false_positive_rate"] if rate == "recall" else 1 - true["recall"]
        found.append({"answers": True, "holds": holds, "other mistakes": needless})
    return found


class Memoriser(ClassifierMixin, BaseEstimator):
    """Scores by the first column, and is sure of any row whose second column it has seen."""

    def fit(self, X: Floats, y: np.ndarray, sample_weight: Floats | None = None) -> "Memoriser":
        self.classes_ = np.unique(y)
        self.positives_ = X[y, 1]
        self.negatives_ = X[~y, 1]
        return self

    def decision_function(self, X: Floats) -> Floats:
        return (
            X[:, 0] + 5 * np.isin(X[:, 1], self.positives_) - 5 * np.isin(X[:, 1], self.negatives_)
        )


class Sample(NamedTuple):
    X: Floats
    y: np.ndarray
    #: For `fit`.
    options: dict[str, Any]


def dependent_rows(kind: str, rng: np.random.Generator, rows: int = 2000) -> Sample:
    """In the population, the first column is normal noise plus `GAP` for a positive."""
    y = rng.random(rows) < PRIOR
    X = np.column_stack([rng.normal(size=rows) + GAP * y, rng.random(rows)])
    if kind == "categories":  # about a dozen distinct rows, none of which is a copy
        return Sample(np.column_stack([X[:, 0].round(), np.zeros(rows)]), y, {})
    if kind == "weights":  # the hard rows of each class were sampled less often
        hard = np.where(y, X[:, 0] < GAP - 0.5, X[:, 0] > 0.5)
        kept = ~hard | (rng.random(rows) < 1 / 3)
        return Sample(X[kept], y[kept], {"sample_weight": np.where(hard, 3.0, 1.0)[kept]})
    if kind == "time":  # a day's positives share a mark, which never comes back
        day = rng.integers(50, size=rows)
        X[y, 1] = day[y]
        return Sample(X, y, {"time": day})
    source = np.arange(rows).repeat(rng.integers(1, 6, rows))
    if kind == "copies":
        return Sample(X[source], y[source], {})
    jittered = X[source] + rng.normal(size=(len(source), 2)) * [1e-6, 0]
    return Sample(jittered, y[source], {"groups": source})


def dependent_trials(kind: str, rate: str, seeds: int) -> list[Row]:
    found = []
    for rng in map(np.random.default_rng, range(seeds)):
        X, y, options = dependent_rows(kind, rng)
        model = CostThresholdClassifier(Memoriser(), 0.5, cv=2).set_params(**{rate: PROMISES[rate]})
        try:
            cut = model.fit(X, y, **options).guarantee_.threshold
        except TooFewRows:
            found.append({"answers": False, "holds": True})
            continue
        cut = np.floor(cut) + 0.5 if kind == "categories" else cut
        true = true_rates("normal", float(squashed(cut)))[rate]
        holds = true <= PROMISES[rate] if rate == "false_positive_rate" else true >= PROMISES[rate]
        found.append({"answers": True, "holds": holds, "true rate": true})
    return found


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=1000).parse_args(arguments)
    results = Results("promises", options)
    for name, find in ({"ours": ours} | ({"MAPIE": mapie} if find_spec("mapie") else {})).items():
        for law, rows, rate in ((a, b, c) for a in LAWS for b in (500, 3000) for c in PROMISES):
            key = {"method": name, "law": law, "rows": rows, "rate": rate, "seeds": options.seeds}
            results.run(key, trials, law, rows, rate, options.seeds, find)
    means = results.frame().drop(columns="seeds").groupby(["rate", "law", "rows", "method"]).mean()
    show("Shares of the samples; and the mean rate of the mistake not promised", means.unstack())
    results = Results("dependent_promises", options)
    for kind in DEPENDENCE:
        for rate in PROMISES:
            key = {"rows": kind, "rate": rate, "seeds": options.seeds}
            results.run(key, dependent_trials, kind, rate, options.seeds)
    means = results.frame().drop(columns="seeds").groupby(["rate", "rows"]).mean()
    show("A classifier's promise, on rows that depend on one another", means)


if __name__ == "__main__":
    main()
