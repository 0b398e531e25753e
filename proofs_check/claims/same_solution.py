from collections.abc import Iterator
from fractions import Fraction

import numpy as np

import wauc_ref
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Above, Equal
from wauc_ref.inner.penalized import PenalizedObjective, read_task

Y = [1, 1, 0, 0]
SCORES = [0.4, 0.8, 0.2, 0.6]


@claim(
    "Theorem 5.3",
    "Eq. (12) has the solution of Eq. (6)",
    Verdict.FAILS,
    statement=(
        'Eq. (12) "has same solution as" the minimum of the cost "when the parameters satisfy '
        'the conditions of the penalty".'
    ),
    corrected="""It comes close only when kappa is far above M and M', where it is not convex (see
    the next claim). No objective that is continuous in c can be both strongly convex in tau and
    exact, because its minimiser moves continuously and that of the cost jumps.""",
)
def check() -> Iterator[Finding]:
    def cost(c: Fraction, threshold: float) -> Fraction:
        misses = sum(s <= threshold for s in SCORES[:2])
        alarms = sum(s > threshold for s in SCORES[2:])
        return (c * misses + (1 - c) * alarms) / 4

    dear = Fraction(9, 10)
    half = Fraction(1, 2)
    yield Finding(
        Evidence.EXACT,
        "For positives 0.4 and 0.8, negatives 0.2 and 0.6, and c = 0.9, the least cost is 1/40, "
        "for tau in [0.2, 0.4). The collapsed threshold 0 costs twice that.",
        *(
            Equal(f"the cost at {t}", cost(dear, t), Fraction(fortieths, 40))
            for t, fortieths in {0: 2, 0.2: 1, 0.4: 10, 0.6: 9, 0.8: 18}.items()
        ),
    )
    constants = {"paper's": (32, 64, 64, 0.2), "released code's": (1024, 2048, 10, 22)}
    for whose, (gap, bound, sharpness, margin) in constants.items():
        inner = wauc_ref.Penalized(gap_weight=gap, bound_weight=bound, sharpness=sharpness)
        objective = PenalizedObjective(inner, read_task(Y, SCORES, 0.9, None, None))
        best = objective.minimise()
        edges = np.linspace(0, 0.6, 601)
        floor = min(map(objective.bound, edges[:-1], edges[1:]))
        yield Finding(
            Evidence.SOLVER,
            f"With the {whose} M' = {gap}, M = {bound} and kappa = {sharpness}, no minimiser lies "
            "below 0.6, and the one found costs 9/40.",
            Above("a bound below 0.6, less the minimum", floor - best.value, margin),
            Equal("the cost", cost(dear, best.threshold), Fraction(9, 40)),
        )
    step = Fraction(1, 1000)
    yield Finding(
        Evidence.EXACT,
        "At c = 1/2 the best threshold jumps from [0.6, 0.8) to [0.2, 0.4). A continuous path "
        "between them pays 1/8 more.",
        Equal(
            "what 0.6 saves on 0.2 at c = 0.499",
            cost(half - step, 0.2) - cost(half - step, 0.6),
            step / 2,
        ),
        Equal(
            "what 0.2 saves on 0.6 at c = 0.501",
            cost(half + step, 0.6) - cost(half + step, 0.2),
            step / 2,
        ),
        Equal("what 0.4 adds at c = 1/2", cost(half, 0.4) - cost(half, 0.2), Fraction(1, 8)),
    )
