"""The part of a bilevel loss that keeps its inner state safe."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn


class BilevelLoss(nn.Module):
    """An inner step is the only change of state, and `outer_loss` is pure.

    Its saved buffers are the state, and the settings that the state belongs to.
    """

    histograms: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        for name, value in settings.items():
            self._keep(f"fitted_{name}", value)

    def _keep(self, name: str, value: Any, *, saved: bool = True) -> None:
        self.register_buffer(name, torch.tensor(value, dtype=torch.float64), persistent=saved)

    def inner_step(self, logits: Tensor, target: Tensor, *, step_size: float | None = None) -> None:
        raise NotImplementedError

    def _inner_steps(
        self, logits: Tensor, target: Tensor, count: int, step_size: float | None = None
    ) -> None:
        """The same as `count` calls of `inner_step`, but the batch is read once."""
        raise NotImplementedError

    def outer_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        """In training mode one `inner_step`; then `outer_loss`."""
        if self._learning():
            self.inner_step(logits, target)
        return self.outer_loss(logits, target)

    def _learning(self) -> bool:
        # Activation checkpointing runs `forward` again during the backward pass.
        replay = not torch.compiler.is_compiling() and torch._C._current_graph_task_id() != -1
        return self.training and not replay

    def _follow(self, logits: Tensor) -> None:
        if self.histograms.device != logits.device:
            self.to(logits.device)  # BCEWithLogitsLoss needs no move, so neither does this

    def _store(self, name: str, value: Tensor, usable: Tensor) -> None:
        old = getattr(self, name)
        if torch.compiler.is_compiling():
            # Changed in place, a buffer can be read again by the compiled backward pass.
            setattr(self, name, torch.where(usable, value, old))
        else:
            torch.where(usable, value, old, out=old)  # a CUDA graph replays into the same memory

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a module's device but not its dtype: in low precision the state stops moving."""

        def move(buffer: Tensor) -> Tensor:
            device = fn(buffer.new_empty(0, dtype=torch.float32)).device
            if buffer.is_meta and device.type != "meta":
                raise RuntimeError(
                    f"{type(self).__name__} lost its tables on the meta device. Build a new one."
                )
            return buffer.to(device, torch.float32 if device.type == "mps" else torch.float64)

        with torch.inference_mode(False):  # or a move during validation would freeze the state
            return super()._apply(move, recurse)

    def _require_same_problem(self, state_dict: dict[str, Any], prefix: str = "") -> None:
        """Refuse a state that was learned for other settings, before any of it is loaded."""
        for key, ours in self.named_buffers():
            theirs = state_dict.get(prefix + key)
            if not key.startswith("fitted_") or theirs is None or ours.is_meta:
                continue
            ours, theirs = ours.cpu().double(), theirs.cpu().double()
            if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=1e-6, atol=0):
                name = key.removeprefix("fitted_")
                raise ValueError(
                    f"The saved state is for other settings: its {name} is {_brief(theirs)}, but "
                    f"this loss has {_brief(ours)}. Build the loss as it was built then."
                )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        self._require_same_problem(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _brief(values: Tensor) -> str:
    if values.numel() == 1:
        return f"{values.item():.8g}"
    return f"{len(values)} values from {values.min():.6g} to {values.max():.6g}"
