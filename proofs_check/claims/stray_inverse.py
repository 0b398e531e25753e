from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from proofs_check.algebra import x
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal


@claim(
    "Algorithm 1",
    "The series is right as printed",
    Verdict.FAILS,
    statement="Each factor is printed as I - H^-1 / L, with the Hessian already inverted.",
    corrected="""This looks like a misprint. With it the series tends to H in place of its inverse,
    and diverges if L H < 1/2. The factor must be I - H / L.""",
)
def check() -> Iterator[Finding]:
    H, L = sp.symbols("H L", positive=True)
    (limit,) = sp.solve(1 / L + (1 - 1 / (H * L)) * x - x, x)
    yield Finding(
        Evidence.SYMBOLIC,
        "The limit S of the printed series solves S = 1 / L + (1 - 1 / (H L)) S, so S = H.",
        Equal("S", limit, H),
    )
    yield Finding(
        Evidence.EXACT,
        "For H = 0.2, L = 1 and N = 10 its mean is -209,715, where the inverse is 5.",
        Equal("the mean", sum((1 - 1 / Fraction(1, 5)) ** depth for depth in range(10)), -209_715),
    )
