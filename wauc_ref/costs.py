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
    """A finite distribution of c = cost_fn / (cost_fn + cost_fp), the weight of a miss.

    It has `values` (each c), `weights` (their probabilities), and the prices `cost_fn` and
    `cost_fp` in `unit`. Every expected cost computed from it is in that unit, per row. Most callers
    want one of the `from_` methods.

    Args:
        values: (costs,) values of c, in [0, 1].
        weights: Each value's probability, up to a factor. By default they are equal.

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
        self.values = c
        self.weights = mass / mass.sum()
        self.cost_fn = c.copy()
        self.cost_fp = 1 - c
        self.unit = "normalized cost"

    @classmethod
    def from_amounts(
        cls, fn: ArrayLike, fp: ArrayLike, *, weights: ArrayLike | None = None
    ) -> Self:
        """Pairs of prices. Results are in money per row.

        Args:
            fn: The price of a missed positive: one number, or one for each pair.
            fp: The price of a false alarm, likewise.
            weights: Each pair's probability, up to a factor. By default they are equal.
        """
        miss = amounts(fn, "fn")
        alarm = amounts(fp, "fp")
        if len(miss) != len(alarm) and 1 not in (len(miss), len(alarm)):
            raise ValueError(f"fn has length {len(miss)}, but fp has length {len(alarm)}.")
        miss, alarm = (side.copy() for side in np.broadcast_arrays(miss, alarm))
        if not (miss + alarm).all():
            raise ValueError("fn and fp are both zero in one pair, so it has no cost ratio.")
        costs = cls(miss / (miss + alarm), weights)
        costs.cost_fn = miss
        costs.cost_fp = alarm
        costs.unit = "money"
        return costs

    @classmethod
    def from_ratios(cls, r: ArrayLike, *, weights: ArrayLike | None = None) -> Self:
        """Ratios FN:FP. Results are in false alarms per row.

        Args:
            r: How many false alarms a missed positive is worth: one number, or several.
            weights: Each ratio's probability, up to a factor. By default they are equal.
        """
        costs = cls.from_amounts(amounts(r, "ratios"), 1.0, weights=weights)
        costs.unit = "false alarms"
        return costs

    @classmethod
    def from_ratio_range(cls, low: float, high: float, *, size: int = 50) -> Self:
        """Ratios FN:FP spread evenly over a range. Results are in false alarms per row.

        Args:
            low: The least that a missed positive may be worth, in false alarms.
            high: The most.
            size: The range is cut into this many equal parts, and their centres stand for it.
        """
        if not 0 <= low <= high < np.inf:
            raise ValueError(f"A ratio range needs 0 <= low <= high < inf, not ({low}, {high}).")
        return cls.from_ratios(low + (high - low) * _midpoints(size))

    @classmethod
    def from_distribution(cls, law: SciPyLaw, *, size: int = 50, clip: bool = False) -> Self:
        """Quantiles of a distribution of c, at the levels (k + 1/2) / size.

        Args:
            law: A SciPy distribution: a frozen one such as `beta(2, 5)`, or a new-style one.
            size: How many quantiles.
            clip: Whether to force them into [0, 1]. Otherwise a law that reaches outside is
                refused.
        """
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
        twin.cost_fn = costs.cost_fn
        twin.cost_fp = costs.cost_fp
        twin.unit = costs.unit
        return twin
    return Costs(costs)


def finite_costs(costs: Any) -> Costs:
    """Any form of `costs`, with a distribution replaced by its quantile nodes."""
    exact = exact_costs(costs)
    return Costs.from_distribution(costs) if isinstance(exact, Law) else exact
