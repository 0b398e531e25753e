"""What a check found, for a person or as JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import wauc_ref
from wauc_ref.conformance.case import PROTOCOL, Answer, Case, to_json
from wauc_ref.conformance.judging import objection
from wauc_ref.conformance.operations import OPERATIONS, ask
from wauc_ref.conformance.suspects import likely_cause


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
    #: Whether that bug, planted in the oracle, gives the same answers. If not, it is a guess.
    reproduced: bool

    def __str__(self) -> str:
        basis = "it fits the answers" if self.reproduced else "a guess from the case"
        lines = [f"{self.operation}: {self.problem}", f"likely cause: {self.cause} ({basis})"]
        lines += [f"smallest case: {self.id}, built to expose: {self.exposes}"]
        lines += [f"  {name} = {_brief(value)}" for name, value in self.arguments.items()]
        return "\n  ".join(
            [*lines, f"expected: {_brief(self.expected)}", f"found:    {_brief(self.found)}"]
        )


def _brief(value: Any) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) < 600 else f"{text[:600]}... (the JSON report has it all)"


@dataclass(frozen=True)
class Report:
    dtype: str
    #: For each operation that was checked, the cases passed and the cases in all.
    checked: dict[str, tuple[int, int]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    #: The kinds of case that the caller left out.
    without: tuple[str, ...] = ()
    #: Why the exchange with a program or a file of answers broke down, if it did.
    protocol_error: str | None = None

    @property
    def ok(self) -> bool:
        return bool(self.checked) and not self.failures and self.protocol_error is None

    @property
    def not_checked(self) -> list[str]:
        return [name for name in OPERATIONS if name not in self.checked]

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        head = {"protocol": PROTOCOL, "ok": self.ok, "not_checked": self.not_checked}
        return json.dumps(to_json(head | asdict(self)), indent=1, default=repr)

    def __str__(self) -> str:
        if self.protocol_error is not None:
            return f"PROTOCOL ERROR: {self.protocol_error}"
        lines = [
            f"{name:<26}{passed:>4} of {total:<4}{'ok' if passed == total else 'FAILED'}"
            for name, (passed, total) in self.checked.items()
        ]
        if self.not_checked:
            lines.append(f"Not checked: {', '.join(self.not_checked)}")
        if self.without:
            lines.append(f"Left out: cases with {', '.join(self.without)}")
        lines += [f"\n{failure}" for failure in self.failures]
        verdict = "PASS" if self.ok else "FAIL" if self.checked else "FAIL: no case was checked"
        return "\n".join([*lines, f"\n{verdict} ({self.dtype})"])

    __repr__ = __str__


def expected_of(case: Case) -> dict[str, Any]:
    """The oracle's own answer, as a line of the protocol has it."""
    answer = ask(wauc_ref, case)
    return {answer.kind: answer.value}


def report_on(
    answered: Iterable[tuple[Case, Answer]], dtype: str, without: Iterable[str] = ()
) -> Report:
    report, by_operation = Report(dtype, without=tuple(without)), dict[str, list[Any]]()
    for case, answer in answered:
        by_operation.setdefault(case.operation, []).append((case, answer, objection(case, answer)))
    for name, judged in by_operation.items():
        failed = [each for each in judged if each[2] is not None]
        report.checked[name] = len(judged) - len(failed), len(judged)
        if failed:
            # A wrong number says more about the bug than a missing refusal does.
            failed.sort(key=lambda each: (each[0].refused, len(each[0].text)))
            case, answer, problem = failed[0]
            passed = [each[:2] for each in judged if each[2] is None]
            cause = likely_cause([each[:2] for each in failed], passed)
            shown = to_json(case.arguments), expected_of(case), {answer.kind: answer.value}
            report.failures.append(Failure(name, case.id, *shown, problem, case.exposes, *cause))
    return report
