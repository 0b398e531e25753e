"""Going through a loader so that a resumed run sees the very same batches."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset

from wauc_fast.common.torch_internals import with_own_workers
from wauc_fast.training.models import LoaderBatch


def _samplers(owner: Any) -> list[Any]:
    """The loader, its samplers, and those that they wrap."""
    found = [owner]
    for name in "sampler", "batch_sampler":
        if (sampler := getattr(owner, name, None)) is not None:
            found += _samplers(sampler)
    return found


def length(loader: Any) -> int:
    """0 if it is not known."""
    try:
        return len(loader)
    except TypeError:
        return 0


def set_epoch(loader: Iterable[LoaderBatch], epoch: int) -> None:
    dataset: Any = getattr(loader, "dataset", None)  # an iterable one is its own sampler
    owners = _samplers(loader)
    if isinstance(dataset, IterableDataset):
        owners.append(dataset)
    for each in {id(each): each for each in owners}.values():
        if hasattr(each, "set_epoch"):
            each.set_epoch(epoch)


def _generators(loader: Any) -> list[torch.Generator]:
    found = (getattr(owner, "generator", None) for owner in _samplers(loader))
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
    if device.type not in ("cpu", "meta"):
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


def has_persistent_workers(loader: Any) -> bool:
    return bool(getattr(loader, "persistent_workers", False))


class Passes:
    """The batches of one pass over a loader, or of `endless` passes. It can say where it is."""

    def __init__(self, loader: Iterable[LoaderBatch], *, endless: bool = False) -> None:
        # An endless stream runs beside the outer one, so it must not share its iterator.
        shared = endless and has_persistent_workers(loader)
        self._loader = with_own_workers(loader) if shared else loader
        self._endless = endless
        self._batches: Iterator[LoaderBatch] | None = None
        self._drawn: dict[str, Any] = {}
        self._passes = self._taken = 0

    def __iter__(self) -> Iterator[LoaderBatch]:
        return self

    def __next__(self) -> LoaderBatch:
        batch = None if self._batches is None else next(self._batches, None)
        if batch is None and (self._batches is None or self._endless):
            batch = next(self._begin(), None)
        if batch is None:
            raise StopIteration
        self._taken += 1
        return batch

    def _begin(self) -> Iterator[LoaderBatch]:
        self._drawn = random_state(self._loader, torch.device("cpu"))
        self._batches = iter(self._loader)
        self._taken = 0
        self._passes += 1
        return self._batches

    def place(self) -> dict[str, Any]:
        return {"passes": self._passes, "taken": self._taken, "random": self._drawn}

    def go_to(self, place: dict[str, Any]) -> None:
        """By drawing this pass's earlier batches again. It leaves the generators changed."""
        if not place["passes"]:
            return
        if place["passes"] > 1:
            start_workers(self._loader)
        restore_random_state(place["random"], self._loader, torch.device("cpu"))
        self._taken = sum(1 for _ in islice(self._begin(), place["taken"]))
        self._passes = place["passes"]
        if self._taken < place["taken"]:
            raise ValueError(
                f"The checkpoint was taken after {place['taken']} batches of an epoch, but the "
                f"loader now has only {self._taken}."
            )


def start_workers(loader: Any) -> None:
    """Persistent workers draw their seed on the first pass only, which a resumed run is past."""
    if has_persistent_workers(loader):
        iter(loader)
