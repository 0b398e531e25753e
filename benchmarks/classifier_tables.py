"""`CostSpaceClassifier` against logistic regression and boosting, and where its gains come from."""

import time

import numpy as np
import pandas as pd
import torch

from benchmarks import rivals
from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import Split, cost_laws, group_of, split, tables
from wauc_fast import Costs, CostSpaceClassifier, expected_cost, optimal_thresholds
from wauc_fast.common.arrays import Floats
from wauc_fast.costs import mean_cost
from wauc_fast.decision.splits import Layout
from wauc_fast.tabular import blending, encoding
from wauc_fast.tabular.members import Scorecard, forest_training
from wauc_fast.tabular.members import network_training as network
from wauc_fast.tabular.members import scorecard_training as linear
from wauc_fast.tabular.screening import screen
from wauc_fast.tabular.task import Task

TARGETS = [("linear", "logistic"), ("linear", "weighted logistic"), ("auto", "boosting")]
ABLATION = {
    "loss, on the scorecard": ("linear", "both starts"),
    "model: a second, weighted start": ("both starts", "linear before SACCL"),
    "loss, on the network": ("network", "network before SACCL"),
    "model: our logistic start": ("linear before SACCL, Bayes", "logistic"),
    "model: network": ("network before SACCL", "boosting"),
    "model: trees": ("trees", "boosting"),
    "model: blend without trees": ("no trees", "boosting"),
    "rule, on the logistic start": ("linear before SACCL", "linear before SACCL, Bayes"),
    "rule, on the scorecard": ("linear", "linear, Bayes"),
    "rule, on the blend": ("auto", "auto, Bayes"),
    "rule against hull thresholds": ("auto", "auto, hull"),
}


def stages(data: Split, costs: Costs, seed: int) -> dict[str, float]:
    """The test cost of each stage of `CostSpaceClassifier(costs, random_state=seed).fit`."""
    rows = np.arange(len(data.train))
    y = data.y_train == 1
    rng = np.random.default_rng(seed)
    screened = screen(data.train, Layout(y))
    columns = encoding.fit_columns(data.train, rows, screened.layout.unit)
    for k in screened.ids:
        columns[k] = encoding.Column(columns[k].name, levels=[])
    X = encoding.encode(columns, data.train, rows, np.float32)
    test = encoding.encode(columns, data.test, np.arange(len(data.test)))
    settings = costs, "cost_space", {}, torch.device("cpu"), rng, lambda *_: 0
    task = Task(X, y, np.ones(len(y)), *settings, screened.layout.of(rows), columns)
    capped, caps = linear.capped(task)
    weights = linear.linear_path(capped)
    networks = network.network_path(task)

    def scorecard(path: list[Floats]) -> tuple[Scorecard, Floats]:
        model, held_out = linear.shrunk(capped, path)
        return model._replace(caps=caps), held_out

    members = {
        "linear": scorecard(weights),
        "network": network.shrunk(task, networks),
        "trees": forest_training.fit(task),
    }
    models = members | {
        "linear before SACCL": scorecard(weights[:1]),
        "both starts": scorecard(weights[:: len(weights) // len(linear.tilts(task))]),
        "network before SACCL": (networks[0], network.held_out(task, networks[0])),
        "no trees": blending.blend(task, {name: members[name] for name in ("linear", "network")}),
        "auto": blending.blend(task, members),
    }

    def paid(logits: Floats, thresholds: Floats) -> float:
        return expected_cost(data.y_test, logits, costs, thresholds=thresholds)

    found = {}
    judged, mass = task.judged
    for name, (model, held_out) in models.items():
        logits = model.logits(test)
        found[name] = paid(logits, task.rule(held_out).threshold(costs))
        found[f"{name}, Bayes"] = rivals.bayes_cost(data.y_test, logits, costs)
        found[f"{name}, hull"] = paid(
            logits, optimal_thresholds(y[judged], held_out, costs, sample_weight=mass)
        )
    return found


def measure(data: Split, seed: int) -> list[Row]:
    train, test = data.standardised()
    y = data.y_train
    rows = []
    peers = {
        "logistic": rivals.logistic(train, y, test),
        "boosting": rivals.boosting(train, y, test),
    }
    for law, costs in cost_laws(y.mean()).items():
        ratio = mean_cost(costs) / (1 - mean_cost(costs))
        peers["weighted logistic"] = rivals.logistic(train, y, test, ratio)
        row = {name: rivals.bayes_cost(data.y_test, z, costs) for name, z in peers.items()}
        rows.append({"law": law} | row | stages(data, costs, seed))

    # The stages above must be what a user gets, and this is how long that takes.
    started = time.perf_counter()
    model = CostSpaceClassifier(costs, random_state=seed).fit(data.train, y)
    rows[-1]["seconds"] = time.perf_counter() - started
    thresholds = model.rule_.threshold(costs)
    public = expected_cost(data.y_test, model.logits(data.test), costs, thresholds=thresholds)
    np.testing.assert_allclose(public, rows[-1]["auto"], rtol=1e-6)
    return rows


def summary(logs: pd.DataFrame) -> pd.DataFrame:
    """Geometric means. One standard error is from the splits, and one from the choice of tables."""
    errors = {f"se over {over}s": logs.groupby(over).mean().sem() for over in ("seed", "table")}
    return pd.DataFrame({"ratio": np.exp(logs.mean())} | errors)


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results = Results("classifier_tables", options)
    for seed in range(options.seeds):
        for name, table in tables(options.data):
            results.run({"table": name, "seed": seed}, measure, split(table, seed), seed)
    frame = results.frame().set_index(["table", "seed", "law"])
    logs = np.log(frame)
    targets = pd.DataFrame({f"{a} / {b}": logs[a] - logs[b] for a, b in TARGETS})
    means = logs.groupby("table").mean()
    by_table = np.exp(targets.groupby("table").mean())
    by_table["se"] = (
        targets["auto / boosting"].groupby(["table", "seed"]).mean().groupby("table").sem()
    )
    for name in "auto", "no trees":
        by_table[f"{name} / better peer"] = np.exp(
            means[name] - means[["logistic", "boosting"]].min(axis=1)
        )
    show("Test cost, by table", by_table.assign(seconds=frame.seconds.groupby("table").mean()))
    ablation = pd.DataFrame({k: logs[a] - logs[b] for k, (a, b) in ABLATION.items()})
    for group, own in targets.groupby(group_of, level="table"):
        show(f"Over the tables: {group}", summary(own))
        show(f"Ablation: {group}", summary(ablation.loc[own.index]))


if __name__ == "__main__":
    main()
