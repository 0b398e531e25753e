"""How often `wauc_ref.convergence.check` is wrong at its defaults, on right and faulty trainers.

The chains of all seeds train side by side, as the labels of one loss, and the check then replays
them. They are also pooled, and more checks are drawn from them with replacement.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

import wauc_fast
import wauc_ref
from benchmarks.experiment import Results, Row, parser, show
from tests.convergence import trainers
from wauc_ref import runs
from wauc_ref.convergence import Progress, Report, check

COST = 0.7
PRIOR = 0.3
#: The defaults of `check`.
HORIZONS = 64, 256, 1024, 4096
CHAINS = 16
BATCH_SIZE = 32
#: Each is a method and a fault. The check's own rows show every fault under the default loss.
TRAINERS = [
    *((method, None) for method in trainers.METHODS),
    *(("Algorithm 1" if each == "misprint" else "WAUCLoss", each) for each in trainers.CONTROLS),
]
BY_CHAIN = Progress._fields[:-1]
DRAWS = 1000


def as_row(report: Report) -> Row:
    """A report in a form that JSON holds."""
    row = {"horizons": report.horizons, "squares": report.squares.tolist()}
    assert report.progress is not None
    return row | {name: np.array(v).tolist() for name, v in report.progress._asdict().items()}


def from_rows(rows: list[Row], chains: slice | NDArray[np.int64] = slice(None)) -> Report:
    """The report on some of the chains of all these rows."""

    def pooled(name: str) -> NDArray[np.float64]:
        return np.hstack([row[name] for row in rows])[..., chains]

    progress = Progress(*map(pooled, BY_CHAIN), rows[0]["duration"])
    return Report(tuple(rows[0]["horizons"]), pooled("squares"), progress)


def side_by_side(
    method: trainers.Method, fault: str | None, setups: list[runs.Setup], horizon: int
) -> NDArray[np.float64]:
    """The linear models' parameters after each step, as (chains, steps, parameters)."""
    setup = setups[0]
    X, y = runs.read_data(None, setup.problem)
    features = torch.tensor(np.c_[X, np.ones(len(X))])
    loss = method.loss(COST, [PRIOR] * len(setups), **trainers.options_of(method, setup, fault))
    parameters = torch.tensor(np.array([each.parameters for each in setups]), requires_grad=True)
    rng = np.random.default_rng(horizon)

    def batch() -> tuple[torch.Tensor, torch.Tensor]:
        rows = rng.integers(len(y), size=(BATCH_SIZE, len(setups)))
        target = rng.permuted(y[rows], axis=0) if fault == "shuffled labels" else y[rows]
        return (features[rows] * parameters).sum(2), torch.tensor(target)

    path = []
    for _ in range(horizon):
        if method.as_printed:
            for _ in range(runs.INNER_STEPS):
                loss.inner_step(*batch())
            # The series' mean over its depths, since one drawn depth would tie the chains together.
            series = wauc_fast.Neumann(trainers.series_terms(horizon))
            value = loss.outer_loss(*batch(), neumann=series)
        else:
            value = loss(*batch())
        (gradient,) = torch.autograd.grad(value * len(setups), parameters)
        with torch.no_grad():
            gradient += setup.model.weight_decay * parameters + trainers.bias_of(setup, fault)
            parameters -= trainers.step_size_of(setup, horizon, fault) * gradient
        path.append(parameters.detach().numpy().copy())
    return np.stack(path, axis=1)


def measure(name: str, fault: str | None, seeds: int) -> list[Row]:
    method = trainers.METHODS[name]
    problem = wauc_ref.twin(method.loss(COST, PRIOR))
    rows = runs.read_data(None, problem)
    paths = {}
    for horizon in HORIZONS:
        starts = (np.random.default_rng([s, k, 0]) for s in range(seeds) for k in range(CHAINS))
        setups = [runs.setup_for(problem, runs.OWN_MODEL, rows, horizon**-0.5, r) for r in starts]
        with trainers.misprinted() if fault == "misprint" else nullcontext():
            found = side_by_side(method, fault, setups, horizon)
        for setup, path in zip(setups, found, strict=True):
            paths[setup.parameters.tobytes(), horizon] = path

    def replay(setup: runs.Setup, steps: Sequence[runs.Step]) -> list[NDArray[np.float64]]:
        return list(paths[setup.parameters.tobytes(), len(steps)])

    return [as_row(check(replay, problem, seed=seed)) for seed in range(seeds)]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results = Results("convergence_errors", options)
    for name, fault in TRAINERS:
        settings = {"trainer": f"{name}, {fault or 'right'}", "seeds": options.seeds}
        results.run(settings, measure, name, fault, options.seeds)
    rng = np.random.default_rng(0)
    table = {}
    for trainer, frame in results.frame().groupby("trainer", sort=False):
        rows = frame.to_dict("records")
        draws = rng.integers(CHAINS * len(rows), size=(DRAWS, CHAINS))
        table[trainer] = {
            "verdicts": dict(Counter(from_rows([row]).verdict for row in rows)),
            "drawn checks that pass": np.mean([from_rows(rows, each).ok for each in draws]),
            "slope": from_rows(rows).slope,
        }
    show("Verdicts", pd.DataFrame.from_dict(table, orient="index"))


if __name__ == "__main__":
    main()
