"""Calling somebody else's model, and finding the logits in what it returns."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def logits_of(output: Any) -> Any:
    """A tensor as it is; otherwise its `.logits`, or its entry "logits", if it has one."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        return output.get("logits", output)
    return getattr(output, "logits", output)
