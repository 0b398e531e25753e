"""Checkpoints of a model under `fully_shard`, whose tensors no rank holds whole.

Such a checkpoint is a folder. `torch.distributed.checkpoint` writes the sharded tensors to a
subfolder, and `run.pt` holds all else and names that subfolder. It is replaced last, so a crash
leaves the earlier checkpoint whole.
"""

import shutil
import sys
import zlib
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from wauc_fast.common.trees import mapped

INDEX = "run.pt"
PREFIX = "shards-"
#: Starts the text that stands in `run.pt` for a sharded tensor.
MARK = "wauc sharded tensor "


def is_sharded(model: nn.Module) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")  # importing it takes a second
    return fsdp is not None and any(isinstance(m, fsdp.FSDPModule) for m in model.modules())


def _templates(model: nn.Module) -> dict[str, Any]:
    from torch.distributed.tensor import DTensor

    return {name: each for name, each in model.state_dict().items() if isinstance(each, DTensor)}


def split(state: dict[str, Any], model: nn.Module) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The state with a mark in place of each sharded tensor, and those tensors by their marks."""
    from torch.distributed.tensor import DTensor

    def layout(tensor: DTensor) -> Hashable:
        return tensor.shape, tensor.placements, tensor.device_mesh

    named = {layout(each): name for name, each in _templates(model).items()}
    tensors: dict[str, Tensor] = {}

    def mark(value: Any) -> Any:
        if not isinstance(value, DTensor):
            return value
        if layout(value) not in named:
            raise ValueError(
                f"Cannot save a sharded tensor of shape {tuple(value.shape)}, which no parameter "
                "has. Use an optimiser whose state has its parameters' shapes."
            )
        dtype = str(value.dtype).removeprefix("torch.")
        tensors[key := f"{MARK}{len(tensors)} {dtype} {named[layout(value)]}"] = value
        return key

    return mapped(mark, state), tensors


def write(tensors: dict[str, Tensor], folder: Path) -> None:
    from torch.distributed import checkpoint

    checkpoint.save(tensors, checkpoint_id=folder)


def checksums(folder: Path, rank: int) -> dict[str, int]:
    """Of the files that this rank wrote. Unlike a ZIP file, they carry none of their own."""
    return {path.name: _checksum(path) for path in folder.glob(f"__{rank}_*")}


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as stream:
        while chunk := stream.read(2**24):
            value = zlib.crc32(chunk, value)
    return value


def damaged(folder: Path, expected: dict[str, int]) -> list[str]:
    paths = {folder / name: value for name, value in expected.items()}
    return [p.name for p, value in paths.items() if not p.is_file() or _checksum(p) != value]


def joined(marked: dict[str, Any], model: nn.Module, folder: Path) -> dict[str, Any]:
    """The way back from `split`. The number of ranks may have changed."""
    from torch.distributed import checkpoint

    templates = _templates(model)
    tensors = {}

    def empty(value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith(MARK)):
            return value
        _, dtype, name = value.removeprefix(MARK).split(" ", 2)
        if name not in templates:
            raise ValueError(f"it is for a model with a sharded {name}, which this one lacks")
        tensors[value] = torch.empty_like(templates[name], dtype=getattr(torch, dtype))
        return tensors[value]

    state = mapped(empty, marked)
    try:
        checkpoint.load(tensors, checkpoint_id=folder)
    except checkpoint.CheckpointException as error:
        raise ValueError(str(next(iter(error.failures.values()))[0])) from None
    return state


def remove_others(kept: Path) -> None:
    if dist.get_rank() == 0:
        for other in kept.parent.glob(f"{PREFIX}*"):
            if other != kept:
                shutil.rmtree(other)
