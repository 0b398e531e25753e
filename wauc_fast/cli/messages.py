"""What the commands say on standard error, one line at a time."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(ValueError):
    """The user can mend it, and the message says how."""


def printable(text: str) -> str:
    """Text from a file must not start a new line or steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: object) -> str:
    return repr(text if len(text := str(text)) <= 60 else text[:57] + "...")


def some(items: list[str], most: int = 12) -> str:
    return ", ".join(items[:most]) + (
        f" and {len(items) - most:,} more" if len(items) > most else ""
    )


#: Lists that keep a copy of each notice that starts as a warning does.
_listeners: list[list[str]] = []
WARNING = "Warning: "


def notice(text: str) -> None:
    if text.startswith(WARNING):
        for listener in _listeners:
            listener.append(text.removeprefix(WARNING))
    print(printable(text), file=sys.stderr, flush=True)


class Warnings(list[str]):
    """Each is said at once, and kept for the report and the JSON."""

    def add(self, text: str) -> None:
        if text not in self:
            self.append(text)
            notice(WARNING + text)

    @contextmanager
    def overhearing(self) -> Iterator[None]:
        """Keep the warnings that other code prints."""
        _listeners.append(self)
        try:
            yield
        finally:
            _listeners.pop()

    @contextmanager
    def catching(self, *ignored: type[Warning]) -> Iterator[None]:
        """The library's own warnings, as lines and not as tracebacks."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        for each in caught:
            if issubclass(each.category, UserWarning) and not issubclass(each.category, ignored):
                self.add(str(each.message))
