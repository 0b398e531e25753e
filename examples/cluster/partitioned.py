"""Evaluate scores that lie in many Parquet files, on a Dask cluster. Needs `dask[distributed]`.

usage: python examples/cluster/partitioned.py FOLDER [ROWS]

Each file needs the columns `label` and `score`. If FOLDER does not exist, ROWS made-up rows are
written there first. Each worker summarises one file at a time, and only the summaries travel.
"""

import resource
import sys
from pathlib import Path

import dask.bag
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from wauc_fast import Costs, ScoreSummary

FILE_ROWS = 1_000_000


def make_up(path: Path, seed: int, rows: int) -> None:
    rng = np.random.default_rng(seed)
    label = rng.random(rows) < 0.05
    score = (rng.normal(size=rows) + 1.8 * label).astype(np.float32)
    pd.DataFrame({"label": label, "score": score}).to_parquet(path)


def summarise(path: Path) -> ScoreSummary:
    rows = pd.read_parquet(path, columns=["label", "score"])
    return ScoreSummary().update(rows.label, rows.score)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main(folder: Path, rows: int = 4 * FILE_ROWS) -> ScoreSummary:
    # For a real cluster, give Client its scheduler's address.
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        if not folder.exists():
            folder.mkdir(parents=True)
            files = range(max(4, rows // FILE_ROWS))
            paths = [folder / f"part-{k}.parquet" for k in files]
            client.gather(client.map(make_up, paths, files, rows=rows // len(files)))
        paths = dask.bag.from_sequence(sorted(folder.rglob("*.parquet")), partition_size=1)
        summary = paths.map(summarise).fold(ScoreSummary.merge).compute()
        memory = max(client.run(peak_megabytes).values())
    costs = Costs.from_ratio_range(5, 20)
    print(f"AUC {summary.auc():.5f}, to within {summary.auc_bound():.1e}")
    cost, bound = summary.expected_cost(costs), summary.expected_cost_bound(costs)
    print(f"{cost:.5f} false alarms a row, to within {bound:.1e}")
    print(f"A worker used at most {memory:.0f} MB.")
    return summary


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
