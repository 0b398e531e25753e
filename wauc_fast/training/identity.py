"""What a checkpoint records of its run, so that `resume="auto"` never takes up another's."""

from numbers import Real
from typing import Any

import numpy as np
from torch import nn

from wauc_fast.common.atomic import FilePath
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.training.data_summary import Summary, first_difference, summary_of
from wauc_fast.training.models import unwrapped

#: Each setting's value as text, by a name that an error can show.
Settings = dict[str, str]

#: Entries of a parameter group that do not bear on what is learnt.
INCIDENTAL = {"params", "param_names", "foreach", "fused", "capturable", "train_mode"}
#: Settings of `SACCL` itself. Loading a checkpoint leaves them as they are.
OWN = "inner_steps", "max_grad_norm"


def settings_of(trainer: Any) -> Settings:
    found = {name: _as_text(getattr(trainer, name)) for name in OWN}
    if isinstance(loss := unwrapped(trainer.criterion), nn.BCEWithLogitsLoss):
        found["pos_weight"] = _as_text(loss.pos_weight)  # a buffer, which loading would replace
    found["optimizer"] = type(trainer.optimizer).__name__
    for number, group in enumerate(trainer.optimizer.param_groups):
        where = f" in group {number}" if number else ""
        for key, value in group.items():
            if key not in INCIDENTAL:
                found[f"{key}{where}"] = _as_text(value)
    if trainer.scheduler is not None:
        found["scheduler"] = type(trainer.scheduler).__name__
        if hasattr(trainer.scheduler, "state_dict"):
            found |= _flattened(trainer.scheduler.state_dict(), "scheduler")
    return found


def _flattened(state: Any, name: str) -> Settings:
    """Entry by entry, since another release of torch may have more of them."""
    if isinstance(state, list) and state and isinstance(state[0], dict):
        state = {str(number): item for number, item in enumerate(state)}
    if not (isinstance(state, dict) and all(isinstance(key, str) for key in state)):
        return {name: _as_text(state)}
    found: Settings = {}
    for key, item in state.items():
        found |= _flattened(item, f"{name}.{key}")
    return found


def _as_text(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, bool | str | None):
        return repr(value)
    # Any other object's repr may hold its address.
    return f"{float(value):.7g}" if isinstance(value, Real) else type(value).__name__


def _changed(ours: Settings, theirs: Settings) -> str | None:
    return next((name for name, value in ours.items() if theirs.get(name, value) != value), None)


class Identity:
    """The settings that a run began with, and a summary of its `loaders`, by their names."""

    def __init__(self, settings: Settings, loaders: dict[str, Any], world: int) -> None:
        self._settings = settings
        self._loaders = loaders
        self._world = world
        self._data = {name: summary_of(loader) for name, loader in loaders.items()}
        self._saves = 0

    def record(self, now: Settings) -> dict[str, Any]:
        """What to store, given the settings as a scheduler or a callback has left them."""
        self._saves += 1
        if self._saves.bit_count() == 1:  # ever more rarely, since it reads the data
            self._forget_what_changes()
        data = from_every_rank(self._data, self._world)
        return {"first_settings": self._settings, "settings": now, "data": data}

    def require_same(self, saved: dict[str, Any], now: Settings, path: FilePath) -> None:
        """Refuse the record of another run."""
        first = saved["first_settings"]
        name = _changed(self._settings, first)
        if name is not None and _changed(now, saved["settings"]) is not None:
            raise ValueError(
                f"{path} is the checkpoint of a run with other settings: its {name} was "
                f"{first[name]}, and this run's is {self._settings[name]}. For a new run, pass "
                "another checkpoint, or resume=False to replace it; the saved weights are "
                "torch.load(checkpoint)['model']. With resume=True the saved run goes on, with "
                "its own optimiser and scheduler."
            )
        ranks = from_every_rank(self._data, self._world)
        for loader in self._data:
            ours = [each[loader] for each in ranks]
            theirs = [each.get(loader, {}) for each in saved["data"]]
            if (part := first_difference(ours, theirs)) is not None:
                raise ValueError(
                    f"{path} is the checkpoint of a run on other data: {loader}{part} differs. "
                    "For a new run, such as another fold, pass another checkpoint, or "
                    "resume=False to replace it. If it is the same run, pass resume=True, but "
                    "first check that any random split has a seed: another split would put rows "
                    "that were trained on into validation."
                )

    def go_on_from(self, saved: dict[str, Any]) -> None:
        """The optimiser and the scheduler are now the saved run's."""
        self._settings = saved["first_settings"] | {name: self._settings[name] for name in OWN}

    def _forget_what_changes(self) -> None:
        """A cache, or rows that are drawn anew for each epoch, say nothing about the run."""
        for name, loader in self._loaders.items():
            now = summary_of(loader)
            kept: Summary = {}
            for part, sums in self._data[name].items():
                if part in now and np.allclose(sums, now[part], rtol=1e-9, equal_nan=True):
                    kept[part] = sums
            self._data[name] = kept
