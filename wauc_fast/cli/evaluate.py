"""`wauc evaluate` and `wauc compare`: what anybody's scores are worth."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from wauc_fast.cli.assessment import Assessment, assess
from wauc_fast.cli.cost_spec import read_costs
from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.prices import Prices, price_names
from wauc_fast.cli.tables.labels import LabelReader
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table


def present(found: Assessment, source: str, positive: str, options: Namespace) -> None:
    if options.report:
        from wauc_fast.cli.report import write_report

        write_report(options.report, found, source, positive)
    print(found.json(options.command != "compare") if options.json else found.text())


def run(options: Namespace) -> None:
    if options.report and not options.intervals:
        raise BadInput("--report shows intervals, so it cannot go with --no-intervals.")
    law = read_costs(options.costs)
    with ExitStack() as stack:
        table = Table(
            options.file,
            [options.label, *options.score, *price_names(options)],
            ReadOptions.of(options),
            stack,
        )
        reader, prices = (
            LabelReader(table, options.label, options.positive, options.skip_bad_labels),
            Prices(table, options),
        )
        used = table.find_all(options.score, "--score")
        names = [
            table.names[k] + f" ({k + 1})" * (table.names.count(table.names[k]) > 1) for k in used
        ]
        if options.command == "evaluate" and len(used) > 1:
            raise BadInput("evaluate takes one --score. For several, use wauc compare.")
        parts = []
        for whole in table.held(len(used) + 2):
            batch = whole.where(reader.add(whole))
            parts.append([*(table.numbers(batch, k) for k in used), *prices.read(batch)])
    labels = reader.finish()
    columns = [np.concatenate(each)[labels.kept] for each in zip(*parts, strict=True)]
    del parts, reader
    scores = dict(zip(names, columns, strict=False))
    found = assess(labels.positive, scores, columns[len(used) :], law, options)
    present(found, Path(table.name).name, labels.names[1], options)
