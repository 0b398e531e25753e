"""`wauc train`: from a table to a model file, with results on rows that were held out."""

import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.assessment import OWN_PRICES, Source, assess
from wauc_fast.cli.cases import CaseReader, Cases, law_of, role_names
from wauc_fast.cli.cost_spec import Law
from wauc_fast.cli.evaluate import present
from wauc_fast.cli.features import leak_warnings, read_features
from wauc_fast.cli.holdout import Split, split_rows
from wauc_fast.cli.messages import WARNING, BadInput, Warnings, notice, quoted
from wauc_fast.cli.model_inputs import ModelInputs
from wauc_fast.cli.policies import Decider, of_model, safely_rounded
from wauc_fast.cli.segments import segments_of
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.labels import LabelReader, Labels
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.decision.comparison import MAX_SEGMENTS
from wauc_fast.decision.copies import copy_sets
from wauc_fast.decision.promise import RATES, TooFewRows, read_promise
from wauc_fast.decision.splits import Layout, as_codes, given_layout
from wauc_fast.losses.problems import INNER_SETTINGS
from wauc_fast.tabular.encoding import UnlikeTrainingWarning
from wauc_fast.tabular.screening import Screening, screen
from wauc_fast.text.dates import ANY_DATE
from wauc_fast.text.words import matches

#: Dates that also read as numbers: 03.2024 and 15032024, against 20240315.
YEAR_LAST = r"^(\d\d?\.(19|20)\d\d?|\d{1,4}(19|20)\d\d)$"
YEAR_FIRST = r"^(19|20)\d\d[01]\d([0-3]\d)?$"
USES = {"group": "the groups", "weight": "each row's weight", "by": "the segments"}
#: How a user keeps a column as a feature, and how they group by it.
REMEDIES = "use --category {!r}", "use --group {!r}"


class Labelled(NamedTuple):
    """A whole table, less the rows with neither label."""

    table: Table
    chunk: Chunk
    labels: Labels
    label_column: int
    reader: CaseReader

    def cases(self) -> Cases:
        return Cases(self.labels.positive, **self.reader.read(self.chunk))


def _open(path: str, wanted: list[str], positive: str | None, options: Namespace) -> Labelled:
    with ExitStack() as stack:
        table = Table(path, [*role_names(options), *wanted], ReadOptions.of(options), stack)
        reader = LabelReader(table, options.label, positive, options.skip_bad_labels)
        cases = CaseReader(table, options)
        chunks = [chunk.where(reader.add(chunk)) for chunk in table.held(len(table.names))]
    labels = reader.finish()
    return Labelled(table, Chunk.joined(chunks).where(labels.kept), labels, reader.column, cases)


def _times(data: Labelled, k: int) -> np.ndarray:
    table = data.table
    chunk = data.chunk
    dated = bool(cells.is_date(chunk.columns[k]) or table.parsed(chunk, k)[1].any())
    if not dated and matches(cells.tidy(table.text(chunk, k)), YEAR_LAST).all():
        year_first = matches(cells.tidy(table.text(chunk, k)), YEAR_FIRST).all()
        dated = bool(table.options.date_format)
        if not (dated or year_first):
            raise BadInput(
                f"--time: {quoted(table.names[k])} seems to end in the year, so as numbers it is "
                "not in order of time. Give --date-format, such as %m.%Y or %d%m%Y."
            )
    if dated:
        dates = table.dates(chunk, k)
        table.refuse(chunk, k, dates.isna().to_numpy(), "is no time, and every row needs one.")
        return dates.rank(method="dense").to_numpy()
    return table.numbers(chunk, k)


def _split(data: Labelled, found: Screening, options: Namespace) -> Split:
    split = split_rows(found, options)
    if (time := found.layout.time) is None:
        return split
    ends = split.test[[time[split.test].argmin(), time[split.test].argmax()]]
    written = data.table.text(data.chunk, data.table.find(options.time, "--time"))
    first, last = written.take(ends).to_pylist()
    return split._replace(words=f"{split.words} Those run from {first} to {last}.")


def _features(data: Labelled, options: Namespace, warnings: Warnings) -> pd.DataFrame:
    table = data.table
    labels = data.labels
    left_out = dict.fromkeys(table.find_all(options.drop, "--drop"), "not used: --drop")
    left_out |= dict.fromkeys(data.reader.prices.columns, "each row's cost")
    left_out |= {k: USES[role] for role, k in data.reader.places.items() if role in USES}
    if options.time:
        left_out[table.find(options.time, "--time")] = "the time"
    left_out[data.label_column] = (
        f"the label: {quoted(labels.names[1])} is positive, in {labels.positive.mean():.1%} of rows"
    )
    with warnings.overhearing():
        return read_features(table, data.chunk, left_out, options.category)


