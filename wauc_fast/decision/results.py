"""What `compare` and `compare_runs` return."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wauc_fast.common.arrays import Floats

CANNOT_TELL = "cannot tell"
NO_MODEL = "no model"


class OperatingPoint(NamedTuple):
    """At one ratio FN:FP. The cut-off is fitted on all rows; the rest is what it does on them."""

    ratio: float
    cutoff: float
    flagged: float
    caught: float
    #: The share of the trivial rule's cost that is saved.
    saving: float


class Confusion(NamedTuple):
    """Rows, or their weights."""

    caught: float
    missed: float
    false_alarms: float
    cleared: float


class Deployed(NamedTuple):
    """The cost of given cut-offs, as they stand."""

    cost: float
    interval: tuple[float, float]
    #: How much less the cross-fitted cut-offs cost: what recalibrating would save.
    saving: float
    saving_interval: tuple[float, float]
    #: Where the cut-off follows the cost, at that of the mean prices.
    confusion: Confusion


class Calibration(NamedTuple):
    """Whether probabilities mean what they say."""

    #: The positive rate over the mean probability. Above 1, the model understates the risk.
    observed_over_expected: float
    interval: tuple[float, float]
    #: For each tenth of the rows: the mean probability, the positive rate, and that rate's band.
    predicted: Floats
    observed: Floats
    band: Floats


class AtCapacity(NamedTuple):
    """Flagging the highest scores, as many as can be reviewed. Tied rows are not split."""

    cutoff: float
    flagged: float
    #: The share of the positives.
    caught: float
    caught_interval: tuple[float, float]
    cost: float
    interval: tuple[float, float]
    #: With probabilities and each row's own prices, rows are ranked by what their flag is expected
    #: to save. `cutoff` is then such a saving, and is never below zero.
    by_saving: bool = False


class Rate(NamedTuple):
    value: float
    interval: tuple[float, float]


class _SegmentCost(NamedTuple):
    name: str
    rows: int
    positives: int
    cost: float
    interval: tuple[float, float]
    #: None if the segment has only one class.
    auc: float | None


class Segment(_SegmentCost):
    """What the decisions that are made for all the rows cost, and do, within some of them.

    The rates are no part of the tuple. One is None if the segment has no row to take it over. Where
    the cut-off follows the cost, they are at that of the mean prices.
    """

    flagged: Rate | None = None
    recall: Rate | None = None
    false_positive_rate: Rate | None = None
    precision: Rate | None = None
    #: The positives, over the sum of the probabilities; or of the scores, calibrated on all rows.
    observed_over_expected: Rate | None = None

    def rates(self) -> dict[str, Rate | None]:
        return {name: getattr(self, name) for name in Segment.__annotations__}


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
    auc: float = 0.5
    auc_interval: tuple[float, float] = (0.0, 1.0)
    #: Each of these is there only if `compare` was asked for it.
    deployed: Deployed | None = None
    calibration: Calibration | None = None
    at_capacity: AtCapacity | None = None
    segments: Sequence[Segment] = ()


class Difference(NamedTuple):
    """The first model's cost minus the second's."""

    first: str
    second: str
    difference: float
    interval: tuple[float, float]


def winner_of(differences: Sequence[Difference]) -> str:
    """The one that is surely cheaper than each of the others, or "cannot tell"."""
    names = {name for gap in differences for name in (gap.first, gap.second)}
    for gap in differences:
        low, high = gap.interval
        if not high < 0:
            names.discard(gap.first)
        if not low > 0:
            names.discard(gap.second)
    return names.pop() if names else CANNOT_TELL


class Stretch(NamedTuple):
    """The ratios FN:FP over which one model surely costs least, or "cannot tell"."""

    low: float
    high: float
    winner: str


@dataclass(frozen=True)
class Comparison:
    """Costs are in `unit` per row. A single model is compared with "no model"."""

    models: dict[str, ModelCost]
    #: The cost of flagging everybody or nobody, whichever is less at each cost. With each row's own
    #: prices, of flagging the rows for which the positive rate alone makes that pay.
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
    #: Like `differences`: at the deployed cut-offs; and at capacity, in cost and in share caught.
    #: A single deployed model is set against "no model" too.
    deployed_differences: Sequence[Difference] = ()
    capacity_differences: Sequence[Difference] = ()
    caught_differences: Sequence[Difference] = ()
    #: How many groups were resampled, if the rows came in groups.
    groups: int | None = None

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
        return "\n".join([*lines, "", *self.verdict(), *self._extras()])

    def _extras(self) -> list[str]:
        lines = []
        for name, model in self.models.items():
            if own := model.deployed:
                lines.append(
                    f"{name} as deployed costs {own.cost:.4g} ({_between(own.interval)}); new "
                    f"cut-offs would save {own.saving:.4g} ({_between(own.saving_interval)})"
                )
            if rate := model.calibration:
                ratio = f"{rate.observed_over_expected:.3g} ({_between(rate.interval)})"
                lines.append(f"{name}: observed over expected positives {ratio}")
            if top := model.at_capacity:
                cutoff = f"a saving of {top.cutoff}" if top.by_saving else top.cutoff
                lines.append(
                    f"{name} above {cutoff} flags {top.flagged:.2%}, catches {top.caught:.1%} "
                    f"and costs {top.cost:.4g} ({_between(top.interval)})"
                )
            for part in model.segments:
                lines.append(f"{name} in {part.name}: {part.cost:.4g} ({_between(part.interval)})")
                lines += [
                    f"  {key.replace('_', ' ')} {own.value:.3g} ({_between(own.interval)})"
                    for key, own in part.rates().items()
                    if own
                ]
        return lines + self.other_differences()

    def other_differences(self) -> list[str]:
        kinds = {
            "As deployed": self.deployed_differences,
            "Cost at capacity": self.capacity_differences,
            "Share caught at capacity": self.caught_differences,
        }
        return [f"{kind}, {_worded(each)}" for kind, found in kinds.items() for each in found]

    def verdict(self) -> list[str]:
        """The differences and the winners, as lines of text."""
        return [
            *map(_worded, self.differences),
            f"Cheapest overall: {self.winner}",
            *(f"  FN:FP {s.low:.3g} to {s.high:.3g}: {s.winner}" for s in self.stretches),
        ]

    __repr__ = __str__


class MethodCost(NamedTuple):
    #: The mean over the seeds of the cross-fitted cost.
    cost: float
    interval: tuple[float, float]
    by_seed: list[float]


@dataclass(frozen=True)
class Trial:
    """Costs are in `unit` per row. A single method is compared with "no model"."""

    methods: dict[str, MethodCost]
    #: The cost of giving every row the one action that is cheapest, at each cost.
    trivial: float
    differences: list[Difference]
    #: The method that costs less than each of the others, or "cannot tell".
    winner: str
    #: Whether more seeds or more rows would settle the matter, and about how many.
    advice: str
    unit: str
    level: float

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("", "cost", f"{self.level:.0%} interval", "seeds", "their range")
        ]
        for name, own in self.methods.items():
            span = _between((min(own.by_seed), max(own.by_seed)))
            rows.append(
                (name, f"{own.cost:.4g}", _between(own.interval), str(len(own.by_seed)), span)
            )
        rows.append((NO_MODEL, f"{self.trivial:.4g}", "", "", ""))
        sizes = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        lines = [f"Expected cost, in {self.unit} per row"]
        lines += ["".join(map(str.ljust, row, sizes)).rstrip() for row in rows]
        lines += ["", *map(_worded, self.differences), f"Cheapest: {self.winner}"]
        return "\n".join([*lines, textwrap.fill(self.advice, 100)])

    __repr__ = __str__


def _worded(gap: Difference) -> str:
    return f"{gap.first} minus {gap.second}: {gap.difference:+.4g} ({_between(gap.interval)})"


def _between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.4g} to {interval[1]:.4g}"
