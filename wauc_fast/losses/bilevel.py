"""What the two losses with an inner problem share: their labels, their device and their backend."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arguments import as_choice, as_count
from wauc_fast.common.batches import Batch, as_batch, as_integer
from wauc_fast.common.torch_internals import in_backward_pass, is_traced
from wauc_fast.costs import as_costs
from wauc_fast.costs.labels import is_list_of_laws, label_count, laws_by_label, rates_by_label
from wauc_fast.losses.fused import backend as backends
from wauc_fast.losses.fused import launch
from wauc_fast.losses.fused.plans import Plan
from wauc_fast.losses.gradient import Outcome
from wauc_fast.losses.settings import BACKENDS
from wauc_fast.losses.state import WideState, wide_dtype
from wauc_fast.losses.targets import check_targets

Backend = Literal["auto", "torch", "triton"]


class KernelFailure(Exception):
    """The kernels raised before they changed the state, and "auto" lets torch take over."""


class BilevelLoss(WideState):
    """An inner step is the only change of state, and `outer_loss` is pure."""

    histograms: Tensor
    #: A named tuple of constant tensors, on the state's device.
    _tables: Any
    #: Whether `_loss` may stand in for `inner_step` and `outer_loss`: not if a user replaced one.
    _reads_once: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        owners = (
            next(kind for kind in cls.__mro__ if step in vars(kind))
            for step in ("inner_step", "outer_loss")
        )
        cls._reads_once = all(kind.__module__.startswith("wauc_fast.") for kind in owners)

    def __init__(
        self,
        costs: Any,
        prior: Any,
        sampling_prior: Any,
        *,
        distributed: bool,
        ignore_index: int,
        label_dim: int,
        backend: Backend,
    ) -> None:
        super().__init__(label_count(prior))
        self._priors = rates_by_label(prior, "prior", self.labels)
        sampled = prior if sampling_prior is None else sampling_prior
        self._sampling_priors = rates_by_label(sampled, "sampling_prior", self.labels)
        if is_list_of_laws(costs):
            self.costs: Any = [as_costs(each) for each in laws_by_label(costs, self.labels)]
        else:
            self.costs = as_costs(costs)
        self._laws = laws_by_label(self.costs, self.labels)
        self.prior: Any = self._as_given(self._priors)
        self.sampling_prior: Any = self._as_given(self._sampling_priors)
        self.distributed = distributed
        self.ignore_index = as_integer(ignore_index, "ignore_index")
        self.label_dim = as_integer(label_dim, "label_dim")
        self.backend = as_choice(backend, "backend", BACKENDS)
        self._add_setting("prior", self._priors, by_label=True)

    def inner_step(
        self,
        logits: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        steps: int = 1,
        step_size: float | None = None,
    ) -> None:
        raise NotImplementedError

    def outer_loss(self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def stepped_loss(
        self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None, steps: int = 1
    ) -> Tensor:
        """`inner_step` with these `steps`, then `outer_loss`, from one reading of the batch.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
            steps: How many inner steps to take on this batch.
        """
        steps = as_count(steps, "steps", 0)
        # In eval mode the ranks share an inner step, but each has its own loss.
        if self.training and self._reads_once:
            return self._loss(logits, target, weight, steps)
        weighted: dict[str, Any] = {} if weight is None else {"weight": weight}
        for _ in range(steps):
            self.inner_step(logits, target, **weighted)
        return self.outer_loss(logits, target, **weighted)

    def forward(self, logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """In training mode one `inner_step`; then `outer_loss`.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
        """
        return self.stepped_loss(logits, target, weight=weight, steps=int(self._learning()))

    def _loss(self, logits: Tensor, target: Tensor, weight: Tensor | None, steps: int) -> Tensor:
        raise NotImplementedError

    def _restore(self, state_dict: dict[str, Tensor]) -> None:
        super()._restore(state_dict)
        self._move_tables()

    def extra_repr(self) -> str:
        shown = {"costs": self.costs, "prior": self.prior, **self._other_settings()}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())

    def _as_given(self, by_label: list[float]) -> float | list[float]:
        return by_label[0] if self.labels is None else list(by_label)

    def _learning(self) -> bool:
        # Activation checkpointing runs `forward` again during the backward pass.
        return self.training and (torch.compiler.is_compiling() or not in_backward_pass())

    def _batch(self, logits: Tensor, target: Tensor, weight: Tensor | None) -> Batch:
        batch = as_batch(logits, target, weight, self.label_axis, self.labels)
        check_targets(self, batch)
        table = self._tables[0]
        state = self.histograms
        # BCEWithLogitsLoss needs no move, so neither does this. A move also undoes a cast.
        if not (table.device == state.device == logits.device and table.dtype == state.dtype):
            self.to(logits.device)
        return batch

    @property
    def label_axis(self) -> int | None:
        """The axis of the logits that holds the labels, or None if there is one prior."""
        return None if self.labels is None else self.label_dim

    def _add_tables(self, tables: Any) -> None:
        """Tables are no buffers, so no wrapper sends or casts them."""
        self._tables = _mapped(lambda table: torch.tensor(np.ascontiguousarray(table)), tables)
        self._move_tables()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._move_tables()
        return self

    def _move_tables(self) -> None:
        device = self.histograms.device
        with torch.inference_mode(False):
            self._tables = _mapped(lambda table: table.to(device, wide_dtype(device)), self._tables)
        # The usual variant is checked now, so that a first step need not wait for the device.
        if self.backend == "auto" and self._beyond_kernels() is None:
            backends.verified(device, *self._variant((torch.float32, torch.float32, None)))

    def _by_kernels(
        self, batch: Batch, state: list[Tensor], tables: list[Tensor], plan: Plan
    ) -> Outcome:
        try:
            return launch.fused_step(batch, state, tables, plan)
        except Exception as error:
            if self.backend != "auto" or isinstance(error, torch.OutOfMemoryError):
                raise
            backends.give_up(batch.logits.device, self._variant(_dtypes(batch)), error)
            raise KernelFailure from error

    def _takes_kernels(self, batch: Batch, obstacle: str | None = None) -> bool:
        device = batch.logits.device
        if self.backend == "torch" or (self.backend == "auto" and not backends.is_nvidia(device)):
            return False
        for other in batch[1:]:  # a kernel would read whatever lies at that address
            if other is not None and other.device != device:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, {device} and {other.device}!"
                )
        if batch.logits.dtype == torch.float64:
            obstacle = "the logits are float64, and the kernels work in float32"
        elif is_traced() and not torch.compiler.is_compiling():
            obstacle = "torch.func and torch.jit cannot follow the kernels"
        obstacle = obstacle or self._beyond_kernels()
        if self.backend == "triton":
            backends.require_kernels(device, obstacle)
            return True
        return obstacle is None and backends.verified(device, *self._variant(_dtypes(batch)))

    def _beyond_kernels(self) -> str | None:
        """Why the kernels do not serve these settings, if they do not."""
        return None

    def _variant(self, dtypes: Any) -> backends.Variant:
        return backends.variant_of(*self._probe(), dtypes, self.labels or 1)

    def _probe(self) -> tuple[backends.Probe, Hashable]:
        """The check of the kernels, and the settings for which they are compiled apart."""
        raise NotImplementedError


def _mapped(change: Callable[[Any], Tensor], tables: Any) -> Any:
    """Each array of a named tuple, which may also hold numbers, None and others of its kind."""
    if isinstance(tables, tuple):
        return type(tables)(*(_mapped(change, each) for each in tables))
    return change(tables) if isinstance(tables, np.ndarray | Tensor) else tables


def _dtypes(batch: Batch) -> Any:
    return tuple(None if each is None else each.dtype for each in batch)
