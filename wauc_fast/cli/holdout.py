"""Which rows `wauc train` holds out, in words for its report."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np

from wauc_fast.cli.messages import BadInput, quoted
from wauc_fast.tabular.screening import Screening

#: Each class needs this many rows, or groups, on either side of the hold-out.
LEAST_UNITS = 2


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    words: str


def split_rows(found: Screening, options: Namespace) -> Split:
    layout = found.layout
    sides = layout.held_out(options.holdout, np.random.default_rng(options.seed))
    train, test = map(np.flatnonzero, sides)
    for name, side in ("training", train), ("held-out", test):
        own = layout.of(side)
        rarer = min(len(np.unique(own.units[own.positive == each])) for each in (False, True))
        if rarer < LEAST_UNITS:
            what = f"groups ({layout.units.max() + 1} in all)" if layout.grouped else "rows"
            raise BadInput(
                f"One class has {rarer} of the {name} {what}, too few to hold out "
                f"{options.holdout:.0%}. Change --holdout, or use --holdout 0."
            )
    if options.time:
        words = [f"The latest rows by {quoted(options.time)} were held out."]
    else:
        words = [f"{'Whole groups' if layout.grouped else 'Rows'} were held out at random."]
    for name in [options.group] if options.group else found.grouping:
        words.append(f"No {quoted(name)} is on both sides.")
    if found.copies:
        words.append(f"{found.copies:,} rows are copies of others, and stayed on the same side.")
    if unused := len(layout.positive) - len(train) - len(test):
        words.append(f"For that, {unused:,} rows were on neither side.")
    words.append(f"It trained on {len(train):,} rows, and was judged on {len(test):,}.")
    return Split(train, test, " ".join(words))
