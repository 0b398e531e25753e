"""Reading the arguments of `compare_runs`: everything is checked before anything is fitted."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wauc_fast.common.arguments import (
    as_positive,
    as_rate,
    labelled_scores,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import on_host
from wauc_fast.common.classes import as_class_prior, as_classes
from wauc_fast.common.shapes import along_rows, as_array, known_columns, naming_label, row_axis
from wauc_fast.costs import refuse_row_amounts
from wauc_fast.costs.labels import law_of_each, prior_of_each
from wauc_fast.costs.matrices import as_matrices, is_matrices, refuse_row_matrices
from wauc_fast.decision.multiclass import logits_to_fit
from wauc_fast.decision.results import CANNOT_TELL, NO_MODEL
from wauc_fast.decision.splits import as_codes
from wauc_fast.decision.tasks import ClassTask, LabelTask, Task
from wauc_fast.metrics.labelled import first_few

#: For each method, each seed's scores under the name that an error calls them by.
Named = dict[str, dict[str, Any]]


class Material(NamedTuple):
    """The caller's arguments, read and checked."""

    tasks: list[Task]
    #: For each method and each seed: the scores for each task.
    scores: dict[str, list[list[np.ndarray]]]
    unit: str
    #: What more rows would bring, such as "positives", and how many of those there are.
    scarce: tuple[str, int]


def read_trial(
    y_true: Any,
    runs: Any,
    costs: Any,
    groups: Any,
    prior: Any,
    label_dim: int | None,
    pos_label: object,
    rng: np.random.Generator,
) -> Material:
    named = _named_runs(runs, y_true)
    warn_of_unaligned(y_true=y_true, groups=groups)
    y = as_array(y_true, "y_true")
    if is_matrices(costs):
        if label_dim is not None or pos_label is not None:
            raise ValueError("With CostMatrices a row has one class: drop label_dim and pos_label.")
        return _read_classes(y, named, costs, groups, prior, rng)
    refuse_row_amounts(costs, len(y))
    if label_dim is None:
        return _read_one_label(y, named, costs, groups, prior, pos_label, rng)
    return _read_labels(y_true, named, costs, groups, prior, label_dim, pos_label, rng)


def _named_runs(runs: Any, y_true: Any) -> Named:
    if not isinstance(runs, Mapping) or not runs:
        raise TypeError("runs must map each method's name to its seeds' scores: {'bce': [z0, z1]}.")
    if {NO_MODEL, CANNOT_TELL} & set(runs):
        raise ValueError(f"A method cannot be called {NO_MODEL!r} or {CANNOT_TELL!r}.")
    named: Named = {}
    shapes = {}
    for method, given in runs.items():
        name = f"runs[{method!r}]"
        if not isinstance(given, list | tuple):
            given = as_array(given, name)
        # As many entries as there are rows, each of which cannot be a seed's scores.
        bare = len(given) == len(y_true) and np.shape(on_host(given[0]))[:1] != (len(y_true),)
        if len(given) < 2 or bare:
            raise ValueError(
                f"{name} must list the scores of at least two seeds, since one seed does not show "
                "how much they vary. Train it again with another seed, or use compare. For a "
                "method that draws nothing at random, list its scores twice. If each column is a "
                "seed, transpose it."
            )
        named[str(method)] = {}
        for seed, scores in enumerate(given):
            own = f"{name}[{seed}]"
            warn_of_unaligned(**{"y_true": y_true, own: scores})
            named[str(method)][own] = array = as_array(scores, own)
            shapes[own] = array.shape[:1] if array.shape[1:] == (1,) else array.shape
    first = next(iter(shapes))
    for own, shape in shapes.items():
        if shape != shapes[first]:
            raise ValueError(
                f"{own} has shape {shape}, but {first} has shape {shapes[first]}. Every run must "
                "score the same rows."
            )
    return named


