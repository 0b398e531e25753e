"""`wauc evaluate` and `wauc compare`: what anybody's scores are worth."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from wauc_fast.cli.assessment import Assessment, Source, assess
from wauc_fast.cli.cases import CaseReader, Cases, law_of, role_names
from wauc_fast.cli.folders import files_in
from wauc_fast.cli.messages import BadInput, Warnings, quoted, some
from wauc_fast.cli.printing import as_json, as_text
from wauc_fast.cli.tables.labels import LabelReader
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.common.arrays import Floats

NEED_INTERVALS = "report", "cut", "probability", "capacity", "by"


def present(assessed: Assessment, options: Namespace) -> None:
    if options.report:
        from wauc_fast.cli.report import write_report

        write_report(options.report, assessed)
    print(as_json(assessed, options.command != "compare") if options.json else as_text(assessed))


class _Joined:
    """When labels are judged, it stands for several tables, with their rows numbered on."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.names = ["label"]
        #: For each file: the number before its first row, its table, and its column of labels.
        self.parts: list[tuple[int, Table, int]] = []

    def fault(self, rows: np.ndarray, _: int, problem: str) -> BadInput:
        starts = [start for start, _, _ in self.parts]
        own = np.searchsorted(starts, rows) - 1
        start, table, column = self.parts[own[0]]
        return table.fault(rows[own == own[0]] - start, column, problem)


def _read(
    options: Namespace, warnings: Warnings
) -> tuple[Cases, dict[str, Floats], list[str], Source]:
    """The rows, their scores, the names of those on which low is positive, and their source."""
    files = files_in(options.file)
    reader = None
    names: list[str] = []
    joined = _Joined(some(options.file, 3))
    last = 0
    scores = []
    parts = []
    unscored = []
    for path in files:
        with ExitStack() as stack:
            table = Table(
                path, [*role_names(options), *options.score], ReadOptions.of(options), stack
            )
            reader = reader or LabelReader(
                table, options.label, options.positive, options.skip_bad_labels
            )
            reader.table = table
            reader.column = table.find(options.label, "--label")
            joined.parts.append((start := last, table, reader.column))
            cases = CaseReader(table, options)
            used = table.find_all(options.score, "--score")
            if options.command == "evaluate" and len(used) > 1:
                raise BadInput("evaluate takes one --score. For several, use wauc compare.")
            names = names or [_name(table, k) for k in used]
            low = table.find_all(options.low_is_positive or [], "--low-is-positive")
            if stray := [quoted(table.names[k]) for k in low if k not in used]:
                raise BadInput(
                    f"--low-is-positive: {some(stray)} is not among the --score columns."
                )
            flipped = [
                n
                for n, k in zip(names, used, strict=True)
                if k in low or options.low_is_positive == []
            ]
            for chunk in table.held(len(used) + 2):
                last = start + int(chunk.rows[-1])
                if options.skip_unscored:
                    read = [table.numbers(chunk, k, needed=False) for k in used]
                    missing = np.asarray(np.isnan(read).any(axis=0))
                    where = f" of {table.name}" if len(files) > 1 else ""
                    unscored += [f"{row}{where}" for row in chunk.rows[missing].tolist()]
                    chunk = chunk.where(~missing)
                if not len(chunk.rows):
                    continue
                chunk = chunk.where(reader.add(chunk._replace(rows=chunk.rows + start)))
                scores.append([_scores(table, chunk, k) for k in used])
                parts.append(cases.read(chunk))
    if unscored:
        warnings.add(f"{len(unscored):,} row(s) lack a score, and are left out: {some(unscored)}.")
    if reader is None or not parts:
        raise BadInput(f"{joined.name} has no row with every score.")
    label = table.names[reader.column]
    if len(files) > 1:
        joined.names = [label]
        vars(reader).update(table=joined, column=0)
    labels = reader.finish()
    if skipped := last and sum(len(each[0]) for each in scores) - len(labels.positive):
        warnings.append(f"{skipped:,} row(s) have neither label, and are left out.")
    columns = (np.concatenate(each)[labels.kept] for each in zip(*scores, strict=True))
    data = Path(table.name).name if len(files) == 1 else f"{len(files):,} files in {joined.name}"
    split = "The scores were given. The figures hold only if no model was trained on these rows."
    source = Source(data, label, labels.names[1], f"the scores in {', '.join(names)}", split)
    return (
        Cases.joined(labels.positive, parts, labels.kept),
        dict(zip(names, columns, strict=True)),
        flipped,
        source,
    )


def _name(table: Table, k: int) -> str:
    """With its position, if another column has the same name."""
    name = table.names[k]
    return f"{name} ({k + 1})" if table.names.count(name) > 1 else name


def _scores(table: Table, chunk: Any, k: int) -> Floats:
    values = table.numbers(chunk, k, needed=False)
    problem = "is missing, but every row needs a number. --skip-unscored leaves such rows out."
    table.refuse(chunk, k, np.isnan(values), problem)
    if (huge := np.abs(values) >= 2**53).any():
        text = table.text(chunk, k).filter(huge)
        if len(text.unique()) > len(np.unique(values[huge])):
            problem = "is too large to be told from its neighbours. Subtract a constant."
            table.refuse(chunk, k, huge, problem)
    return values


def run(options: Namespace) -> None:
    for flag in NEED_INTERVALS:
        reviewed = flag == "capacity" and options.review_cost
        if getattr(options, flag) and not (options.intervals or reviewed):
            raise BadInput(f"--{flag} shows intervals, so it cannot go with --no-intervals.")
    law = law_of(options)
    warnings = Warnings()
    cases, scores, flipped, source = _read(options, warnings)
    present(assess(cases, scores, law, source, warnings, options, flipped), options)
