"""Write docs/peers.md. A library that is not installed keeps the section that it has."""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wauc_ref.conformance.case import DTYPES, to_json
from wauc_ref.conformance.judging import truth
from wauc_ref.conformance.peers import PEERS, examine

PAGE = Path(__file__).with_name("peers.md")
HEAD = """# Other libraries under the conformance kit

<!-- Written by `python -m docs.peer_page`. Edit wauc_ref/conformance/peers/, not this. -->

`wauc-ref check --peer NAME` checks the version that you have installed, and exits with 1 if it
finds a fault. NAME is the first word of a heading below.

A **fault** is a wrong number, or an error, on input that the library's documentation accepts. Any
other difference is a **convention**, and no bug: the [kit](conformance.md) asks for something that
the library never promised. The classes are model-labelled. A library is asked only the cases whose
arguments it takes, and partial AUC only from a false positive rate of 0. Counts are of float64 and
float32 cases together.
"""


def _shown(kind: str, value: Any) -> str:
    if kind == "error":
        return "an error"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def section(name: str) -> str:
    found = [examine(name, dtype) for dtype in DTYPES]
    differences: dict[Any, list[Any]] = {}
    for examination in found:
        for difference, pairs in examination.differences.items():
            differences.setdefault(difference, []).extend(pairs)
    passed = [case.operation for each in found for case, _ in each.passed]
    lines = [f"## {name} {found[0].version}\n", f"Checked: {PEERS[name].functions}.\n"]
    lines += ["| Operation | Passed | Differ by a convention | Faults |", "|---|---|---|---|"]
    for operation in sorted(set(passed)):
        kinds = [
            each.kind
            for each, pairs in differences.items()
            for case, _ in pairs
            if case.operation == operation
        ]
        by_convention = kinds.count("convention")
        counts = passed.count(operation), by_convention, len(kinds) - by_convention
        lines.append(f"| `{operation}` | {' | '.join(map(str, counts))} |")
    lines += ["", "| Difference | Class | Cases | Smallest case | Oracle | Library |"]
    lines.append("|---|---|---|---|---|---|")
    for each, pairs in differences.items():
        case, answer = pairs[0]
        given = ", ".join(f"{k}={json.dumps(v)}" for k, v in to_json(case.arguments).items())
        cells = f"**{each.title}.** {each.reason}", each.kind, len(pairs)
        asked = f"`{case.operation}({given})` in {case.dtype}"
        values = _shown(*truth(case)), _shown(*answer)
        lines.append(f"| {' | '.join(map(str, (*cells, asked, *values)))} |")
    return "\n".join(lines) + "\n"


def written() -> dict[str, str]:
    """The page's sections, by library."""
    parts = re.split(r"\n(?=## )", PAGE.read_text())[1:] if PAGE.exists() else []
    return {part.split()[1]: part for part in parts}


def page() -> str:
    installed = {name: section(name) for name, peer in PEERS.items() if find_spec(peer.module)}
    sections = written() | installed
    return "\n".join([HEAD, *(sections[name] for name in PEERS if name in sections)])


if __name__ == "__main__":
    PAGE.write_text(page())
