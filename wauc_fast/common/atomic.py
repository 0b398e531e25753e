"""Writing a file so that a crash leaves either the old one or the whole new one."""

import os
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

FilePath = str | os.PathLike[str]
#: Some network disks do not share locks, so what was meant for another name must also be this old.
ABANDONED_SECONDS = 24 * 3600


def _lock(stream: IO[bytes], *, wait: bool) -> None:
    """The system lets go of it when the writer dies. Windows guards an open file by itself."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def scratch_of(partial: FilePath) -> Path:
    """A folder that a writer may make for its working files. It goes when the partial file does."""
    return Path(partial).with_suffix(".scratch")


def _remove_abandoned(folder: Path, prefix: str) -> None:
    for partial in folder.glob(".wauc-*.partial"):
        with suppress(OSError):
            age = time.time() - partial.stat().st_mtime
            if partial.is_file() and (partial.name.startswith(prefix) or age > ABANDONED_SECONDS):
                with partial.open("r+b") as stream:
                    _lock(stream, wait=False)
                    if sys.platform == "win32":
                        stream.close()
                    shutil.rmtree(scratch_of(partial), ignore_errors=True)
                    partial.unlink()


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    prefix = f".wauc-{zlib.crc32(os.fsencode(target.name)):08x}-"  # short, whatever the name
    _remove_abandoned(target.parent, prefix)
    while True:
        partial = target.with_name(f"{prefix}{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as held:
                with suppress(OSError):  # a disk with no locks
                    _lock(held, wait=True)
                if not partial.exists():  # another writer tidied it away before it was locked
                    continue
                with suppress(FileNotFoundError):
                    shutil.copymode(target, partial)
                yield held
                held.flush()
                os.fsync(held.fileno())
                if sys.platform == "win32":
                    held.close()
                partial.replace(target)
                return
        finally:
            shutil.rmtree(scratch_of(partial), ignore_errors=True)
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
        if error.errno and (error.filename is None or str(error.filename).endswith(".partial")):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
