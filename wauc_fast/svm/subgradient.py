"""Minimise S(w) over a norm ball by projected subgradient steps."""

import numpy as np

from wauc_fast.svm.balls import Ball
from wauc_fast.svm.cutting_plane import Solution
from wauc_fast.svm.oracle import Oracle

# Steps keep one length for a stage. A stage that gains nothing halves it.
STAGE = 40


def projected_subgradient(oracle: Oracle, ball: Ball, tol: float, max_iter: int) -> Solution:
    """It ends when the gap is within `tol`, or a step is too short to change S by that much.

    The answer is always a projected point, never an average, so its zeros are exact.
    """
    w = best = np.zeros(oracle.X.shape[1])
    objective = 1.0
    before = 1.0
    lower_bound = 0.0
    length = 0.0
    cuts = np.zeros((STAGE, 1 + len(w)))
    for iteration in range(max_iter):
        loss, direction = oracle.cut(oracle.scores(w))
        if (value := float(loss - direction @ w)) < objective:
            best = w
            objective = value
        if not (size := float(np.linalg.norm(direction))):
            return Solution(w, value, value, iteration + 1, True)
        # At first, far enough to cross the ball or to use up the whole margin.
        length = length or min(ball.support(direction), 2) / size
        w = ball.project(w + length / size * direction)
        cuts[iteration % STAGE] = loss, *direction
        if (iteration + 1) % STAGE:
            continue
        mean = cuts.mean(axis=0)  # a mean of cuts is a cut, and its least value bounds S below
        lower_bound = max(lower_bound, mean[0] - ball.support(mean[1:]))
        short = length * np.linalg.norm(cuts[:, 1:], axis=1).max() <= tol * objective
        if short or objective - lower_bound <= tol * objective:
            return Solution(best, objective, min(lower_bound, objective), iteration + 1, True)
        if objective > before * (1 - tol):
            length /= 2
        before = objective
    return Solution(best, objective, lower_bound, max_iter, False)
