"""Replaying a training step as a CUDA graph: one launch in place of hundreds.

Only the way from a batch to the gradients is captured. The optimiser stays outside, so any
optimiser, scheduler and clipping works unchanged. Each shape of batch takes its first steps
eagerly. Those are real steps, and capturing runs nothing, so nothing has to be undone.
"""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import PackedSequence

from wauc_fast.common.trees import leaves, mapped
from wauc_fast.training.models import device_of, moved
from wauc_fast.training.shards import is_sharded

EAGER_STEPS = 3
#: Each graph holds a step's memory. Batches of any further shapes run eagerly.
MAX_GRAPHS = 16
_PLAIN = bool, int, float, str, type(None)

#: The loss, and the outer batch as it was scored.
Outcome = tuple[Tensor, Any]
#: From the batches and the settings to their outcome, leaving each parameter's `.grad` filled.
Work = Callable[[Any, Any], Outcome]


class CaptureError(RuntimeError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This step cannot be a CUDA graph: {reason} Change that, or pass graph=False."
        )


class Cuda:
    """All that a graph needs of the device."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)

    @staticmethod
    def serves(device: torch.device) -> bool:
        return device.type == "cuda"

    @contextmanager
    def aside(self) -> Iterator[None]:
        """On the stream that will capture, so that what is set up lazily belongs to it."""
        main = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(main)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            main.wait_stream(self.stream)

    @contextmanager
    def refusing_to_wait(self) -> Iterator[None]:
        before = torch.cuda.get_sync_debug_mode()
        try:
            with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
                torch.cuda.set_sync_debug_mode("error")
            yield
        finally:
            with warnings.catch_warnings(action="ignore"):
                torch.cuda.set_sync_debug_mode(before)

    def capture(self, work: Callable[[], Outcome]) -> tuple[Callable[[], None], Outcome]:
        graph = torch.cuda.CUDAGraph()
        # A loader's other threads may go on using the device.
        capturing = torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local")
        # A weight that autocast cast earlier, and kept, would go stale in the graph.
        dtype, enabled = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        uncached = torch.autocast("cuda", dtype, enabled, cache_enabled=False)
        torch.clear_autocast_cache()
        with torch.cuda.device(self.device), uncached:
            main = torch.cuda.current_stream(self.device)
            try:
                with capturing:
                    outcome = work()
            finally:
                torch.cuda.set_stream(main)  # torch does not, if ending the capture raises
        return graph.replay, outcome


class Captured(NamedTuple):
    replay: Callable[[], None]
    inputs: list[Tensor]
    outcome: Outcome
    gradients: list[Tensor | None]


class Graphs:
    """One graph for each shape of batch, for as long as the model stays as it was captured."""

    def __init__(self) -> None:
        self._parts: tuple[Any, ...] = ()
        self._modules: list[nn.Module] = []
        self._condition: Any = None
        self._cuda: Cuda | None = None
        self._seen: Counter[Hashable] = Counter()
        self._slots: dict[Hashable, Any] = {}
        self._captured: dict[Hashable, Captured] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Graphs, ()  # a copy captures anew

    def run(self, work: Work, batches: Any, settings: Hashable, parts: tuple[Any, ...]) -> Outcome:
        """`parts` are the model, the loss, the optimiser, and whatever else `work` depends on."""
        device = device_of(parts[0])
        if not Cuda.serves(device):
            return work(batches, settings)
        batches = moved(batches, device)
        cuda, key = self._prepared(parts, device), (_shapes(batches, device), settings)
        if key not in self._captured:
            if len(self._captured) == MAX_GRAPHS:
                return work(batches, settings)
            if self._seen[key] < EAGER_STEPS:
                # On copies, as the graph will run: Triton compiles anew for another alignment.
                slots = mapped(lambda x: x.clone() if isinstance(x, Tensor) else x, batches)
                with cuda.aside():
                    outcome = self._eager(lambda: work(slots, settings), self._seen[key])
                self._seen[key] += 1
                if self._seen[key] == EAGER_STEPS:
                    self._slots[key] = slots
                return outcome
            self._captured[key] = self._capture(cuda, work, self._slots[key], settings)
        captured = self._captured[key]
        for slot, given in zip(captured.inputs, _tensors(batches), strict=True):
            slot.copy_(given, non_blocking=True)
        captured.replay()
        for parameter, gradient in zip(self._parameters, captured.gradients, strict=True):
            parameter.grad = gradient  # a step of another shape may have replaced it
        loss, outer = captured.outcome
        return loss.clone(), outer

    def _prepared(self, parts: tuple[Any, ...], device: torch.device) -> Cuda:
        """Forget the graphs if something that they hold fixed has changed."""
        model, criterion, optimizer, *_ = parts
        optimised = [each for group in optimizer.param_groups for each in group["params"]]
        parts = *parts, len(optimised), device, torch.is_autocast_enabled("cuda")
        if self._cuda is None or self._cuda.device != device:
            self._cuda = Cuda(device)
        if parts != self._parts or _fixed(self._modules) != self._condition:
            roots = [each for each in (model, criterion) if isinstance(each, nn.Module)]
            self._modules = [module for root in roots for module in root.modules()]
            if is_sharded(model) or any(
                isinstance(m, DistributedDataParallel) for m in self._modules
            ):
                raise CaptureError("the model is spread over several processes.")
            self._parameters = list(dict.fromkeys([*model.parameters(), *optimised]))
            self._parts, self._condition = parts, _fixed(self._modules)
            self._seen, self._slots, self._captured = Counter(), {}, {}
        return self._cuda

    def _eager(self, work: Callable[[], Outcome], earlier: int) -> Outcome:
        """The last one looks for what a graph would freeze."""
        if earlier < EAGER_STEPS - 1:
            outcome = work()
            self._condition = _fixed(self._modules)  # the first steps may set things up
            return outcome
        draws, outcome = _host_draws(), work()
        if _host_draws() != draws:
            raise CaptureError("it draws random numbers on the CPU, which a graph would repeat.")
        for module, before, after in zip(
            self._modules, self._condition, _fixed(self._modules), strict=True
        ):
            if changed := {str(name) for name, _ in set(before) ^ set(after)}:
                raise CaptureError(
                    f"it assigns to {type(module).__name__}.{min(changed)}, which a graph would "
                    "not do again. A buffer that is updated in place can hold such a value."
                )
        return outcome

    def _capture(self, cuda: Cuda, work: Work, slots: Any, settings: Hashable) -> Captured:
        def impatient() -> Outcome:
            # Not in the eager steps: some models, as in Transformers, skip a wait while capturing.
            with cuda.refusing_to_wait():
                return work(slots, settings)

        try:
            replay, outcome = cuda.capture(impatient)
        except RuntimeError as error:
            if "synchroniz" in f"{error} {error.__context__}":
                raise CaptureError(
                    "it waits for the GPU, as .item(), a mask as an index or a copy to it does. "
                    "The traceback above shows where."
                ) from error
            raise CaptureError(f"CUDA says: {str(error).splitlines()[0]}") from error
        return Captured(replay, _tensors(slots), outcome, [each.grad for each in self._parameters])


def _fixed(modules: list[nn.Module]) -> list[list[tuple[Any, Any]]]:
    """What a graph holds fixed of each module: its settings, its layers and its tensors' places."""
    found = []
    for module in modules:
        own: list[tuple[Any, Any]] = []
        for name, value in vars(module).items():
            if isinstance(value, _PLAIN):
                own.append((name, repr(value) if value != value else value))
            elif isinstance(value, Tensor):
                own.append((name, value.data_ptr()))
            elif isinstance(value, tuple):  # such as a loss's tables
                own += [(name, each.data_ptr()) for each in value if isinstance(each, Tensor)]
                own += [(name, repr(each)) for each in value if isinstance(each, _PLAIN)]
            elif isinstance(value, dict) and value:  # its parameters, buffers, layers and hooks
                for key, item in value.items():
                    if isinstance(item, Tensor):
                        own.append((key, (item.data_ptr(), item.requires_grad)))
                    elif callable(item):
                        own.append((key, id(item)))
        found.append(own)
    return found


def _tensors(batches: Any) -> list[Tensor]:
    return [each for each in leaves(batches) if isinstance(each, Tensor)]


def _shapes(value: Any, device: torch.device) -> Hashable:
    """All of a batch that a graph holds fixed. That includes the values of tensors on the host."""
    if isinstance(value, PackedSequence):
        return _shapes(tuple(value), device), tuple(value.batch_sizes.tolist())
    if isinstance(value, Tensor):
        if value.requires_grad:
            raise CaptureError("a tensor in the batch needs a gradient.")
        on_host = () if value.device == device else tuple(value.flatten().tolist())
        return value.shape, value.dtype, on_host
    if isinstance(value, Mapping):
        return tuple((key, _shapes(item, device)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_shapes(item, device) for item in value)
    if isinstance(value, _PLAIN):
        return value
    raise CaptureError(
        f"the batch holds a {type(value).__name__}, and only tensors can be refilled."
    )


def _host_draws() -> tuple[Any, ...]:
    numpy: Any = np.random.get_state(legacy=True)
    torch_state = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpy[1].tobytes(), numpy[2:], torch_state
