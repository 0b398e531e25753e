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
from wauc_fast.training.graph_conditions import PLAIN, CaptureError, Condition, require_dense
from wauc_fast.training.models import device_of, moved
from wauc_fast.training.shards import is_sharded

EAGER_STEPS = 3
#: Each graph holds a step's memory. Batches of any further shapes run eagerly.
MAX_GRAPHS = 16

#: The loss, and the outer batch as it was scored.
Outcome = tuple[Tensor, Any]
#: From the batches and the settings to their outcome, leaving each parameter's `.grad` filled.
Work = Callable[[Any, Any], Outcome]


class Cuda:
    """All that a graph needs of the device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)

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
        with torch.cuda.device(self.device):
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
        self._parameters: list[Tensor] = []
        self._condition = Condition([])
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
        cuda = self._prepared(parts, device)
        key = _shapes(batches, device), settings
        if key not in self._captured:
            with _without_kept_casts(device):
                if len(self._captured) == MAX_GRAPHS:
                    return work(batches, settings)
                if self._seen[key] < EAGER_STEPS:
                    return self._warm_up(cuda, work, batches, settings, key)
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
        if parts == self._parts and self._condition.holds():
            return self._cuda
        roots = [each for each in (model, criterion) if isinstance(each, nn.Module)]
        modules = [module for root in roots for module in root.modules()]
        if is_sharded(model) or any(isinstance(m, DistributedDataParallel) for m in modules):
            raise CaptureError("the model is spread over several processes.")
        self._condition = Condition(modules)
        self._parameters = list(dict.fromkeys([*model.parameters(), *optimised]))
        self._parts = parts
        self._seen = Counter()
        self._slots = {}
        self._captured = {}
        return self._cuda

    def _warm_up(
        self, cuda: Cuda, work: Work, batches: Any, settings: Hashable, key: Hashable
    ) -> Outcome:
        """An eager step. The last one looks for what a graph would freeze."""
        # On copies, as the graph will run: Triton compiles anew for another alignment.
        slots = mapped(lambda x: x.clone() if isinstance(x, Tensor) else x, batches)
        draws = _host_draws()
        with cuda.aside():
            outcome = work(slots, settings)
        if self._seen[key] < EAGER_STEPS - 1:  # the first steps may set things up
            self._condition = Condition(self._condition.modules)
        elif _host_draws() != draws:
            raise CaptureError("it draws random numbers on the CPU, which a graph would repeat.")
        elif (changed := self._condition.first_change()) is not None:
            raise CaptureError(
                f"it assigns to {changed}, which a graph would not do again. A buffer that is "
                "updated in place can hold such a value."
            )
        else:
            self._slots[key] = slots
        self._seen[key] += 1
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


def _without_kept_casts(device: torch.device) -> torch.autocast:
    """A weight that autocast cast earlier, and kept, would go stale in a graph.

    The eager steps need this too, or a compiled model would compile again during the capture.
    """
    torch.clear_autocast_cache()
    dtype = torch.get_autocast_dtype(device.type)
    enabled = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, dtype, enabled, cache_enabled=False)


def _tensors(batches: Any) -> list[Tensor]:
    return [each for each in leaves(batches) if isinstance(each, Tensor)]


def _shapes(value: Any, device: torch.device) -> Hashable:
    """All of a batch that a graph holds fixed. That includes the values of tensors on the host."""
    if isinstance(value, PackedSequence):
        return _shapes(tuple(value), device), tuple(value.batch_sizes.tolist())
    if isinstance(value, Tensor):
        if value.requires_grad:
            raise CaptureError("a tensor in the batch needs a gradient.")
        require_dense(value, "a tensor in the batch")
        on_host = () if value.device == device else tuple(value.flatten().tolist())
        return value.shape, value.dtype, on_host
    if isinstance(value, Mapping):
        return tuple((key, _shapes(item, device)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_shapes(item, device) for item in value)
    if isinstance(value, PLAIN):
        return value
    raise CaptureError(
        f"the batch holds a {type(value).__name__}, and only tensors can be refilled."
    )


def _host_draws() -> tuple[Any, ...]:
    numpy: Any = np.random.get_state(legacy=True)
    torch_state = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpy[1].tobytes(), numpy[2:], torch_state
