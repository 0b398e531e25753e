"""What decisions among several classes cost, over a distribution of cost matrices."""

import numpy as np

from wauc_fast.common.arguments import as_weights, warn_of_unaligned
from wauc_fast.common.arrays import ArrayLike, Figure, Floats, on_host, returned
from wauc_fast.common.classes import (
    all_finite,
    as_class_prior,
    as_class_table,
    as_classes,
    blocks,
    first_improper_row,
    row_shares,
)
from wauc_fast.costs.matrices import (
    CostMatrices,
    Matrices,
    as_matrices,
    cheapest_actions,
    refuse_row_matrices,
)


def multiclass_cost(
    y_true: ArrayLike,
    y_probability: ArrayLike,
    costs: Matrices | ArrayLike,
    *,
    prior: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Figure:
    """The mean cost per row, over a distribution of cost matrices.

    Under each matrix, a row gets the action that is cheapest by its probabilities, or the first of
    those that tie. It then pays that action's cost for its true class. Tensors in give a tensor
    out, but the work is done on the host.

    Args:
        y_true: (rows,) classes, numbered from 0.
        y_probability: (rows, classes). Each row sums to 1.
        costs: A `CostMatrices`, or the matrices to make one of. Each applies to every row.
        prior: (classes,) shares that sum to 1, if they are not the sample's. It reweights the rows,
            and leaves their probabilities as they are.
        sample_weight: (rows,). A weight counts as that many repeats of its row.

    >>> chances = [[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]]
    >>> round(multiclass_cost([0, 0, 1], chances, CostMatrices([[0, 1], [5, 0]])), 3)
    0.333
    """
    warn_of_unaligned(y_true=y_true, y_probability=y_probability, sample_weight=sample_weight)
    law = as_matrices(costs)
    classes = law.matrices.shape[1]
    table = as_class_table(y_probability, "y_probability", classes)
    y = as_classes(y_true, len(table), classes)
    refuse_row_matrices(law, len(y))
    all_finite(table, "y_probability")
    if (row := first_improper_row(table)) is not None:
        raise ValueError(
            f"Each row of y_probability must be probabilities that sum to 1, but row {row} is not. "
            "If these are logits, apply a softmax first, or MulticlassRule.probability."
        )
    weights = as_weights(1.0 if sample_weight is None else on_host(sample_weight), len(y))
    shares = row_shares(y, weights, None if prior is None else as_class_prior(prior, classes))
    return returned(shares @ paid_by_row(y, table, law), y_probability, y_true)


def paid_by_row(y: np.ndarray, probabilities: np.ndarray, law: CostMatrices) -> Floats:
    """Each row's mean cost over the matrices, which are taken one at a time to bound the memory."""
    paid = np.zeros(len(y))
    for rows, chances in blocks(probabilities):
        for matrix, weight in zip(law.matrices, law.weights, strict=True):
            paid[rows] += weight * matrix[y[rows], cheapest_actions(chances, matrix)]
    return paid
