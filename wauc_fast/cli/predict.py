"""`wauc predict`: each row with its probability and decision, one batch at a time."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count

import pyarrow as pa

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.cost_spec import read_costs
from wauc_fast.cli.messages import BadInput, notice, quoted
from wauc_fast.cli.model_inputs import ModelInputs, passed_through
from wauc_fast.cli.prices import Prices, cost_shares, price_names
from wauc_fast.cli.tables.batches import Batch
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.cli.tables.writing import write_table
from wauc_fast.costs import single_cost


def _one_cost(model: CostSpaceClassifier, spec: str | None) -> float:
    """A range of costs whose value is never known is decided at its mean prices."""
    c = model.default_cost_ if spec is None else single_cost(read_costs(spec, "--cost").costs)
    ratio = f" (FN:FP = {c / (1 - c):.4g}:1)" if c < 1 else ""
    notice(f"Deciding at c = {c:.4g}{ratio}: a probability above {1 - c:.4g} is flagged.")
    return c


def _free_name(table: Table, name: str) -> str:
    found = next(n for n in chain([name], (f"{name}_{k}" for k in count(2))) if not table.named(n))
    if found != name:
        notice(f"{table.name} already has a column {quoted(name)}. The new one is {quoted(found)}.")
    return found


def run(options: Namespace) -> None:
    if price_names(options) and options.cost is not None:
        raise BadInput("Give either --cost, or --cost-fn and --cost-fp.")
    model = CostSpaceClassifier.load(options.model_file)
    classes, inputs = model.classes_[:: model._order], ModelInputs(model)
    cost = None if price_names(options) else _one_cost(model, options.cost)
    with ExitStack() as stack:
        table = Table(options.file, inputs.wanted, ReadOptions.of(options), stack)
        prices = Prices(table, options)

        def scored(batch: Batch) -> list[pa.Array]:
            logits = model._logits(inputs.read(table, batch))
            c = cost_shares(*prices.read(batch)) if cost is None else cost
            flagged = model.rule_.predict(logits, c, prior=options.prior)
            chance = model.rule_.probability(logits, prior=options.prior)
            return [
                *passed_through(table, batch, options.output),
                pa.array(chance),
                pa.array(classes[flagged.astype(int)]),
            ]

        batches: Iterator[list[pa.Array]] = map(scored, table)
        first = next(batches)  # most faults show here, before anything is written
        names = table.layout.names if table.layout.has_header else table.names
        added = [_free_name(table, name) for name in ("probability", "decision")]
        write_table(options.output, [*names, *added], chain([first], batches))
    for warning in inputs.warnings():
        notice(warning)