def _text(data: Labelled, k: int) -> pd.Series:
    return cells.tidy(data.table.text(data.chunk, k)).to_pandas()


def _dropped(data: Labelled, options: Namespace) -> dict[str, pd.Series]:
    """The columns of --drop that may name groups: as numbers, or as text that is no date."""
    found = {}
    for k in data.table.find_all(options.drop, "--drop"):
        if cells.is_date(data.chunk.columns[k]):
            continue
        text = _text(data, k)
        numbers = pd.to_numeric(text, errors="coerce")
        if numbers.count() == text.count():
            found[data.table.names[k]] = numbers
        elif not matches(cells.tidy(data.table.text(data.chunk, k)), ANY_DATE).any():
            found[data.table.names[k]] = text
    return found


def _screened(
    data: Labelled, X: pd.DataFrame, cases: Cases, options: Namespace, warnings: Warnings
) -> tuple[pd.DataFrame, Screening]:
    """The features less any ids, and what the splits must respect."""
    table = data.table
    time = _times(data, table.find(options.time, "--time")) if options.time else None
    trusted = [table.names[k] for k in table.find_all(options.category, "--category")]
    given = given_layout(cases.positive, cases.group, time)
    found = screen(X, given, _dropped(data, options), trusted)
    kept = X.drop(columns=X.columns[found.ids])
    for text in [*found.warnings(X, *REMEDIES), *leak_warnings(kept, cases.positive)]:
        warnings.add(text)
    return kept, found


def _fit(
    model: CostSpaceClassifier, X: pd.DataFrame, cases: Cases, layout: Layout, labels: Labels
) -> None:
    y = np.array(labels.names)[cases.positive.astype(int)]
    screened: Any = layout  # in place of groups, so that `fit` does not screen the rows again
    model.fit(X, y, cases.weight, groups=screened, **cases.prices)


def _decider(model: CostSpaceClassifier, X: Any, warnings: Warnings) -> Decider:
    with warnings.catching(UnlikeTrainingWarning):
        return of_model(model, model.logits(X))


def _test_file(
    data: Labelled, X: pd.DataFrame, found: Screening, options: Namespace, warnings: Warnings
) -> Labelled:
    """Read before training, so that a fault in it wastes no time."""
    test = _open(options.test, list(X), data.labels.names[1], options)
    if absent := [name for name in X if not test.table.named(name)]:
        raise test.table.lacks(absent, "the model needs it")
    if cells.level_key(test.labels.names[0]) != cells.level_key(data.labels.names[0]):
        ours, theirs = (quoted(each.labels.names[0]) for each in (data, test))
        raise BadInput(f"The negative label is {ours} in training, but {theirs} in {options.test}.")
    # Known customers may well come back, so only the user can say whether this is a leak.
    if options.group:
        shares = [pd.Series(test.cases().group).isin(data.cases().group).mean()]
    else:
        shares = [
            _text(test, places[0]).isin(_text(data, data.table.named(name)[0]).dropna()).mean()
            for name in found.grouping
            if (places := test.table.named(name))
        ]
    if share := max(shares, default=0):
        warnings.add(f"{share:.0%} of the test rows have a group that is also in training.")
    return test


def _new_rows(
    model: CostSpaceClassifier, data: Labelled, test: Labelled, warnings: Warnings
) -> tuple[pd.DataFrame, Cases]:
    """The rows of the test file that are no copies of training rows."""
    inputs = ModelInputs(model)
    held = inputs.read(test.table, test.chunk)
    for text in inputs.warnings():
        warnings.add(text.removeprefix(WARNING))
    trained = ModelInputs(model).read(data.table, data.chunk)
    y = np.append(data.labels.positive, test.labels.positive)
    both = Layout(y, copy_sets(pd.concat([trained, held], ignore_index=True), y))
    rows = np.arange(len(y))
    new = both.unseen_by(rows[len(trained) :], rows[: len(trained)])
    if len(new) < len(held):
        copies = f"{len(held) - len(new):,} of the {len(held):,} test rows copy a training row"
        if not both.has_both_classes(new):
            raise BadInput(f"{copies}, so they cannot judge the model. Give --test other rows.")
        warnings.add(f"{copies}, and are left out.")
    return held.iloc[new - len(trained)], test.cases().of(new - len(trained))


def _require_promise(decider: Decider, judged: Cases) -> None:
    """No model is saved with a promise that its own held-out rows refute."""
    if (kept := decider.policy.guarantee) is None:
        return
    rows = (
        np.arange(len(judged.positive)) if judged.weight is None else np.flatnonzero(judged.weight)
    )
    own = judged.of(rows)
    unit = None if own.group is None else as_codes(own.group, "--group", len(rows))[0]
    kept.require_borne_out(Layout(own.positive, unit), decider.policy.scores[rows], own.weight)


