"""What the experiments share: their arguments, and a log of results that lets them resume."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pandas.api.typing import DataFrameGroupBy
from scipy import stats
from threadpoolctl import threadpool_limits

from wauc_fast.common.atomic import atomic_write

Row = dict[str, Any]


def parser(description: str | None, seeds: int = 3) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--data", type=Path, help="the data; without it, a small generated set")
    made.add_argument("--seeds", type=int, default=seeds, help="how many splits or runs")
    made.add_argument("--results", type=Path, default=Path("results"), help="where to keep them")
    return made


class Results:
    """Finished runs by their settings. One that is already on disk is not run again."""

    def __init__(self, name: str, options: argparse.Namespace, threads: int = 1) -> None:
        options.results.mkdir(parents=True, exist_ok=True)
        self.path = options.results / f"{name}{'' if options.data else '-generated'}.json"
        self.saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.rows: list[Row] = []
        torch.set_num_threads(threads)
        threadpool_limits(threads)

    def run(self, settings: Row, work: Callable[..., list[Row]], *arguments: Any) -> None:
        key = json.dumps(settings, sort_keys=True)
        if key not in self.saved:
            self.saved[key] = work(*arguments)
            with atomic_write(self.path) as stream:
                stream.write(json.dumps(self.saved, default=float).encode())
        self.rows += [settings | row for row in self.saved[key]]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)


def mean_and_margin(groups: DataFrameGroupBy) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's means, and the half-widths of their 95% intervals by Student's t."""
    return groups.mean(), groups.sem() * stats.t.ppf(0.975, groups.count() - 1)


def show(title: str, table: pd.DataFrame | pd.Series, digits: int = 3) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}")
