"""The SVM against logistic regression, and the tight bound against the earlier one."""

import time
import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, geometric_mean, split, tables
from wauc_fast import PartialAUCSVM, partial_auc

Span = tuple[float, float]
SPANS: list[Span] = [(0, 0.1), (0.02, 0.05)]
METHODS: dict[str, Callable[[Span], Any]] = {
    "tight": PartialAUCSVM,
    "struct": lambda span: PartialAUCSVM(span, bound="struct"),
    "tight, widen=False": lambda span: PartialAUCSVM(span, widen=False),
    "logistic": lambda _: LogisticRegression(max_iter=500),
}


def dense(data: Split, span: Span) -> list[Row]:
    X, X_test = data.standardised()
    rows = []
    for name, make in METHODS.items():
        start = time.process_time()
        model = make(span).fit(X, data.y_train)
        row = {
            "method": name,
            "seconds": time.process_time() - start,
            "iterations": np.sum(model.n_iter_),
            "pAUC": partial_auc(data.y_test, model.decision_function(X_test), span),
            "constant": float(np.abs(model.coef_).max() < 1e-12),
            "widened": float(getattr(model, "fitted_range_", span) != span),
        }
        rows.append(row)
    return rows


def sparse(data: Split) -> list[Row]:
    """A group is one column of the table: a number, or all the levels of a category."""
    X, X_test = data.standardised()
    sizes = [1] * data.train.select_dtypes("number").shape[1]
    sizes += data.train.select_dtypes(exclude="number").nunique(dropna=False).tolist()
    groups = np.split(np.arange(X.shape[1]), np.cumsum(sizes)[:-1])
    rows = []
    for ball in "l2", "l1", "elastic_net", "group":
        model = PartialAUCSVM(SPANS[0], ball=ball, tol=1e-2)
        model.set_params(groups=groups if ball == "group" else None).fit(X, data.y_train)
        area = partial_auc(data.y_test, model.decision_function(X_test), SPANS[0])
        kept = (model.coef_ != 0).mean()
        rows.append({"ball": ball, "kept": kept, "pAUC": area, "constant": float(kept == 0)})
    plain = LogisticRegression(max_iter=500).fit(X, data.y_train)
    area = partial_auc(data.y_test, plain.decision_function(X_test), SPANS[0])
    rows.append({"ball": "logistic", "kept": 1.0, "pAUC": area, "constant": 0.0})
    return rows


def differences(frame: pd.DataFrame) -> pd.DataFrame:
    areas = frame.pivot_table("pAUC", ["range", "table"], "method")
    pairs = [("tight", "logistic"), ("tight", "struct")]
    gaps = pd.concat({f"{one} less {other}": areas[one] - areas[other] for one, other in pairs})
    return gaps.groupby(level=[0, 1]).agg(["mean", "sem", "min", "max"])


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=2).parse_args(arguments)
    results = Results("svm_tables", options)
    balls = Results("svm_balls", options)
    with warnings.catch_warnings(action="ignore"):  # w = 0 is counted in the results
        for name, table in tables(options.data):
            for span, seed in product(SPANS, range(options.seeds)):
                key = {"table": name, "range": str(span), "seed": seed}
                results.run(key, dense, split(table, seed, 10_000), span)
            balls.run({"table": name}, sparse, split(table, 0, 2000))
    frame = results.frame()
    show("Test pAUC", frame.pivot_table("pAUC", "table", ["range", "method"], sort=False))
    how = dict.fromkeys(["pAUC", "constant", "widened"], "mean")
    how |= dict.fromkeys(["iterations", "seconds"], geometric_mean)
    summary = frame.groupby(["range", "method"], sort=False).agg(how)
    show("Mean pAUC, the shares of fits with w = 0 and with a wider range, and the work", summary)
    show("Differences in test pAUC, over the tables", differences(frame), digits=4)
    means = balls.frame().groupby("ball", sort=False)[["kept", "pAUC", "constant"]].mean()
    show("Balls of radius 1 on [0, 0.1]: the share of features kept, and test pAUC", means)


if __name__ == "__main__":
    main()
