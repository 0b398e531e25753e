"""Running a command: guard its outputs, and turn every expected failure into one line."""

import os
import signal
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from wauc_fast.cli.arguments import parser
from wauc_fast.cli.folders import files_in
from wauc_fast.cli.messages import BadInput, notice

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def _same_file(output: Path, other: str) -> bool:
    try:
        theirs = os.fstat(sys.stdin.fileno()) if other == "-" else os.stat(other)
        return output.is_file() and os.path.samestat(output.stat(), theirs)
    except OSError:
        return False


def _check_outputs(options: Namespace) -> None:
    """Before the work, so that none is wasted."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    inputs = [given[name] for name in ("test", "model_file", "costs", "cost") if name in given]
    inputs += files_in(given.get("file", []))
    outputs = [given[name] for name in ("output", "report", "picture") if name in given]
    if options.command == "predict" and outputs == ["-"]:
        return
    for path in map(Path, outputs):
        if any(_same_file(path, each) for each in inputs):
            raise BadInput(f"{path} is also an input, and would be lost. Choose another name.")
        if path.is_dir() or str(path) == "-":
            raise BadInput(f"Cannot write {path}: the name of a file is needed.")
        if not path.parent.is_dir():
            raise BadInput(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise BadInput(f"Cannot write {path}: permission denied.")
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise BadInput("The model and the report need different names.")


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:  # a process of its own
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so half-written files go too
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        options = parser().parse_args(arguments)
        _check_outputs(options)
        import_module(f"wauc_fast.cli.{options.module}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        return PIPE_CLOSED
    except KeyboardInterrupt:
        notice("wauc: interrupted.")
        return INTERRUPTED
    except OSError as error:
        notice(f"wauc: {error.filename}: {error.strerror}." if error.filename else f"wauc: {error}")
        return BAD_INPUT
    except (ValueError, MemoryError) as error:
        notice(f"wauc: {str(error) or 'there is not enough memory. Use a sample of the rows.'}")
        return BAD_INPUT
    return 0
