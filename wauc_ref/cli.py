"""`wauc-ref`: the conformance kit, for an implementation in any language."""

import argparse
import json
import os
import sys
from pathlib import Path

from wauc_ref import __version__
from wauc_ref.conformance.case import DTYPES, INNER, Answer, Case
from wauc_ref.conformance.conventions import CONVENTIONS
from wauc_ref.conformance.exchange import ProtocolError, ask_program, read_answers, read_vectors
from wauc_ref.conformance.extensions import EXTENSIONS
from wauc_ref.conformance.operations import EVERY_OPERATION
from wauc_ref.conformance.peers import PEERS, examine
from wauc_ref.conformance.report import Report, expected_of, report_on
from wauc_ref.conformance.selection import Selection
from wauc_ref.inputs import positive_number


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",")]

    parser = argparse.ArgumentParser(prog="wauc-ref", description=__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    vectors = commands.add_parser("vectors", help="write the cases as JSON Lines")
    check = commands.add_parser(
        "check",
        help="judge a program or its answers",
        epilog="Exit: 0 pass, 1 mismatch, 2 protocol error.",
    )
    for each in vectors, check:
        each.add_argument("--dtype", choices=DTYPES, default="float64")
        each.add_argument(
            "--operations", type=names, metavar="A,B", help=", ".join(EVERY_OPERATION)
        )
        each.add_argument(
            "--without",
            type=names,
            default=[],
            metavar="A,B",
            help="leave out the cases that use these: an argument's name, law or refusals",
        )
        each.add_argument(
            "--inners",
            type=names,
            metavar="A,B",
            help=f"ask only about these inner problems: {', '.join(INNER)}",
        )
        each.add_argument(
            "--including",
            type=names,
            default=[],
            metavar="A,B",
            help=f"add the cases of these extensions: {', '.join(EXTENSIONS)}, or all",
        )
        each.add_argument(
            "--conventions",
            type=names,
            default=[],
            metavar="A,B",
            help=f"judge under the client's own conventions: {', '.join(CONVENTIONS)}",
        )
    vectors.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    check.add_argument("--peer", choices=PEERS, help="check an installed library")
    check.add_argument("--answers", type=Path, metavar="FILE", help="answers to the vectors")
    check.add_argument("--vectors", type=Path, metavar="FILE", help="saved cases to use")
    check.add_argument("--timeout", type=float, default=30, help="seconds to wait for each answer")
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument("program", nargs="*", help="after --, a program and its arguments")
    return parser


def _selection(options: argparse.Namespace) -> Selection:
    names = "operations", "dtype", "without", "inners", "including", "conventions"
    return Selection(*(getattr(options, name) for name in names))


def _narrowed(selection: Selection, pool: list[Case]) -> list[Case]:
    for warning in selection.drop_idle(pool):
        print(f"wauc-ref: warning: {warning}", file=sys.stderr)
    return selection.narrowed(pool)


def _vectors(options: argparse.Namespace) -> int:
    def line(case: Case) -> str:
        notes = {"exposes": case.exposes, "expected": expected_of(case, options.conventions)}
        return json.dumps(case.request() | notes) + "\n"

    selection = _selection(options)
    lines = map(line, _narrowed(selection, selection.pool()))
    if options.output:
        options.output.write_text("".join(lines))
    else:
        sys.stdout.writelines(lines)
    return 0


def _report(options: argparse.Namespace) -> Report:
    selection = _selection(options)
    pool = read_vectors(options.vectors) if options.vectors else selection.pool()
    cases = _narrowed(selection, pool)
    if options.answers:
        answers = read_answers(options.answers, pool)
    else:
        answers = ask_program(options.program, cases, positive_number(options.timeout, "--timeout"))
    answered = [(case, answers.get(case.id, Answer("missing"))) for case in cases]
    # An operation may be declined whole, unless it was asked for by name.
    offered = {case.operation for case, answer in answered if answer.kind != "unsupported"}
    kept = [pair for pair in answered if options.operations or pair[0].operation in offered]
    dtype = pool[0].dtype if pool else options.dtype
    return report_on(kept, dtype, selection.left_out, selection.conventions)


def _check_peer(options: argparse.Namespace) -> int:
    for name in "vectors", "operations", "without", "inners", "including", "conventions":
        if getattr(options, name):
            raise ValueError(f"--{name} does not go with --peer, whose adapter chooses the cases.")
    found = examine(options.peer, options.dtype)
    print(found.to_json() if options.json else found)
    return int(not found.report.ok)


def _check(options: argparse.Namespace) -> int:
    if sum(map(bool, (options.answers, options.program, options.peer))) != 1:
        raise ValueError("Give either --answers FILE, --peer NAME or -- PROGRAM.")
    if options.peer:
        return _check_peer(options)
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
