"""From a path or standard input to bytes or text, whatever the packing and the encoding."""

import codecs
import gzip
import io
import json
import sys
import tempfile
from contextlib import ExitStack
from typing import IO, Any

from wauc_fast.cli.messages import BadInput, notice
from wauc_fast.cli.tables import limits

PEEKED = 4096
KINDS = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}


class _Peeked(io.RawIOBase):
    """A stream whose first bytes are known, even if it is a pipe, and whose bytes are counted."""

    def __init__(self, stream: Any, name: str, packed: "_Peeked | None" = None) -> None:
        self.stream = stream
        self.name = name
        self.packed = packed
        self.count = 0
        self.start = stream.read(PEEKED)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # `read` would wait on a stalled pipe for the rest, with a Ctrl-C still unanswered.
        data = self.start[self.count : self.count + len(buffer)] or self.stream.read1(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        if self.packed is not None:
            require_modest(self.name, self.count, self.packed.count)
        return len(data)


def require_modest(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(limits.FREE_BYTES, limits.PACKING * packed):
        raise BadInput(
            f"{name} unpacks to more than the limit of {limits.PACKING} times its size. If it is "
            "real data, save it as plain CSV."
        )


class Source:
    """`kind` is "text" or one of `KINDS`, by content: a file's name can be wrong."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.name = "standard input" if path == "-" else path
        self._stack = stack
        self._file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
        self._bytes = _Peeked(self._file, self.name)
        if self._bytes.start.startswith(b"\x1f\x8b"):
            self._bytes = _Peeked(gzip.open(self._bytes), self.name, self._bytes)  # noqa: SIM115
        self.kind = next((k for s, k in KINDS.items() if self._bytes.start.startswith(s)), "text")

    def scratch(self) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile())

    def seekable(self) -> IO[bytes]:
        if self._bytes.packed is None and self._file.seekable():
            self._file.seek(0)
            return self._file
        copy = self.scratch()
        while block := self._bytes.read(2**20):
            copy.write(block)
            if copy.tell() > limits.WHOLE_BYTES:
                raise BadInput(f"{self.name} is over {limits.WHOLE_BYTES:,} bytes. Give its path.")
        return copy

    def text(self, encoding: str | None) -> io.TextIOWrapper:
        """Decoded as it streams. A detector would need the whole file, to see a late accent."""
        errors = "strict"
        if encoding is None:
            encoding = json.detect_encoding(self._bytes.start)  # which of UTF-8, -16 and -32
            if encoding.startswith("utf-8"):  # Excel's "CSV" looks the same until its first accent
                errors = f"wauc-{id(self)}"
                self._told = False
                codecs.register_error(errors, self._as_windows)
        try:
            return io.TextIOWrapper(io.BufferedReader(self._bytes, 2**16), encoding, errors, "")
        except LookupError:
            raise BadInput(f"--encoding {encoding} is unknown. Try utf-8 or cp1250.") from None

    def _as_windows(self, error: Any) -> tuple[str, int]:
        if not self._told:
            notice(f"{self.name} is not UTF-8: read as Windows-1252. --encoding names another.")
            self._told = True
        byte = error.object[error.start : error.start + 1]
        return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1
