"""Bad input ends in one line that says where and why, and nothing is lost."""

import gzip
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from wauc_fast.cli.tables import delimited, limits

WAUC = Path(sys.executable).with_name("wauc")
EVALUATE = "evaluate", "f", "--label", "y", "--score", "s", "--costs", "0.9"
GOOD = b"y,s\n0,0.1\n0,0.3\n1,0.2\n1,0.9\n"


def refused(outcome, message):
    last = outcome.err.splitlines()[-1]
    assert (outcome.status, outcome.out) == (2, "") and re.search(f"^wauc: .*{message}", last), last


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "f is empty"),
        (b"y,s\n", "f has no rows"),
        (b"y,t\n0,1\n", r"f has no column 's' \(--score\). It has 'y', 't'"),
        (b"y,S,s_\n0,1,2\n", "columns 2, 3 are all called 's'"),
        (b"Title\n" + GOOD + b"\n0,oops\n", "f, row 8, column 's': 'oops' is not a number"),
        (GOOD + b"0,\n", "row 6, column 's': an empty cell is missing"),
        (GOOD + b"0,inf\n", "row 6, column 's': 'inf'"),
        (GOOD + b"0,\x1b[2J\n", r"'\\x1b\[2J'"),
        (
            GOOD + b"N,1\n0,1\nN,1\n",
            "row 6, column 'y': the label reads 'N'.*--skip-bad-labels.*rows 8",
        ),
        (GOOD + b",1\n", "row 6, column 'y': the label is missing"),
        (GOOD + b"0,1,2\n", "row 6, column 3: the row has 3 cells"),
        (GOOD + b"0\n", "row 6, column 2: the row has 1 cells"),
        (GOOD + b'0,"1\n1,2\n', "row 6: a quote is not closed"),
        (b"y,s\n1,1\n1,2\n", "two classes are needed"),
        (b"y,s\n1,1\n2,2\n", "--positive"),
        (gzip.compress(GOOD)[:-9], "damaged or cut short"),
        (b"PAR1\x15 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (bytes(64), "NUL bytes"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file(wauc, data, message):
    Path("f").write_bytes(data)
    refused(wauc(*EVALUATE), message)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--costs 12.5", "write ratio:12.5"),
        ("--costs ratio:20,5", "low <= high"),
        ("--costs beta:0,1", "two positive numbers"),
        ("--costs uniform:0.5,2", "high <= 1"),
        ("--costs ratio:nan", "must be like"),
        ("--costs absent.csv", "or a file of costs"),
        ("--prior 1", "between 0 and 1"),
        ("--positive 7", "no '7'"),
        ("--cost-fn s", "go together"),
        ("--encoding martian", "unknown"),
        ("--report f", "also an input"),
        ("--report nowhere/r.html", "does not exist"),
    ],
)
def test_a_bad_flag(wauc, flags, message):
    Path("f").write_bytes(GOOD)
    refused(wauc(*EVALUATE, *flags.split()), message)
    assert Path("f").read_bytes() == GOOD


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("FREE_BYTES", gzip.compress(GOOD + b"0,0.5\n" * 10**6)),
        ("LINE_CHARACTERS", GOOD + b"0" * 3 * 10**6),
        ("EMPTY_ROWS", GOOD + b"\n" * 200),
        ("COLUMNS", b"y,s" + b",x" * 200),
        ("HELD_ROWS", GOOD + b"0,1\n" * 200),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit(wauc, monkeypatch, limit, data):
    monkeypatch.setattr(limits, limit, 100)
    Path("f").write_bytes(data)
    refused(wauc(*EVALUATE), "the limit of")


@pytest.mark.parametrize(
    ("cell", "message"), [("x" * 120, "line over"), ('"' + "x\n" * 99 + '"', "cell runs past")]
)
def test_a_long_line_and_a_long_cell_are_told_apart(wauc, monkeypatch, cell, message):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 64)
    Path("f").write_text(f"y,s,note\n0,0.1,\n1,0.9,{cell}\n")
    refused(wauc(*EVALUATE), message)


def test_an_output_replaces_only_its_own_kind(wauc, clean, model):
    clean.to_csv("f", index=False)
    old = {"table": GOOD, "model": model.read_bytes(), "page": b"<!doctype html>\n<p>old"}
    commands = {
        "table": f"predict {model} f -o",
        "model": "train f --label bad --costs 0.9 --model linear --holdout 0 -o",
        "page": "evaluate f --label bad --score 4 --costs 0.9 --report",
    }
    for kind, content in old.items():
        Path("old").write_bytes(content)
        for other in commands.keys() - {kind}:
            refused(wauc(*commands[other].split(), "old"), "old is a .* would be replaced by a")
            assert Path("old").read_bytes() == content
        outcome = wauc(*commands[kind].split(), "old")
        assert outcome.status == 0, outcome.err


def test_a_slip_among_numbers_does_not_make_them_text(wauc, clean):
    clean.astype({"age": object}).replace({"age": {clean.age[4]: "4O"}}).to_csv("f", index=False)
    train = [
        "train",
        "f",
        "--label",
        "bad",
        "--costs",
        "0.9",
        "--model",
        "linear",
        "--holdout",
        "0",
        "-o",
        "m",
    ]
    refused(wauc(*train), "row 6, column 'age': '4O' is not a number.*--category 'age'")
    assert wauc(*train, "--category", "age").status == 0


def test_predict_names_what_is_missing_and_keeps_the_old_output(wauc, clean, model):
    clean.drop(columns=["age", "region"]).to_csv("f", index=False)
    Path("out.csv").write_text("old")
    refused(wauc("predict", model, "f", "-o", "out.csv"), "no column 'age', 'region'")
    refused(wauc("predict", "f", "f"), "not a wauc model")
    Path("link").symlink_to("f")
    refused(wauc("predict", model, "f", "-o", "link"), "also an input")
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupt_leaves_no_file(clean, model, tmp_path, stop):
    head, rows = clean.to_csv(index=False).encode().split(b"\n", 1)
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([WAUC, "predict", model, "-", "-o", "out.csv"], **options) as process:
        process.stdin.write(head + b"\n" + rows * 600)
        process.stdin.flush()
        while not list(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        process.stdin.close()  # a run that ignored the signal would now finish its file
        assert process.wait(60) == 130 and process.stderr.read().endswith(b"wauc: interrupted.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly(clean, model, tmp_path):
    clean.sample(9000, replace=True, random_state=0).to_csv(tmp_path / "f", index=False)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([WAUC, "predict", model, tmp_path / "f"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 141 and len(process.stderr.readlines()) == 1
