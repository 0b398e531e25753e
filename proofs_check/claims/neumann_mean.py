from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import (
    bend,
    enclosure,
    kappa,
    vanishes,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from wauc_ref.neumann import inverse_estimate


@claim(
    "Algorithm 1",
    "The Neumann series estimates the inverse Hessian",
    Verdict.CONDITIONAL,
    statement="(N / L) times a product of N' factors (I - H / L) stands for the inverse Hessian.",
    corrected="""With N' uniform on 0 to N - 1, and an independent batch for each factor, its mean
    is (1 - (1 - H / L)^N) / H. If mu <= H <= L the bias is at most (1 - mu / L)^N / mu, so N must
    grow like L / mu. Here the Hessian is diagonal, and dividing by it is exact and cheaper.""",
)
def check() -> Iterator[Finding]:
    H, L, n = sp.symbols("H L n", positive=True)
    mean = (1 - (1 - H / L) ** n) / H
    yield Finding(
        Evidence.SYMBOLIC,
        "By induction on N, the mean over N' has that closed form.",
        mean.subs(n, 0) == 0 and vanishes(mean.subs(n, n + 1) - mean - (1 - H / L) ** n / L),
    )
    draws = [
        inverse_estimate(wauc_ref.Neumann(4, depth=depth), np.array(batches)[:, None], 4).item()
        for depth, batches in product(range(4), product([1.0, 3.0], repeat=3))
    ]
    yield Finding(
        Evidence.EXACT,
        "Over every draw, with batch curvatures of 1 or 3 and N = L = 4, `wauc_ref` has that mean.",
        sum(map(Fraction, draws)) / len(draws) == mean.subs({H: 2, L: 4, n: 4}),
    )
    yield Finding(
        Evidence.INTERVAL,
        "For Eq. (12), L / mu = kappa / (4 q), which exceeds 1.9e13 at kappa = 32.",
        enclosure(kappa / 4 / bend(1), {kappa: 32}) > 1.9e13,
    )
