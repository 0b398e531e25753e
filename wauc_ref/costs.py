"""The distribution of costs."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import Floats, amounts, numbers, whole_number
from wauc_ref.laws import Law, is_law


class PricedCosts(Protocol):
    """A `Costs` of either package."""

    values: Floats
    weights: Floats
    cost_fn: Floats
    cost_fp: Floats
    unit: str


class SciPyLaw(Protocol):
    """A SciPy distribution: a frozen one such as `beta(2, 5)`, or a new-style one."""

    def cdf(self, x: Any, /) -> Any: ...

    def support(self) -> Any: ...


#: A `Costs`, a distribution of c, or one or more values of c.
CostsLike = PricedCosts | SciPyLaw | ArrayLike


class Costs:
    """A finite distribution of c = cost_fn / (cost_fn + cost_fp), the weight of a missed positive.

    `values` holds each c and `weights` its probability. `cost_fn` and `cost_fp` hold the price of
    each mistake in `unit`, which is also the unit, per row, of every cost computed from them.

    The constructor takes `values` and `weights` of shape (costs,); the weights are equal by
    default. Most callers want one of the `from_` methods.

    >>> Costs.from_ratios([4, 9]).values.tolist()  # a miss costs 4 or 9 false alarms
    [0.8, 0.9]
    >>> Costs.from_ratio_range(5, 20, size=3).cost_fn.tolist()
    [7.5, 12.5, 17.5]
    """

    values: Floats
    weights: Floats
    cost_fn: Floats
    cost_fp: Floats
    unit: str

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        c = numbers(np.atleast_1d(values), "costs").astype(np.float64)
        for value in c:
            if not 0 <= value <= 1:
                hint = f" For a ratio FN:FP, use Costs.from_ratios({value:g})." if value > 1 else ""
                raise ValueError(f"costs must lie in [0, 1], but one is {value:g}.{hint}")
        mass = np.ones(len(c)) if weights is None else amounts(weights, "weights")
        if len(mass) != len(c):
            raise ValueError(f"There are {len(c)} costs, but weights has length {len(mass)}.")
        if not mass.any():
            raise ValueError("The weights of the costs are all zero.")
        self.values, self.weights = c, mass / mass.sum()
        self.cost_fn, self.cost_fp, self.unit = c.copy(), 1 - c, "normalized cost"

    @classmethod
    def from_amounts(
        cls, fn: ArrayLike, fp: ArrayLike, *, weights: ArrayLike | None = None
    ) -> Self:
        """Pairs of prices for a missed positive and a false alarm. Results are money per row."""
        miss, alarm = amounts(fn, "fn"), amounts(fp, "fp")
        if len(miss) != len(alarm) and 1 not in (len(miss), len(alarm)):
            raise ValueError(f"fn has length {len(miss)}, but fp has length {len(alarm)}.")
        miss, alarm = (side.copy() for side in np.broadcast_arrays(miss, alarm))
        if not (miss + alarm).all():
            raise ValueError("fn and fp are both zero in one pair, so it has no cost ratio.")
        costs = cls(miss / (miss + alarm), weights)
        costs.cost_fn, costs.cost_fp, costs.unit = miss, alarm, "money"
        return costs

    @classmethod
    def from_ratios(cls, r: ArrayLike, *, weights: ArrayLike | None = None) -> Self:
        """A missed positive costs r false alarms. Results are false alarms per row."""
        costs = cls.from_amounts(amounts(r, "ratios"), 1.0, weights=weights)
        costs.unit = "false alarms"
        return costs

    @classmethod
    def from_ratio_range(cls, low: float, high: float, *, size: int = 50) -> Self:
        """Ratios uniform on [low, high], as the midpoints of `size` equal parts."""
        if not 0 <= low <= high < np.inf:
            raise ValueError(f"A ratio range needs 0 <= low <= high < inf, not ({low}, {high}).")
        return cls.from_ratios(low + (high - low) * _midpoints(size))

    @classmethod
    def from_distribution(cls, law: SciPyLaw, *, size: int = 50, clip: bool = False) -> Self:
        """The quantiles of a SciPy distribution of c at the levels (k + 1/2) / size."""
        wrapped = Law(law)
        if not clip:
            wrapped.require_unit_support()
        return cls(wrapped.quantile(_midpoints(size)))

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        span = f"[{self.values.min():.4g}, {self.values.max():.4g}]"
        return f"Costs({len(self)} values of c in {span}, unit={self.unit!r})"


def _midpoints(size: int) -> Floats:
    return (np.arange(whole_number(size, "size", 1)) + 0.5) / size


def exact_costs(costs: Any) -> Costs | Law:
    """Any form of `costs`, with a distribution left whole so that it can be integrated."""
    if is_law(costs):
        law = Law(costs)
        law.require_unit_support()
        atoms = law.atoms()
        return law if atoms is None else Costs(*atoms)
    if all(hasattr(costs, name) for name in Costs.__annotations__):  # from either package
        twin = Costs(costs.values, costs.weights)
        twin.cost_fn, twin.cost_fp, twin.unit = costs.cost_fn, costs.cost_fp, costs.unit
        return twin
    return Costs(costs)


def finite_costs(costs: Any) -> Costs:
    """Any form of `costs`, with a distribution replaced by its quantile nodes."""
    exact = exact_costs(costs)
    return Costs.from_distribution(costs) if isinstance(exact, Law) else exact
