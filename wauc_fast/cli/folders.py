"""The files that a command's FILE arguments stand for."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from wauc_fast.cli.messages import BadInput, notice, some

#: What lies beside tables, and is none. Every other file is read, so that no rows are lost.
NOTE_ENDINGS = {
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".pptx", ".html", ".png", ".jpg", ".jpeg", ".svg"),
    *(".json", ".yaml", ".yml", ".toml", ".ini", ".log", ".crc", ".md5", ".sha256", ".db"),
    *(".py", ".ipynb", ".r", ".sql", ".sh", ".wauc"),
}
NOTE_NAMES = {"readme", "license", "licence", "manifest"}
#: Spark, Dask, Excel and the system keep their own notes under such names.
HIDDEN = ".", "_", "~$"


def files_in(names: list[str], *, quiet: bool = False) -> list[str]:
    """A folder stands for its tables, at any depth, in the order of their names."""
    found = []
    for name in names:
        found += _tables(Path(name), quiet) if Path(name).is_dir() else [name]
    seen: set[Path] = set()
    for name in found:
        if (place := Path(name).resolve()) in seen:
            raise BadInput(f"{name} is given twice, so its rows would count twice.")
        seen.add(place)
    return found


def _raise(error: OSError) -> NoReturn:
    raise error


def _files(folder: Path) -> Iterator[Path]:
    """`rglob` would pass over a linked or unreadable subfolder in silence."""
    for parent, subfolders, files in os.walk(folder, onerror=_raise, followlinks=True):
        subfolders[:] = [name for name in subfolders if "=" in name or not name.startswith(HIDDEN)]
        yield from (Path(parent, name) for name in files)


def _is_note(path: Path) -> bool:
    return (
        path.name.startswith(HIDDEN)
        or path.suffix.lower() in NOTE_ENDINGS
        or path.stem.lower() in NOTE_NAMES
    )


def _tables(folder: Path, quiet: bool) -> list[str]:
    files = sorted(_files(folder))
    tables = [str(path) for path in files if not _is_note(path)]
    if not tables:
        raise BadInput(f"The folder {folder} has no table: CSV, TSV, Parquet or a workbook.")
    notes = [path.name for path in files if _is_note(path) and not path.name.startswith(".")]
    if notes and not quiet:
        notice(f"{folder}: not read as tables: {some(notes)}. To read one, give its name too.")
    return tables
