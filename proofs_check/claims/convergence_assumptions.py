from collections.abc import Iterator

import sympy as sp

import wauc_ref
from proofs_check.algebra import (
    SCHUR,
    A,
    M,
    N,
    P,
    bend,
    enclosure,
    kappa,
    psi,
    rho,
    s_minus,
    s_plus,
    sigmoid,
    tau,
    x,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Below, Equal


@claim(
    "Theorem 6.3",
    "Algorithm 1 converges at the rate K^(-1/2)",
    Verdict.CONDITIONAL,
    statement="""Under Assumptions 6.1 and 6.2 (Lipschitz gradients, bounded variance) the mean
    squared hypergradient over K iterations is O(K^(-1/2)).""",
    corrected="""Eq. (12) meets those assumptions for a smooth, bounded scorer. The analysis that
    the theorem follows also needs strong convexity in the whole inner variable, no active
    constraint, independent batches and a Lipschitz Hessian, and Eq. (12) does not meet these in
    general. `pytest -m convergence` finds the rate all the same for Algorithm 1 as printed, less
    its misprint, with constants that meet Theorem 5.3's condition.""",
)
def check() -> Iterator[Finding]:
    share = sp.Symbol("sigma", positive=True)
    yield Finding(
        Evidence.SYMBOLIC,
        "Met: psi' is a sigmoid and psi'' <= kappa / 4, so the gradient in tau is "
        "(M + 2 M') kappa / 4-Lipschitz, and each row's share of it is bounded.",
        Equal("psi'", psi(x).diff(x), sigmoid(kappa * x)),
        Equal(
            "kappa / 4 - psi''", kappa / 4 - bend(x), kappa * (sigmoid(kappa * x) - sp.S.Half) ** 2
        ),
    )
    point = {kappa: 64, M: 64, A: 32, rho: 32, s_plus: 0.8, s_minus: 0.2, tau: 0.5, P: 1, N: 0.5}
    yield Finding(
        Evidence.INTERVAL,
        "Not met: with the authors' M' = 32 and M = kappa = 64 the Hessian is indefinite.",
        Below("its Schur complement", enclosure(SCHUR, point), -1.9e13),
    )
    solution = wauc_ref.solve_inner(
        [1, 0], [0.8, 0.2], 0.5, gap_weight=32, bound_weight=64, sharpness=64
    )
    yield Finding(
        Evidence.SOLVER,
        "Not met: at the minimiser for the scores 0.8 and 0.2, the constraint N >= 0 is active.",
        Equal("N", float(solution.N[0]), 0),
    )
    best = 1 + sp.log(share / (1 - share)) / kappa  # P, where its pull is M sigma
    response = best.diff(share).subs(share, sigmoid(-kappa)) / M
    yield Finding(
        Evidence.SYMBOLIC,
        "Not met: where a P leaves zero its slope jumps by 1 / (M q), so the curvature of the "
        "problem with P and N eliminated is not continuous.",
        Equal("psi'(P - 1) at the best P", psi(x - 1).diff(x).subs(x, best), share),
        Equal("the jump", response, 1 / M / bend(1)),
    )
