"""How much memory a piece of work holds at its peak."""

import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def peak_tensor_bytes(work: Callable[[], object]) -> int:
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as run:
        work()
    events = [e for e in run.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


class _LiveBytes(TorchDispatchMode):
    """Adds up the storages that operations have made, and that are still alive."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes = WeakKeyDictionary[torch.UntypedStorage, int]()
        self.peak = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        for each in tree_leaves(args):  # a storage that is first met as an input is the caller's
            if isinstance(each, torch.Tensor):
                self.sizes.setdefault(each.untyped_storage(), 0)
        for each in tree_leaves(result):
            self.sizes.setdefault(each.untyped_storage(), each.untyped_storage().nbytes())
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def peak_bytes_on_meta(work: Callable[[], object]) -> int:
    """What a device would hold beyond the inputs, leaving out each operation's own scratch."""
    with _LiveBytes() as live:
        work()
    return live.peak


def peak_array_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
