"""The network's inputs: each column cut into bins, with a ramp across each bin."""

from itertools import pairwise

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.crowds import Crowds, Landmarks
from wauc_fast.tabular.members.network import Ramps
from wauc_fast.tabular.task import Task

#: A wide table gets fewer bins for each column, to stay near this many inputs.
BINS = 16
INPUTS = 2400
GAIN = 2.5


def _edges(values: Floats, share: Floats, bins: int) -> Floats:
    levels, which = np.unique(values, return_inverse=True)
    if len(levels) <= bins + 1:
        return levels
    mass = np.bincount(which, share)
    for _ in range(8):  # a value that most rows have must not use up the bins
        mass = np.minimum(mass, mass.sum() / bins)
    cuts = np.linspace(0, 1, bins + 1)
    return np.unique(np.quantile(levels, cuts, weights=mass, method="inverted_cdf"))


def fit_ramps(task: Task) -> Ramps:
    """Both classes count alike, so that the bins are fine where the rare one lies."""
    rows = task.judged[0]
    positive = task.positive[rows]
    share = 0.5 / np.where(positive, positive.sum(), (~positive).sum())
    crowds = Crowds(len(rows), None if task.people is None else task.people[rows])
    levels = sum(len(column.levels or []) for column in task.columns)  # each needs just one bin
    bins = int(np.clip(INPUTS // max(task.X.shape[1] - levels, 1), 2, BINS))
    parts = []
    for column in range(task.X.shape[1]):
        values = task.X[rows, column].astype(np.float64)
        knots = Landmarks(values, crowds).near(_edges(values, share, bins))
        edges = np.unique(knots.astype(np.float32)).astype(np.float64)  # apart when stored, too
        for low, high in pairwise(edges):
            gain = min(GAIN / (high - low) / (len(edges) - 1) ** 0.25, 1e30)
            parts.append((column, low, high, gain, share @ values.clip(low, high)))
    columns, *rest = np.array(parts, dtype=np.float64).reshape(-1, 5).T
    return Ramps(columns.astype(np.int64), *(each.astype(np.float32) for each in rest))


def relevance(task: Task, ramps: Ramps) -> np.ndarray:
    """Each fold's first gates: wider for a column with a ramp that tells the classes apart."""
    gates = np.ones((task.folds, task.X.shape[1]), np.float32)
    if not len(ramps.column):
        return gates
    for fold in range(task.folds):
        rows = task.rng.permutation(task.thinned(task.training_rows(fold))[0])
        inputs = ramps.apply(task.X[rows])
        label = task.positive[rows].astype(np.float32)
        label = (label - label.mean()) / label.std()
        evidence = (label @ inputs) ** 2 / np.maximum(inputs.var(axis=0), 1e-12) / len(rows)
        np.maximum.at(gates[fold], ramps.column, (1 + evidence) ** 0.25)
        gates[fold] /= np.sqrt(np.mean(gates[fold, ramps.column] ** 2))
    return gates
