from collections.abc import Iterator

import numpy as np
import sympy as sp
from scipy.special import expit

import wauc_ref
from proofs_check.algebra import tau, x
from proofs_check.claim import Evidence, Finding, observation
from proofs_check.comparisons import Equal, Near


@observation(
    "WAUC depends on the scale of the scores",
    statement="""Squeezing the scores together changes no ranking and no decision, and multiplies
    the negatives' density, which is a factor of WAUC.""",
    consequence="""The paper does not claim that WAUC is free of the scale. But a gain in WAUC
    between two models can come from their scales alone, so compare their expected costs too.""",
)
def check() -> Iterator[Finding]:
    scale = sp.Symbol("lambda", positive=True)
    tpr = sp.Function("TPR")
    fpr = sp.Function("FPR")
    shrunk = (tpr(x / scale) * fpr(x / scale).diff(x)).subs(x, scale * tau).doit()
    yield Finding(
        Evidence.SYMBOLIC,
        "Scaling the scores by lambda leaves the ROC curve as it is, and divides WAUC by lambda.",
        Equal("the integrand", shrunk, tpr(tau) * fpr(tau).diff(tau) / scale),
    )
    y = np.arange(400) < 100
    logits = 2 * np.random.default_rng(0).normal(size=len(y)) + 4 * y - 3
    costs = np.linspace(0.1, 0.9, 9)
    scores = expit(logits)
    squeezed = expit(logits / 10)
    yield Finding(
        Evidence.NUMERICAL,
        "On 400 binormal logits, a tenth of each gives the same AUC and the same expected cost. "
        "The estimate of WAUC, at the bandwidth 0.2, is over twice as large.",
        Near("AUC", wauc_ref.auc(y, squeezed), wauc_ref.auc(y, scores), 1e-12),
        Near(
            "the cost",
            wauc_ref.expected_cost(y, squeezed, costs),
            wauc_ref.expected_cost(y, scores, costs),
            1e-12,
        ),
        Near("WAUC of the logits", wauc_ref.wauc(y, scores, costs), 0.584, 0.01),
        Near("WAUC of their tenths", wauc_ref.wauc(y, squeezed, costs), 1.298, 0.01),
    )
