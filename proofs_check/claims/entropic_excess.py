from collections.abc import Iterator

import numpy as np
import sympy as sp

from proofs_check.algebra import x
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near, in_all
from wauc_ref.inner import entropic


@claim(
    OURS,
    "Its thresholds are within eta ln G of the best",
    Verdict.HOLDS,
    statement="The expected cost under p exceeds that of the best candidate by at most eta ln G.",
    corrected="""The comparison is with the smoothed cost on the grid, not with Eq. (6) itself. A
    point mass on the best candidate has the value min C, so the optimum is no higher; and the
    entropy is at most ln G.""",
)
def check() -> Iterator[Finding]:
    G = sp.Symbol("G", positive=True)
    slack = x * sp.log(x * G) - x + 1 / G  # summed over the candidates: ln G minus the entropy
    yield Finding(
        Evidence.SYMBOLIC,
        "p ln(p G) - p + 1 / G is convex with its least value, 0, at p = 1 / G. Summing it shows "
        "that the entropy is at most ln G.",
        Equal("its curvature", slack.diff(x, 2), 1 / x),
        Equal("its slope at 1 / G", slack.diff(x).subs(x, 1 / G), 0),
        Equal("its value there", slack.subs(x, 1 / G), 0),
    )
    rng = np.random.default_rng(0)
    drawn = [(rng.random(size), 10 ** rng.uniform(-3, 1)) for size in rng.integers(2, 200, 300)]
    shares = [(entropic.minimiser(C, t) @ C - C.min()) / (t * np.log(len(C))) for C, t in drawn]
    yield Finding(
        Evidence.NUMERICAL,
        "`wauc_ref`'s minimiser keeps the bound on 300 drawn problems.",
        in_all("problems within it", [share <= 1 for share in shares]),
        Near("the largest share of it that is used", max(shares), 0.268, 0.01),
    )
