"""What the commands say on standard error, one line at a time."""

import sys


class BadInput(ValueError):
    """The user can mend it, and the message says how."""


def printable(text: str) -> str:
    """Text from a file must not start a new line or steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: object) -> str:
    return repr(text if len(text := str(text)) <= 60 else text[:57] + "...")


def some(items: list[str], most: int = 12) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" * (len(items) > most))


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
