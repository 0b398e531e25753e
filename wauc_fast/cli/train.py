"""`wauc train`: from a table to a model file, with results on rows that were held out."""

import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wauc_fast import CostSpaceClassifier
from wauc_fast.cli.assessment import OWN_PRICES, Source, assess
from wauc_fast.cli.cases import CaseReader, Cases, law_of, role_names
from wauc_fast.cli.evaluate import present
from wauc_fast.cli.features import read_features
from wauc_fast.cli.holdout import Split, leak_warnings, split_rows
from wauc_fast.cli.messages import BadInput, Warnings, notice, quoted
from wauc_fast.cli.model_inputs import ModelInputs
from wauc_fast.cli.policies import Decider, of_model, safely_rounded
from wauc_fast.cli.segments import segments_of
from wauc_fast.cli.tables import cells
from wauc_fast.cli.tables.chunks import Chunk
from wauc_fast.cli.tables.labels import LabelReader, Labels
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.decision.comparison import MAX_SEGMENTS
from wauc_fast.decision.promise import RATES, TooFewRows, read_promise
from wauc_fast.losses.inner_constants import INNER_SETTINGS
from wauc_fast.tabular.encoding import UnlikeTrainingWarning
from wauc_fast.text.words import matches

#: Dates that also read as numbers: 03.2024 and 15032024, against 20240315.
YEAR_LAST = r"^(\d\d?\.(19|20)\d\d?|\d{1,4}(19|20)\d\d)$"
YEAR_FIRST = r"^(19|20)\d\d[01]\d([0-3]\d)?$"
USES = {"group": "the groups", "weight": "each row's weight"}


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
    table, chunk = data.table, data.chunk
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


def _split(data: Labelled, cases: Cases, options: Namespace) -> Split:
    if not options.time:
        return split_rows(cases, None, options.holdout, options)
    time = _times(data, k := data.table.find(options.time, "--time"))
    split = split_rows(cases, time, options.holdout, options)
    ends = split.test[[time[split.test].argmin(), time[split.test].argmax()]]
    first, last = data.table.text(data.chunk, k).take(ends).to_pylist()
    return split._replace(words=f"{split.words} Those run from {first} to {last}.")


def _features(data: Labelled, options: Namespace, warnings: Warnings) -> pd.DataFrame:
    table, labels = data.table, data.labels
    left_out = dict.fromkeys(table.find_all(options.drop, "--drop"), "not used: --drop")
    left_out |= dict.fromkeys(data.reader.prices.columns, "each row's cost")
    left_out |= {k: USES[role] for role, k in data.reader.places.items() if role in USES}
    if options.time:
        left_out[table.find(options.time, "--time")] = "the time"
    left_out[data.label_column] = (
        f"the label: {quoted(labels.names[1])} is positive, in {labels.positive.mean():.1%} of rows"
    )
    with warnings.overhearing():
        return read_features(table, data.chunk, labels.positive, left_out, options.category)


def _dropped(data: Labelled, options: Namespace) -> dict[str, pd.Series]:
    table = data.table
    places = (
        k
        for k in table.find_all(options.drop, "--drop")
        if not cells.is_date(data.chunk.columns[k])
    )
    return {table.names[k]: cells.tidy(table.text(data.chunk, k)).to_pandas() for k in places}


def _fit(model: CostSpaceClassifier, X: pd.DataFrame, cases: Cases, names: tuple[str, str]) -> None:
    y = np.array(names)[cases.positive.astype(int)]
    model.fit(X, y, cases.weight, groups=cases.group, **cases.prices)


def _decider(model: CostSpaceClassifier, X: Any, warnings: Warnings) -> Decider:
    with warnings.catching(UnlikeTrainingWarning):
        return of_model(model, model.logits(X))


def _test_file(
    data: Labelled, X: pd.DataFrame, cases: Cases, options: Namespace, warnings: Warnings
) -> tuple[Labelled, Cases]:
    """Read before training, so that a fault in it wastes no time."""
    test = _open(options.test, list(X), data.labels.names[1], options)
    if absent := [name for name in X if not test.table.named(name)]:
        raise test.table.lacks(absent, "the model needs it")
    if cells.level_key(test.labels.names[0]) != cells.level_key(data.labels.names[0]):
        ours, theirs = (quoted(each.labels.names[0]) for each in (data, test))
        raise BadInput(f"The negative label is {ours} in training, but {theirs} in {options.test}.")
    judged = test.cases()
    if cases.group is not None and (share := pd.Series(judged.group).isin(cases.group).mean()):
        warnings.add(f"{share:.0%} of the test rows have a group that is also in training.")
    return test, judged


