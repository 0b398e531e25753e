from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import (
    A,
    M,
    bend,
    enclosure,
    kappa,
    vanishes,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim


@claim(
    "Remark 6.4",
    "Large kappa and M keep the O(eps^-4) guarantee",
    Verdict.CONDITIONAL,
    statement=(
        'With kappa and M large enough, Algorithm 1 "is still guaranteed to find" an '
        "eps-stationary point within O(eps^-4) iterations."
    ),
    corrected="""The exponent follows from Theorem 6.3 for fixed constants. But at fixed M the
    factor in Eq. (16) grows like e^(2 kappa) / kappa^2, so a large kappa leaves no usable
    bound.""",
)
def check() -> Iterator[Finding]:
    K, C, eps = sp.symbols("K C epsilon", positive=True)
    yield Finding(
        Evidence.SYMBOLIC,
        "A squared norm of C K^(-1/2) reaches eps^2 at K = C^2 eps^-4.",
        sp.solve(C / sp.sqrt(K) - eps**2, K) == [C**2 / eps**4],
    )
    q, L = bend(1), (M + 2 * A) * kappa / 4
    factor = ((3 * M * q + L) / (24 * M * q * L)) ** 2
    yield Finding(
        Evidence.SYMBOLIC,
        "The factor, times kappa^2 e^(-2 kappa), tends to 1 / (24 M)^2.",
        vanishes(sp.limit(factor * kappa**2 * sp.exp(-2 * kappa), kappa, sp.oo) - (24 * M) ** -2),
    )
    yield Finding(
        Evidence.INTERVAL,
        "For M = M' = kappa = 64 it exceeds 1e45.",
        enclosure(factor, {M: 64, A: 64, kappa: 64}) > 1e45,
    )
