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
        self.evidence, self.text, self.comparisons = evidence, text, comparisons
        self.failed = [each for each in comparisons if not each.holds()]
        self.confirmed = bool(comparisons) and not self.failed


@dataclass(frozen=True)
class Claim:
    source: str
    title: str
    statement: str
    verdict: Verdict
    corrected: str
    check: Callable[[], Iterable[Finding]]


def claim(
    source: str, title: str, verdict: Verdict, *, statement: str, corrected: str
) -> Callable[[Callable[[], Iterable[Finding]]], Claim]:
    """The verdict follows only while the decorated check confirms every one of its findings."""
    return lambda check: Claim(
        source, title, cleandoc(statement), verdict, cleandoc(corrected), check
    )
