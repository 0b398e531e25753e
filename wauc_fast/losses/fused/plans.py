"""What a launch of the kernels is to do, in plain numbers. It needs no Triton."""

from typing import NamedTuple

from wauc_fast.losses.problems.base import InnerProblem

#: The most bins of `CostSpaceLoss` that one program holds in its registers.
MAX_BINS = 480


class CostSpacePlan(NamedTuple):
    steps: int
    #: Of the moving average. 0 lets it suit the batch.
    rate: float
    world: int
    #: Whether the value and gradient are wanted.
    outer: bool
    ignore_index: int
    soft: bool
    bins: int
    lowest_logit: float
    highest_logit: float
    bin_width: float


class WAUCPlan(NamedTuple):
    steps: int
    step_size: float
    world: int
    #: Whether this is the outer step, in which case there are no inner ones.
    outer: bool
    ignore_index: int
    gaussian: bool
    bandwidth: float
    sigmoid_slope: float
    damping: float
    lowest_threshold: float
    highest_threshold: float
    #: The inner problem's place in `IN_KERNELS`.
    inner: int


#: The inner problems in use that have formulas. A compiled step passes only numbers to its kernels.
IN_KERNELS: list[InnerProblem] = []


def number_of(inner: InnerProblem) -> int:
    if inner not in IN_KERNELS:
        IN_KERNELS.append(inner)
    return IN_KERNELS.index(inner)


Plan = CostSpacePlan | WAUCPlan
