"""What a claim is, and the kinds of evidence that may stand behind it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from inspect import cleandoc

from proofs_check.comparisons import Comparison


class Verdict(StrEnum):
    HOLDS = "holds"
    CONDITIONAL = "needs conditions"
    FAILS = "fails"
    #: For what we found and no paper speaks of. It counts neither for nor against one.
    OBSERVED = "our observation"


class Evidence(StrEnum):
    SYMBOLIC = "symbolic"
    EXACT = "exact"
    INTERVAL = "interval"
    SOLVER = "solver"
    NUMERICAL = "numerical"


MEANINGS = {
    Evidence.SYMBOLIC: "SymPy verifies an identity, a sign or a limit",
    Evidence.EXACT: "fractions, with no rounding",
    Evidence.INTERVAL: "interval arithmetic, which encloses the rounding",
    Evidence.SOLVER: "an optimum from CVXPY or from branch and bound, to its tolerance",
    Evidence.NUMERICAL: "floating point on chosen or drawn inputs, which is no proof",
}


class Finding:
    def __init__(self, evidence: Evidence, text: str, *comparisons: Comparison) -> None:
        self.evidence = evidence
        self.text = text
        self.comparisons = comparisons
        self.failed = [each for each in comparisons if not each.holds()]
        self.confirmed = bool(comparisons) and not self.failed


#: The `source` of what this library claims for itself.
OURS = "Ours"


@dataclass(frozen=True)
class Claim:
    #: Where a paper makes the claim, or `OURS`.
    source: str
    title: str
    statement: str
    verdict: Verdict
    corrected: str
    check: Callable[[], Iterable[Finding]]


def observation(
    title: str, *, statement: str, consequence: str
) -> Callable[[Callable[[], Iterable[Finding]]], Claim]:
    """Something that we found, and that no paper claims or denies."""
    return claim(OURS, title, Verdict.OBSERVED, statement=statement, corrected=consequence)


def claim(
    source: str, title: str, verdict: Verdict, *, statement: str, corrected: str
) -> Callable[[Callable[[], Iterable[Finding]]], Claim]:
    """The verdict follows only while the decorated check confirms every one of its findings."""
    return lambda check: Claim(
        source, title, cleandoc(statement), verdict, cleandoc(corrected), check
    )
