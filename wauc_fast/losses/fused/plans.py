"""What a launch of the kernels is to do, in plain numbers. It needs no Triton."""

from typing import NamedTuple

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
    #: Which inner problem it is, and the constants that it has.
    inner: int
    sharpness: float = 0.0
    gap_weight: float = 0.0
    bound_weight: float = 0.0
    #: Eq. (12)'s rho.
    coupling: float = 0.0
    ridge: float = 0.0
    inner_slope: float = 0.0


Plan = CostSpacePlan | WAUCPlan
