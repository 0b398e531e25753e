from collections.abc import Iterator

import sympy as sp

from proofs_check.algebra import (
    P,
    x,
)
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.rankings import bound, by_two_candidates, small_cases


@claim(
    "The poster",
    "The most violated constraint is found by sorting",
    Verdict.HOLDS,
    statement=(
        "Though there are exponentially many constraints, the most violated one can be found "
        "efficiently."
    ),
    corrected="""The highest negatives, in order, are always a best subset, and the positives then
    separate. Each has only two candidate depths, one before the range and one within it, since its
    gain is concave on each stretch. The poster gives no algorithm, so this is a reconstruction.""",
)
def check() -> Iterator[Finding]:
    extra_weight, extra_score = sp.symbols("w t", nonnegative=True)
    in_order = (P + extra_weight) * (x + extra_score) + P * x
    swapped = (P + extra_weight) * x + P * (x + extra_score)
    yield Finding(
        Evidence.SYMBOLIC,
        "Earlier places weigh no less, so moving the higher of two negatives forward never loses.",
        sp.expand(in_order - swapped).is_nonnegative,
    )
    yield Finding(
        Evidence.EXACT,
        "Two candidates give the maximum over every subset and ordering, on all the small cases of "
        "the previous claim.",
        all(by_two_candidates(*case) == bound(*case) for case in small_cases()),
    )
