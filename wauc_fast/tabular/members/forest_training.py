"""Boosted trees for each fold. They draw the sharp corners that a small network rounds off."""

from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier

from wauc_fast.common.arrays import Floats
from wauc_fast.common.sklearn_internals import boosted_trees
from wauc_fast.tabular.crowds import Crowds, Landmarks
from wauc_fast.tabular.members.forest import DEPTH, Forest
from wauc_fast.tabular.task import Task

SETTINGS = {
    "max_depth": DEPTH,
    "learning_rate": 0.08,
    "max_iter": 200,
    "max_features": 0.3,
    "max_bins": 127,
    "min_samples_leaf": 10,
    "l2_regularization": 2.0,
    "early_stopping": True,
}
#: One fold's trees count as this many steps of progress.
TICKS = 150
CHECKED_ROWS = 200


def as_forest(model: Any) -> Forest:
    """Each tree made complete, with a leaf repeated below itself."""
    trees, baseline = boosted_trees(model)
    columns = []
    cuts = []
    leaves = []
    for nodes in trees:
        level = np.zeros(1, np.intp)
        splits = []
        for _ in range(DEPTH):
            splits.append(at := nodes[level])
            children = np.column_stack([at["left"], at["right"]])
            level = np.where(at["is_leaf"][:, None], level[:, None], children).ravel()
        columns.append(np.concatenate(splits)["feature_idx"])
        cuts.append(np.concatenate(splits)["num_threshold"])
        leaves.append(nodes["value"][level])
    leaves[0] = leaves[0] + baseline
    rounded = np.array(cuts, np.float32)  # downward, so that no float32 changes sides
    rounded = np.where(rounded > cuts, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Forest(np.array(columns), rounded, np.array(leaves))


def _fold_forest(task: Task, fold: int) -> Forest:
    rows = task.training_rows(fold)
    held = task.judged[0]
    own = task.fold[held] == fold
    model = HistGradientBoostingClassifier(**SETTINGS, random_state=int(task.rng.integers(2**31)))
    model.fit(
        task.X[rows],
        task.positive[rows],
        task.weights[rows] if np.ptp(task.weights) else None,  # which is faster
        X_val=task.X[held[own]],
        y_val=task.positive[held[own]],
        sample_weight_val=task.judged[1][own],
    )
    task.tick(TICKS)
    forest = as_forest(model)
    sample = task.X[rows[:: len(rows) // CHECKED_ROWS + 1]]
    # scikit-learn has no public view of these trees, so a new version may have changed them.
    if not np.allclose(forest.logits(sample), model.decision_function(sample), rtol=0, atol=1e-6):
        raise RuntimeError(
            f"The trees of scikit-learn {sklearn.__version__} could not be copied exactly. Use "
            "model='linear' or 'network', or another version of scikit-learn."
        )
    return forest


def _round_cuts(task: Task, forests: list[Forest]) -> None:
    """In place. scikit-learn's cuts are rows' own values, or exactly halfway between two."""
    crowds = Crowds(len(task.X), task.people)
    for column in np.unique(np.concatenate([forest.columns for forest in forests])):
        marks = Landmarks(task.X[:, column], crowds)
        for forest in forests:
            splits = (forest.columns == column) & (forest.cuts < np.inf)
            forest.cuts[splits] = marks.cuts(forest.cuts[splits])


def total_steps(task: Task) -> int:
    return TICKS * task.folds


def fit(task: Task) -> tuple[Forest, Floats]:
    """The mean of the folds' models, and their out-of-fold logits."""
    forests = [_fold_forest(task, fold) for fold in range(task.folds)]
    _round_cuts(task, forests)
    columns, cuts, leaves = map(np.concatenate, zip(*forests, strict=True))
    held_out = task.out_of_fold(lambda fold, rows: forests[fold].logits(task.X[rows]))
    return Forest(columns, cuts, leaves / task.folds), held_out