def _units(groups: Any, rows: int) -> np.ndarray:
    return np.arange(rows) if groups is None else as_codes(groups, "groups", rows)[0]


def _read_classes(
    y: np.ndarray, named: Named, costs: Any, groups: Any, prior: Any, rng: np.random.Generator
) -> Material:
    law = as_matrices(costs)
    classes = law.matrices.shape[1]
    scores = {
        method: [[logits_to_fit(z, name, classes)] for name, z in seeds.items()]
        for method, seeds in named.items()
    }
    rows = len(next(iter(scores.values()))[0][0])
    refuse_row_matrices(law, rows)
    shares = None if prior is None else as_class_prior(prior, classes)
    task = ClassTask(as_classes(y, rows, classes), _units(groups, rows), law, shares, rng)
    return Material([task], scores, "the matrices' unit", ("rows", rows))


def _read_one_label(
    y: np.ndarray,
    named: Named,
    costs: Any,
    groups: Any,
    prior: Any,
    pos_label: object,
    rng: np.random.Generator,
) -> Material:
    def read(name: str, z: np.ndarray) -> list[np.ndarray]:
        if z.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{name} has shape {z.shape}, and not one score a row. For several labels, pass "
                "label_dim. For several classes, pass the costs as CostMatrices."
            )
        return [labelled_scores(y, z, None, pos_label, name)[1]]

    scores = {method: [read(*run) for run in seeds.items()] for method, seeds in named.items()}
    positive = as_positive(y, pos_label)
    rate = None if prior is None else as_rate(prior, "prior")
    task = LabelTask(positive, _units(groups, len(y)), costs, rate, rng)
    return Material([task], scores, task.prices.law.unit, ("positives", int(positive.sum())))


def _read_labels(
    y_true: Any,
    named: Named,
    costs: Any,
    groups: Any,
    prior: Any,
    label_dim: int,
    pos_label: object,
    rng: np.random.Generator,
) -> Material:
    columns = {
        name: known_columns(y_true, z, None, label_dim, pos_label, name)
        for seeds in named.values()
        for name, z in seeds.items()
    }
    targets = next(iter(columns.values()))
    laws = law_of_each(costs, len(targets))
    priors = prior_of_each(prior, len(targets))
    y = as_array(y_true, "y_true")
    by_row = along_rows(_units(groups, y.shape[row_axis(y.ndim, label_dim)]), y.ndim, label_dim)
    units = np.broadcast_to(by_row, y.shape).take(0, label_dim).ravel()

    tasks: dict[int, LabelTask] = {}
    for label, column in enumerate(targets):
        if not column.kept.any():
            continue
        with naming_label(label):
            positive = as_positive(column.y_true, pos_label)
        unit = units[column.kept]
        if min(len(np.unique(unit[side])) for side in (positive, ~positive)) >= 2:
            tasks[label] = LabelTask(positive, unit, laws[label], priors[label], rng)
    _name_the_left_out([label for label in range(len(targets)) if label not in tasks], bool(tasks))

    def read(name: str, label: int) -> np.ndarray:
        column = columns[name][label]
        with naming_label(label):
            return labelled_scores(column.y_true, column.y_score, None, pos_label, name)[1]

    scores = {
        method: [[read(name, label) for label in tasks] for name in seeds]
        for method, seeds in named.items()
    }
    unit_names = " or ".join(sorted({task.prices.law.unit for task in tasks.values()}))
    fewest = min(int(task.positive.sum()) for task in tasks.values())
    return Material(
        list(tasks.values()), scores, unit_names, ("positives of the rarest label", fewest)
    )


def _name_the_left_out(labels: list[int], any_remain: bool) -> None:
    reason = "Cross-fitting needs at least two rows, or groups, of each class"
    if not any_remain:
        raise ValueError(f"{reason}, and no label has them.")
    if labels:
        message = f"{reason}. The mean leaves out label {first_few(labels)}."
        warnings.warn(message, UserWarning, stacklevel=5)
