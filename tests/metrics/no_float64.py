"""A stand-in for Apple's MPS: tensors that say they are there, and refuse float64 as it does."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

MPS = torch.device("mps")


class OnMps(torch.Tensor):
    """Its values are on the CPU. `StandIn` does the rest."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device = MPS
    is_cpu = False


def _names_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "mps"))


class StandIn(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        given = arguments, options or {}
        named = [torch.device(each) for each in tree_leaves(given) if _names_device(each)]
        placed = {isinstance(t, OnMps) for t in tree_leaves(given) if torch.is_tensor(t) and t.ndim}
        assert len(placed) < 2, f"{function} mixes devices"
        there = MPS in named if named else any(isinstance(t, OnMps) for t in tree_leaves(given))
        there = there and function is not torch.Tensor.cpu
        arguments, options = tree_map(lambda each: "cpu" if _names_device(each) else each, given)

        def moved(result):
            if not torch.is_tensor(result) or isinstance(result, OnMps) == there:
                return result
            if there and result.dtype == torch.float64:
                raise TypeError("MPS has no float64")
            return result.as_subclass(OnMps if there else torch.Tensor)

        return tree_map(moved, function(*arguments, **options))
