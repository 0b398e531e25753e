from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import bend, enclosure, kappa
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Equal, Near, sign_of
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
        Equal("the mean at N = 0", mean.subs(n, 0), 0),
        Equal("what one more term adds", mean.subs(n, n + 1) - mean, (1 - H / L) ** n / L),
    )
    bias = (1 - H / L) ** n / H
    room = sp.Symbol("room", positive=True)  # L - H
    yield Finding(
        Evidence.SYMBOLIC,
        "The bias is (1 - H / L)^N / H. It falls as H rises to L, so it is largest at H = mu. With "
        "N = n L / mu terms it tends to e^-n / mu as L / mu grows.",
        Equal("the bias", 1 / H - mean, bias),
        sign_of("its slope", sp.factor(sp.simplify(bias.diff(H) / bias).subs(L, H + room)), -1),
        Equal("the limit", sp.limit(bias.subs(n, n * L / H), L, sp.oo), sp.exp(-n) / H),
    )
    curvatures = np.linspace(0.5, 4, 36)
    series = inverse_estimate(wauc_ref.Neumann(10), np.tile(curvatures, (9, 1)), 4)
    yield Finding(
        Evidence.NUMERICAL,
        "For N = 10 and H from mu = 0.5 to L = 4, `wauc_ref`'s largest bias is that bound.",
        Near("the bias", np.abs(1 / curvatures - series).max(), (1 - 0.5 / 4) ** 10 / 0.5, 1e-12),
    )
    inner = wauc_ref.Penalized(sharpness=5)
    problem = wauc_ref.WAUCProblem([0.3, 0.8], 0.5, inner=inner, bandwidth=0.2)
    y = [1, 1, 0, 0]
    z = [0.0, 1.0, -1.0, 0.5]
    steps = [problem.inner_step(z, y, [0.5, other], step_size=0.1) for other in (0.3, 0.7)]
    divided, summed = (
        problem.hypergradient(z, y, neumann=each).implicit for each in (None, wauc_ref.Neumann(300))
    )
    yield Finding(
        Evidence.NUMERICAL,
        "One cost's slope ignores another's threshold, so the Hessian is diagonal. Dividing by it "
        "gives what 300 terms give.",
        Equal("the change in its step", float(steps[1][0] - steps[0][0]), 0),
        *(Near(f"row {k}'s implicit term", summed[k], divided[k], 1e-9) for k in range(4)),
    )
    draws = [
        inverse_estimate(wauc_ref.Neumann(4, depth=depth), np.array(batches)[:, None], 4).item()
        for depth, batches in product(range(4), product([1.0, 3.0], repeat=3))
    ]
    yield Finding(
        Evidence.EXACT,
        "Over every draw, with batch curvatures of 1 or 3 and N = L = 4, `wauc_ref` has that mean.",
        Equal("the mean", sum(map(Fraction, draws)) / len(draws), mean.subs({H: 2, L: 4, n: 4})),
    )
    yield Finding(
        Evidence.INTERVAL,
        "For Eq. (12), L / mu = kappa / (4 q), which exceeds 1.9e13 at kappa = 32.",
        Above("L / mu", enclosure(kappa / 4 / bend(1), {kappa: 32}), 1.9e13),
    )
