"""The rows that a command judges on: their labels, groups, weights, segments and prices."""

from argparse import Namespace
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.cost_spec import Law, read_costs
from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.prices import Prices, price_names
from wauc_fast.cli.segments import MISSING
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.table import Table
from wauc_fast.common.arrays import Floats

ROLES = "group", "weight", "by"


@dataclass(frozen=True)
class Cases:
    positive: np.ndarray
    #: Each of these is None unless its flag was given. Groups and segments are text.
    group: np.ndarray | None = None
    weight: Floats | None = None
    by: np.ndarray | None = None
    cost_fn: Floats | None = None
    cost_fp: Floats | None = None
    review_cost: Floats | None = None

    @classmethod
    def joined(cls, positive: np.ndarray, parts: list[dict[str, Any]], kept: np.ndarray) -> Self:
        whole = {name: np.concatenate([part[name] for part in parts])[kept] for name in parts[0]}
        return cls(positive, **whole)

    def of(self, rows: np.ndarray) -> "Cases":
        columns = (getattr(self, each.name) for each in fields(self))
        return Cases(*(each if each is None else each[rows] for each in columns))  # type: ignore[arg-type]

    @property
    def prices(self) -> dict[str, Any]:
        """As keyword arguments."""
        return {} if self.cost_fn is None else {"cost_fn": self.cost_fn, "cost_fp": self.cost_fp}


def role_names(options: Namespace) -> list[str]:
    named = (getattr(options, role) for role in (*ROLES, "review_cost"))
    return [options.label, *(name for name in named if name), *price_names(options)]


def law_of(options: Namespace) -> Law | None:
    if options.costs is None and not price_names(options):
        raise BadInput("Give --costs, or each row's own with --cost-fn and --cost-fp.")
    return None if options.costs is None else read_costs(options.costs)


class CaseReader:
    """Reads the columns that `ROLES` and the prices name, from one table."""

    def __init__(self, table: Table, options: Namespace) -> None:
        self.table = table
        self.prices = Prices(table, options)
        named = {role: getattr(options, role) for role in ROLES}
        self.places = {role: table.find(name, f"--{role}") for role, name in named.items() if name}

    def read(self, chunk: Chunk) -> dict[str, Any]:
        table = self.table
        found: dict[str, Any] = self.prices.read(chunk)
        for role, k in self.places.items():
            if role == "weight":
                found[role] = table.numbers(chunk, k)
                table.refuse(chunk, k, found[role] < 0, "is a negative weight.")
                continue
            text: pa.Array = cells.tidy(table.text(chunk, k), worded=role == "by")
            if role == "group":
                table.refuse(
                    chunk, k, np.asarray(text.is_null()), "is no group, and every row needs one."
                )
            # One file may write 7 where another writes 7.0.
            text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
            coded = text.fill_null(MISSING).dictionary_encode()
            found[role] = np.array(coded.dictionary.to_pylist(), object)[np.asarray(coded.indices)]
        return found
