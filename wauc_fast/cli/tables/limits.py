"""Sizes far above real use, past which a file is refused before it exhausts the machine."""

LINE_CHARACTERS = 2**24
COLUMNS = 20_000
EMPTY_ROWS = 2**21
#: What `evaluate`, `compare` and `train` hold in memory. `predict` holds one chunk.
HELD_ROWS = 10**8
HELD_CELLS = 10**9
#: A packed file may grow to FREE_BYTES, and past that to PACKING times its own size.
FREE_BYTES = 2**26
PACKING = 250
#: A workbook unpacked, or a workbook or Parquet file that arrives through a pipe.
WHOLE_BYTES = 2**32
SHEET_ROWS = 2**20
SHEET_COLUMNS = 2**14
SHEET_CELL = 32_767
