"""Running a command: guard its outputs, and turn every expected failure into one line."""

import os
import signal
import sys
from importlib import import_module

from wauc_fast.cli.arguments import parser
from wauc_fast.cli.destinations import check_outputs
from wauc_fast.cli.messages import notice

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:  # a process of its own
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so half-written files go too
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        options = parser().parse_args(arguments)
        check_outputs(options)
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
