"""Writing a file so that a crash leaves either the old one or the whole new one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

FilePath = str | os.PathLike[str]
PREFIX = ".wauc-"


def scratch_of(partial: FilePath) -> Path:
    """A folder for the working files of a writer. It goes when the partial file does."""
    return Path(partial).with_suffix(".scratch")


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryDirectory(".scratch", PREFIX, target.parent) as scratch:
        # Beside the folder, since what `tempfile` makes is readable by its owner alone.
        partial = Path(scratch).with_suffix(".partial")
        try:
            with partial.open("xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: FilePath) -> Iterator[IO[bytes]]:
    """Of several writers to one path, the last to finish wins. An `OSError` names the path."""
    given = Path(path)
    is_device = given.exists() and not given.is_file()  # or a pipe: neither may be replaced
    if not is_device and not given.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {given}: the folder {given.parent} does not exist.")
    try:
        with given.open("wb") if is_device else _replacing(given.resolve()) as stream:
            yield stream
    except OSError as error:
        if error.errno and (error.filename is None or PREFIX in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
