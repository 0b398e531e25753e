from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy as sp
from scipy import stats

from proofs_check.algebra import x
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near


@claim(
    OURS,
    "The bias of Eq. (9) is of order m^2 + 1/beta^2",
    Verdict.HOLDS,
    statement="""Where TPR and f- are smooth, the bias at one threshold is (k2 m^2 / 2) TPR f-'' +
    (pi^2 / (6 beta^2)) TPR'' f-, plus smaller terms. k2 is the kernel's variance.""",
    corrected="""The standard deviation is of order (n- m)^(-1/2) + n+^(-1/2), so with m and 1/beta
    of order n^(-1/5) the error falls as n^(-2/5).""",
)
def check() -> Iterator[Finding]:
    h, k2, u, v = sp.symbols("h k2 u v", positive=True)
    # The moment generating function of the logistic law, which is the smoothing that a sigmoid is.
    variance = (sp.pi * x / sp.sin(sp.pi * x)).series(x, 0, 3).coeff(x, 2) * 2
    T = sp.symbols("T0:3")
    f = sp.symbols("f0:3")

    def smoothed(derivatives: Any, width: Any, second_moment: Any) -> sp.Expr:
        taylor: Any = sum(d * (width * x) ** k / sp.factorial(k) for k, d in enumerate(derivatives))
        return sum(taylor.coeff(x, k) * moment for k, moment in enumerate([1, 0, second_moment]))

    bias = sp.expand(smoothed(T, h * v, variance) * smoothed(f, h * u, k2) - T[0] * f[0])
    claimed = k2 * u**2 / 2 * T[0] * f[2] + sp.pi**2 / 6 * v**2 * T[2] * f[0]
    yield Finding(
        Evidence.SYMBOLIC,
        "Taylor expansion under the two smoothing laws gives the formula as the leading term.",
        *(
            Equal(f"the term of order {order}", bias.coeff(h, order), term)
            for order, term in enumerate([0, 0, claimed])
        ),
    )
    positives = stats.norm(0.6, 0.1)
    negatives = stats.norm(0.4, 0.1)
    at = 0.45
    m = 0.004
    beta = 400
    tpr = positives.expect(lambda s: stats.logistic.cdf(beta * (s - at)), lb=0, ub=1.2, points=[at])
    found = tpr * stats.norm(0.4, np.hypot(0.1, m)).pdf(at) - positives.sf(at) * negatives.pdf(at)
    bends = positives.pdf(at) * (at - 0.6) / 0.01, negatives.pdf(at) * (0.5**2 - 1) / 0.01
    values = positives.sf(at), bends[0], negatives.pdf(at), bends[1], 1, m, 1 / beta
    expected = claimed.subs(dict(zip((T[0], T[2], f[0], f[2], k2, u, v), values, strict=True)))
    yield Finding(
        Evidence.NUMERICAL,
        "For normal scores, m = 0.004 and beta = 400, quadrature agrees with it within 1%.",
        Near("the bias", found, float(expected), 0.01),
    )
