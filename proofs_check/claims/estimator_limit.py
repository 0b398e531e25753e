from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from proofs_check.algebra import enclosure, kappa, psi, sigmoid, x
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near


@claim(
    "Lemma 5.2",
    "The estimator converges as n- grows",
    Verdict.CONDITIONAL,
    statement="For known thresholds, the estimate of WAUC tends to WAUC almost surely as n- grows.",
    corrected="""With n- alone growing, the strong law gives the smoothed value instead. It also
    needs m -> 0 with n- m / ln n- -> infinity, n+ -> infinity, f- continuous at the thresholds,
    and for Eq. (9) beta -> infinity. The conclusion is then the standard theorem on kernel
    density estimates, which is cited here and not proved again.""",
)
def check() -> Iterator[Finding]:
    m, beta = sp.symbols("m beta", positive=True)
    quarter = sp.Rational(1, 4)
    # Both classes are uniform on [0, 1] and tau = 1/4, so f- = 1 and TPR = 3/4.
    kernel_mass = sigmoid((x - quarter) / m)
    step_area = psi(x - quarter).subs(kappa, beta)
    density, tpr = (area.subs(x, 1) - area.subs(x, 0) for area in (kernel_mass, step_area))
    yield Finding(
        Evidence.INTERVAL,
        "For uniform scores, tau = 1/4 and the logistic kernel with m = 0.2, the density estimate "
        "tends to 0.754, not 1.",
        Near("the limit", enclosure(density, {m: 0.2}), 0.754, 1e-3),
    )
    yield Finding(
        Evidence.INTERVAL,
        "With beta = 7 the smoothed TPR tends to 0.728, not 3/4.",
        Equal("the slope of the step's area", step_area.diff(x), sigmoid(beta * (x - quarter))),
        Near("the limit", enclosure(tpr, {beta: 7}), 0.728, 1e-3),
    )
    yield Finding(
        Evidence.EXACT,
        "With 50 positives the sample's TPR is never within 0.01 of 3/4, whatever n- is.",
        Equal(
            "the least distance",
            min(abs(Fraction(k, 50) - Fraction(3, 4)) for k in range(51)),
            Fraction(1, 100),
        ),
    )
    yield Finding(
        Evidence.SYMBOLIC,
        "As m -> 0 and beta -> infinity both limits become the true values.",
        Equal("the density", sp.limit(density, m, 0), 1),
        Equal("the TPR", sp.limit(tpr, beta, sp.oo), 1 - quarter),
    )