def _check(options: Namespace) -> None:
    for flag in "inner", "bandwidth":
        if getattr(options, flag) and options.loss != "wauc":
            raise BadInput(f"--{flag} is a setting of the paper's loss. It needs --loss wauc.")
    if options.test and options.time:
        raise BadInput("--test and --time each say which rows to judge on. Give one of them.")
    for flag in "report", "json", "by", "capacity", "review_cost":
        if getattr(options, flag) and not (options.holdout or options.test):
            raise BadInput(
                f"--{flag.replace('_', '-')} needs held-out results, so --holdout cannot be 0."
            )


def _classifier(law: Law | None, positive: str, options: Namespace) -> CostSpaceClassifier:
    return CostSpaceClassifier(
        law and law.costs,
        model=options.model,
        loss=options.loss,
        inner=options.inner and INNER_SETTINGS[options.inner](),
        bandwidth=options.bandwidth,
        device=options.device,
        pos_label=positive,
        progress=sys.stderr.isatty(),
        random_state=options.seed,
        **{name: getattr(options, name) for name in (*RATES, "confidence")},
    )


def _describe(model: CostSpaceClassifier) -> None:
    dates = {column.name for column in model.columns_ if column.dated}
    for term, (low, high) in getattr(model, "caps_", {}).items():
        ends = [f"at least {low:g}"] if low > -np.inf else []
        ends += [f"at most {high:g}"] if high < np.inf else []
        if term not in dates:  # those are always held to training's range
            notice(f"{quoted(term)} has outliers, so it counts as {' and '.join(ends)}.")
    if kept := model.guarantee_:
        cut = safely_rounded(of_model(model, np.empty(0)), in_chances=True)
        notice(f"The model promises {kept.promise}. A probability above {cut} keeps that.")


def run(options: Namespace) -> None:
    _check(options)
    law = law_of(options)
    warnings = Warnings()
    wanted = [*options.drop, options.time] if options.time else options.drop
    data = _open(options.file[0], wanted, options.positive, options)
    X = _features(data, options, warnings)
    cases = data.cases()
    if cases.by is not None and not options.test:
        count = len(set(segments_of(cases.by, cases.group).names))
        if count > MAX_SEGMENTS:
            raise BadInput(
                f"--by: {quoted(options.by)} has {count:,} values, and {MAX_SEGMENTS} fit."
            )
    X, found = _screened(data, X, cases, options, warnings)
    layout = found.layout
    model = _classifier(law, data.labels.names[1], options)
    promised = bool(read_promise(options))
    whole = f"all {len(X):,} rows" + (", less those for its promise" if promised else "")

    def train_on_all() -> None:
        notice(f"Training on {whole}.")
        with warnings.catching():
            _fit(model, X, cases, layout, data.labels)

    decider = None
    if options.test:
        test = _test_file(data, X, found, options, warnings)
        test.cases()  # a fault in its prices or weights shows now
        train_on_all()
        held, judged = _new_rows(model, data, test, warnings)
        decider = _decider(model, held, warnings)
        words = f"It trained on {whole}, and was judged on {Path(test.table.name).name}."
    elif options.holdout:
        train, held_out, words = _split(data, found, options)
        notice(f"Training on {len(train):,} rows, to be judged on the other {len(held_out):,}.")
        try:
            # The saved model's warnings are the ones to report.
            with warnings.catching() if promised else Warnings().catching(UserWarning):
                _fit(model, X.iloc[train], cases.of(train), layout.of(train), data.labels)
        except TooFewRows as error:
            raise BadInput(f"{error} With --holdout 0, the held-out rows count too.") from None
        judged = replace(cases, group=layout.unit).of(held_out)
        decider = _decider(model, X.iloc[held_out], warnings)
        if promised:  # a new model would have another cut-off than the one reported
            words += " Of the former, some were kept for its promise. It is the saved model."
        else:
            train_on_all()
            words += f" The saved model was then trained on {whole}."
    else:
        train_on_all()

    if decider:
        _require_promise(decider, judged)
    if model.priced_:
        model.price_columns_ = data.reader.prices.names()
    model.save(options.output)
    _describe(model)
    blend = ", ".join(f"{name} {share:.0%}" for name, share in model.blend_.items())
    notice(f"Saved {options.output} ({blend}).{' Held-out results:' if decider else ''}")
    if decider is None:
        print(law.words if law else OWN_PRICES)
        return
    source = Source(
        data=Path(data.table.name).name,
        label=data.table.names[data.label_column],
        positive=data.labels.names[1],
        model=f"{Path(options.output).name} ({blend})",
        split=words,
    )
    scores = {"probability": decider.chance(decider.policy.scores)}
    present(assess(judged, scores, law, source, warnings, options, (), decider, model), options)
