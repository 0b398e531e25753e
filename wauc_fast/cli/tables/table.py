"""An open table: finding its columns, reading their cells, and saying where a fault is."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wauc_fast.arrays import Floats
from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import cells, limits
from wauc_fast.cli.tables.batches import Batch
from wauc_fast.cli.tables.delimited import open_text
from wauc_fast.cli.tables.layout import name_key
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.parquet import open_parquet
from wauc_fast.cli.tables.source import Source
from wauc_fast.cli.tables.workbook import open_workbook

OPENERS = {"text": open_text, "xlsx": open_workbook, "parquet": open_parquet}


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


def _written(batch: Batch, k: int) -> pa.Array:
    """The cells that are text in the file, since only they can have a decimal mark."""
    text = batch.columns[k].cast(pa.string())
    return (
        text if batch.stored is None else pc.if_else(_stored_numbers(batch.stored[k]), None, text)
    )


class Table:
    """Iterating gives its batches, once. `wanted` are column names, which help find the header."""

    def __init__(
        self, path: str, wanted: list[str], options: ReadOptions, stack: ExitStack
    ) -> None:
        self.name, self.options = "standard input" if path == "-" else path, options
        with _reading(self.name):
            source = Source(path, stack)
            self.layout, self._batches, self._separator = OPENERS[source.kind](
                source, wanted, options
            )
            self.kind, first = source.kind, next(self._batches, None)
        if first is None:
            raise BadInput(f"{self.name} has no rows of data.")
        self.first = first
        self.names = [name or f"column {k}" for k, name in enumerate(self.layout.names, 1)]
        self._keys = [name_key(name) for name in self.names]
        self._marks: dict[int | None, str | None] = {}
        self._dates: dict[int, Any] = {}
        if self.layout.titles:
            notice(f"{self.name}: title rows left out: {self.layout.titles}. --skip sets how many.")
        if not self.layout.has_header:
            notice(
                f"{self.name} has no header: its columns are 1 to {len(self.names)}. If it has "
                "one, use --header."
            )

    def __iter__(self) -> Iterator[Batch]:
        with _reading(self.name):
            yield from chain([self.first], self._batches)

    def held(self, columns: int) -> Iterator[Batch]:
        """For a caller that keeps that many columns of every row."""
        rows, most = 0, min(limits.HELD_ROWS, limits.HELD_CELLS // columns)
        for batch in self:
            if (rows := rows + len(batch.rows)) > most:
                raise BadInput(
                    f"{self.name} has more than the limit of {most:,} rows. Use a sample."
                )
            yield batch

    def named(self, name: str) -> list[int]:
        exact, key = [k for k, each in enumerate(self.names) if each == name], name_key(name)
        return exact or [k for k, each in enumerate(self._keys) if each == key]

    def find(self, name: str, purpose: str) -> int:
        """By name, or else by position: 1, 2, ..., "last" or -1."""
        found, place = self.named(name), {"first": "1", "last": "-1"}.get(name, name)
        if not found and re.fullmatch(r"-?[1-9]\d*", place) and abs(int(place)) <= len(self.names):
            return int(place) - 1 if int(place) > 0 else int(place) + len(self.names)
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
        hint = " If the separator is misread, use --sep." * (len(self.names) == 1)
        hint += " Give a position, or 'last'." * (not self.layout.has_header)
        return BadInput(
            f"{self.name} has no column {some(list(map(quoted, names)))} ({purpose}). It has "
            f"{some(list(map(quoted, self.names)), 30)}.{hint}"
        )

    def fault(self, rows: np.ndarray, k: int, problem: str) -> BadInput:
        others = f" The same in rows {some(list(map(str, rows[1:].tolist())))}." * (len(rows) > 1)
        return BadInput(
            f"{self.name}, row {rows[0]}, column {quoted(self.names[k])}: {problem}{others}"
        )

    def refuse(self, batch: Batch, k: int, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            cell = batch.columns[k][int(bad.argmax())].as_py()
            shown = "an empty cell" if cell in (None, "") else quoted(cell)
            raise self.fault(batch.rows[bad], k, f"{shown} {problem}")

    def text(self, batch: Batch, k: int) -> pa.Array:
        try:
            return batch.columns[k].cast(pa.string())
        except pa.ArrowException:
            kind = batch.columns[k].type
            raise self.fault(batch.rows[:1], k, f"it holds {kind}, not numbers or text.") from None

    def parsed(self, batch: Batch, k: int) -> tuple[Floats, np.ndarray]:
        """The numbers, and which cells are neither a number nor missing. Both kinds are NaN."""
        column, none = batch.columns[k], np.zeros(len(batch.rows), bool)
        if pa.types.is_duration(column.type):
            return column.to_pandas().dt.total_seconds().to_numpy(), none
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return np.array(column.cast(pa.float64(), safe=False)), none
        text = self.text(batch, k)
        if pa.types.is_decimal(column.type):
            return np.array(text.cast(pa.float64())), none
        if self._separator == "," and self.options.decimal is None and self._file_mark() != ",":
            try:
                return np.array(pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())), none
            except pa.ArrowInvalid:
                pass
        numerals = cells.numerals(cells.tidy(_written(batch, k)))
        values = cells.as_numbers(numerals, self._mark(batch, k, numerals))
        if batch.stored is not None:
            own = _stored_numbers(batch.stored[k])
            values[own] = batch.stored[k, own]
        return values, np.isnan(values) & np.asarray(numerals.is_valid())

    def numbers(self, batch: Batch, k: int, *, needed: bool = True, remedy: str = "") -> Floats:
        """Finite numbers. True and false count as 1 and 0."""
        return self.checked(batch, k, *self.parsed(batch, k), needed=needed, remedy=remedy)

    def checked(
        self, batch: Batch, k: int, values: Floats, unread: np.ndarray, *, needed: bool, remedy: str
    ) -> Floats:
        """`numbers`, for a caller that already has the column `parsed`."""
        if unread.any():
            text = cells.tidy(self.text(batch, k))
            words = [cells.matches(text, f"(?i)^({word})$") for word in ("true|yes", "false|no")]
            others = np.select(words, [1, 0], np.nan)
            values = np.where(unread, others, values)
            self.refuse(batch, k, unread & np.isnan(values), f"is not a number.{remedy}")
        self.refuse(batch, k, np.abs(values) > 1e30, "is infinite, or too large.")
        self.refuse(
            batch, k, np.isnan(values) & needed, "is missing, but every row needs a number."
        )
        return values

    def dates(self, batch: Batch, k: int, remedy: str = "") -> Any:
        """A pandas Series."""
        from wauc_fast.cli.tables.dates import DateReader

        if cells.is_date(column := batch.columns[k]):
            return (
                column.cast(pa.timestamp("s")) if pa.types.is_date(column.type) else column
            ).to_pandas()
        text = cells.tidy(self.text(batch, k))
        found = self._dates.setdefault(k, DateReader(self.options.date_format)).read(text)
        problem = "is no date, or could be two. Give its form, as in --date-format %d/%m/%Y."
        self.refuse(
            batch, k, found.isna().to_numpy() & np.asarray(text.is_valid()), problem + remedy
        )
        return found

    def prices(self, batch: Batch, k: int) -> Floats:
        self.refuse(batch, k, (values := self.numbers(batch, k)) < 0, "is a negative cost.")
        return values

    def has_decimal_commas(self, batch: Batch, k: int) -> bool:
        if not cells.is_text(batch.columns[k]) or batch.stored is not None:
            return False
        if mark := self.options.decimal or self._marks.get(k):
            return bool(mark == ",")
        if self._separator == "," or self._file_mark() != ",":
            return False
        return cells.mark_of(cells.numerals(cells.tidy(batch.columns[k]))) != "."

    def _file_mark(self) -> str | None:
        if None not in self._marks:
            texts = [k for k, column in enumerate(self.first.columns) if cells.is_text(column)]
            sample = [_written(self.first, k)[:500] for k in texts]
            found = (
                cells.mark_of(cells.numerals(cells.tidy(pa.concat_arrays(sample))))
                if sample
                else "."
            )
            self._marks[None] = found
        return self._marks[None]

    def _mark(self, batch: Batch, k: int, numerals: pa.Array) -> str:
        """A column's own numbers settle its decimal mark. Failing that, the other columns do."""
        if self.options.decimal is not None:
            return str(self.options.decimal)
        self._marks[k] = self._marks.get(k) or cells.mark_of(numerals)
        if own := self._marks[k]:
            return own
        # Between commas, a point is a decimal mark unless another column casts doubt on it.
        usual = self._file_mark()
        doubted: dict[str | None, str] = (
            {".": "", ",": "[.]", None: ","} if self._separator == "," else {None: "[.,]"}
        )
        if not (marks := doubted.get(usual)):
            return usual or "."
        unsure = cells.matches(numerals, cells.EITHER_WAY) & cells.matches(numerals, marks)
        self.refuse(
            batch,
            k,
            unsure,
            "may have a decimal mark or a thousands mark. Use --decimal , or --decimal . to say "
            "which.",
        )
        return usual or "."
