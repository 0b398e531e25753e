"""What a check found, for a person or as JSON."""

import json
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from wauc_ref.conformance.case import PROTOCOL, Answer, Case, to_json
from wauc_ref.conformance.conventions import expected_under, in_our_terms
from wauc_ref.conformance.diagnosis import Diagnosis, diagnose
from wauc_ref.conformance.judging import objection
from wauc_ref.conformance.operations import EVERY_OPERATION


@dataclass(frozen=True)
class Failure:
    """An operation's smallest failing case."""

    operation: str
    id: str
    arguments: Any
    expected: Any
    found: Any
    problem: str
    exposes: str
    cause: str
    #: Whether `cause` is borne out by the answers. If not, it is "not known".
    reproduced: bool
    #: What was seen across the operation's cases.
    evidence: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.operation}: {self.problem}", f"cause: {self.cause}"]
        lines += [f"  - {fact}" for fact in self.evidence]
        lines += [f"smallest case: {self.id}"]
        lines += [f"  {name} = {_brief(value)}" for name, value in self.arguments.items()]
        return "\n  ".join(
            [*lines, f"expected: {_brief(self.expected)}", f"found:    {_brief(self.found)}"]
        )


def _brief(value: Any) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) < 600 else f"{text[:600]}... (the JSON report has it all)"


@dataclass(frozen=True)
class Report:
    """What `check` found. Printing it shows the smallest failing case of each operation.

    Args:
        dtype: The precision that it was judged at.
        checked: For each operation that was checked, the cases passed and the cases in all.
        failures: The smallest failing case of each operation that fails, with its cause.
        without: The kinds of case that the caller left out.
        protocol_error: Why the exchange with a program or a file of answers broke down, if it did.
        conventions: Those that it was judged under.

    >>> import wauc_ref
    >>> check(wauc_ref, operations=["auc"]).ok
    True
    """

    dtype: str
    checked: dict[str, tuple[int, int]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    without: tuple[str, ...] = ()
    protocol_error: str | None = None
    conventions: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return bool(self.checked) and not self.failures and self.protocol_error is None

    @property
    def not_checked(self) -> list[str]:
        return [name for name in EVERY_OPERATION if name not in self.checked]

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        head = {"protocol": PROTOCOL, "ok": self.ok, "not_checked": self.not_checked}
        return json.dumps(to_json(head | asdict(self)), indent=1, default=repr)

    def __str__(self) -> str:
        if self.protocol_error is not None:
            return f"PROTOCOL ERROR: {self.protocol_error}"
        lines = [
            f"{name:<26}{'ok' if passed == total else 'FAILED':<8}"
            f"{passed:>3} passed, {total - passed:>3} failed"
            for name, (passed, total) in self.checked.items()
        ]
        if self.not_checked:
            lines.append(f"Not checked: {', '.join(self.not_checked)}")
        if self.without:
            lines.append(f"Left out: cases with {', '.join(self.without)}")
        if self.conventions:
            lines.append(f"Judged under: {', '.join(self.conventions)}")
        lines += [f"\n{failure}" for failure in self.failures]
        verdict = "PASS" if self.ok else "FAIL" if self.checked else "FAIL: no case was checked"
        return "\n".join([*lines, f"\n{verdict} ({self.dtype})"])

    __repr__ = __str__


class _Judged(NamedTuple):
    case: Case
    answer: Answer
    #: The same two, in the oracle's conventions.
    ours: tuple[Case, Answer]
    problem: str | None


def expected_of(case: Case, conventions: Iterable[str] = ()) -> dict[str, Any]:
    """The oracle's own answer, as a line of the protocol has it."""
    answer = expected_under(case, conventions)
    return {answer.kind: deepcopy(answer.value)}  # the judge keeps the original


def _misdeclared(every: list[_Judged], conventions: tuple[str, ...]) -> Diagnosis | None:
    """Whether the answers are right once some of the declared conventions are dropped."""
    valid = [each for each in every if each.answer.kind == "result" and not each.case.refused]
    if not any(each.problem for each in valid):
        return None
    for count in range(1, len(conventions) + 1):
        for dropped in combinations(conventions, count):
            kept = [name for name in conventions if name not in dropped]
            if not any(objection(*in_our_terms(each.case, each.answer, kept)) for each in valid):
                cause = f"it does not follow the declared {' and '.join(dropped)}"
                return Diagnosis(cause, True, ("without that, every result is right",))
    return None


def report_on(
    answered: Iterable[tuple[Case, Answer]],
    dtype: str,
    without: Iterable[str] = (),
    conventions: tuple[str, ...] = (),
) -> Report:
    report = Report(dtype, without=tuple(without), conventions=conventions)
    by_operation: dict[str, list[_Judged]] = {}
    for case, answer in answered:
        ours = in_our_terms(case, answer, conventions)
        judged = _Judged(case, answer, ours, objection(*ours))
        by_operation.setdefault(case.operation, []).append(judged)
    for name, every in by_operation.items():
        # A wrong number says more about the bug than a missing refusal does.
        every.sort(key=lambda each: (each.case.refused, len(each.case.text)))
        failed = [each for each in every if each.problem is not None]
        report.checked[name] = len(every) - len(failed), len(every)
        if failed:
            case, answer, _, problem = failed[0]
            passed = [each.ours for each in every if each.problem is None]
            cause = _misdeclared(every, conventions) or diagnose(
                [each.ours for each in failed], passed
            )
            expected = expected_of(case, conventions)
            found = {answer.kind: answer.value}
            shown = to_json(case.arguments), expected, found, str(problem)
            report.failures.append(Failure(name, case.id, *shown, case.exposes, *cause))
    return report
