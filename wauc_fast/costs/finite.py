"""The distribution of costs, in every form that a caller may give it."""

from numbers import Real
from typing import Any, Protocol, Self

import numpy as np

from wauc_fast.common.arguments import as_amounts, as_cost_values, as_count
from wauc_fast.common.arrays import ArrayLike, Floats, on_host
from wauc_fast.costs.laws import Distribution, Law, is_distribution

#: With fewer rows than this, a law of the same length is likely a coincidence.
MANY_ROWS = 20


class PricedCosts(Protocol):
    """A `Costs` of the other package."""

    values: Floats
    weights: Floats
    cost_fn: Floats
    cost_fp: Floats
    unit: str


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

    #: The ends that `from_ratio_range` was given, so that a report can quote them.
    ratio_range: tuple[float, float] | None = None

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.values: Floats = as_cost_values(values).copy()
        count = len(self.values)
        mass = as_amounts(np.ones(count) if weights is None else on_host(weights), "weights")
        if len(mass) != count:
            raise ValueError(f"There are {count} costs, but weights has length {len(mass)}.")
        if mass.max() == 0:
            raise ValueError("The weights of the costs are all zero.")
        self.weights: Floats = mass / mass.sum()
        self.cost_fn: Floats = self.values.copy()
        self.cost_fp: Floats = 1 - self.values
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
        cost_fn = as_amounts(on_host(fn), "fn")
        cost_fp = as_amounts(on_host(fp), "fp")
        if len({len(cost_fn), len(cost_fp), 1}) > 2:
            raise ValueError(f"fn has length {len(cost_fn)}, but fp has length {len(cost_fp)}.")
        both = cost_fn + cost_fp
        if both.min() == 0:
            raise ValueError("fn and fp are both zero in one pair, so it has no cost ratio.")
        made = cls(cost_fn / both, weights)
        made.cost_fn = np.resize(cost_fn, len(both))
        made.cost_fp = np.resize(cost_fp, len(both))
        made.unit = "money"
        return made

    @classmethod
    def from_ratios(cls, r: ArrayLike, *, weights: ArrayLike | None = None) -> Self:
        """Ratios FN:FP. Results are in false alarms per row.

        Args:
            r: How many false alarms a missed positive is worth: one number, or several.
            weights: Each ratio's probability, up to a factor. By default they are equal.
        """
        made = cls.from_amounts(as_amounts(on_host(r), "ratios"), 1, weights=weights)
        made.unit = "false alarms"
        return made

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
        made = cls.from_ratios(low + (high - low) * _centres(size))
        made.ratio_range = float(low), float(high)
        return made

    @classmethod
    def from_distribution(cls, law: Law, *, size: int = 50, clip: bool = False) -> Self:
        """Quantiles of a distribution of c, at the levels (k + 1/2) / size.

        Args:
            law: A SciPy distribution: a frozen one such as `beta(2, 5)`, or a new-style one.
            size: How many quantiles.
            clip: Whether to force them into [0, 1]. Otherwise a law that reaches outside is
                refused.
        """
        return cls(Distribution(law, clipped=clip).quantile(_centres(size)).clip(0, 1))

    def __len__(self) -> int:
        return self.values.size

    def __repr__(self) -> str:
        low = self.values.min()
        high = self.values.max()
        return f"Costs({len(self)} values of c in [{low:.4g}, {high:.4g}], unit={self.unit!r})"


#: A `Costs` of either package, a SciPy distribution of c, or one or more values of c.
CostsLike = Costs | PricedCosts | Law | ArrayLike


def _centres(size: int) -> Floats:
    return np.arange(0.5, as_count(size, "size")) / size


def costs_or_law(costs: Any) -> Costs | Distribution:
    """What a metric integrates over."""
    if isinstance(costs, Costs):
        return costs
    if hasattr(costs, "matrices"):
        raise TypeError(
            "costs holds matrices, which are for multiclass_cost, MulticlassRule and compare_runs. "
            "For two classes, use Costs.from_amounts(fn, fp)."
        )
    if is_distribution(costs):
        law = Distribution(costs)
        return Costs(*listed) if (listed := law.listed()) else law
    if all(hasattr(costs, name) for name in ("cost_fn", "cost_fp", "weights", "unit")):
        adopted = Costs(costs.values, costs.weights)  # the other package's
        adopted.cost_fn = costs.cost_fn
        adopted.cost_fp = costs.cost_fp
        adopted.unit = costs.unit
        return adopted
    refuse_bare_one(costs)
    return Costs(costs)


def refuse_bare_one(costs: Any) -> None:
    """Whoever writes 1 means a ratio."""
    if isinstance(costs, Real) and costs == 1:
        raise ValueError(
            "A cost of 1 is c = 1, at which a false alarm is free and everybody is flagged. If "
            "both mistakes cost alike, pass 0.5 or Costs.from_ratios(1). For c = 1, pass Costs(1)."
        )


def refuse_row_amounts(costs: Any, rows: int) -> None:
    """A law is not paired with the rows, so the rows' own prices would give a wrong cost."""
    if getattr(costs, "unit", None) == "money" and len(costs) == rows >= MANY_ROWS:
        raise ValueError(
            f"costs has one amount for each of the {rows:,} rows, but a law of costs is not paired "
            "with the rows. If these are the rows' own prices, pass them as cost_fn and cost_fp "
            "to realised_cost, compare or a classifier's fit. If they are a law, add one more pair "
            "with a weight of 0."
        )


def as_costs(costs: Any) -> Costs:
    """What a loss trains for: a distribution becomes its quantiles."""
    read = costs_or_law(costs)
    return read if isinstance(read, Costs) else Costs.from_distribution(costs)


def at_most(costs: Costs, size: int) -> Costs:
    """A larger sample gives way to `size` of its quantiles, which carry no prices."""
    if len(costs) <= size:
        return costs
    levels = _centres(size)
    return Costs(np.quantile(costs.values, levels, weights=costs.weights, method="inverted_cdf"))


def mean_cost(costs: Costs) -> float:
    """The one c to decide by when no decision's own cost is known: that of the mean prices."""
    cost_fn = costs.weights @ costs.cost_fn
    cost_fp = costs.weights @ costs.cost_fp
    return float(cost_fn / (cost_fn + cost_fp))


def single_cost(costs: Any) -> float:
    """`mean_cost` for costs in any form, exact for a distribution."""
    law = costs_or_law(costs)
    return mean_cost(law) if isinstance(law, Costs) else float(law.law.mean())
