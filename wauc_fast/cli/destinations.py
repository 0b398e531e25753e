"""Checking where a command will write, before the work, so that no work and no file is lost."""

import os
import sys
import zipfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from wauc_fast.cli.folders import files_in
from wauc_fast.cli.messages import BadInput

MODEL = "a model"
REPORT = "a web page"
PICTURE = "a picture"
TABLE = "a table or other data"
STARTS = {b"<!doctype html": REPORT, b"<html": REPORT, b"\x89png": PICTURE}
ENDINGS = {".wauc": MODEL, ".html": REPORT, ".htm": REPORT}
ENDINGS |= dict.fromkeys([".png", ".jpg", ".jpeg", ".svg", ".pdf"], PICTURE)


def _kind_of(path: Path) -> str:
    """By what an existing file holds, or failing that by its name."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if "model.json" in archive.namelist():
            return MODEL
    with path.open("rb") as stream:
        head = stream.read(64).lstrip().lower()
    by_name = ENDINGS.get(path.suffix.lower(), TABLE)
    return next((kind for start, kind in STARTS.items() if head.startswith(start)), by_name)


def _same_file(output: Path, other: str) -> bool:
    try:
        theirs = os.fstat(sys.stdin.fileno()) if other == "-" else os.stat(other)
        return output.is_file() and os.path.samestat(output.stat(), theirs)
    except OSError:
        return False


def _check(path: Path, kind: str, inputs: list[str]) -> None:
    if any(_same_file(path, each) for each in inputs):
        raise BadInput(f"{path} is also an input, and would be lost. Choose another name.")
    if path.is_dir() or str(path) == "-":
        raise BadInput(f"Cannot write {path}: the name of a file is needed.")
    if not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: permission denied.")
    if path.is_file() and path.stat().st_size and (found := _kind_of(path)) != kind:
        raise BadInput(
            f"{path} is {found}, and would be replaced by {kind}. Choose another name, or delete "
            "it first."
        )


def check_outputs(options: Namespace) -> None:
    """An output may replace an earlier one of its kind, and nothing else."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    inputs = [given[name] for name in ("test", "model_file", "costs", "cost") if name in given]
    inputs += files_in(given.get("file", []), quiet=True)
    predicts = options.command == "predict"
    if predicts and given["output"] == "-":
        return
    kinds = {"output": TABLE if predicts else MODEL, "report": REPORT, "picture": PICTURE}
    outputs = [(Path(given[flag]), kind) for flag, kind in kinds.items() if flag in given]
    for path, kind in outputs:
        _check(path, kind, inputs)
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise BadInput("The model and the report need different names.")
