"""Checking an installed library. See docs/peers.md."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from wauc_ref.conformance.case import Answer, Case
from wauc_ref.conformance.judging import objection
from wauc_ref.conformance.operations import ask
from wauc_ref.conformance.peers.known import PEERS, Difference
from wauc_ref.conformance.report import Report, report_on
from wauc_ref.conformance.selection import Selection

__all__ = ["PEERS", "Examination", "examine"]

UNCLASSIFIED = Difference(
    "Not seen before", "unclassified", "It counts as a fault.", lambda *_: True
)
#: Every library with a partial AUC takes only the range's upper end.
CONVENTIONS = ("ranges_from_zero",)

Answered = list[tuple[Case, Answer]]


@dataclass(frozen=True)
class Examination:
    name: str
    version: str
    dtype: str
    passed: Answered
    #: The failing cases of each difference that was seen, smallest first.
    differences: dict[Difference, Answered]

    @cached_property
    def report(self) -> Report:
        """On every case but those that differ by a convention."""
        faults = [v for each, v in self.differences.items() if each.kind != "convention"]
        answered = [pair for pairs in (self.passed, *faults) for pair in pairs]
        has_ranges = any("fpr_range" in case.arguments for case, _ in answered)
        conventions = CONVENTIONS if has_ranges else ()
        return report_on(answered, self.dtype, PEERS[self.name].without, conventions)

    def to_json(self) -> str:
        listed: list[dict[str, Any]] = [
            {"title": each.title, "kind": each.kind, "cases": [case.id for case, _ in pairs]}
            for each, pairs in self.differences.items()
        ]
        head = {"peer": self.name, "version": self.version, "differences": listed}
        return json.dumps(head | json.loads(self.report.to_json()), indent=1)

    def __str__(self) -> str:
        lines = [f"{self.name} {self.version}"]
        for each, pairs in self.differences.items():
            counted = "not counted" if each.kind == "convention" else "counted as failed"
            lines.append(f"  {each.kind}: {each.title} (cases: {len(pairs)}, {counted})")
        return "\n".join([*lines, "", str(self.report)])


def examine(name: str, dtype: str = "float64") -> Examination:
    """Ask the installed version of one of `PEERS` every case that it can be asked.

    Args:
        name: The library, as a key of `PEERS`.
        dtype: The precision of the cases.
    """
    peer = PEERS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a filter that raises would change its answers
        try:
            implementation = peer.adapter()
            version = import_module(peer.module).__version__
        except ImportError as error:
            raise ValueError(
                f"Cannot import {name} ({error}). Install it: pip install {peer.package}"
            ) from None
        chosen = Selection(vars(implementation), dtype, peer.without, conventions=CONVENTIONS)
        cases = chosen.narrowed(chosen.pool())
        unique = {case.id: case for case in map(peer.adapted, cases)}
        answered = [(case, ask(implementation, case)) for case in unique.values()]
    known: dict[Difference, Answered] = {each: [] for each in (*peer.differences, UNCLASSIFIED)}
    passed = []
    for pair in sorted(answered, key=lambda pair: (pair[0].refused, len(pair[0].text))):
        if objection(*pair) is None:
            passed.append(pair)
        else:
            known[next(each for each in known if each.covers(*pair))].append(pair)
    return Examination(name, version, dtype, passed, {k: v for k, v in known.items() if v})
