"""Protocol 1: questions and answers as JSON Lines, in files or through a program's pipes."""

import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from wauc_ref.conformance.case import DTYPES, PROTOCOL, Answer, Case, from_json
from wauc_ref.conformance.operations import EVERY_OPERATION

LONGEST_LINE = 2**24


class ProtocolError(Exception):
    """The exchange itself went wrong, so no verdict on the numbers is possible."""


def _record(line: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("id"), str):
        raise ProtocolError(
            f"{where} is not a JSON object with an id: {line.strip()[:120]!r}. Write one object a "
            "line, infinities as strings, and anything else to standard error."
        )
    if record.get("protocol", PROTOCOL) != PROTOCOL:
        raise ProtocolError(f"{where} is in protocol {record['protocol']}; this release reads 1.")
    return record


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ProtocolError(f"Cannot read {path}: {error}") from None
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            yield line, f"Line {number} of {path}"


def read_vectors(path: Path) -> list[Case]:
    cases = []
    for line, where in _lines(path):
        get: Any = _record(line, where).get
        known = get("operation") in list(EVERY_OPERATION) and get("dtype") in DTYPES
        refused = isinstance(get("expected"), dict) and "error" in get("expected")
        case = Case(
            get("operation"), from_json(get("arguments")), get("exposes"), get("dtype"), refused
        )
        if not known or case.id != get("id"):
            raise ProtocolError(f"{where} is not a case as `wauc-ref vectors` wrote it.")
        cases.append(case)
    return cases


def _add(answers: dict[str, Answer], known: set[str], line: str, where: str) -> None:
    record = _record(line, where)
    kinds = [kind for kind in ("result", "error") if record.get(kind) is not None]
    if record.get("unsupported") is True:
        kinds.append("unsupported")
    if record["id"] not in known:
        raise ProtocolError(
            f"{where} answers {record['id']!r}, which is no case. Give the same --dtype and "
            "--including as for the vectors, or name their file with --vectors."
        )
    if record["id"] in answers:
        raise ProtocolError(f"{where} answers {record['id']} a second time.")
    if len(kinds) > 1 or not (kinds or "result" in record):
        raise ProtocolError(f'{where} must have one of "result", "error" and "unsupported".')
    kind = kinds[0] if kinds else "result"  # some JSON writers turn NaN into null
    answers[record["id"]] = Answer(kind, record[kind])


def read_answers(path: Path, cases: list[Case]) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    known = {case.id for case in cases}
    for line, where in _lines(path):
        _add(answers, known, line, where)
    return answers


def _feed(pipe: IO[bytes], cases: list[Case]) -> None:
    with suppress(OSError), pipe:  # the program may end without reading everything
        for case in cases:
            pipe.write(json.dumps(case.request()).encode() + b"\n")
            pipe.flush()


def _drain(pipe: IO[bytes], keep: Any, longest: int) -> None:
    with pipe:
        while line := pipe.readline(longest):
            keep(line)
    keep(b"")


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)  # with whatever it started
        process.kill()
    process.wait()


def _listen(
    process: subprocess.Popen[bytes], output: queue.Queue[bytes], cases: list[Case], timeout: float
) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    known = {case.id for case in cases}
    deadline = time.monotonic() + timeout

    def progress() -> str:
        waiting = next((f"; the next is {case.id}" for case in cases if case.id not in answers), "")
        return f"after {len(answers)} of {len(cases)} answers{waiting}"

    try:
        while line := output.get(timeout=max(deadline - time.monotonic(), 0)):
            if line.strip():
                where = f"Answer {len(answers) + 1} of the program"
                _add(answers, known, line.decode("utf-8-sig", "replace"), where)
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise queue.Empty
        status = process.wait(timeout)
    except (queue.Empty, subprocess.TimeoutExpired):
        raise ProtocolError(
            f"The program hung for {timeout:g} s {progress()}. It must exit when its input ends. "
            "If it is only slow, raise --timeout."
        ) from None
    if status or len(answers) < len(cases):
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise ProtocolError(f"The program {ending} {progress()}.")
    return answers


def ask_program(command: list[str], cases: list[Case], timeout: float) -> dict[str, Answer]:
    """Every question is sent without waiting, so a program that buffers its output works too."""
    pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        process = subprocess.Popen(command, start_new_session=True, **pipes)
    except OSError as error:
        raise ProtocolError(f"Cannot start {command[0]}: {error.strerror}.") from None
    output = queue.Queue[bytes](16)
    complaints = deque[bytes](maxlen=12)
    threads = [
        threading.Thread(target=_feed, args=(process.stdin, cases), daemon=True),
        threading.Thread(
            target=_drain, args=(process.stdout, output.put, LONGEST_LINE), daemon=True
        ),
        threading.Thread(target=_drain, args=(process.stderr, complaints.append, 500), daemon=True),
    ]
    for thread in threads:
        thread.start()
    try:
        try:
            return _listen(process, output, cases, timeout)
        finally:
            _stop(process)
    except ProtocolError as error:
        threads[-1].join(1)
        said = b"".join(complaints).decode(errors="replace").strip()
        raise ProtocolError(f"{error}\nIts last words:\n{said}" if said else str(error)) from None
