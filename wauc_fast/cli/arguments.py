"""The arguments of every command. Nothing heavy is imported, so that help is quick."""

import argparse
from collections.abc import Callable
from typing import NoReturn, TypeVar

from wauc_fast import __version__
from wauc_fast.cli.messages import BadInput

Value = TypeVar("Value")
COSTS = (
    "the cost of a missed positive (FN) against a false alarm (FP): ratio:10, or ratio:5,20 for "
    "any ratio in that range; or the law of c = FN / (FN + FP): 0.9, beta:2,4, uniform:0.5,1, "
    "normal:0.5,1 (clipped); or a file with a column c or ratio, or cost_fn and cost_fp"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See {self.prog} --help.")


def _checked(
    read: Callable[[str], Value], fine: Callable[[Value], bool], what: str
) -> Callable[[str], Value]:
    def convert(text: str) -> Value:
        try:
            if fine(value := read(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {what}")

    return convert


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


RATE = _checked(_share, lambda x: 0 < x < 1, "between 0 and 1")
HOLDOUT = _checked(_share, lambda x: 0 <= x < 1, "from 0 to under 1")
SHARE = _checked(_share, lambda x: 0 <= x <= 1, "a probability")
CUT = _checked(_share, lambda x: x == x, "a number")
POSITIVE = _checked(float, lambda x: 0 < x < float("inf"), "a positive number")
COUNT = _checked(int, lambda n: 0 <= n < 2**32, "a whole number from 0")
RANGE = _checked(
    lambda text: tuple(map(float, text.split(","))),
    lambda r: len(r) == 2 and 0 <= r[0] < r[1] <= 1,
    "LOW,HIGH within 0 to 1",
)
SEPARATOR = _checked(
    lambda text: "\t" if text in ("tab", "\\t") else text,
    lambda s: len(s) == 1 and s.isascii() and s not in '"\r\n',
    "one character, or tab",
)


def _reading(command: argparse.ArgumentParser, *, several: bool = True) -> None:
    command.add_argument(
        "file",
        nargs="+" if several else 1,
        metavar="FILE",
        help="CSV, TSV, Parquet or a workbook, gzipped or not; - is standard input"
        + ("; or a folder, or several files" if several else ""),
    )
    add = command.add_argument_group("reading the file, where that cannot be detected").add_argument
    add("--sep", type=SEPARATOR, help="the separator")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="such as cp1250")
    add("--skip", type=COUNT, metavar="N", help="how many rows stand above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether its first row is names")
    add("--sheet", help="the sheet of a workbook")
    add("--date-format", metavar="FORMAT", help="of dates that are not ISO, such as %%d/%%m/%%Y")
    add = command.add_argument_group("each row's own costs: a column, or one number").add_argument
    add("--cost-fn", metavar="COL", help="of missing it, if it is positive")
    add("--cost-fp", metavar="COL", help="of flagging it, if it is negative")
    add("--review-cost", metavar="COL", help="of a review, which finds the truth: a third action")


def _judging(command: argparse.ArgumentParser, *, several: bool = True) -> None:
    _reading(command, several=several)
    add = command.add_argument
    add("--label", required=True, metavar="COL", help="a name, a position from 1, or last")
    add("--costs", metavar="SPEC", help=f"{COSTS}. Not needed with --cost-fn and --cost-fp")
    add("--group", metavar="COL", help="rows of one customer or patient, which stay together")
    add("--weight", metavar="COL", help="each row's weight; in intervals it is still one row")
    add("--by", metavar="COL", help="also show the cost and the rates within each of its values")
    add("--capacity", type=RATE, metavar="SHARE", help="of rows that can be reviewed, such as 2%%")
    add("--positive", metavar="VALUE", help="the positive label, unless it is 1, yes or true")
    add("--skip-bad-labels", action="store_true", help="leave out rows with neither label")
    add(
        "--fpr-range",
        type=RANGE,
        default=(0.0, 0.1),
        metavar="LOW,HIGH",
        help="for partial AUC (0,0.1)",
    )
    add("--seed", type=COUNT, default=0, help="of all random choices (0)")
    add("--json", action="store_true", help="print one JSON object")
    add("--report", metavar="FILE.html", help="write a page for a manager")
    promise = command.add_argument_group("a promise about new rows, such as --recall 95%")
    add = promise.add_mutually_exclusive_group().add_argument
    add("--recall", type=RATE, metavar="SHARE", help="of the positives is flagged, at least")
    add("--false-positive-rate", type=RATE, metavar="SHARE", help="of the negatives is, at most")
    add("--precision", type=RATE, metavar="SHARE", help="of the flagged is positive, at least")
    promise.add_argument("--confidence", type=RATE, default=0.95, help="that it holds (95%%)")


def parser() -> argparse.ArgumentParser:
    made = _Parser(
        prog="wauc", description="Classification when the cost of a mistake is a distribution."
    )
    made.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = made.add_subparsers(dest="command", required=True)

    def command(name: str, module: str, purpose: str) -> argparse.ArgumentParser:
        # Abbreviations would stop working whenever a flag was added.
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.set_defaults(module=module)
        return added

    demo = command("demo", "demo", "train on real data, and check against the oracle")
    demo.add_argument("--picture", default="cost_curves.png", help="where to save the cost curves")
    demo.add_argument(
        "--tables",
        action="store_true",
        help="only write made-up loans, to try the other commands on",
    )
    demo.add_argument("--device", help="where to train; cuda uses the kernels and a graph (cpu)")
    demo.add_argument(
        "--backend",
        choices=["auto", "torch", "triton"],
        default="auto",
        help="triton without a GPU checks a few steps under Triton's interpreter (auto)",
    )

    _judging(
        train := command("train", "train", "train a model on a table, and save it"), several=False
    )
    add = train.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="where to save it")
    add("--model", choices=["auto", "linear", "network"], default="auto", help="(auto)")
    add("--loss", choices=["cost_space", "wauc"], default="cost_space", help="(cost_space)")
    inners = ["penalized", "convex", "softplus", "sigmoid"]
    add("--inner", choices=inners, help="the inner problem of wauc (convex)")
    add("--bandwidth", type=POSITIVE, metavar="M", help="the kernel's width in wauc (0.45)")
    add("--device", default="cpu", help="where torch trains, such as cuda (cpu)")
    add(
        "--drop",
        action="extend",
        nargs="+",
        default=[],
        metavar="COL",
        help="columns not to learn from",
    )
    add(
        "--category",
        action="extend",
        nargs="+",
        default=[],
        metavar="COL",
        help="columns to read as text, and to learn from even if they look like ids",
    )
    add(
        "--holdout",
        type=HOLDOUT,
        default=0.25,
        metavar="SHARE",
        help="of rows, to judge it on (0.25)",
    )
    add("--time", metavar="COL", help="judge only on later rows, by this date or number")
    add("--test", metavar="FILE", help="judge it on this file, and hold out nothing")
    train.set_defaults(prior=None, intervals=True, cut=None, probability=True, low_is_positive=None)

    predict = command("predict", "predict", "add a probability and a decision to each row")
    predict.add_argument("model_file", metavar="MODEL", help="from wauc train")
    _reading(predict)
    add = predict.add_argument
    add("--cost", metavar="SPEC", help="c, such as 0.9, or ratio:10 (the prices of training)")
    add("--prior", type=RATE, help="the positive rate now, if it is not that of training")
    add("--capacity", type=RATE, metavar="SHARE", help="flag, or review, this share of the rows")
    add(
        "--cut",
        type=SHARE,
        metavar="P",
        help="flag the probabilities above this, whatever the costs",
    )
    add(
        "--reasons", type=COUNT, default=0, metavar="N", help="add the N columns that raise it most"
    )
    add("-o", "--output", default="-", help=".csv, .tsv, .gz, .parquet or .xlsx (standard output)")

    for name, purpose in (
        ("evaluate", "what one model's scores cost"),
        ("compare", "which model's scores cost least"),
    ):
        _judging(scored := command(name, "evaluate", purpose))
        add = scored.add_argument
        add(
            "--score",
            action="extend",
            nargs="+",
            required=True,
            metavar="COL",
            help="higher is more likely positive",
        )
        add("--prior", type=RATE, help="the positive rate in use, if it is not the file's")
        add(
            "--cut",
            type=CUT,
            action="extend",
            nargs="+",
            metavar="X",
            help="the cut-off in use, whose cost is shown: one, or one for each score",
        )
        add(
            "--probability",
            action="store_true",
            help="the scores are probabilities: judge their calibration and their Bayes cut-offs",
        )
        add(
            "--low-is-positive",
            action="extend",
            nargs="*",
            metavar="COL",
            help="a lower score is more likely positive: in these columns, or in all",
        )
        add("--skip-unscored", action="store_true", help="leave out rows that lack a score")
        add(
            "--no-intervals",
            dest="intervals",
            action="store_false",
            help="skip cross-fitting and the bootstrap",
        )
    return made
