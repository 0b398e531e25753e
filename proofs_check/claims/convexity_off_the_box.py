from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import (
    HESSIAN,
    SCHUR,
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
    tau,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Below, Equal


@claim(
    "Theorem 5.3",
    "Eq. (12) is convex on the domain that it prints",
    Verdict.FAILS,
    statement='Eq. (12), over 0 <= tau, P, N, is an "approximated convex formulation" of the cost.',
    corrected="""No constants make it convex there: the penalty on P flattens as P grows, while the
    product of P and tau stays. It is convex in tau alone, and in P and N alone.""",
)
def check() -> Iterator[Finding]:
    yield Finding(
        Evidence.SYMBOLIC,
        "The mixed derivative is rho everywhere, the curvature in tau does not depend on P, and "
        "the curvature in P tends to 0. So a 2 by 2 minor turns negative.",
        Equal("the mixed derivative", HESSIAN[0, 1], rho),
        Equal("how the curvature in tau moves with P", HESSIAN[0, 0].diff(P), 0),
        Equal("the limit of the curvature in P", sp.limit(sp.simplify(HESSIAN[1, 1]), P, sp.oo), 0),
    )
    point = {kappa: 2, M: 10, A: 1.6, rho: 1.6, s_plus: 0.8, s_minus: 0.2, tau: 0.5, N: 0}
    yield Finding(
        Evidence.INTERVAL,
        "kappa = 2, M = 10 and M' = 1.6 meet the stated condition, and the Hessian is indefinite "
        "at P = 4.",
        Above(
            "the stated limit on M' / M", enclosure(STATED_RATIO, point), enclosure(A / M, point)
        ),
        Below("the Schur complement", enclosure(SCHUR, point | {P: 4}), -47),
    )
