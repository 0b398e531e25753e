from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, in_all, sign_of
from proofs_check.rankings import Scores, bound, small_cases


@claim(
    "The poster",
    "The tight bound is at most that of SVMpAUC-struct",
    Verdict.HOLDS,
    statement='It is a tighter upper bound: the "extra term" of SVMpAUC-struct is absent.',
    corrected="""Each of its outputs is one of the earlier bound's, with the same value. That is for
    a whole number n beta of negatives. For other ranges we give the last negative a fractional
    weight, and our bound can then be the larger. That weight is ours, and not on the poster.""",
)
def check() -> Iterator[Finding]:
    whole = [case for case in small_cases() if (3 * case[3]).denominator == 1]
    excess = [(case, bound(*case, tight=False) - bound(*case)) for case in whole]
    yield Finding(
        Evidence.EXACT,
        "Tight is at most struct on all the small cases with a whole n beta, and less on some.",
        Equal("the least of struct minus tight", min(gap for _, gap in excess), 0),
        sign_of("the largest", max(gap for _, gap in excess), 1),
    )
    yield Finding(
        Evidence.EXACT,
        "For alpha = 0 the difference is the mean hinge, with no margin, on the other negatives.",
        in_all(
            "cases that agree",
            [gap == _other_hinges(*case) for case, gap in excess if case[2] == 0],
        ),
    )
    case = (Fraction(1, 2),), (Fraction(0), Fraction(-5)), Fraction(0), Fraction(1, 4)
    yield Finding(
        Evidence.EXACT,
        "With our fractional weight: for a positive at 1/2, negatives at 0 and -5, and the range "
        "[0, 1/4], tight is 1/2 and struct is 0.",
        Equal("tight", bound(*case), Fraction(1, 2)),
        Equal("struct", bound(*case, tight=False), 0),
    )


def _other_hinges(s: Scores, t: Scores, _: Fraction, beta: Fraction) -> Fraction:
    others = sorted(t)[: int(len(t) * (1 - beta))]
    hinges = sum(max(other - one, Fraction(0)) for one, other in product(s, others))
    return hinges / (len(s) * len(t) * beta)
