from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near
from wauc_ref.inner import entropic


@claim(
    OURS,
    "The inner problem of CostSpaceLoss is strongly convex",
    Verdict.HOLDS,
    statement="""`<p, C> + eta <p, ln p>` is eta-strongly convex on the simplex in the L1 norm, and
    its minimiser is softmax(-C / eta).""",
    corrected="The modulus is sharp: two candidates at p = (1/2, 1/2) attain it.",
)
def check() -> Iterator[Finding]:
    p, d, C = (sp.symbols(f"{name}0:4", positive=True) for name in "pdC")
    eta = sp.Symbol("eta", positive=True)
    objective = sum(p[g] * C[g] + eta * p[g] * sp.log(p[g]) for g in range(4))
    form = (sp.Matrix([d]) * sp.hessian(objective, p) * sp.Matrix(d))[0]
    squares = sum(
        (d[g] * p[h] - d[h] * p[g]) ** 2 / (p[g] * p[h]) for g in range(4) for h in range(g)
    )
    yield Finding(
        Evidence.SYMBOLIC,
        "Along d the curvature is eta sum d^2 / p, which exceeds eta (sum |d|)^2 by a sum of "
        "squares. This is Lagrange's identity, expanded here for four candidates.",
        Equal("the curvature, times sum p", form * sum(p), eta * sum(d) ** 2 + eta * squares),
    )
    costs = np.array([0.2, 0.1, 0.12, 0.25])
    found = wauc_ref.convex.entropic_distribution(costs, 0.05).probabilities
    softmax = entropic.minimiser(costs, 0.05)
    yield Finding(
        Evidence.SOLVER,
        "CVXPY accepts the problem as convex, and finds the softmax.",
        *(Near(f"p at a cost of {costs[g]}", found[g], softmax[g], 1e-3) for g in range(4)),
    )
