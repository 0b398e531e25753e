"""Checkpoints: their format, and how they are written, checked and read."""

import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from wauc_fast.common import legacy
from wauc_fast.common.atomic import FilePath, atomic_write
from wauc_fast.common.ranks import from_every_rank, from_first_rank, own_rank
from wauc_fast.common.trees import mapped
from wauc_fast.training import shards

T = TypeVar("T")

FORMAT = 2
#: MS-DOS's bit for a directory, in a ZIP entry's attributes.
FOLDER = 0x10


def require_known_format(state: Any) -> None:
    version = state.get("wauc_checkpoint") if isinstance(state, dict) else None
    if not isinstance(version, int):
        raise ValueError("This is not a SACCL checkpoint: it has no 'wauc_checkpoint' version.")
    if version > FORMAT:
        raise ValueError(
            f"The checkpoint has format {version}, but this release reads up to {FORMAT}. "
            "Upgrade wauc."
        )


def migrated(state: Any) -> dict[str, Any]:
    """A state of any known format, in today's."""
    require_known_format(state)
    if state["wauc_checkpoint"] == FORMAT:
        return state
    # Format 1 has no record of its run, and its only partial-AUC surrogate was the tight bound.
    state = state | {"wauc_checkpoint": FORMAT}
    if "run" in state:
        state["run"] = {"steps": 0, "identity": None} | state["run"]
    if "(fpr_range=" in state.get("loss", ""):
        state["loss"] = state["loss"].removesuffix(")") + ", surrogate='tight')"
    return state


def require_keys(state: dict[str, Any], *keys: str) -> None:
    if missing := [key for key in keys if key not in state]:
        raise ValueError(f"The saved state is damaged: it lacks {', '.join(map(repr, missing))}.")


def without_numpy(state: Any) -> Any:
    """NumPy's numbers as Python's, since `weights_only=True` loads no others."""
    if isinstance(state, np.generic | np.ndarray):
        return state.tolist()
    if isinstance(state, dict):
        items = [(without_numpy(key), without_numpy(item)) for key, item in state.items()]
        state.clear()  # in place, which keeps its class and its attributes
        for key, item in items:
            state[key] = item
    elif type(state) in (list, tuple):
        return type(state)(map(without_numpy, state))
    return state


def typed_like(live: Any, saved: Any) -> Any:
    """The way back, where the running object holds NumPy's: a float32 rate decays to other bits."""
    if isinstance(live, np.generic) and isinstance(saved, int | float):
        return type(live)(saved)
    if isinstance(live, np.ndarray) and isinstance(saved, list):
        return np.array(saved, live.dtype)
    if isinstance(live, dict) and isinstance(saved, dict):
        for key in live.keys() & saved.keys():
            saved[key] = typed_like(live[key], saved[key])
    elif type(live) is type(saved) and type(live) in (list, tuple) and len(live) == len(saved):
        return type(live)(map(typed_like, live, saved))
    return saved


def save(state: dict[str, Any], path: FilePath, model: nn.Module, world: int) -> None:
    if not shards.is_sharded(model):
        _on_first_rank(lambda: write(state, Path(path)), world)
        return
    folder = Path(path) / from_first_rank(shards.PREFIX + uuid.uuid4().hex[:8], world)
    folder.parent.mkdir(exist_ok=True)
    marked, tensors = shards.split(state, model)
    shards.write(tensors, folder)
    marked = mapped(lambda each: each.cpu() if isinstance(each, torch.Tensor) else each, marked)
    # Ranks may differ in what is not sharded, such as BatchNorm's statistics.
    ranks = from_every_rank((marked, shards.checksums(folder, own_rank(world))), world)
    index = {"wauc_checkpoint": FORMAT, "shards": folder.name, "ranks": ranks}
    _on_first_rank(lambda: write(index, folder.with_name(shards.INDEX)), world)
    shards.remove_others(folder)


def load(path: FilePath, model: nn.Module, world: int) -> dict[str, Any] | None:
    """None if there is no such checkpoint yet. Only the first rank needs to see a single file."""
    given = Path(path)
    sharded = shards.is_sharded(model)

    def first() -> dict[str, Any] | None:
        if given.exists() and given.is_dir() != sharded:
            wanted = "a folder, for a model under fully_shard" if sharded else "a file"
            raise ValueError(f"it should be {wanted}")
        file = given / shards.INDEX if sharded else given
        if not file.exists():
            return None
        require_known_format(state := read(file))
        return state

    try:
        found = _on_first_rank(first, world)
        if found is None:
            return None
        return migrated(_with_shards(found, given, model, world) if sharded else found)
    except Exception as error:  # torch raises many kinds
        reason = str(error).split("\n")[0] or type(error).__name__
        raise ValueError(f"Cannot resume from {path}, which is left as it is: {reason}") from None


def _with_shards(index: dict[str, Any], path: Path, model: nn.Module, world: int) -> dict[str, Any]:
    require_keys(index, "shards", "ranks")
    folder = path / Path(index["shards"]).name
    ranks = index["ranks"]
    rank = own_rank(world)
    own = [name for _, sums in ranks[rank::world] for name in shards.damaged(folder, sums)]
    if bad := [name for each in from_every_rank(own, world) for name in each]:
        raise ValueError(f"{folder.name}/{bad[0]} is missing, or does not match its checksum")
    return shards.joined(ranks[rank % len(ranks)][0], model, folder)


def _on_first_rank(work: Callable[[], T], world: int) -> T:
    """Every rank waits for it, and gets its result or its error."""
    found: Any = None
    if own_rank(world) == 0:
        try:
            found = work()
        except Exception as error:
            found = error
    found = from_first_rank(found, world)
    if isinstance(found, Exception):
        raise found
    return found


def write(state: dict[str, Any], path: Path) -> None:
    with atomic_write(path) as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # torch fails to close the archive, which hides a full disk
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def read(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, and never reads them
            entries = archive.infolist()
            if any(each.CRC for each in entries) and (bad := archive.testzip()):
                raise ValueError(f"it is damaged: {bad} does not match its checksum")
            # torch reads nothing for such an entry, and leaves its tensor uninitialised.
            if folders := [e.filename for e in entries if e.file_size and e.external_attr & FOLDER]:
                raise ValueError(f"it is damaged: {folders[0]} is marked as a folder")
    with torch.serialization.safe_globals(legacy.numpy_numbers()):
        return torch.load(path, map_location="cpu", weights_only=True)
