from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import differences, x
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, Near


@claim(
    OURS,
    "CostSpaceLoss has no implicit term",
    Verdict.HOLDS,
    statement="The hypergradient is the gradient with the threshold distributions held fixed.",
    corrected="""This is exact at the inner optimum, for the objective with its entropy term. The
    value that the loss reports leaves that term out, so it is not the one to differentiate.""",
)
def check() -> Iterator[Finding]:
    eta = sp.Symbol("eta", positive=True)
    C = [sp.Function(f"C{g}")(x) for g in range(3)]
    total = sum(sp.exp(-each / eta) for each in C)
    direct = sum(sp.exp(-each / eta) / total * each.diff(x) for each in C)
    yield Finding(
        Evidence.SYMBOLIC,
        "The optimal value, -eta ln sum e^(-C / eta), has the derivative `<p, C'>`, for three "
        "candidates whose costs are any functions of the model.",
        Equal("the derivative", (-eta * sp.log(total)).diff(x), direct),
    )
    y = np.arange(8) % 2
    logits = np.random.default_rng(0).normal(size=8)
    problem = wauc_ref.CostSpaceProblem([0.3, 0.8], 0.5, bce_weight=0)
    trivial = (0.3 + 0.2) / 4
    found = differences(lambda z: problem.inner_solution(z, y).value / trivial, logits)
    gradient = problem.hypergradient(logits, y).total
    yield Finding(
        Evidence.NUMERICAL,
        "Finite differences through the solved inner problem match `hypergradient`.",
        *(Near(f"row {k}", found[k], gradient[k], 1e-6) for k in range(len(y))),
    )
