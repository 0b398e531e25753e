from collections.abc import Iterator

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
    kappa,
    rho,
    vanishes,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim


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
    q, couplings = bend(1), rho**2 / M * (1 / bend(P - 1) + 1 / bend(N - 1))
    box = M * (M + 2 * A) * q**2 - 2 * rho**2
    yield Finding(
        Evidence.SYMBOLIC,
        "The Schur complement rises with every psi'', so it is least at the corner where all equal "
        "q. There it has the sign of the box condition.",
        vanishes(SCHUR - HESSIAN[0, 0] + couplings) and vanishes(SCHUR.subs(CORNER) * M * q - box),
    )
    yield Finding(
        Evidence.SYMBOLIC,
        "The stated condition reads 2 M'^2 < M^2 q^2 (12 q / kappa).",
        vanishes(2 * STATED_RATIO**2 - 12 * q**3 / kappa),
    )
    yield Finding(
        Evidence.INTERVAL,
        "12 q / kappa, which falls with kappa, passes 1 between 2.292 and 2.293.",
        enclosure(12 * q / kappa, {kappa: 2.293}) < 1 < enclosure(12 * q / kappa, {kappa: 2.292}),
    )
    for text, constants in [
        ("in the appendix's reading, for kappa = 1, M = 100 and M' = 20", (1, 100, 20, 20)),
        ("in the literal reading, for kappa = 10, M = 100 and M' = 0.0005", (10, 100, 0.0005, 1)),
    ]:
        point = CORNER | dict(zip((kappa, M, A, rho), constants, strict=True))
        yield Finding(
            Evidence.INTERVAL,
            f"The stated condition is met and the Hessian is indefinite {text}.",
            enclosure(STATED_RATIO - A / M, point) > 0 and enclosure(SCHUR, point) < 0,
        )
