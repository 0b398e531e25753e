from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import sympy as sp

import wauc_ref
from proofs_check.algebra import tau
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, in_all


@claim(
    "Eq. (3), (5)",
    "Uniform thresholds give AUC",
    Verdict.HOLDS,
    statement=(
        '"If threshold tau is drawn from the uniform distribution U, WAUC will degrade to '
        'the standard AUC formulation."'
    ),
    corrected="""This is so for continuous scores in [0, 1], with FPR' read as the negatives'
    density. The true derivative is minus that: Eq. (3) makes up for it by reversing its limits,
    and Eq. (5) and (8) slip a sign.""",
)
def check() -> Iterator[Finding]:
    f_plus = sp.Function("f_plus")
    f_minus = sp.Function("f_minus")
    s, t = sp.symbols("s t")
    tpr, fpr = (sp.Integral(f(s), (s, tau, 1)) for f in (f_plus, f_minus))
    pairs = sp.Integral(f_minus(t) * sp.Integral(f_plus(s), (s, t, 1)), (t, tau, 1))
    yield Finding(
        Evidence.SYMBOLIC,
        "For any densities FPR' = -f-, and TPR FPR' is the derivative of P(s+ > s- > tau).",
        Equal("FPR'", fpr.diff(tau), -f_minus(tau)),
        Equal("the derivative", pairs.diff(tau), tpr * fpr.diff(tau)),
    )
    y = [1, 1, 0, 0]
    yield Finding(
        Evidence.EXACT,
        "Eq. (3b) with p = 1 counts the pairs won, on every ordering of four rows, ties included.",
        in_all(
            "orderings that agree",
            [
                wauc_ref.weighted_auc(y, z, lambda _: 1, normalize=False)
                == Fraction(sum((u > v) + (u >= v) for u, v in product(z[:2], z[2:])), 8)
                for z in product(range(4), repeat=4)
            ],
        ),
    )
