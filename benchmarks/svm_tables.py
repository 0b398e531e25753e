"""The poster's claims: is the tight bound more accurate than the earlier one, and cheaper?"""

import time
import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, geometric_mean, split, tables
from wauc_fast import PartialAUCSVM, partial_auc

Span = tuple[float, float]
SPANS: list[Span] = [(0, 0.1), (0.02, 0.05)]
# Six values of C for each. The peers sum their loss over rows, and the SVM averages it over pairs.
METHODS: dict[str, Callable[[Span, float], Any]] = {
    "tight": lambda span, C: PartialAUCSVM(span, 100 * C, tol=1e-3),
    "struct": lambda span, C: PartialAUCSVM(span, 100 * C, tol=1e-3, bound="struct"),
    "logistic": lambda _, C: LogisticRegression(C=10 * C, max_iter=500),
    "LinearSVC": lambda _, C: LinearSVC(C=C),
}
GRID = np.logspace(-4, 1, 6)


def dense(data: Split, span: Span, seed: int) -> list[Row]:
    X, X_test = data.standardised()
    fit, held, y_fit, y_held = train_test_split(
        X, data.y_train, test_size=0.3, stratify=data.y_train, random_state=seed
    )
    rows = []
    for name, make in METHODS.items():
        start, models = time.process_time(), [make(span, C).fit(fit, y_fit) for C in GRID]
        seconds = time.process_time() - start
        areas = [partial_auc(y_held, each.decision_function(held), span) for each in models]
        best = make(span, GRID[np.argmax(areas)]).fit(X, data.y_train)
        row = {"pAUC": partial_auc(data.y_test, best.decision_function(X_test), span)}
        row |= {"method": name, "seconds": seconds, "zero": float(not best.coef_.any())}
        if isinstance(best, PartialAUCSVM):
            row["cuts"] = sum(each.n_iter_ for each in models)
        rows.append(row)
    return rows


def sparse(data: Split) -> list[Row]:
    """A group is one column of the table: a number, or all the levels of a category."""
    X, X_test = data.standardised()
    sizes = [1] * data.train.select_dtypes("number").shape[1]
    sizes += data.train.select_dtypes(exclude="number").nunique(dropna=False).tolist()
    groups = np.split(np.arange(X.shape[1]), np.cumsum(sizes)[:-1])
    rows = []
    for ball, radius in product(["l1", "elastic_net", "group"], [0.1, 1, 3, 10]):
        model = PartialAUCSVM(SPANS[0], ball=ball, radius=radius, tol=1e-3, max_iter=2000)
        model.set_params(groups=groups if ball == "group" else None).fit(X, data.y_train)
        area = partial_auc(data.y_test, model.decision_function(X_test), SPANS[0])
        rows.append(
            {"ball": ball, "radius": radius, "kept": (model.coef_ != 0).mean(), "pAUC": area}
        )
    return rows


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results, balls = Results("svm_tables", options), Results("svm_balls", options)
    with warnings.catch_warnings(action="ignore"):  # w = 0 is counted in the results
        for name, table in tables(options.data):
            for span, seed in product(SPANS, range(options.seeds)):
                key = {"table": name, "range": str(span), "seed": seed}
                results.run(key, dense, split(table, seed, 10_000), span, seed)
            balls.run({"table": name}, sparse, split(table, 0, 10_000))
    frame = results.frame()
    show("Test pAUC", frame.pivot_table("pAUC", "table", ["range", "method"], sort=False))
    how = {"pAUC": "mean", "zero": "mean", "cuts": geometric_mean, "seconds": geometric_mean}
    summary = frame.groupby(["range", "method"], sort=False).agg(how)
    show("Mean pAUC, the share of fits with w = 0, and the work over all six C", summary)
    means = balls.frame().groupby(["ball", "radius"], sort=False)[["kept", "pAUC"]].mean()
    show("Sparse variants on [0, 0.1]: the share of features kept, and test pAUC", means)


if __name__ == "__main__":
    main()
