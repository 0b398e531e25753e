from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import STATED_RATIO, enclosure, kappa, sigmoid
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Below, Equal


@claim(
    "Theorem 5.3",
    "Its condition can be met with large constants",
    Verdict.CONDITIONAL,
    statement="""kappa and M are large, M'^2 < M^2 6 kappa^2 e^(3 kappa) / (e^kappa + 1)^6, and
    "the parameters satisfy the conditions of the penalty", which needs M' to be large too.""",
    corrected="""It can, if M is exponentially larger than M' and kappa. The experiments' constants
    do not meet it: they take all three from 32 to 1024, so the theorem covers none of them.""",
)
def check() -> Iterator[Finding]:
    log_slope = 1 / kappa + sp.Rational(3, 2) - 3 * sigmoid(kappa)
    yield Finding(
        Evidence.SYMBOLIC,
        "The logarithm of the limit on M' / M has the slope 1 / kappa + 3/2 - 3 sigmoid(kappa), "
        "which falls as kappa grows.",
        Equal("the slope", STATED_RATIO.diff(kappa) / STATED_RATIO, log_slope),
    )
    yield Finding(
        Evidence.INTERVAL,
        "That slope is negative from kappa = 2. At kappa = 32 the limit is under 1.2e-19, while "
        "the experiments' least ratio is 1/32.",
        Below("the slope at 2", enclosure(log_slope, {kappa: 2}), -0.64),
        Below("the limit at 32", enclosure(STATED_RATIO, {kappa: 32}), 1.2e-19),
    )
    yield Finding(
        Evidence.INTERVAL,
        "M' = kappa = 32 meets the condition with M = 1e21, whose ratio is 3.2e-20.",
        Above("the limit at 32", enclosure(STATED_RATIO, {kappa: 32}), 1.1e-19),
    )
