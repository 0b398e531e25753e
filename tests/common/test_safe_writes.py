"""A file is the old one or a whole new one, whatever happens to its writer."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wauc_fast.common.atomic import atomic_write


def test_of_several_threads_one_whole_file_survives(tmp_path):
    halfway = threading.Barrier(4)

    def write(byte):
        for _ in range(10):
            with atomic_write(tmp_path / "f") as stream:
                stream.write(bytes([byte]) * 10_000)
                halfway.wait(30)
                stream.write(bytes([byte]) * 10_000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    data = (tmp_path / "f").read_bytes()
    assert data == data[:1] * 20_000 and os.listdir(tmp_path) == ["f"]


def test_a_killed_writer_leaves_the_old_file_whole(tmp_path):
    script = (
        "import os, sys; from wauc_fast.common.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), 9)"
    )
    path = tmp_path / "f"
    path.write_text("old")
    subprocess.run([sys.executable, "-c", script, path], check=False)
    assert path.read_text() == "old"
    assert [each.read_text() for each in tmp_path.glob(".wauc-*.partial")] == ["half"]
    with atomic_write(path) as stream:
        stream.write(b"new")
    assert path.read_text() == "new"


def test_a_file_has_the_usual_permissions_or_keeps_its_own(tmp_path):
    plain = tmp_path / "plain"
    plain.touch()
    path = tmp_path / "f"
    for mode in plain.stat().st_mode, plain.stat().st_mode & ~0o044:
        if path.exists():
            path.chmod(mode)
        with atomic_write(path) as stream:
            stream.write(b"new")
        assert path.stat().st_mode == mode


def test_the_longest_name(tmp_path):
    with atomic_write(path := tmp_path / ("n" * 255)) as stream:
        stream.write(b"new")
    assert path.read_text() == "new"


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught, atomic_write(tmp_path / "f") as stream:
        stream.write(b"new")
    assert caught.value.filename == str(tmp_path / "f") and not os.listdir(tmp_path)
