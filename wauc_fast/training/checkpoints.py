"""Checkpoints: their format, and the random state that makes a resumed run identical."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from wauc_fast.files import FilePath, atomic_write
from wauc_fast.losses.batch import ranks

FORMAT = 1


def require_known_format(state: Any) -> None:
    version = state.get("wauc_checkpoint") if isinstance(state, dict) else None
    if not isinstance(version, int):
        raise ValueError("This is not a SACCL checkpoint: it has no 'wauc_checkpoint' version.")
    if version > FORMAT:
        raise ValueError(
            f"The checkpoint has format {version}, but this release reads up to {FORMAT}. "
            "Upgrade wauc."
        )


def from_every_rank(value: Any, world: int) -> list[Any]:
    gathered = [value] * world
    if world > 1:
        dist.all_gather_object(gathered, value)
    return gathered


def _generators(loader: Any) -> list[torch.Generator]:
    batches = getattr(loader, "batch_sampler", None)
    owners = loader, getattr(loader, "sampler", None), getattr(batches, "sampler", None)
    found = (getattr(owner, "generator", None) for owner in owners)
    return [each for each in found if isinstance(each, torch.Generator)]


def random_state(loader: Any, device: torch.device) -> dict[str, Any]:
    """Of every generator that shuffling, dropout or augmentation may draw from."""
    numpy: Any = np.random.get_state(legacy=True)
    state = {
        "python": random.getstate(),
        "numpy": (numpy[0], numpy[1].tolist(), *numpy[2:]),
        "torch": torch.get_rng_state(),
        "loader": [generator.get_state() for generator in _generators(loader)],
    }
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def restore_random_state(state: dict[str, Any], loader: Any, device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    for generator, saved in zip(_generators(loader), state["loader"], strict=False):
        generator.set_state(saved)
    if device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


def rank(world: int) -> int:
    return dist.get_rank() if world > 1 else 0


def save(state: dict[str, Any], path: FilePath, world: int) -> None:
    if rank(world) == 0:
        with atomic_write(path) as stream:
            torch.save(state, stream)
    if world > 1:
        dist.barrier()


def load(path: FilePath, world: int) -> dict[str, Any] | None:
    """None if there is no such file yet. Only the first rank needs to see it."""
    found: Any = None
    if rank(world) == 0:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            if Path(path).exists():
                found = torch.load(path, map_location="cpu", weights_only=True)
                require_known_format(found)
        except Exception as error:  # torch raises many kinds, and every rank must hear of it
            reason = str(error).split("\n")[0] or type(error).__name__
            found = ValueError(f"Cannot resume from {path}, which is left as it is: {reason}")
    found = from_every_rank(found, world)[0]
    if isinstance(found, Exception):
        raise found
    return found


def world_of(criterion: torch.nn.Module) -> int:
    return ranks(getattr(criterion, "distributed", True))
