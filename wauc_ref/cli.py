"""`wauc-ref`: the conformance kit, for an implementation in any language."""

import argparse
import json
import os
import sys
from pathlib import Path

from wauc_ref.conformance.case import DTYPES, Answer, Case
from wauc_ref.conformance.catalogue import extended, named_operations, select
from wauc_ref.conformance.exchange import ProtocolError, ask_program, read_answers, read_vectors
from wauc_ref.conformance.extensions import EXTENSIONS
from wauc_ref.conformance.operations import OPERATIONS
from wauc_ref.conformance.report import Report, expected_of, report_on
from wauc_ref.inputs import positive_number


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",")]

    parser = argparse.ArgumentParser(prog="wauc-ref", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    vectors = commands.add_parser("vectors", help="write the cases as JSON Lines")
    check = commands.add_parser(
        "check",
        help="judge a program or its answers",
        epilog="Exit: 0 pass, 1 mismatch, 2 protocol error.",
    )
    for each in vectors, check:
        each.add_argument("--dtype", choices=DTYPES, default="float64")
        each.add_argument("--operations", type=names, metavar="A,B", help=", ".join(OPERATIONS))
        each.add_argument(
            "--without",
            type=names,
            default=[],
            metavar="A,B",
            help="leave out the cases that use these: an argument's name, law or refusals",
        )
        each.add_argument(
            "--including",
            type=names,
            default=[],
            metavar="A,B",
            help=f"add the cases of these extensions: {', '.join(EXTENSIONS)}, or all",
        )
    vectors.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    check.add_argument("--answers", type=Path, metavar="FILE", help="answers to the vectors")
    check.add_argument("--vectors", type=Path, metavar="FILE", help="saved cases to use")
    check.add_argument("--timeout", type=float, default=30, help="seconds to wait for each answer")
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument("program", nargs="*", help="after --, a program and its arguments")
    return parser


def _selected(options: argparse.Namespace, pool: list[Case]) -> list[Case]:
    operations = named_operations(options.operations or OPERATIONS)
    return select(operations, options.dtype, options.without, pool)


def _vectors(options: argparse.Namespace) -> int:
    lines = (
        json.dumps(case.request() | {"exposes": case.exposes, "expected": expected_of(case)}) + "\n"
        for case in _selected(options, extended(options.dtype, options.including))
    )
    if options.output:
        options.output.write_text("".join(lines))
    else:
        sys.stdout.writelines(lines)
    return 0


def _report(options: argparse.Namespace) -> Report:
    pool = extended(options.dtype, options.including)
    if options.vectors:
        pool = read_vectors(options.vectors)
    cases = _selected(options, pool)
    if options.answers:
        answers = read_answers(options.answers, pool)
    else:
        answers = ask_program(options.program, cases, positive_number(options.timeout, "--timeout"))
    answered = [(case, answers.get(case.id, Answer("missing"))) for case in cases]
    # An operation may be declined whole, unless it was asked for by name.
    offered = {case.operation for case, answer in answered if answer.kind != "unsupported"}
    kept = [pair for pair in answered if options.operations or pair[0].operation in offered]
    return report_on(kept, pool[0].dtype if pool else options.dtype, options.without)


def _check(options: argparse.Namespace) -> int:
    if bool(options.answers) == bool(options.program):
        raise ValueError("Give either --answers FILE or -- PROGRAM.")
    try:
        report = _report(options)
    except ProtocolError as error:
        report = Report(options.dtype, protocol_error=str(error))
    print(report.to_json() if options.json else report)
    return 2 if report.protocol_error else int(not report.ok)


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return _vectors(options) if options.command == "vectors" else _check(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError) as error:
        print(f"wauc-ref: {error}", file=sys.stderr)
        return 2
