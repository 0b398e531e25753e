from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import (
    kappa,
    psi,
    vanishes,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim


@claim(
    "Ours",
    "Eq. (12) nears the least cost when kappa >> M",
    Verdict.HOLDS,
    statement="""In the appendix's reading with M > M' + 1, a global minimiser t in [0, 1] costs at
    most eps = (2 M' + 3 M) ln 2 / kappa more than the best threshold there, plus the price of the
    positives in (t - a / M', t] and of the negatives in (t, t + b / M').""",
    corrected="""With relu in place of psi each row pays its price capped by a ramp, which is never
    more than its true cost. The five psi terms add between 0 and eps. Scores shared between the
    classes always lie on a ramp, and can keep the excess from vanishing.""",
)
def check() -> Iterator[Finding]:
    size = sp.Symbol("size", positive=True)
    yield Finding(
        Evidence.SYMBOLIC,
        "psi(x) - relu(x) = psi(-|x|), which is positive, and at most psi(0) = ln 2 / kappa.",
        vanishes(sp.exp(kappa * (psi(size) - size)) - sp.exp(kappa * psi(-size)))
        and psi(-size).diff(size).is_negative
        and psi(0) == sp.log(2) / kappa,
    )
    rng, slack = np.random.default_rng(0), []
    for _ in range(60):
        y, c, gap = np.arange(20) % 2, rng.random(), rng.choice([2, 10, 100])
        s, sharpness = rng.beta(2 + 2 * y, 4 - 2 * y), gap * rng.choice([100, 2000])
        found = wauc_ref.solve_inner(
            y, s, c, gap_weight=gap, bound_weight=2 * gap, sharpness=sharpness
        )
        t, a, b = found.threshold, c / 2, (1 - c) / 2
        excess = wauc_ref.expected_cost(y, s, c, thresholds=t) - wauc_ref.expected_cost(y, s, c)
        ramps = a * np.mean((t - a / gap < s[1::2]) & (s[1::2] <= t))
        ramps += b * np.mean((t < s[::2]) & (s[::2] < t + b / gap))
        slack.append(8 * gap * np.log(2) / sharpness + ramps - excess)
    yield Finding(Evidence.NUMERICAL, "The bound holds on 60 drawn problems.", min(slack) >= 0)
    tied = wauc_ref.solve_inner(
        [1, 0], [0.5, 0.5], 0.5, gap_weight=10, bound_weight=20, sharpness=1e5
    )
    yield Finding(
        Evidence.SOLVER,
        "For one positive and one negative at 0.5 the minimum is under 0.001; the cost is 1/4.",
        tied.value < 0.001 and wauc_ref.expected_cost([1, 0], [0.5, 0.5], 0.5) == 0.25,
    )
