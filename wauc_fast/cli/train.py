"""`wauc train`: from a table to a model file, with results on rows that were held out."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from wauc_fast import (
    CostSpaceClassifier,
    Penalized,
    Sigmoid,
    Softplus,
    expected_cost,
    realised_cost,
)
from wauc_fast.arrays import Floats
from wauc_fast.cli.assessment import Assessment, assess
from wauc_fast.cli.cost_spec import Law, read_costs
from wauc_fast.cli.evaluate import present
from wauc_fast.cli.features import read_features
from wauc_fast.cli.messages import BadInput, notice, quoted
from wauc_fast.cli.prices import Prices, cost_shares, price_names
from wauc_fast.cli.tables.batches import Batch
from wauc_fast.cli.tables.labels import LabelReader, Labels
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.decision.comparison import operating_point
from wauc_fast.metrics.core import rank

INNER = {"penalized": Penalized(), "softplus": Softplus(), "sigmoid": Sigmoid()}
#: Each class needs this many rows on either side of the hold-out.
LEAST_ROWS = 2


def _read(options: Namespace) -> tuple[str, pd.DataFrame, Labels, list[Floats]]:
    with ExitStack() as stack:
        table = Table(
            options.file,
            [options.label, *options.drop, *price_names(options)],
            ReadOptions.of(options),
            stack,
        )
        reader, prices = (
            LabelReader(table, options.label, options.positive, options.skip_bad_labels),
            Prices(table, options),
        )
        left_out = dict.fromkeys(table.find_all(options.drop, "--drop"), "not used: --drop")
        left_out |= dict.fromkeys(prices.columns, "each row's cost")
        batches = [batch.where(reader.add(batch)) for batch in table.held(len(table.names))]
    labels = reader.finish()
    whole = Batch.joined(batches).where(labels.kept)
    del batches
    left_out[reader.column] = (
        f"the label: {quoted(labels.names[1])} is positive, in {labels.positive.mean():.1%} of rows"
    )
    return (
        table.name,
        read_features(table, whole, labels.positive, left_out, options.category),
        labels,
        prices.read(whole),
    )


def _held_out(
    model: Any, X: pd.DataFrame, labels: Labels, prices: list[Floats], law: Law, options: Namespace
) -> Assessment:
    y, share = labels.positive, options.holdout
    if (rarer := min(y.sum(), (~y).sum())) * min(share, 1 - share) < LEAST_ROWS:
        raise BadInput(
            f"One class has {rarer} row(s), too few to hold out {share:.0%}. Use --holdout 0."
        )
    train, test = train_test_split(
        np.arange(len(y)), test_size=share, stratify=y, random_state=options.seed
    )
    notice(f"Training on {len(train):,} rows, to be judged on the other {len(test):,}.")
    model.fit(X.iloc[train], np.array(labels.names)[y[train].astype(int)])
    X, y, prices = X.iloc[test], y[test], [each[test] for each in prices]
    chance = model.predict_proba(X)[:, list(model.classes_).index(model.pos_label)]
    found = assess(y, {"probability": chance}, prices, law, options)

    # The saved model flags a probability above 1 - c. Report that rule, not one fitted here.
    figures, ranking = found.figures["probability"], rank(y, chance, None, None, False)
    figures["own_thresholds_cost"] = expected_cost(
        y, chance, model.costs_, thresholds=1 - model.costs_.values
    )
    if prices:
        figures["realised_cost"] = realised_cost(y, chance > 1 - cost_shares(*prices), *prices)
    if found.comparison:
        points = found.comparison.models["probability"].operating_points
        cuts = [(point.ratio, 1 / (1 + point.ratio)) for point in points]
        points[:] = [operating_point(ranking, cut, ratio, cut, found.prior) for ratio, cut in cuts]
    return found


def run(options: Namespace) -> None:
    if options.inner and options.loss != "wauc":
        raise BadInput("--inner is an inner problem of the paper's loss. It needs --loss wauc.")
    if not options.holdout and (options.report or options.json):
        raise BadInput("--report and --json show held-out results, so --holdout cannot be 0.")
    law = read_costs(options.costs)
    source, X, labels, prices = _read(options)
    model = CostSpaceClassifier(
        law.costs,
        model=options.model,
        loss=options.loss,
        inner=INNER.get(options.inner),
        device=options.device,
        pos_label=labels.names[1],
        progress=True,
        random_state=options.seed,
    )
    found = _held_out(model, X, labels, prices, law, options) if options.holdout else None
    notice(f"Training on all {len(X):,} rows.")
    model.fit(X, np.array(labels.names)[labels.positive.astype(int)]).save(options.output)
    blend = ", ".join(f"{name} {share:.0%}" for name, share in model.blend_.items())
    notice(f"Saved {options.output} ({blend})." + " Held-out results:" * bool(found))
    if found:
        present(found, f"held-out rows of {Path(source).name}", labels.names[1], options)
    else:
        print(law.words)
