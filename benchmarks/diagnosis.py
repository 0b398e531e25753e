"""What the conformance kit says of 45 bugs, beside what each bug is.

A model wrote them from docs/protocol.md, without sight of the kit's suspects. Run
`python -m benchmarks.diagnosis`, which takes about two minutes.
"""

import runpy
from pathlib import Path

from wauc_ref.conformance import check

FOLDER = Path(__file__).parents[1] / "tests" / "conformance" / "blind"


def main() -> None:
    for letter in "abc":
        bugs = runpy.run_path(str(FOLDER / f"set_{letter}.py"))["BUGS"]
        key = (FOLDER / f"key_{letter}.md").read_text().splitlines()
        for implementation, truth in zip(bugs.values(), key, strict=True):
            failures = check(implementation, including="corners").failures
            causes = [f"{failure.operation}: {failure.cause}" for failure in failures]
            print(truth, *(causes or ["NOT CAUGHT"]), sep="\n    kit: ", flush=True)


if __name__ == "__main__":
    main()
