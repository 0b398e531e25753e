"""Minimise |w|^2 / 2 + C S(w) by cutting planes, until the duality gap certifies the answer.

Each cut is made near the best point on the line to the reduced problem's solution, as in
"Optimized Cutting Plane Algorithm for Support Vector Machines" (Franc and Sonnenburg, 2008).
Scores are linear along that line, so the search never touches X.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from wauc_fast.common.arrays import Floats
from wauc_fast.svm.oracle import Cut, Oracle

# A cut is made this share of the way from the best point to the reduced problem's solution.
LEAN = 0.1
# A cut that has had no weight for this many rounds is dropped.
PATIENCE = 100
LINE_SEARCH = {"maxiter": 6, "xatol": 0.02}


class Solution(NamedTuple):
    coef: Floats
    objective: float
    lower_bound: float
    iterations: int
    converged: bool


class Bundle:
    """The cuts so far, and their dual weights, which add up to C. The first cut is S >= 0."""

    def __init__(self, features: int, C: float) -> None:
        self.directions = np.zeros((1, features))
        self.losses = np.zeros(1)
        self.gram = np.zeros((1, 1))
        self.weights = np.array([C], float)
        self.idle = np.zeros(1)

    def add(self, cut: Cut) -> None:
        self.idle = np.where(self.weights > 0, 0, self.idle + 1)
        self.idle[0] = 0
        kept = np.flatnonzero(self.idle < PATIENCE)
        self.directions = np.vstack([self.directions[kept], cut.direction])
        self.gram = np.pad(self.gram[np.ix_(kept, kept)], (0, 1))
        self.gram[-1] = self.gram[:, -1] = self.directions @ cut.direction
        self.losses = np.append(self.losses[kept], cut.loss)
        self.weights = np.append(self.weights[kept], 0)
        self.idle = np.append(self.idle[kept], 0)

    def solve(self, accuracy: float) -> tuple[Floats, float]:
        """The reduced problem's solution, and a dual value that is valid however inexact it is.

        An active-set method, since a warm start leaves it only a few pivots a round.
        """
        weights = self.weights
        total = self.weights.sum()
        for _ in range(50):
            slope = self.gram @ weights - self.losses
            entering = int(np.argmin(slope))
            if weights @ slope - total * slope[entering] <= accuracy:
                break
            self._minimise_over(np.union1d(np.flatnonzero(weights), [entering]))
        weights *= total / weights.sum()
        w = weights @ self.directions
        return w, float(weights @ self.losses - w @ w / 2)

    def _minimise_over(self, support: np.ndarray) -> None:
        while len(support) > 1:
            gram = self.gram[np.ix_(support, support)]
            weights = self.weights[support]
            # The ridge lets dependent cuts be solved for: the move then runs to a boundary.
            system = np.pad(
                gram + np.diag(1e-15 * gram.diagonal() + 1e-200), (0, 1), constant_values=1
            )
            system[-1, -1] = 0
            move = np.linalg.solve(system, np.append(self.losses[support] - gram @ weights, 0))[:-1]
            room = np.divide(weights, -move, out=np.full(len(move), np.inf), where=move < 0)
            self.weights[support] = np.maximum(weights + min(1, room.min()) * move, 0)
            if room.min() >= 1:
                return
            self.weights[support[np.argmin(room)]] = 0
            support = np.delete(support, np.argmin(room))


def _objective_along(
    oracle: Oracle, C: float, start: Floats, scores: Floats, step: Floats, change: Floats, t: float
) -> float:
    """At `start + t * step`, where the rows' scores are `scores + t * change`."""
    w = start + t * step
    return float(w @ w / 2) + C * oracle.value(scores + t * change)


def cutting_plane(oracle: Oracle, C: float, tol: float, max_iter: int) -> Solution:
    rows, features = oracle.X.shape
    bundle = Bundle(features, C)
    best = np.zeros(features)
    best_scores = np.zeros(rows)
    objective = C
    cut = oracle.cut(best_scores)
    lower_bound = 0.0
    # With a small C every w is within `tol` of the optimum, w = 0 too. So the gap must also be
    # small beside the gain over w = 0, or else so small that there is no gain to be had.
    negligible = C * max(tol / 100 * min(1, C * float(cut.direction @ cut.direction)), 1e-15)

    for iteration in range(1, max_iter + 1):
        bundle.add(cut)
        target, dual = bundle.solve((objective - lower_bound) / 1000)
        lower_bound = max(lower_bound, dual)
        step = target - best
        change = oracle.scores(target) - best_scores
        along = partial(_objective_along, oracle, C, best, best_scores, step, change)
        found = minimize_scalar(along, bounds=(0, 1), method="bounded", options=LINE_SEARCH)
        objective, t = min((objective, 0), (found.fun, found.x), (along(1), 1))
        best = best + t * step
        best_scores = best_scores + t * change
        if objective - lower_bound <= min(tol * objective, max((C - objective) / 10, negligible)):
            return Solution(best, objective, min(lower_bound, objective), iteration, True)
        cut = oracle.cut(best_scores + LEAN * (1 - t) * change)
    return Solution(best, objective, lower_bound, max_iter, False)
