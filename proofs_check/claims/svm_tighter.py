from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.rankings import bound, small_cases


@claim(
    "The poster",
    "The tight bound is at most that of SVMpAUC-struct",
    Verdict.CONDITIONAL,
    statement='It is a tighter upper bound: the "extra term" of SVMpAUC-struct is absent.',
    corrected="""It is whenever n beta is a whole number, for then each of its outputs is one of the
    earlier bound's, with the same value. With our fractional weight on the last negative it can be
    the larger; that weight is part of the reconstruction, and not on the poster.""",
)
def check() -> Iterator[Finding]:
    whole = [case for case in small_cases() if (3 * case[3]).denominator == 1]
    excess = [(case, bound(*case, tight=False) - bound(*case)) for case in whole]
    yield Finding(
        Evidence.EXACT,
        "Tight is at most struct on all the small cases with a whole n beta, and less on some.",
        min(gap for _, gap in excess) == 0 < max(gap for _, gap in excess),
    )
    yield Finding(
        Evidence.EXACT,
        "For alpha = 0 the difference is the mean hinge, with no margin, on the other negatives.",
        all(
            gap * 6 * beta
            == sum(
                max(t - s, Fraction(0)) for s, t in product(top, sorted(rest)[: int(3 - 3 * beta)])
            )
            for (top, rest, alpha, beta), gap in excess
            if alpha == 0
        ),
    )
    case = (Fraction(1, 2),), (Fraction(0), Fraction(-5)), Fraction(0), Fraction(1, 4)
    yield Finding(
        Evidence.EXACT,
        "For a positive at 1/2, negatives at 0 and -5, and the range [0, 1/4], tight is 1/2 and "
        "struct is 0.",
        (bound(*case), bound(*case, tight=False)) == (Fraction(1, 2), 0),
    )
