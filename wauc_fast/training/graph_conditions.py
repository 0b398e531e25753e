"""What a CUDA graph holds fixed of a model, and whether that has changed since."""

from itertools import chain
from operator import attrgetter, is_
from typing import Any

import torch
from torch import Tensor, nn

PLAIN = bool, int, float, str, type(None)


class CaptureError(RuntimeError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This step cannot be a CUDA graph: {reason} Change that, or pass graph=False."
        )


def require_dense(tensor: Tensor, what: str) -> None:
    if tensor.layout != torch.strided:
        raise CaptureError(f"{what} is sparse, so its values have no fixed place in memory.")


class Condition:
    """The modules' settings, their layers and their tensors' places, as they are now."""

    def __init__(self, modules: list[nn.Module]) -> None:
        self.modules = modules
        self._fixed = [_fixed(module) for module in modules]
        self._remember_objects()

    def holds(self) -> bool:
        if self._same_objects():
            return True
        if self.first_change() is not None:
            return False
        self._remember_objects()  # an equal value was assigned, or one that no graph depends on
        return True

    def first_change(self) -> str | None:
        for module, before in zip(self.modules, self._fixed, strict=True):
            if changed := {str(name) for name, _ in before ^ _fixed(module)}:
                return f"{type(module).__name__}.{min(changed)}"
        return None

    def _remember_objects(self) -> None:
        attributes = [vars(module) for module in self.modules]
        # Parameters, buffers, layers and hooks are in dictionaries, most of which are empty.
        inner = [each for own in attributes for each in own.values() if isinstance(each, dict)]
        self._empty = [each for each in inner if not each]
        self._views = [each.values() for each in attributes + inner if each]
        self._objects = list(chain.from_iterable(self._views))
        tensors = (each for each in self._objects if isinstance(each, Tensor))
        self._tensors = [each for each in tensors if not nn.parameter.is_lazy(each)]
        self._places = self._places_now()

    def _same_objects(self) -> bool:
        """Every replay pays for this, so its loops are those of built-in functions."""
        return (
            not any(self._empty)
            and sum(map(len, self._views)) == len(self._objects)
            and all(map(is_, chain.from_iterable(self._views), self._objects))
            and self._places_now() == self._places
        )

    def _places_now(self) -> tuple[list[int], list[bool]]:
        addresses = list(map(Tensor.data_ptr, self._tensors))
        return addresses, list(map(attrgetter("requires_grad"), self._tensors))


def _fixed(module: nn.Module) -> set[tuple[Any, Any]]:
    found: set[tuple[Any, Any]] = set()

    def add(name: Any, value: Any, place: int = 0) -> None:
        if isinstance(value, PLAIN):
            found.add((name, (place, repr(value))))
        elif isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            require_dense(value, f"{type(module).__name__}.{name}")
            found.add((name, (place, value.data_ptr(), value.requires_grad)))

    for name, value in vars(module).items():
        add(name, value)
        if isinstance(value, tuple):  # such as a loss's tables
            for place, item in enumerate(value):
                add(name, item, place)
        elif isinstance(value, dict):
            for key, item in value.items():
                if isinstance(item, Tensor):
                    add(key, item)
                elif callable(item):
                    found.add((key, id(item)))
    return found
