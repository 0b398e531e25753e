"""The SVM as one convex programme, with no cutting planes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, one_of, positive_number
from wauc_ref.svm.structure import bound_by_sorting, read_problem


class SVMSolution(NamedTuple):
    coef: Floats
    #: Worked out again from `coef`, not taken from the solver.
    objective: float


def ball_size(w: Any, ball: str, l1_ratio: float, groups: Sequence[Sequence[int]] | None) -> Any:
    """What `radius` limits, as a CVXPY expression. A feature in no group is a group of its own."""
    import cvxpy as cp

    if one_of(ball, "ball", ("l2", "l1", "elastic_net", "group")) == "elastic_net":
        if not 0 <= l1_ratio <= 1:
            raise ValueError(f"l1_ratio must lie in [0, 1], but is {l1_ratio}.")
        return l1_ratio * cp.norm1(w) + (1 - l1_ratio) * cp.sum_squares(w) / 2
    if ball != "group":
        return cp.norm(w, 1 if ball == "l1" else 2)
    listed = [feature for group in groups or [] for feature in group]
    if not listed or len(set(listed)) < len(listed) or not set(listed) <= set(range(w.size)):
        raise ValueError(f"groups must be lists of columns that do not overlap, not {groups}.")
    alone = [[feature] for feature in range(w.size) if feature not in listed]
    return sum(cp.norm(w[list(group)], 2) for group in [*(groups or []), *alone])


def svm_pauc(
    X: ArrayLike,
    y: ArrayLike,
    fpr_range: tuple[float, float],
    C: float = 1.0,
    *,
    bound: Literal["tight", "struct"] = "tight",
    ball: Literal["l2", "l1", "elastic_net", "group"] | None = None,
    radius: float = 1.0,
    l1_ratio: float = 0.5,
    groups: Sequence[Sequence[int]] | None = None,
    pos_label: object = None,
) -> SVMSolution:
    """Minimise |w|^2 / 2 + C S(w); or with `ball`, S(w) alone inside that ball.

    S is the "tight" or the "struct" bound on one minus the normalised partial AUC.
    This is what `PartialAUCSVM(widen=False)` solves. The answer may be w = 0.

    Args:
        X: The (rows, features) table.
        y: The (rows,) labels, of two classes.
        fpr_range: The false-positive rates (alpha, beta) between which the area counts.
        C: The weight of S, which is a mean over pairs.
        bound: "tight" is the paper's S, and "struct" the earlier one, over all the negatives.
        ball: The norm that `radius` limits. With one, C is ignored.
        radius: The size of the ball.
        l1_ratio: The share of L1 in the "elastic_net" ball.
        groups: For the "group" ball, the columns of each group.
        pos_label: The label of the positive class, if that is not 1 or True.

    >>> fit = svm_pauc([[-2.0], [0.0], [2.0]], [0, 0, 1], (0.0, 0.5), C=10.0)
    >>> fit.coef.round(3).tolist()  # just enough for a margin of 1
    [0.5]
    """
    import cvxpy as cp

    from wauc_ref.solver import solve

    problem = read_problem(X, y, fpr_range, bound, pos_label)
    m, d = problem.positives.shape
    n = len(problem.negatives)
    losses = np.cumsum(problem.loss_weights)
    depths = np.cumsum(problem.feature_weights)
    w = cp.Variable(d)
    slack = cp.Variable(m, nonneg=True)
    s, t, top, level = (cp.Variable(size) for size in (m, n, len(depths), len(depths)))
    constraints = [s == problem.positives @ w, t == problem.negatives @ w]
    for r, (loss, depth) in enumerate(zip(losses, depths, strict=True)):
        # At its best level this is the sum of the `depth` highest negative scores.
        constraints.append(top[r] >= depth * level[r] + cp.sum(cp.pos(t - level[r])))
        constraints.append(slack >= loss - depth * s + top[r])
    if ball is not None:
        inside = ball_size(w, ball, l1_ratio, groups) <= positive_number(radius, "radius")
        solve(cp.sum(slack) / problem.pairs, [*constraints, inside])
        return SVMSolution(w.value, bound_by_sorting(problem, w.value))
    solve(
        cp.sum_squares(w) / 2 + positive_number(C, "C") * cp.sum(slack) / problem.pairs, constraints
    )
    return SVMSolution(
        w.value, float(w.value @ w.value / 2) + C * bound_by_sorting(problem, w.value)
    )
