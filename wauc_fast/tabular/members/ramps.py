"""The network's inputs: each column cut into bins, with a ramp across each bin."""

from itertools import pairwise

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.members.network import Ramps
from wauc_fast.tabular.task import Task

#: A wide table gets fewer bins for each column, to stay near this many inputs.
BINS, INPUTS = 16, 2400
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
    positive, bins = task.positive[rows], int(np.clip(INPUTS // max(task.X.shape[1], 1), 2, BINS))
    share, parts = 0.5 / np.where(positive, positive.sum(), (~positive).sum()), []
    for column in range(task.X.shape[1]):
        values = task.X[rows, column].astype(np.float64)
        edges = _edges(values, share, bins)
        for low, high in pairwise(edges):
            gain = min(GAIN / (high - low) / (len(edges) - 1) ** 0.25, 1e30)
            parts.append((column, low, high, gain, share @ values.clip(low, high)))
    columns, *rest = np.array(parts, dtype=np.float64).reshape(-1, 5).T
    return Ramps(columns.astype(np.int64), *(each.astype(np.float32) for each in rest))


def relevance(task: Task, ramps: Ramps) -> np.ndarray:
    """Each fold's first gates: wider for a column with a ramp that tells the classes apart."""
    gates = np.ones((task.folds, task.X.shape[1]), np.float32)
    for fold in range(task.folds * bool(len(ramps.column))):
        rows = task.rng.permutation(task.thinned(task.training_rows(fold))[0])
        inputs, label = ramps.apply(task.X[rows]), task.positive[rows].astype(np.float32)
        label = (label - label.mean()) / label.std()
        evidence = (label @ inputs) ** 2 / np.maximum(inputs.var(axis=0), 1e-12) / len(rows)
        np.maximum.at(gates[fold], ramps.column, (1 + evidence) ** 0.25)
        gates[fold] /= np.sqrt(np.mean(gates[fold, ramps.column] ** 2))
    return gates
