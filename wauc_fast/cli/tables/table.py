"""An open table: finding its columns, reading their cells, and saying where a fault is."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import cells, limits
from wauc_fast.cli.tables.chunks import Chunk, progress
from wauc_fast.cli.tables.delimited import open_text
from wauc_fast.cli.tables.layout import name_key
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.parquet import open_parquet
from wauc_fast.cli.tables.partitions import partitions_of, with_partitions
from wauc_fast.cli.tables.source import Source
from wauc_fast.cli.tables.workbook import Unsaved, open_workbook
from wauc_fast.common.arrays import Floats
from wauc_fast.text import numbers as written
from wauc_fast.text.words import matches

if TYPE_CHECKING:
    import pandas as pd

    from wauc_fast.tabular.encoding import Column
    from wauc_fast.text.dates import DateReader

OPENERS = {"text": open_text, "xlsx": open_workbook, "xls": open_workbook, "parquet": open_parquet}
#: The cells of the first chunk that are searched first for the file's decimal mark.
SAMPLED_CELLS = 2**15
SAMPLED_ROWS = 500


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """gzip, ZIP, XML and Arrow each have many kinds of error for a damaged file."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except UnicodeError as error:
        raise BadInput(f"{name} cannot be decoded ({error}). Name its --encoding.") from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise BadInput(f"{name} cannot be read: {reason}.") from error


def _stored_numbers(stored: np.ndarray) -> np.ndarray:
    return np.array([type(value) in (int, float) for value in stored], bool)


def _written(chunk: Chunk, k: int) -> pa.Array:
    """The cells that are text in the file, since only they can have a decimal mark."""
    text = cells.spelled(chunk.columns[k])
    return (
        text if chunk.stored is None else pc.if_else(_stored_numbers(chunk.stored[k]), None, text)
    )


class Wanted(list[str]):
    """The names of a model's columns, and the names or places of those that are numbers."""

    def __init__(self, names: list[str], numeric: list[str | int]) -> None:
        super().__init__(names)
        self.numeric = numeric


