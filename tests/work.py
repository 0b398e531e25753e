"""What a piece of work would ask of a GPU, counted without one."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from wauc_fast.common.trees import leaves


def tensors_in(*values):
    return [each for each in leaves(values) if isinstance(each, torch.Tensor)]


class Work(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        #: Operations by name, leaving out views; and the bytes of their results.
        self.names = Counter()
        self.bytes = 0
        #: Elements that were sorted, and elements that were scattered with a reduction.
        self.sorted = self.scattered = 0

    @property
    def computing(self):
        return sum(count for name, count in self.names.items() if "empty" not in name)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        name = function.overloadpacket.__name__
        made = tensors_in(list(result) if isinstance(result, tuple) else result)
        given = tensors_in(arguments)
        if function.is_view:
            return result
        self.names[name] += 1
        self.bytes += sum(each.nbytes for each in made)
        if "sort" in name and name != "searchsorted":
            self.sorted += given[0].numel()
        if name.startswith(("scatter_add", "scatter_reduce", "index_add", "bincount", "histc")):
            self.scattered += given[-1].numel()
        return result
