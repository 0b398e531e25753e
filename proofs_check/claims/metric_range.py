from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import enclosure, x
from proofs_check.claim import Evidence, Finding, observation
from proofs_check.comparisons import Above, Below, Near


@observation(
    "WAUC does not rank models as AUC does",
    statement="""WAUC multiplies by a density, so it lies in [0, sup f-], and its estimate in
    [0, K(0) / m]. It rewards negatives that crowd the threshold.""",
    consequence="""The paper offers WAUC as an extension of AUC, and does not say that AUC's range
    or order carry over. Read it beside the expected cost, and never select a model by it alone.""",
)
def check() -> Iterator[Finding]:
    density = 5 * sp.exp(-((5 * x) ** 2) / 2) / sp.sqrt(2 * sp.pi)
    narrow, wide, constant = (enclosure(density, {x: gap}) for gap in (0.01, 0.4, 0.05))
    yield Finding(
        Evidence.INTERVAL,
        "With m = 0.2, the perfect scores 0.51 and 0.49 get 1.99, and 0.9 and 0.1 only 0.27.",
        Above("the first", narrow, 1.99),
        Below("the second", wide, 0.27),
    )
    yield Finding(
        Evidence.INTERVAL,
        "Under uniform costs the constant score 0.05 gets 0.967, and so beats the second of them.",
        Above("its WAUC", constant / 2, 0.966),
    )
    costs = (np.arange(50) + 0.5) / 50
    found = [wauc_ref.wauc([1, 0], s, costs) for s in ([0.51, 0.49], [0.9, 0.1], [0.05, 0.05])]
    yield Finding(
        Evidence.NUMERICAL,
        "`wauc_ref.wauc` gives those three values.",
        *(
            Near("WAUC", value, float(exact.mid), 1e-12)
            for value, exact in zip(found, (narrow, wide, constant / 2), strict=True)
        ),
    )
