"""`wauc-ref`, with files of answers and with programs that behave badly."""

import hashlib
import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from wauc_ref.cli import main
from wauc_ref.conformance.catalogue import catalogue

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "protocol_1.jsonl"
AUC = ["--operations", "auc"]


@pytest.fixture
def answers(capsys):
    assert main(["vectors", *AUC]) == 0
    return [
        {"id": v["id"], **v["expected"]}
        for v in map(json.loads, capsys.readouterr().out.splitlines())
    ]


def judged(tmp_path, lines, *options, encoding="utf-8"):
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\r\n" for line in lines)
    (tmp_path / "answers").write_text(text, encoding=encoding)
    return main(["check", "--answers", str(tmp_path / "answers"), *options])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_right_answers_pass_in_any_order(tmp_path, answers, encoding):
    assert judged(tmp_path, ["", *answers[::-1]], *AUC, encoding=encoding) == 0


@pytest.mark.parametrize(
    "wrong", [0.123, "nan", float("nan"), None, "text", [], [[1], 2], {}, True]
)
def test_a_wrong_answer_is_a_mismatch(tmp_path, answers, wrong, capsys):
    assert judged(tmp_path, [answers[0] | {"result": wrong}, *answers[1:]], *AUC, "--json") == 1
    assert json.loads(capsys.readouterr().out)["failures"][0]["id"] == answers[0]["id"]


def test_missing_answers_never_pass(tmp_path, answers):
    declined = [{"id": each["id"], "unsupported": True} for each in answers]
    for lines in [], answers[1:], declined, [declined[0], *answers[1:]]:
        assert judged(tmp_path, lines, *AUC) == 1
    assert judged(tmp_path, answers) == 1


@pytest.mark.parametrize(
    "line", ["rubbish", "[1]", {"id": "auc-0", "result": 1}, {"id": "a", "protocol": 2}, "twice"]
)
def test_a_malformed_file_is_a_protocol_error(tmp_path, answers, line, capsys):
    assert judged(tmp_path, [*answers, answers[0] if line == "twice" else line], *AUC) == 2
    assert f"Line {len(answers) + 1} of" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import time; time.sleep(60)", "hung for 1 s after 0 of"),
        ("while True: print()", "hung"),
        ("raise SystemExit('out of cheese')", "out of cheese"),
        ("pass", "exited with status 0 after 0 of"),
        ("import os; os.abort()", "killed by signal"),
        ("print('Loading...')", "'Loading...'"),
        ("import os\nwhile True: os.write(1, bytes([255]) * 99999)", "not a JSON object"),
    ],
)
def test_a_bad_program_gets_a_clear_report(script, message, capsys):
    timeout = "1" if "hung" in message else "60"
    assert main(["check", "--timeout", timeout, "--", sys.executable, "-c", script]) == 2
    assert message in capsys.readouterr().out


def test_a_program_that_does_not_exist(tmp_path, capsys):
    assert main(["check", "--", str(tmp_path / "absent")]) == 2
    assert "Cannot start" in capsys.readouterr().out


def test_stored_vectors_are_still_read(tmp_path):
    lines = [
        {"id": v["id"], **v["expected"]} for v in map(json.loads, STORED.read_text().splitlines())
    ]
    assert judged(tmp_path, lines, "--vectors", str(STORED)) == 0


def test_the_questions_of_protocol_1_do_not_change():
    """Answers that users have saved are matched to them by id."""
    ids = "".join(case.id for dtype in ("float64", "float32") for case in catalogue(dtype))
    assert hashlib.sha256(ids.encode()).hexdigest()[:12] == "e2c4f92f62ae"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_javascript_client(dtype, capsys):
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    client = ROOT / "examples" / "conformance" / "metrics.js"
    assert main(["check", "--dtype", dtype, "--json", "--", "node", str(client)]) == 0
    assert len(json.loads(capsys.readouterr().out)["checked"]) == 9


@pytest.mark.slow
def test_the_jax_client(capsys):
    if not find_spec("jax"):
        pytest.skip("needs JAX")
    client = ROOT / "examples" / "conformance" / "jax_client.py"
    assert main(["check", "--json", "--", sys.executable, str(client)]) == 0
    checked = json.loads(capsys.readouterr().out)["checked"]
    assert {"wauc_loss", "wauc_hypergradient", "saccl_step"} <= set(checked)


def test_a_run_goes_through_the_protocol(tmp_path, capsys):
    options = ["--operations", "wauc_run", "--inners", "softplus", "--without", "optimizer"]
    assert main(["vectors", *options]) == 0
    vectors = list(map(json.loads, capsys.readouterr().out.splitlines()))
    lines = [{"id": v["id"], **v["expected"]} for v in vectors]
    assert len(lines) == 2 and judged(tmp_path, lines, *options) == 0
    lines[0]["result"][4][-1] += 1e-4
    assert judged(tmp_path, lines, *options) == 1
    assert "step 5 is the first that is wrong, in the bias" in capsys.readouterr().out
