from collections.abc import Iterator
from itertools import product

import sympy as sp

from proofs_check.algebra import (
    CORNER,
    HESSIAN,
    SCHUR,
    STATED_RATIO,
    A,
    M,
    N,
    P,
    bend,
    enclosure,
    equation_12,
    kappa,
    rho,
    s_minus,
    s_plus,
    tau,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Below, Equal, in_all, sign_of


@claim(
    "Theorem 5.3",
    "Eq. (12) is jointly convex on the unit box",
    Verdict.CONDITIONAL,
    statement=(
        "Eq. (42) of the appendix: under the stated condition the Hessian is positive "
        "semi-definite for tau, P and N in [0, 1]."
    ),
    corrected="""It is so for all data exactly when 2 rho^2 <= M (M + 2 M') q^2, the box condition.
    The stated condition implies that in the appendix's reading once kappa >= 2.293, so there the
    authors are right. It does not for small kappa, nor in the literal reading.""",
)
def check() -> Iterator[Finding]:
    q = bend(1)
    bends = sp.symbols("h0:5", positive=True)
    couplings = rho**2 / M * (1 / bend(P - 1) + 1 / bend(N - 1))
    # With the curvature in tau of the previous claim, and a symbol for each value of psi''.
    schur = M * bends[0] + A * (bends[1] + bends[2]) - rho**2 / M * (1 / bends[3] + 1 / bends[4])
    box = M * (M + 2 * A) * q**2 - 2 * rho**2
    yield Finding(
        Evidence.SYMBOLIC,
        "The Schur complement rises with every psi'', so it is least at the corner where all equal "
        "q. There it has the sign of the box condition.",
        Equal("what P and N take from the curvature in tau", HESSIAN[0, 0] - SCHUR, couplings),
        in_all(
            "its positive derivatives by a psi''", [schur.diff(each).is_positive for each in bends]
        ),
        Equal("M q times it, at the corner", SCHUR.subs(CORNER) * M * q, box),
    )
    stated = 12 * M**2 * q**3 / kappa - 2 * A**2
    room = M**2 * q**2 * (1 - 12 * q / kappa) + 2 * A * M * q**2
    growth = sp.Symbol("g", positive=True)  # e^kappa - 1
    falling = sp.factor(sp.cancel(q / kappa).diff(kappa).subs(kappa, sp.log(1 + growth)))
    yield Finding(
        Evidence.SYMBOLIC,
        "The stated condition reads 2 M'^2 < M^2 q^2 (12 q / kappa). With rho = M', the box "
        "condition's margin is that one's plus M^2 q^2 (1 - 12 q / kappa) + 2 M' M q^2.",
        Equal("twice the squared limit on M' / M", 2 * STATED_RATIO**2, 12 * q**3 / kappa),
        Equal("the box condition's margin", box.subs(rho, A), stated + room),
    )
    yield Finding(
        Evidence.INTERVAL,
        "12 q / kappa, which falls with kappa, passes 1 between 2.292 and 2.293.",
        sign_of("its slope", falling, -1),
        Below("at 2.293", enclosure(12 * q / kappa, {kappa: 2.293}), 1),
        Above("at 2.292", enclosure(12 * q / kappa, {kappa: 2.292}), 1),
    )
    for text, constants, share, ceiling in [
        ("in the appendix's reading, for kappa = 1, M = 100 and M' = 20", (1, 100, 20, 20), 1, -13),
        (
            "in the literal reading, for kappa = 10, M = 100 and M' = 0.0005",
            (10, 100, 0.0005, 1),
            0.7,
            -44,
        ),
    ]:
        point = CORNER | dict(zip((kappa, M, A, rho), constants, strict=True))
        yield Finding(
            Evidence.INTERVAL,
            f"The stated condition is met and the Hessian is indefinite {text}.",
            Below("M' / M over its stated limit", enclosure(A / M / STATED_RATIO, point), share),
            Below("the Schur complement", enclosure(SCHUR, point), ceiling),
        )
    yield _more_rows()


def _more_rows() -> Finding:
    """The whole Hessian, in tau and in the P and N of two positives and three negatives."""
    scores = sp.symbols("s0:5")
    indicators = sp.symbols("p0:5")
    pairs = list(product(range(2), range(2, 5)))

    def mean_over_pairs(formula: sp.Expr) -> sp.Expr:
        rows = ((scores[i], scores[j], indicators[i], indicators[j]) for i, j in pairs)
        renamed = (dict(zip((s_plus, s_minus, P, N), each, strict=True)) for each in rows)
        return sp.Add(*map(formula.xreplace, renamed)) / len(pairs)

    smooth = sp.Function("psi")  # the identity holds for any psi, and is then quick to expand
    one = equation_12(smooth)
    schur = one.diff(tau, 2) - sum(one.diff(tau, p) ** 2 / one.diff(p, 2) for p in (P, N))
    whole = mean_over_pairs(one)
    couplings = (whole.diff(tau, p) ** 2 / whole.diff(p, 2) for p in indicators)
    return Finding(
        Evidence.SYMBOLIC,
        "With more rows the Schur complement is the mean of that of each pair of a positive and a "
        "negative, so the condition is the same. It is expanded here for two and three.",
        Equal("the Schur complement", whole.diff(tau, 2) - sum(couplings), mean_over_pairs(schur)),
    )