class Table:
    """Iterating gives its chunks, once. `wanted` are column names, which help find the header."""

    def __init__(
        self, path: str, wanted: list[str], options: ReadOptions, stack: ExitStack
    ) -> None:
        self.name = "standard input" if path == "-" else path
        self.options = options
        with _reading(self.name):
            source = Source(path, stack)
            opened = OPENERS[source.kind](source, wanted, options)
            self._own_columns = len(opened.layout.names)
            opened = with_partitions(opened, partitions_of(path, options.file))
            self.layout, self._batches, self._separator, self._rows = opened
            self.kind = source.kind
            first = next(self._batches, None)
        if first is None:
            raise BadInput(f"{self.name} has no rows of data.")
        self.first = first
        self.names = [name or f"column {k}" for k, name in enumerate(self.layout.names, 1)]
        self._path = path
        self._wanted = wanted
        self._places: dict[str, list[int]] = defaultdict(list)
        for k, name in enumerate(self.names):
            self._places[name_key(name)].append(k)
        #: The columns that a model reads as numbers, and so are not just passed through.
        self.numeric = {
            k
            for each in (wanted.numeric if isinstance(wanted, Wanted) else ())
            for k in (self.named(each) if isinstance(each, str) else [each])
        }
        #: Those of them that had decimal commas in training.
        self.usually_commas: set[int] = set()
        self._commas: set[int] = set()
        self._marks: dict[int | None, str | None] = {}
        self._dates: dict[int, DateReader] = {}
        if self.layout.titles:
            notice(f"{self.name}: title rows left out: {self.layout.titles}. --skip sets how many.")
        if not self.layout.has_header:
            notice(
                f"{self.name} has no header: its columns are 1 to {len(self.names)}. If it has "
                "one, use --header."
            )

    def __iter__(self) -> Iterator[Chunk]:
        with _reading(self.name):
            chunks = chain([self.first], self._batches)
            yield from progress(chunks, "Reading", self._rows, lambda chunk: len(chunk.rows))

    @cached_property
    def least_rows(self) -> int:
        """Its rows if that is quick to learn, counted no further than a sheet holds; or else 0."""
        if self._rows is not None or self.kind != "text" or not os.path.isfile(self._path):
            return self._rows or 0
        rows = 0
        if self._path != "-":
            with ExitStack() as stack, redirect_stderr(io.StringIO()):
                again = Table(self._path, self._wanted, self.options, stack)
                for rows in accumulate(len(chunk.rows) for chunk in again):
                    if rows >= limits.SHEET_ROWS:
                        break
        return rows

    def held(self, columns: int) -> Iterator[Chunk]:
        """For a caller that keeps that many columns of every row."""
        rows = 0
        most = min(limits.HELD_ROWS, limits.HELD_CELLS // columns)
        for chunk in self:
            if max(rows := rows + len(chunk.rows), self._rows or 0) > most:
                raise BadInput(
                    f"{self.name} has more than the limit of {most:,} rows. Use a sample."
                )
            yield chunk

    def named(self, name: str) -> list[int]:
        alike = self._places.get(name_key(name), [])
        return [k for k in alike if self.names[k] == name] or list(alike)

    def _last(self) -> int:
        """Separators at the end of each line make columns with no name and no values."""
        k = self._own_columns
        while k > 1 and not self.layout.names[k - 1] and cells.is_text(self.first.columns[k - 1]):
            if matches(self.first.columns[k - 1], r"\S").any():
                break
            k -= 1
        return k

    def find(self, name: str, purpose: str) -> int:
        """By name, or else by position: 1, 2, ..., "last" or -1."""
        found = self.named(name)
        place = {"first": "1", "last": "-1"}.get(name, name)
        if not found and re.fullmatch(r"-?[1-9]\d*", place) and abs(int(place)) <= len(self.names):
            k = int(place) - 1 if int(place) > 0 else int(place) + self._last()
            found = [k] if k >= 0 else []
        if len(found) > 1:
            raise BadInput(
                f"{self.name}: columns {some([str(k + 1) for k in found])} are all called "
                f"{quoted(name)} ({purpose}). Rename one, or give its position."
            )
        if not found:
            raise self.lacks([name], purpose)
        return found[0]

    def find_all(self, names: list[str], purpose: str) -> list[int]:
        """Each of `names` may be a list with commas."""
        parts = [p for name in names for p in ([name] if self.named(name) else name.split(","))]
        return list(dict.fromkeys(self.find(part.strip(), purpose) for part in parts))

    def lacks(self, names: list[str], purpose: str) -> BadInput:
        hint = ""
        if len(self.names) == 1:
            hint += " If the separator is misread, use --sep."
        if not self.layout.has_header:
            hint += " Give a position, or 'last'."
        return BadInput(
            f"{self.name} has no column {some(list(map(quoted, names)))} ({purpose}). It has "
            f"{some(list(map(quoted, self.names)), 30)}.{hint}"
        )

    def fault(self, rows: np.ndarray, k: int, problem: str) -> BadInput:
        others = ""
        if len(rows) > 1:
            others = f" The same in rows {some(list(map(str, rows[1:].tolist())))}."
        return BadInput(
            f"{self.name}, row {rows[0]}, column {quoted(self.names[k])}: {problem}{others}"
        )

    def refuse(self, chunk: Chunk, k: int, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            cell = chunk.columns[k][int(bad.argmax())].as_py()
            shown = "an empty cell" if cell in (None, "") else quoted(cell)
            raise self.fault(chunk.rows[bad], k, f"{shown} {problem}")

    def text(self, chunk: Chunk, k: int) -> pa.Array:
        if chunk.stored is not None:
            self.refuse(
                chunk,
                k,
                np.array([isinstance(value, Unsaved) for value in chunk.stored[k]], bool),
                "is a formula with no saved value. Open the workbook in a spreadsheet and save it.",
            )
        try:
            return cells.spelled(chunk.columns[k])
        except pa.ArrowException:
            kind = chunk.columns[k].type
            raise self.fault(chunk.rows[:1], k, f"it holds {kind}, not numbers or text.") from None

    def parsed(self, chunk: Chunk, k: int) -> tuple[Floats, np.ndarray]:
        """The numbers, and which cells are neither a number nor missing. Both kinds are NaN."""
        column = chunk.columns[k]
        none = np.zeros(len(chunk.rows), bool)
        if pa.types.is_duration(column.type):
            return column.to_pandas().dt.total_seconds().to_numpy(), none
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return np.array(column.cast(pa.float64(), safe=False)), none
        text = self.text(chunk, k)
        if pa.types.is_decimal(column.type):
            return np.array(text.cast(pa.float64())), none
        plain = self._separator == "," and k not in self.usually_commas
        if plain and self.options.decimal is None and self._file_mark() != ",":
            with suppress(pa.ArrowInvalid):
                gaps = not np.asarray(pc.binary_length(text)).all()
                filled = pc.if_else(pc.equal(text, ""), None, text) if gaps else text
                return np.array(filled.cast(pa.float64())), none
        numerals = written.numerals(cells.tidy(_written(chunk, k)))
        values = written.as_numbers(numerals, self._mark(chunk, k, numerals))
        if chunk.stored is not None:
            own = _stored_numbers(chunk.stored[k])
            values[own] = chunk.stored[k, own]
        return values, np.isnan(values) & np.asarray(numerals.is_valid())

    def numbers(self, chunk: Chunk, k: int, *, needed: bool = True, remedy: str = "") -> Floats:
        """Finite numbers. True and false count as 1 and 0."""
        return self.checked(chunk, k, *self.parsed(chunk, k), needed=needed, remedy=remedy)

    def checked(
        self, chunk: Chunk, k: int, values: Floats, unread: np.ndarray, *, needed: bool, remedy: str
    ) -> Floats:
        """`numbers`, for a caller that already has the column `parsed`."""
        if unread.any():
            values = np.where(unread, written.truths(cells.tidy(self.text(chunk, k))), values)
            self.refuse(chunk, k, unread & np.isnan(values), f"is not a number.{remedy}")
        self.refuse(chunk, k, np.abs(values) > 1e30, "is infinite, or too large.")
        self.refuse(
            chunk, k, np.isnan(values) & needed, "is missing, but every row needs a number."
        )
        return values

    def date_reader(self, k: int, column: "Column | None" = None) -> "DateReader":
        """The column's `DateReader`. A model's `column` settles what the file leaves open."""
        from wauc_fast.text.dates import DateReader

        if k not in self._dates:
            form = self.options.date_format
            self._dates[k] = column.date_reader(form) if column else DateReader(form)
        return self._dates[k]

    def dates(
        self, chunk: Chunk, k: int, remedy: str = "", column: "Column | None" = None
    ) -> "pd.Series":
        if cells.is_date(held := chunk.columns[k]):
            return (held.cast("timestamp[s]") if pa.types.is_date(held.type) else held).to_pandas()
        text = cells.tidy(self.text(chunk, k))
        found = self.date_reader(k, column).read(text)
        problem = "is no date, or could be two. Give its form, as in --date-format %d/%m/%Y."
        self.refuse(
            chunk, k, found.isna().to_numpy() & np.asarray(text.is_valid()), problem + remedy
        )
        return found

    def prices(self, chunk: Chunk, k: int) -> Floats:
        values = self.numbers(chunk, k)
        self.refuse(chunk, k, values < 0, "is a negative cost.")
        return values

    def has_decimal_commas(self, chunk: Chunk, k: int) -> bool:
        """Among words or codes, "1,10" is no number, and must come back as it was."""
        if not cells.is_text(column := chunk.columns[k]) or chunk.stored is not None:
            return False
        if k in self._commas:
            return True
        if (mark := self.options.decimal or self._marks.get(k)) == ".":
            return False
        doubted = self._separator == "," and k not in self.numeric
        if mark is None and (doubted or self._file_mark() != ","):
            return False
        numerals = written.numerals(cells.tidy(column)).drop_null()
        if mark is None and written.mark_of(numerals) == ".":
            return False
        # Without a comma, only a model can say that 1.100 or 10.0.0.100 is a number.
        doubted = k not in self.numeric or (self._separator == "," and mark is None)
        if doubted and not matches(numerals, ",").any():
            return False
        if len(numerals) and np.isfinite(written.as_numbers(numerals, ",")).mean() >= cells.MOSTLY:
            self._commas.add(k)
        return k in self._commas

    def decimal_mark(self, k: int) -> str | None:
        """That of a column which has been `parsed`, if anything has settled it."""
        if k not in self._marks and not self.options.decimal:
            return None
        return self.options.decimal or self._marks[k] or self._file_mark()

    def _file_mark(self) -> str | None:
        if None not in self._marks:
            texts = [k for k, column in enumerate(self.first.columns) if cells.is_text(column)]
            found: str | None = None if texts else "."
            for rows in sorted({min(SAMPLED_CELLS // len(self.names), SAMPLED_ROWS), SAMPLED_ROWS}):
                if found is None:
                    sample = pa.concat_arrays([_written(self.first, k)[:rows] for k in texts])
                    found = written.mark_of(written.numerals(cells.tidy(sample)))
            self._marks[None] = found
        return self._marks[None]

    def _mark(self, chunk: Chunk, k: int, numerals: pa.Array) -> str:
        """A column's own numbers settle its decimal mark. Failing that, the other columns do."""
        if self.options.decimal is not None:
            return str(self.options.decimal)
        self._marks[k] = self._marks.get(k) or written.mark_of(numerals)
        if own := self._marks[k]:
            return own
        usual = self._file_mark()
        if k in self.usually_commas:
            doubted = "[.,]" if usual == "." else None  # the file and the model disagree
            usual = usual or ","
        elif self._separator == ",":
            # Between commas, a point is a decimal mark unless another column casts doubt on it.
            doubted = {".": None, ",": "[.]", None: ","}[usual]
        else:
            doubted = "[.,]" if usual is None else None
        if doubted is None:
            return usual or "."
        unsure = matches(numerals, written.EITHER_WAY) & matches(numerals, doubted)
        self.refuse(
            chunk,
            k,
            unsure,
            "may have a decimal mark or a thousands mark. Use --decimal , or --decimal . to say "
            "which.",
        )
        return usual or "."
