from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import A, M, bend, enclosure, kappa
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Equal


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
    step, start, noise, k = sp.symbols("alpha w0 v k", positive=True)
    floor = step * noise / (2 - step)
    left = (1 - step) ** (2 * k)
    square = floor + (start - floor) * left
    total = k * floor + (start - floor) * (1 - left) / (step * (2 - step))
    # With K = 1 / step^2, what is left of the start is under e^(-2 sqrt(K)).
    mean = (total / k).subs(left, 0).subs(k, step**-2)
    yield Finding(
        Evidence.SYMBOLIC,
        "The exponent cannot be bettered. On F = w^2 / 2, from w^2 = w0 and with noise of variance "
        "v, steps of 1 / sqrt(K) leave a mean squared gradient that nears (w0 + v) / (2 sqrt(K)). "
        "It reaches eps^2 only when K is of order eps^-4.",
        Equal("the next E w^2", (1 - step) ** 2 * square + step**2 * noise, square.subs(k, k + 1)),
        Equal("the first", square.subs(k, 0), start),
        Equal("the sum's next term", total.subs(k, k + 1) - total, square),
        Equal(
            "the limit of sqrt(K) times the mean",
            sp.limit(mean / step, step, 0),
            (start + noise) / 2,
        ),
    )
    q = bend(1)
    L = (M + 2 * A) * kappa / 4
    authors = {M: 64, A: 64, kappa: 64}
    factor = ((3 * M * q + L) / (24 * M * q * L)) ** 2
    yield Finding(
        Evidence.SYMBOLIC,
        "The factor, times kappa^2 e^(-2 kappa), tends to 1 / (24 M)^2.",
        Equal(
            "the limit",
            sp.limit(factor * kappa**2 * sp.exp(-2 * kappa), kappa, sp.oo),
            (24 * M) ** -2,
        ),
    )
    yield Finding(
        Evidence.INTERVAL,
        "For M = M' = kappa = 64 it exceeds 4e45. With gamma = T = 1, that term of Eq. (16) alone "
        "needs over 1.6e95 iterations to reach eps = 0.1.",
        Above("the factor", enclosure(factor, authors), 4e45),
        Above("the iterations", enclosure((factor * 100) ** 2, authors), 1.6e95),
    )