def _check(options: Namespace) -> None:
    for flag in "inner", "bandwidth":
        if getattr(options, flag) and options.loss != "wauc":
            raise BadInput(f"--{flag} is a setting of the paper's loss. It needs --loss wauc.")
    if options.test and options.time:
        raise BadInput("--test and --time each say which rows to judge on. Give one of them.")
    for flag in "report", "json", "time", "by", "capacity", "review_cost":
        if getattr(options, flag) and not (options.holdout or options.test):
            raise BadInput(
                f"--{flag.replace('_', '-')} needs held-out results, so --holdout cannot be 0."
            )


def run(options: Namespace) -> None:
    _check(options)
    law, warnings = law_of(options), Warnings()
    wanted = [*options.drop, *[options.time] * bool(options.time)]
    data = _open(options.file[0], wanted, options.positive, options)
    X, cases, names = _features(data, options, warnings), data.cases(), data.labels.names
    count = 0 if cases.by is None or options.test else len(set(segments_of(cases.by).names))
    if count > MAX_SEGMENTS:
        raise BadInput(f"--by: {quoted(options.by)} has {count:,} values, and {MAX_SEGMENTS} fit.")
    model = CostSpaceClassifier(
        law and law.costs,
        model=options.model,
        loss=options.loss,
        inner=options.inner and INNER_SETTINGS[options.inner](),
        bandwidth=options.bandwidth,
        device=options.device,
        pos_label=names[1],
        progress=sys.stderr.isatty(),
        random_state=options.seed,
        **{name: getattr(options, name) for name in (*RATES, "confidence")},
    )
    split, origin, promised = None, Path(data.table.name).name, bool(read_promise(options))
    if options.test:
        test, judged = _test_file(data, X, cases, options, warnings)
    elif options.holdout:
        split = _split(data, cases, options)
        if cases.group is None:
            for text in leak_warnings(X, _dropped(data, options), cases.positive, *split[:2]):
                warnings.add(text)
        notice(
            f"Training on {len(split.train):,} rows, to be judged on the other {len(split.test):,}."
        )
        try:
            # The saved model's warnings are the ones to report.
            with warnings.catching() if promised else Warnings().catching(UserWarning):
                _fit(model, X.iloc[split.train], cases.of(split.train), names)
        except TooFewRows as error:
            raise BadInput(f"{error} With --holdout 0, the held-out rows count too.") from None
        judged, decider = cases.of(split.test), _decider(model, X.iloc[split.test], warnings)

    whole = f"all {len(X):,} rows" + ", less those for its promise" * promised
    if not (promised and split):  # a new model would have another cut-off than the one reported
        notice(f"Training on {whole}.")
        with warnings.catching():
            _fit(model, X, cases, names)
    if options.test:
        inputs = ModelInputs(model)
        held = inputs.read(test.table, test.chunk)
        decider = _decider(model, held, warnings)
        for text in [*inputs.warnings(), *_across_files(model, data, test, held, options)]:
            warnings.add(text)
    model.save(options.output)
    blend = ", ".join(f"{name} {share:.0%}" for name, share in model.blend_.items())
    for term, (low, high) in getattr(model, "caps_", {}).items():
        ends = [f"at least {low:g}"] * (low > -np.inf) + [f"at most {high:g}"] * (high < np.inf)
        notice(f"{quoted(term)} has outliers, so it counts as {' and '.join(ends)}.")
    if kept := model.guarantee_:
        cut = safely_rounded(of_model(model, np.empty(0)), in_chances=True)
        notice(f"The model promises {kept.promise}. A probability above {cut} keeps that.")
    notice(
        f"Saved {options.output} ({blend})." + " Held-out results:" * bool(split or options.test)
    )
    if split and promised:
        words = (
            f"{split.words} Of the former, some were kept for its promise. It is the saved model."
        )
    elif split:
        words = f"{split.words} The saved model was then trained on {whole}."
    elif options.test:
        words = f"It trained on {whole}, and was judged on {Path(test.table.name).name}."
    else:
        print(law.words if law else OWN_PRICES)
        return
    kind = f"{Path(options.output).name} ({blend})"
    source = Source(origin, data.table.names[data.label_column], names[1], kind, words)
    scores = {"probability": decider.chance(decider.policy.scores)}
    present(assess(judged, scores, law, source, warnings, options, (), decider, model), options)


def _across_files(
    model: CostSpaceClassifier,
    data: Labelled,
    test: Labelled,
    held: pd.DataFrame,
    options: Namespace,
) -> list[str]:
    """`leak_warnings`, with the test file as the held-out rows."""
    if options.group:
        return []
    dropped = {
        name: pd.concat([text, cells.tidy(test.table.text(test.chunk, found[0])).to_pandas()])
        for name, text in _dropped(data, options).items()
        if (found := test.table.named(name))
    }
    both = pd.concat([ModelInputs(model).read(data.table, data.chunk), held], ignore_index=True)
    y, rows = np.append(data.labels.positive, test.labels.positive), np.arange(len(both))
    return leak_warnings(both, dropped, y, *np.split(rows, [len(data.labels.positive)]))
