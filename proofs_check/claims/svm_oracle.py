from collections.abc import Callable, Iterator

import numpy as np
import sympy as sp

from proofs_check.algebra import P, x
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, in_all
from proofs_check.rankings import bound, by_two_candidates, small_cases
from wauc_ref.inputs import Floats
from wauc_ref.svm import structure

#: Of a few sums of numbers under 10, and of the twelfths at the ends of a range.
ROUNDING = 1e-12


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
        Equal(
            "the gain, for w more weight and t more score",
            sp.expand(in_order - swapped),
            extra_weight * extra_score,
        ),
    )
    yield Finding(
        Evidence.EXACT,
        "Two candidates give the maximum over every subset and ordering, on all the small cases of "
        "the previous claim.",
        in_all(
            "cases that agree", [by_two_candidates(*case) == bound(*case) for case in small_cases()]
        ),
    )
    yield Finding(
        Evidence.NUMERICAL,
        "`wauc_ref` finds that maximum on them too, both by sorting and by its own enumeration. "
        "`tests/proofs/test_claims.py` holds the two candidates of `wauc_fast` to the same cases.",
        in_all("by sorting", agreements(_by_sorting)),
        in_all("by enumeration", agreements(_by_enumeration)),
    )


def agreements(find: Callable[[Floats, Floats, tuple[float, float]], float]) -> list[bool]:
    """Whether `find(scores, labels, fpr_range)` is the exact maximum, for each small case."""
    y = np.array([1, 1, 0, 0, 0])
    return [
        abs(find(np.array(s + t, float), y, (float(low), float(high))) - bound(s, t, low, high))
        <= ROUNDING
        for s, t, low, high in small_cases()
    ]


def _by_sorting(scores: Floats, y: Floats, fpr_range: tuple[float, float]) -> float:
    problem = structure.read_problem(scores[:, None], y, fpr_range, "tight", None)
    return structure.bound_by_sorting(problem, np.ones(1))


def _by_enumeration(scores: Floats, y: Floats, fpr_range: tuple[float, float]) -> float:
    return structure.most_violated_constraint(scores[:, None], y, [1], fpr_range).value
