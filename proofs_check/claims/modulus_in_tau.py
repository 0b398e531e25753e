from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import (
    CORNER,
    HESSIAN,
    A,
    M,
    bend,
    enclosure,
    kappa,
    s_minus,
    s_plus,
    tau,
    x,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Below, Equal, sign_of


@claim(
    "Theorem 5.3",
    "Eq. (12) is strongly convex in tau",
    Verdict.CONDITIONAL,
    statement='Eq. (12) is "mu_g-strongly convex w.r.t. tau". Eq. (16) uses 3 M q as the modulus.',
    corrected="""At fixed P and N, and for tau in [0, 1], it is, with the sharp modulus
    (M + 2 M') q and with no condition on M'. The value 3 M q is too large whenever M' < M, as the
    theorem's own condition demands. On all of tau >= 0 it is only strictly convex.""",
)
def check() -> Iterator[Finding]:
    curvature = HESSIAN[0, 0]
    q = bend(1)
    parts = M * bend(tau - 1) + A * bend(s_plus - tau) + A * bend(s_minus - tau)
    yield Finding(
        Evidence.SYMBOLIC,
        "The curvature is M psi''(tau - 1) plus M' times each class's mean of psi''(s - tau).",
        Equal("the curvature", curvature, parts),
    )
    growth = sp.Symbol("g", positive=True)  # e^(kappa x) - 1, for x > 0
    slope = sp.factor(bend(x).diff(x).subs(x, sp.log(1 + growth) / kappa))
    yield Finding(
        Evidence.SYMBOLIC,
        "psi'' is even and falls away from zero, so it is at least q on [-1, 1].",
        Equal("psi''(-x)", bend(-x), bend(x)),
        sign_of("its slope for x > 0", slope, -1),
    )
    yield Finding(
        Evidence.SYMBOLIC,
        "Scores of 1 and tau = 0 attain (M + 2 M') q, and the curvature tends to 0 as tau grows.",
        Equal("the curvature there", parts.subs(CORNER), (M + 2 * A) * q),
        Equal("the limit of psi''", sp.limit(bend(tau), tau, sp.oo), 0),
    )
    constants = {M: 100, A: 1, kappa: 5}
    yield Finding(
        Evidence.INTERVAL,
        "For M = 100, M' = 1 and kappa = 5 that is 3.39, while 3 M q is 9.97.",
        Below("the curvature", enclosure(curvature, CORNER | constants), 3.4),
        Above("3 M q", enclosure(3 * M * q, constants), 9.97),
    )
