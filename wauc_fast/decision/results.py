"""What `compare` returns."""

from dataclasses import dataclass
from typing import NamedTuple

from wauc_fast.arrays import Floats

CANNOT_TELL, NO_MODEL = "cannot tell", "no model"


class OperatingPoint(NamedTuple):
    """At one ratio FN:FP. The cut-off is fitted on all rows, and the shares are cross-fitted."""

    ratio: float
    cutoff: float
    flagged: float
    caught: float
    #: The share of the trivial rule's cost that is saved.
    saving: float


@dataclass(frozen=True)
class ModelCost:
    #: Cross-fitted: each row is decided by thresholds that were fitted without it.
    cost: float
    interval: tuple[float, float]
    #: With the thresholds that are best on these very rows.
    optimistic: float
    #: With one threshold for all costs, and the most that this loses at any one of them.
    one_threshold: float
    worst_regret: float
    operating_points: list[OperatingPoint]
    #: False alarms per row at each of `Comparison.ratios`, and the two edges of its band.
    curve: Floats
    band: Floats


class Difference(NamedTuple):
    """The first model's cost minus the second's."""

    first: str
    second: str
    difference: float
    interval: tuple[float, float]


class Stretch(NamedTuple):
    """The ratios FN:FP over which one model surely costs least, or "cannot tell"."""

    low: float
    high: float
    winner: str


@dataclass(frozen=True)
class Comparison:
    """Costs are in `unit` per row. A single model is compared with "no model"."""

    models: dict[str, ModelCost]
    #: The cost of flagging everybody or nobody, whichever is less at each cost.
    trivial: float
    differences: list[Difference]
    #: The model that costs less than each of the others, or "cannot tell".
    winner: str
    stretches: list[Stretch]
    ratios: Floats
    #: The ratios that the costs span, leaving out c = 0 and c = 1.
    span: tuple[float, float]
    prior: float
    unit: str
    level: float

    def __str__(self) -> str:
        width = max(map(len, [*self.models, NO_MODEL])) + 2
        heads = (
            "cross-fitted",
            f"{self.level:.0%} interval",
            "optimistic",
            "one threshold",
            "worst regret",
        )
        rows: list[tuple[str, ...]] = [("", *heads)]
        for name, model in self.models.items():
            rest = (f"{x:.4g}" for x in (model.optimistic, model.one_threshold, model.worst_regret))
            rows.append((name, f"{model.cost:.4g}", _between(model.interval), *rest))
        rows.append((NO_MODEL, f"{self.trivial:.4g}"))
        sizes = width, 14, 24, 12, 15, 12
        lines = [f"Expected cost, in {self.unit} per row"]
        lines += ["".join(map(str.ljust, row, sizes)).rstrip() for row in rows]
        return "\n".join([*lines, "", *self.verdict()])

    def verdict(self) -> list[str]:
        """The differences and the winners, as lines of text."""
        return [
            *(
                f"{d.first} minus {d.second}: {d.difference:+.4g} ({_between(d.interval)})"
                for d in self.differences
            ),
            f"Cheapest overall: {self.winner}",
            *(f"  FN:FP {s.low:.3g} to {s.high:.3g}: {s.winner}" for s in self.stretches),
        ]

    __repr__ = __str__


def _between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.4g} to {interval[1]:.4g}"
