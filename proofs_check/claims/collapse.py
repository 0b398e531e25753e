from collections.abc import Iterator
from itertools import product
from typing import Any, Literal

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import (
    EQUATION_12,
    STATED_RATIO,
    A,
    M,
    N,
    P,
    enclosure,
    kappa,
    rho,
    s_minus,
    s_plus,
    sigmoid,
    tau,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Below, Equal, in_all


@claim(
    "Theorem 5.3",
    "Under its condition the threshold follows the cost",
    Verdict.FAILS,
    statement="Solving Eq. (12) for each cost gives that cost's threshold, as Eq. (13) assumes.",
    corrected="""Under the stated condition with kappa >= 7.093 the minimiser is tau = 0, for all
    data and every cost, in both readings. For any constants, the cost reaches tau only through P
    and N, which Algorithm 1 never updates; this library replaces them by their minimisers.""",
)
def check() -> Iterator[Finding]:
    pulls = sigmoid(kappa * (s_plus - tau)) + sigmoid(kappa * (s_minus - tau))
    slope = M * sigmoid(kappa * (tau - 1)) - A * pulls + rho * (P + N)
    yield Finding(
        Evidence.SYMBOLIC,
        "The slope in tau is M sigmoid(kappa (tau - 1)) - M' (two sigmoids) + rho (P + N). It has "
        "no c in it, and is at least M sigmoid(-kappa) - 2 M' on the whole domain.",
        Equal("the slope", EQUATION_12.diff(tau), slope),
    )
    ratio = 2 * STATED_RATIO / sigmoid(-kappa)
    log_slope = 1 / kappa + sp.Rational(3, 2) - 2 * sigmoid(kappa)
    yield Finding(
        Evidence.INTERVAL,
        "The condition makes that positive at kappa = 7.093, and by more for every larger kappa.",
        Below(
            "the most that 2 M' / (M sigmoid(-kappa)) can be", enclosure(ratio, {kappa: 7.093}), 1
        ),
        Equal("the slope of its logarithm", ratio.diff(kappa) / ratio, log_slope),
        Below("that slope, which falls, at kappa = 7", enclosure(log_slope, {kappa: 7}), -0.35),
    )
    rng = np.random.default_rng(0)
    constants: dict[str, Any] = {"gap_weight": 5e-4, "bound_weight": 100}
    readings: list[Literal["appendix", "literal"]] = ["appendix", "literal"]
    solutions = [
        wauc_ref.solve_inner([0, 1] * 5, rng.random(10), c, sharpness=10, reading=r, **constants)
        for c, r in product([0.01, 0.5, 0.99], readings)
    ]
    yield Finding(
        Evidence.SOLVER,
        "`solve_inner` returns 0 for M' = 0.0005, M = 100 and kappa = 10, whatever the cost.",
        in_all("thresholds of 0", [solution.threshold == 0 for solution in solutions]),
    )
