"""The one place that calls CVXPY's solver."""

from typing import Any

import cvxpy as cp


def solve(objective: Any, constraints: list[Any] | None = None) -> float:
    """Minimise, leaving the answer in the variables. Anything short of optimal raises."""
    problem = cp.Problem(cp.Minimize(objective), constraints or [])
    problem.solve(solver=cp.CLARABEL)
    if problem.status != cp.OPTIMAL:
        raise RuntimeError(
            f"CVXPY ended with the status {problem.status!r}. Check that the problem is bounded, "
            "and try smaller constants or rescaled features."
        )
    return float(problem.value)
