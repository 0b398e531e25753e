"""`--cost-fn` and `--cost-fp`: each row's own prices, from a column or as one number."""

import math
from argparse import Namespace

import numpy as np

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.table import Table
from wauc_fast.common.arrays import Floats


def price_names(options: Namespace) -> list[str]:
    if (options.cost_fn is None) != (options.cost_fp is None):
        raise BadInput("--cost-fn and --cost-fp go together. Each is a column, or one number.")
    return [] if options.cost_fn is None else [options.cost_fn, options.cost_fp]


class Prices:
    def __init__(self, table: Table, options: Namespace) -> None:
        self.table = table
        given = {name: getattr(options, name) for name in ("cost_fn", "cost_fp", "review_cost")}
        self._sources = {name: self._source(name, v) for name, v in given.items() if v is not None}
        self.columns = [each for each in self._sources.values() if isinstance(each, int)]

    def names(self) -> dict[str, str]:
        """What gave `cost_fn` and `cost_fp`, so that another table's can be found."""
        return {
            name: self.table.names[each] if isinstance(each, int) else repr(each)
            for name, each in self._sources.items()
            if name != "review_cost"
        }

    def _source(self, name: str, given: str) -> int | float:
        """Here a number is a price, so a column with no name is called "column 3"."""
        flag = "--" + name.replace("_", "-")
        try:
            price = float(given)
        except ValueError:
            return self.table.find(given, flag)
        if not 0 <= price < math.inf:
            raise BadInput(f"{flag} {given}: a cost must be finite and not negative.")
        return price

    def read(self, chunk: Chunk) -> dict[str, Floats]:
        """Those that were asked for."""
        return {
            name: self.table.prices(chunk, each)
            if isinstance(each, int)
            else np.full(len(chunk.rows), each)
            for name, each in self._sources.items()
        }
