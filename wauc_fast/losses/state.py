"""A module whose state stays whole: when it is cast, moved, compiled, wrapped and loaded."""

import json
import warnings
from collections.abc import Callable
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from wauc_fast.common.torch_internals import compiles_to_recompute
from wauc_fast.common.warning import TrainingWarning


def wide_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


@torch.library.custom_op(
    "wauc::snapshot", mutates_args=(), tags=(torch.Tag.nondeterministic_seeded,)
)
def snapshot(buffer: Tensor) -> Tensor:
    """A copy that `torch.compile` cannot see through, and by its tag never makes again.

    Otherwise the compiled backward pass may read the buffer anew, after a step has changed it.
    """
    return buffer.clone()


snapshot.register_fake(lambda buffer: torch.empty_like(buffer))


class WideState(nn.Module):
    """The state is in float64 buffers, since in low precision it would stop moving.

    With several `labels` each buffer has a leading axis for them. The settings that the state
    belongs to are saved beside it as `fitted_...`, and a state for other costs, priors or bins is
    refused. The `_other_settings` may be changed on purpose, so those only get a warning.
    """

    def __init__(self, labels: int | None) -> None:
        super().__init__()
        #: How many priors were given as a sequence, or None for one number.
        self.labels = labels
        self._settings: list[str] = []
        self._uncast: dict[str, Tensor] = {}

    def _add_state(self, name: str, by_label: ArrayLike) -> None:
        state = torch.tensor(by_label, dtype=torch.float64)
        self.register_buffer(name, state[0].clone() if self.labels is None else state)
        self._keep_wide_copies()

    def _add_setting(self, name: str, value: ArrayLike, *, by_label: bool = False) -> None:
        """Not a buffer: DistributedDataParallel would broadcast it in every forward pass."""
        setting = torch.tensor(value, dtype=torch.float64, device="cpu")
        setattr(self, f"fitted_{name}", setting[0] if by_label and self.labels is None else setting)
        self._settings.append(f"fitted_{name}")

    def _other_settings(self) -> dict[str, Any]:
        return {}

    def _buffer(self, name: str) -> Tensor:
        """The buffer itself, with an axis of labels even if there is one."""
        state: Any = self._buffers[name]
        return state.unsqueeze(0) if self.labels is None else state

    def _state(self, name: str) -> Tensor:
        """The buffer, for reading."""
        return snapshot(self._buffer(name)) if torch.compiler.is_compiling() else self._buffer(name)

    def _store(self, name: str, value: Tensor) -> None:
        if compiles_to_recompute():
            stored = value.reshape_as(getattr(self, name))
            setattr(self, name, stored.to(getattr(self, name).dtype, copy=True))
        else:  # in place, since a CUDA graph replays into the same memory
            self._buffer(name).copy_(value)

    def _keep_wide_copies(self) -> None:
        self._uncast = {name: buffer.detach() for name, buffer in self.named_buffers(recurse=False)}

    def _undo_casts(self) -> None:
        """FSDP's `buffer_dtype` swaps each buffer's data for a rounded copy. Swap it back."""
        for name, wide in self._uncast.items():
            buffer: Any = self._buffers[name]
            if buffer.dtype != wide.dtype:
                with torch.inference_mode(False):
                    buffer.data = wide.to(buffer.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a module's device, but not its dtype."""

        def move(buffer: Tensor) -> Tensor:
            device = fn(buffer.new_empty(0, dtype=torch.float32)).device
            if buffer.is_meta and device.type != "meta":
                raise RuntimeError(
                    f"{type(self).__name__} lost its state on the meta device. Build a new one."
                )
            return buffer.to(device, wide_dtype(device))

        with torch.inference_mode(False):  # or a move during validation would freeze the state
            self._undo_casts()
            super()._apply(move, recurse)
            self._keep_wide_copies()
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self._undo_casts()
        destination.update({prefix + key: getattr(self, key).clone() for key in self._settings})
        # A state holds only tensors. These bytes are floats, so that states can be averaged.
        text = json.dumps(self._described()).encode()
        destination[prefix + "settings"] = torch.tensor(
            list(text), dtype=torch.float32, device="cpu"
        )
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        _, strict, missing, *_ = args
        for key in self._settings:
            if prefix + key in state_dict:
                _require_same(key, getattr(self, key), state_dict[prefix + key])
            elif strict:
                missing.append(prefix + key)
        if prefix + "settings" in state_dict:
            self._warn_of_changes(
                json.loads(bytes(state_dict[prefix + "settings"].round().byte().tolist()))
            )
        checked = {prefix + key for key in (*self._settings, "settings")}
        rest = {key: value for key, value in state_dict.items() if key not in checked}
        self._undo_casts()
        super()._load_from_state_dict(rest, prefix, *args)
        self._keep_wide_copies()

    def _described(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._other_settings(), default=_as_json))

    def _warn_of_changes(self, saved: dict[str, Any]) -> None:
        changes = [
            f"its {name} is {saved[name]}, but this loss has {ours}"
            for name, ours in self._described().items()
            if saved.get(name, ours) != ours
        ]
        if changes:
            warnings.warn(
                f"The saved state is for other settings: {'; '.join(changes)}. It is loaded, but "
                "the loss will differ from the saved one. Build the loss as it was built then.",
                TrainingWarning,
                stacklevel=2,
            )


def _as_json(value: Any) -> Any:
    """A NumPy number, a tensor, or the settings of an inner problem."""
    return value.tolist() if hasattr(value, "tolist") else {type(value).__name__: vars(value)}


def _require_same(key: str, ours: Tensor, theirs: Tensor) -> None:
    theirs, name = theirs.cpu().double(), key.removeprefix("fitted_")
    if name == "prior" and ours.shape != theirs.shape:
        raise ValueError(
            f"The saved state is for {_labels(theirs)}, but this loss has {_labels(ours)}. "
            "Build the loss as it was built then."
        )
    if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=1e-6, atol=0):
        raise ValueError(
            f"The saved state is for other settings: its {name} is {_brief(theirs)}, but "
            f"this loss has {_brief(ours)}. Build the loss as it was built then."
        )


def _labels(priors: Tensor) -> str:
    if priors.ndim == 0:
        return "1 label"
    return f"{len(priors)} labels" if len(priors) > 1 else "a list of 1 label"


def _brief(values: Tensor) -> str:
    if values.numel() == 1:
        return f"{values.item():.8g}"
    return f"{values.numel()} values from {values.min():.6g} to {values.max():.6g}"
