from collections.abc import Iterator
from typing import Any

import sympy as sp

from proofs_check.algebra import tau
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal


@claim(
    "Appendix B.6",
    "Uniform costs give AUC",
    Verdict.FAILS,
    statement="When the costs are uniform, WAUC reduces to AUC.",
    corrected="""It is the thresholds that must be uniform. Uniform costs make them so when the
    scores are calibrated probabilities, for then the best threshold is 1 - c; otherwise not.""",
)
def check() -> Iterator[Finding]:
    c = sp.Symbol("c", positive=True)

    def areas(fpr: Any, lowest_cost: Any) -> tuple[Any, Any]:
        """With f+ = 2 s and equal classes. Below `lowest_cost` it is best to flag nobody."""
        tpr = 1 - tau**2
        (best,) = sp.solve((c * (1 - tpr) + (1 - c) * fpr).diff(tau), tau)
        height = -tpr * fpr.diff(tau)
        weighted = sp.integrate(sp.expand(height.subs(tau, best)), (c, lowest_cost, 1))
        return weighted, sp.integrate(height, (tau, 0, 1))

    weighted, plain = areas((1 - tau) ** 2, 0)
    yield Finding(
        Evidence.SYMBOLIC,
        "For the calibrated pair f+ = 2 s and f- = 2 (1 - s), both equal 5/6.",
        Equal("WAUC", weighted, sp.Rational(5, 6)),
        Equal("AUC", plain, sp.Rational(5, 6)),
    )
    weighted, plain = areas(1 - tau, sp.Rational(1, 3))
    yield Finding(
        Evidence.SYMBOLIC,
        "For f+ = 2 s and f- = 1, WAUC is ln(3) / 2, or 0.549, while AUC is 2/3.",
        Equal("WAUC", weighted, sp.log(3) / 2),
        Equal("AUC", plain, sp.Rational(2, 3)),
    )
