"""A loss is its constructor's arguments and its state. Everything else is derived from those."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_choice, as_positive_number

BACKENDS = "auto", "torch", "triton"
#: The arguments that may be assigned to: they say how the objective is reached, not what it is.
ADJUSTABLE: dict[str, Callable[[Any, str], Any]] = {
    "inner_step_size": as_positive_number,
    "backend": lambda value, name: as_choice(value, name, BACKENDS),
    "distributed": lambda value, _: bool(value),
}


def _library_class(kind: type) -> tuple[Any, tuple[str, ...]]:
    """The class of ours that `kind` is or extends, and the names of its arguments."""
    ours = next(each for each in kind.__mro__ if each.__module__.startswith("wauc_fast."))
    return ours, tuple(inspect.signature(ours).parameters)


class FixedSettings(nn.Module):
    """Holds each argument as a read-only attribute, and pickles as those and its state.

    A constructor ends with `_mark_built`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._not_ours = frozenset(vars(self))
        self._ours: frozenset[str] = frozenset()

    def _mark_built(self) -> None:
        self._ours = frozenset(vars(self)) - self._not_ours

    def __setattr__(self, name: str, value: Any) -> None:
        built = name in vars(self).get("_ours", ()) and not name.startswith("_")
        if built and name in ADJUSTABLE:
            value = ADJUSTABLE[name](value, name)
        elif built:
            raise AttributeError(
                f"{name} is read-only, since {type(self).__name__} is worked out from it when it "
                f"is built. Build a new loss."
            )
        super().__setattr__(name, value)

    def _own_state(self) -> dict[str, Tensor]:
        """The buffers that the constructor registers."""
        return {}

    def _restore(self, state_dict: dict[str, Tensor]) -> None:
        """Take the place of `_own_state`, on whatever device the given tensors are."""

    def __getstate__(self) -> dict[str, Any]:
        state_dict = self._own_state()
        # What torch keeps of any module, such as its mode and hooks, and what a subclass has added.
        module = {k: v for k, v in super().__getstate__().items() if k not in self._ours}
        module["_buffers"] = {k: v for k, v in self._buffers.items() if k not in state_dict}
        arguments = {name: getattr(self, name) for name in _library_class(type(self))[1]}
        return {"arguments": arguments, "state_dict": state_dict, "module": module}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, names = _library_class(type(self))
        if "training" in state:
            state = legacy.loss_parts(kind, names, state)
        kind.__init__(self, **state["arguments"])
        self._restore(state["state_dict"])
        module = {k: v for k, v in state["module"].items() if k not in self._ours}
        module["_buffers"] = module["_buffers"] | self._buffers
        vars(self).update(module)
