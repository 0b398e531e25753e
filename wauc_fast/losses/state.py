"""A module whose state stays whole: when it is cast, moved, compiled, wrapped and loaded."""

import json
from collections.abc import Callable
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wauc_fast.common.torch_internals import compiles_to_recompute
from wauc_fast.losses.problems.base import described
from wauc_fast.losses.settings import FixedSettings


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


class WideState(FixedSettings):
    """The state is in float64 buffers, since in low precision it would stop moving.

    With several `labels` each buffer has a leading axis for them. The settings that the state
    belongs to are saved beside it, as `fitted_...` and as the text of `_other_settings`. A state
    for other settings is refused.
    """

    def __init__(self, labels: int | None) -> None:
        super().__init__()
        #: How many priors were given as a sequence, or None for one number.
        self.labels = labels
        self._settings: list[str] = []
        self._state_names: list[str] = []
        self._uncast: dict[str, Tensor] = {}

    def _add_state(self, name: str, by_label: ArrayLike) -> None:
        state = torch.tensor(by_label, dtype=torch.float64)
        self.register_buffer(name, state[0].clone() if self.labels is None else state)
        self._state_names.append(name)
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

    def _own_state(self) -> dict[str, Tensor]:
        self._undo_casts()
        return {name: getattr(self, name) for name in self._state_names}

    def _restore(self, state_dict: dict[str, Tensor]) -> None:
        self._buffers.update({name: state_dict[name] for name in self._state_names})
        self._keep_wide_copies()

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
        own = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        if "histograms" in own:
            self._require_same_settings(self._saved_settings(own))
        checked = {prefix + key for key in (*self._settings, "settings")}
        rest = {key: value for key, value in state_dict.items() if key not in checked}
        self._undo_casts()
        super()._load_from_state_dict(rest, prefix, *args)
        self._keep_wide_copies()

    def _described(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._other_settings(), default=_as_json))

    def _saved_settings(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """What a state tells of `_other_settings`, in the form of `_described`."""
        if "settings" not in state_dict:
            return {}
        return json.loads(bytes(state_dict["settings"].round().byte().tolist()))

    def _require_same_settings(self, saved: dict[str, Any]) -> None:
        ours = self._described()
        changed = [name for name in ours if saved.get(name, ours[name]) != ours[name]]
        if changed:
            raise ValueError(
                "The saved state is for other settings. To load it, build the loss with "
                f"{_as_call({name: saved[name] for name in changed})}; this one has "
                f"{_as_call({name: ours[name] for name in changed})}."
            )


def _as_json(value: Any) -> Any:
    """A NumPy number, a tensor, or a problem with its constants."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return {type(value).__name__: described(value)}


def _as_call(settings: dict[str, Any]) -> str:
    """Described settings, as they are written in Python."""

    def written(value: Any) -> str:
        if not isinstance(value, dict):
            return repr(value)
        ((kind, constants),) = value.items()
        return f"{kind}({_as_call(constants)})"

    return ", ".join(f"{name}={written(value)}" for name, value in settings.items())


def _require_same(key: str, ours: Tensor, theirs: Tensor) -> None:
    theirs = theirs.cpu().double()
    name = key.removeprefix("fitted_")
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
