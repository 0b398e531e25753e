"""Calling somebody else's model, and finding the logits in what it returns."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor


def logits_of(output: Any) -> Any:
    """A tensor as it is; otherwise its `.logits`, or its entry "logits", if it has one."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        return output.get("logits", output)
    return getattr(output, "logits", output)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Empty for one that does not say, such as a traced module's `forward`."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []
