"""Print the table of verdicts. The exit status is 1 if one no longer follows from its check."""

import argparse
from pathlib import Path

from proofs_check import report


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs_check", description=__doc__)
    parser.add_argument("--full", action="store_true", help="print each statement and finding")
    parser.add_argument("--write", type=Path, metavar="FILE", help="save the full text there")
    options = parser.parse_args(arguments)
    outcomes = report.run_all()
    if not all(outcome.follows for outcome in outcomes):
        print(report.table(outcomes))
        return 1
    print(report.page(outcomes) if options.full else report.table(outcomes))
    if options.write:
        options.write.write_text(report.page(outcomes))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
