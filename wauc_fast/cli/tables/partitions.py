"""Columns that a partitioned table keeps in the names of its folders, as in region=north/."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from wauc_fast.cli.tables.chunks import Chunk, Opened
from wauc_fast.cli.tables.layout import name_key

#: How Hive, Spark and Arrow name the folder of the rows that have no value.
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(path: str, given: Iterable[str]) -> dict[str, str]:
    """Each column's value. Only the subfolders of a folder that was `given` count."""
    parent = Path(path).parent
    folder = next((each for each in given if parent.is_relative_to(each)), parent)
    pairs = (name.partition("=") for name in parent.relative_to(folder).parts)
    return {
        unquote(key): "" if value == NO_VALUE else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def with_partitions(opened: Opened, partitions: dict[str, str]) -> Opened:
    """They follow the file's own columns. One that the file has as well is not added."""
    own = set(map(name_key, opened.layout.names))
    added = {name: value for name, value in partitions.items() if name_key(name) not in own}
    if not added:
        return opened

    def widened(chunk: Chunk) -> Chunk:
        rows = len(chunk.rows)
        columns = [*chunk.columns, *(pa.repeat(value, rows) for value in added.values())]
        if chunk.stored is None:
            return Chunk(chunk.rows, columns)
        cells = np.array([[value] * rows for value in added.values()], object)
        return Chunk(chunk.rows, columns, np.vstack([chunk.stored, cells]))

    layout = opened.layout._replace(names=[*opened.layout.names, *added])
    return opened._replace(layout=layout, chunks=map(widened, opened.chunks))
