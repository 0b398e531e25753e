from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy as sp
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from proofs_check.algebra import differences, tau, x
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near


@claim(
    OURS,
    "Lowering the expected cost is WAUC ascent",
    Verdict.HOLDS,
    statement="""The gradient of the least expected cost is minus that of sum a ROC(u), the ROC
    curve weighted at the cost-optimal false-positive rates u, with those rates held fixed.""",
    corrected="""This needs a smooth ROC curve and a unique optimum for each cost. The weights sit
    on false-positive rates, not on thresholds as in Eq. (5b), so the score's scale drops out.""",
)
def check() -> Iterator[Finding]:
    a, b = sp.symbols("a b", positive=True)
    # The rates to first order in the threshold and the parameter x, about an optimum at zero.
    tpr_by_t, tpr_by_x, fpr_by_t, fpr_by_x, moves = sp.symbols("T_t T_x F_t F_x t_x")
    tpr = tpr_by_t * tau + tpr_by_x * x
    fpr = fpr_by_t * tau + fpr_by_x * x
    cost = -a * tpr + b * fpr
    (optimal,) = sp.solve(cost.diff(tau), b)
    (same_rate,) = sp.solve(fpr, tau)
    by_cost = cost.subs(tau, moves * x).diff(x)
    by_roc = a * tpr.subs(tau, same_rate).diff(x)
    yield Finding(
        Evidence.SYMBOLIC,
        "At a stationary threshold, however it moves, the two derivatives are opposite.",
        Equal("the cost's derivative", by_cost.subs(b, optimal), -by_roc),
    )

    def least_cost(gap: Any) -> float:
        def paid(t: float) -> float:
            return float(0.2 * norm.cdf(t - gap[0]) + 0.3 * norm.sf(t))

        return float(minimize_scalar(paid, bounds=(-5, 5)).fun)

    best = 0.75 + np.log(0.3 / 0.2) / 1.5
    (found,) = differences(least_cost, np.array([1.5]))
    yield Finding(
        Evidence.NUMERICAL,
        "Finite differences agree for two normal classes that move apart.",
        Near("the least cost's derivative", found, -0.2 * norm.pdf(best - 1.5), 1e-5),
    )
