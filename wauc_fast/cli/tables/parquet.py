"""Parquet, whose columns keep their types."""

from collections.abc import Iterator

import numpy as np

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.tables import layout, limits
from wauc_fast.cli.tables.chunks import CHUNK_CELLS, CHUNK_ROWS, Chunk, Opened
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.source import Source


def open_parquet(source: Source, wanted: list[str], options: ReadOptions) -> Opened:
    import pandas as pd
    import pyarrow.parquet

    pyarrow.array(pd.array([], "period[M]"))  # on this first use, pandas teaches Arrow its types
    file = pyarrow.parquet.ParquetFile(source.seekable(), buffer_size=2**16, pre_buffer=False)
    names = file.schema_arrow.names
    if len(names) > limits.COLUMNS:
        raise BadInput(f"{source.name} has more than the limit of {limits.COLUMNS:,} columns.")

    def chunks() -> Iterator[Chunk]:
        row = 1
        for chunk in file.iter_batches(
            max(CHUNK_ROWS, CHUNK_CELLS // len(names)), use_threads=False
        ):
            plain = [
                c.dictionary_decode() if hasattr(c, "dictionary") else c for c in chunk.columns
            ]
            yield Chunk(row + np.arange(len(chunk)), plain)
            row += len(chunk)

    return Opened(layout.Layout(names, 0, 0, True), chunks(), rows=file.metadata.num_rows)
