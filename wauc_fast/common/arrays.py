"""NumPy arrays and torch tensors behind the names that they share. Nothing here imports torch."""

import sys
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike as NumPyLike
from numpy.typing import NDArray

#: A NumPy array or a torch tensor.
Array = Any
#: What a caller may pass: an array, a tensor, a list, a pandas Series, or one number.
ArrayLike = NumPyLike
Floats = NDArray[np.float64]
#: A metric's result: a float, an array with one for each label, or a tensor if an input was one.
#: A union would make every caller narrow it before comparing or rounding it.
Figure = Any


class Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


#: (rows, columns): an array, nested lists, a sparse matrix, or a frame of pandas, Polars or Arrow.
TableLike = ArrayLike | Shaped


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def library(array: Array) -> Any:
    return sys.modules["torch"] if is_tensor(array) else np


def on_host(value: Any) -> Any:
    """A tensor as a NumPy array of the same values; anything else as it is."""
    if not is_tensor(value):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.dtype == library(value).bfloat16 else tensor).numpy()


def beside(values: Any, other: Array, dtype: Any = None) -> Array:
    """`values` in the library, and on the device, of `other`."""
    if not is_tensor(other):
        return np.asarray(on_host(values), dtype=dtype)
    if getattr(values, "dtype", None) == np.longdouble and values.itemsize > 8:
        raise ValueError("No tensor can part integers this large. Subtract an offset from them.")
    # torch takes neither read-only nor reversed arrays, hence the copy.
    tensor = values.detach() if is_tensor(values) else library(other).from_numpy(np.array(values))
    if other.device.type == "mps" and tensor.dtype == library(other).float64:
        tensor = tensor.float()
    return tensor.to(other.device, dtype)


def float64(array: Array) -> Array:
    return array.double() if is_tensor(array) else np.asarray(array, dtype=np.float64)


def padded(array: Array, before: float | None = None, after: float | None = None) -> Array:
    xp = library(array)
    head, tail = (
        [] if end is None else [xp.full((1,), end, dtype=array.dtype, device=array.device)]
        for end in (before, after)
    )
    return xp.concatenate([*head, array, *tail])


def returned(result: Any, *inputs: Any) -> Any:
    """A tensor beside the first input that is one; otherwise an array, or a Python number."""
    for given in inputs:
        if is_tensor(given):
            return beside(result, given)
    return result if np.ndim(result) else np.asarray(result).item()
