"""A column of labels, gathered over chunks: two classes, and which is positive."""

from typing import NamedTuple

import numpy as np

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.table import Table

POSITIVE = {"1", "true", "yes", "y", "t"}
NEGATIVE = {"0", "-1", "false", "no", "n", "f"}
MOST_SPELLINGS = 1000


class Labels(NamedTuple):
    positive: np.ndarray
    #: Which rows have one of the two labels. `positive` covers only those.
    kept: np.ndarray
    #: The negative label and the positive, as the file first spells them.
    names: tuple[str, str]


class LabelReader:
    def __init__(self, table: Table, label: str, positive: str | None, skip_bad: bool) -> None:
        self.table = table
        self.asked = positive
        self.skip_bad = skip_bad
        self.column = table.find(label, "--label")
        self._spelling: dict[str, str] = {"": ""}
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, chunk: Chunk) -> np.ndarray:
        """It returns which rows are worth reading: all, unless those with no label are skipped."""
        codes, found = cells.levels(self.table.text(chunk, self.column))
        for cell in found:
            self._spelling.setdefault(cells.level_key(cell), cell)
            if len(self._spelling) > MOST_SPELLINGS:
                problem = (
                    f"it has over {MOST_SPELLINGS} values, but a label has two. Check --label."
                )
                raise self.table.fault(chunk.rows[:1], self.column, problem)
        place = {key: k for k, key in enumerate(self._spelling)}
        shared = np.array([*(place[cells.level_key(cell)] for cell in found), 0], np.int16)[codes]
        read = (shared > 0) | (not self.skip_bad)
        self._parts.append((chunk.rows, shared))
        return read

    def finish(self) -> Labels:
        """`kept` covers the rows that `add` found worth reading."""
        rows, codes = map(np.concatenate, zip(*self._parts, strict=True))
        keys = list(self._spelling)
        names = list(self._spelling.values())
        counts = np.bincount(codes, minlength=len(keys))
        ranked = [k for k in np.argsort(-counts, kind="stable").tolist() if k and counts[k]]
        where = f"{self.table.name}, column {quoted(self.table.names[self.column])}"
        listed = some([f"{quoted(names[k])} ({counts[k]:,} rows)" for k in ranked], 5)
        if len(ranked) < 2:
            raise BadInput(f"{where}: two classes are needed, but it has only {listed or 'gaps'}.")
        asked = self.asked
        wanted = POSITIVE if asked is None else {cells.level_key(asked)}
        first = next((k for k in ranked if keys[k] in wanted), ranked[0])
        others = [k for k in ranked if k != first]
        pair = sorted(
            [first, next((k for k in others if keys[k] in NEGATIVE), others[0])], key=ranked.index
        )
        if (bad := ~np.isin(codes, pair)).any():
            code = codes[bad][0]
            usual = " or ".join(quoted(names[k]) for k in pair)
            if not self.skip_bad:
                shown = f"reads {quoted(names[code])}" if code else "is missing"
                raise self.table.fault(
                    rows[codes == code],
                    self.column,
                    f"the label {shown}, not {usual}. Mend the {bad.sum():,} row(s) with neither, "
                    "or leave them out with --skip-bad-labels.",
                )
            notice(
                f"{where}: left out {bad.sum():,} row(s) with no {usual}: "
                f"{some(list(map(str, rows[bad].tolist())))}."
            )
        for negative, positive in pair, pair[::-1]:
            known = keys[positive] in POSITIVE and keys[negative] in NEGATIVE
            if known if asked is None else keys[positive] == cells.level_key(asked):
                kept = ~bad[codes > 0] if self.skip_bad else ~bad
                return Labels(codes[~bad] == positive, kept, (names[negative], names[positive]))
        cause = "" if asked is None else f", and no {quoted(asked)}"
        raise BadInput(f"{where} has {listed}{cause}. Name the costly one to miss with --positive.")
