from collections.abc import Iterator

import numpy as np
import sympy as sp
from scipy.special import expit

import wauc_ref
from proofs_check.algebra import enclosure, sigmoid
from proofs_check.claim import Evidence, Finding, observation
from proofs_check.comparisons import Above, Below


@observation(
    "`WAUCLoss`'s default thresholds hardly follow the cost",
    statement="""The default, `ConvexPenalized`, meets Theorem 5.3's condition with M' = 1.6, M = 10
    and kappa = 2, where the minimiser is not 0. But the cost reaches tau only through P and N, and
    nearly all of those rest at zero.""",
    consequence="""The paper asks for a large kappa, and claims nothing for these constants. The
    loss trains a ranking, and the costs must come in when the cut-offs are chosen.""",
)
def check() -> Iterator[Finding]:
    inner = wauc_ref.ConvexPenalized()
    A, M, kappa = (sp.Rational(str(value)) for value in vars(inner).values())
    price = sp.Symbol("a")
    margin = (M * sigmoid(-kappa) - price) / A
    yield Finding(
        Evidence.INTERVAL,
        "A row's P or N leaves zero only if its score exceeds tau by (M sigmoid(-kappa) - a) / M', "
        "where a is c pi for a positive, and is negative for a negative. Other rows ignore c.",
        Above("that margin at a prior of 0.1, whatever c", enclosure(margin, {price: 0.1}), 0.68),
    )
    y = np.arange(1000) < 100
    costs = np.linspace(0.05, 0.95, 7)
    logits = np.random.default_rng(0).normal(size=len(y)) * 2 + 4 * y - 2
    found = wauc_ref.WAUCProblem(costs, 0.1, inner=inner).inner_solution(logits, y).state
    best = wauc_ref.optimal_thresholds(y, expit(logits), costs)
    yield Finding(
        Evidence.SOLVER,
        "On 1,000 binormal scores with 10% positives, and c from 0.05 to 0.95, the thresholds "
        "hardly move, where the cheapest ones do.",
        Above("the least threshold", found.min(), 0.27),
        Below("the greatest", found.max(), 0.28),
        Below("their range", np.ptp(found), 0.002),
        Above("the range of the cheapest thresholds", np.ptp(best), 0.65),
    )
