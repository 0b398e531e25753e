"""The distribution of costs: a finite one in `finite`, and SciPy's laws in `laws`."""

from wauc_fast.costs.finite import (
    Costs,
    CostsLike,
    as_costs,
    at_most,
    costs_or_law,
    mean_cost,
    refuse_row_amounts,
    single_cost,
)

__all__ = [
    "Costs",
    "CostsLike",
    "as_costs",
    "at_most",
    "costs_or_law",
    "mean_cost",
    "refuse_row_amounts",
    "single_cost",
]
