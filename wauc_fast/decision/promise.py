"""Cut-offs that keep a promised recall, false-positive rate or precision, whatever the scores' law.

The first two are order statistics (Tong, Feng and Li 2018). Precision is tested cut-off by cut-off
(Angelopoulos et al., Learn then Test), with the fallback procedure of Wiens (2003).
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from wauc_fast.common.arguments import as_rate, as_reals, labelled_scores
from wauc_fast.common.arrays import ArrayLike, Floats, is_tensor, library, on_host
from wauc_fast.decision.splits import as_codes

#: Each rate that can be promised: in words, and the class whose rows bear it out.
RATES = {
    "recall": ("a recall of at least", "positive"),
    "false_positive_rate": ("a false-positive rate of at most", "negative"),
    "precision": ("a precision of at least", "positive"),
}
#: A classifier holds out this share of its rows for a promise, and at most half of a class.
HELD_SHARE = 0.25
ONE_CUT_OFF = (
    "A precision is promised for one cut-off for all rows, so that of the mean prices is used, and "
    "not each row's own."
)
#: So that 0.5 ** 2 is at most 1 - 0.75, however each is rounded.
SLACK = 1 + 1e-9


class TooFewRows(ValueError):
    """The rows cannot bear out a promise. The message says how many could."""


class Promise(NamedTuple):
    #: "recall", "false_positive_rate" or "precision".
    rate: str
    target: float
    confidence: float
    #: Whether the rate is among groups, of which one is a mistake if any of its rows is.
    by_group: bool = False

    @property
    def mistakes(self) -> float:
        """The share of mistakes that it allows."""
        return self.target if self.rate == "false_positive_rate" else 1 - self.target

    @property
    def risk(self) -> float:
        return (1 - self.confidence) * SLACK

    @property
    def fewest(self) -> int:
        """How many rows show it, if none is a mistake."""
        return max(1, math.ceil(math.log(self.risk) / math.log1p(-self.mistakes)))

    def __str__(self) -> str:
        words = RATES[self.rate][0]
        counted = " counted in whole groups" * self.by_group
        target, confidence = (f"{100 * each:.6g}%" for each in (self.target, self.confidence))
        return f"{words} {target}{counted}, with {confidence} confidence"


@dataclass(frozen=True)
class Guarantee:
    """Flagging the scores above `threshold` keeps `promise` on new rows like the given ones."""

    threshold: float
    promise: Promise
    #: The rates at `threshold` among the given rows. `precision` is None if none is flagged.
    recall: float
    false_positive_rate: float
    precision: float | None
    #: For a precision: every cut-off for which it is shown, in rising order.
    shown: tuple[float, ...] = field(default=(), repr=False)

    def keeping(self, thresholds: Floats) -> Floats:
        """The nearest cut-offs that keep the promise. For a precision, none may follow the row."""
        if self.promise.rate == "recall":
            return np.minimum(thresholds, self.threshold)
        if self.promise.rate == "false_positive_rate":
            return np.maximum(thresholds, self.threshold)
        shown = np.array(self.shown)
        return shown[np.searchsorted(shown[:-1] / 2 + shown[1:] / 2, thresholds)]

    def is_broken_by(self, scores: Floats, flagged: np.ndarray) -> bool:
        above = scores > self.threshold
        return bool((above & ~flagged if self.promise.rate == "recall" else flagged & ~above).any())


def read_promise(settings: Any) -> Promise | None:
    """From an object with the attributes of `RATES` and `confidence`."""
    given = {rate: getattr(settings, rate) for rate in RATES if getattr(settings, rate) is not None}
    if len(given) > 1:
        raise ValueError(f"One rate can be promised, but {' and '.join(given)} are given.")
    confidence = as_rate(settings.confidence, "confidence")
    return next((Promise(k, as_rate(v, k), confidence) for k, v in given.items()), None)


class _Settings(NamedTuple):
    recall: float | None
    false_positive_rate: float | None
    precision: float | None
    confidence: float


def guaranteed_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    recall: float | None = None,
    false_positive_rate: float | None = None,
    precision: float | None = None,
    confidence: float = 0.95,
    groups: ArrayLike | None = None,
    pos_label: object = None,
) -> Guarantee:
    """A cut-off that keeps one promised rate on new rows, in `confidence` of all samples.

    The rows must be drawn independently, and the model must not have trained on them. A precision
    holds only at their positive rate. With `groups`, the group is the unit, and it counts as a
    mistake if any of its rows is one. Too few rows get an error that says how many are needed.

    The result has `.threshold`, `.promise`, and the rates seen: `.recall`, `.false_positive_rate`
    and `.precision`.

    >>> y, score = [0, 1] * 100, list(range(200))
    >>> found = guaranteed_threshold(y, score, recall=0.9)
    >>> round(found.threshold), found.recall  # it must catch 96 of 100 to promise 90%
    (9, 0.96)
    """
    promise = read_promise(_Settings(recall, false_positive_rate, precision, confidence))
    if promise is None:
        raise ValueError("Give one of recall, false_positive_rate and precision.")
    positive, scores, _ = labelled_scores(y_true, y_score, None, pos_label)
    group = None if groups is None else as_codes(groups, "groups", len(scores))[0]
    return guarantee(promise, positive, scores, group, lambda score: _just_below(score, y_score))


def _just_below(score: float, scores: Any) -> float:
    """In the scores' own dtype, to which a comparison with them rounds a threshold."""
    if is_tensor(scores) and scores.is_floating_point():
        own = library(scores).tensor([score, -math.inf], dtype=scores.dtype)
        return float(own[0].nextafter(own[1]))
    dtype = min(as_reals(on_host(scores), "y_score").dtype, np.dtype(np.float64))
    return float(np.nextafter(dtype.type(score), dtype.type(-np.inf)))


def guarantee(
    promise: Promise,
    positive: np.ndarray,
    scores: Floats,
    group: np.ndarray | None,
    just_below: Callable[[float], float] = lambda score: math.nextafter(score, -math.inf),
) -> Guarantee:
    def highest(values: Floats, rows: Any) -> Floats:
        """Of each unit that has any of these rows."""
        if group is None:
            return values.compress(rows)  # about twice as fast as a mask
        tops = np.full(group.max() + 1, -np.inf)
        np.maximum.at(tops, group[rows], values[rows])
        return tops[tops > -np.inf]

    concerned = ~positive if promise.rate == "false_positive_rate" else positive
    units = highest(-scores if promise.rate == "recall" else scores, concerned)
    if len(units) < promise.fewest:
        raise too_few(promise, promise.fewest, len(units), group is not None)
    shown: tuple[float, ...] = ()
    if promise.rate == "precision":
        if group is None:
            shown = _precise_cuts(promise, scores, units, right=True)
        else:
            tops, negative_tops = highest(scores, ...), highest(scores, ~positive)
            shown = _precise_cuts(promise, tops, negative_tops, right=False)
        threshold = shown[0]
    else:
        place = len(units) - 1 - _allowed_mistakes(promise, len(units))
        edge = float(np.partition(units, place)[place])
        threshold = just_below(-edge) if promise.rate == "recall" else edge
    flagged, positives = scores > threshold, int(np.count_nonzero(positive))
    caught, flags = int(np.count_nonzero(flagged & positive)), int(np.count_nonzero(flagged))
    rates = caught / positives, (flags - caught) / (len(scores) - positives)
    promise = promise._replace(by_group=group is not None)
    kept = Guarantee(threshold, promise, *rates, caught / flags if flags else None, shown)
    seen = getattr(kept, promise.rate)
    if seen > promise.target if promise.rate == "false_positive_rate" else seen < promise.target:
        message = f"The promise is of {promise}. Counted in rows, these give {seen:.1%}."
        warnings.warn(message, stacklevel=3)
    return kept


def too_few(promise: Promise, needed: int, found: int, grouped: bool, why: str = "") -> ValueError:
    kind = RATES[promise.rate][1]
    units = f"groups with a {kind} row" if grouped else f"{kind} rows"
    return TooFewRows(
        f"To promise {promise}, {needed:,} {units} are needed{why}, but there are {found:,}. Get "
        "more rows, or promise less."
    )


def _allowed_mistakes(promise: Promise, units: int) -> int:
    """The most that are still too few for a cut-off that breaks the promise."""
    low, high = 0, units
    while high - low > 1:
        middle = (low + high) // 2
        few = bdtr(middle, units, promise.mistakes) <= promise.risk
        low, high = (middle, high) if few else (low, middle)
    return low


def _precise_cuts(promise: Promise, tops: Floats, marks: Floats, right: bool) -> tuple[float, ...]:
    """Cut-offs are tried from the top, in steps of 1% of the units flagged.

    The risk is shared among some of them, the starts. One that passes hands its share on.
    Each of `marks` above a cut-off is a wrong flag or, if `right`, a right one. Single rows are
    counted by their positives, which are usually far fewer to sort.
    """
    counts, starts = [promise.fewest], [promise.fewest]
    while counts[-1] < len(tops):
        counts.append(min(counts[-1] + 1 + counts[-1] // 100, len(tops)))
        starts += [counts[-1]] * (2 * counts[-1] >= 3 * starts[-1])
    starts = starts[1:] or counts[-1:]  # the fewest would need all of the risk
    rising = np.sort(tops)
    left_out = len(tops) - np.array(counts)
    cuts = np.where(left_out > 0, rising[left_out - 1], -np.inf)
    flagged = len(tops) - np.searchsorted(rising, cuts, "right")
    marked = len(marks) - np.searchsorted(np.sort(marks), cuts, "right")
    wrong = flagged - marked if right else marked
    risk, shown = 0.0, set()
    for count, cut, chance in zip(
        counts, cuts, bdtr(wrong, flagged, promise.mistakes), strict=True
    ):
        risk += promise.risk / len(starts) * (count in starts)
        if 0 < risk >= chance:
            shown.add(float(cut))
        else:
            risk = 0.0
    if not shown:
        best = float(np.max((flagged - wrong) / np.maximum(flagged, 1)))
        least = promise._replace(confidence=1 - (1 - promise.confidence) / len(starts)).fewest
        raise TooFewRows(
            f"These rows cannot promise {promise}. That needs the top {max(least, starts[0]):,} "
            f"with no mistake, or more with few, and the best precision among them is {best:.1%}. "
            "Get more rows, or promise less."
        )
    return tuple(sorted(shown))


def held_for(
    promise: Promise,
    positive: np.ndarray,
    weights: Floats,
    group: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Which rows a classifier keeps from its model, to make the promise on."""
    unit = np.arange(len(positive)) if group is None else group
    order, present = rng.permutation(unit.max() + 1), weights > 0
    concerned = (~positive if promise.rate == "false_positive_rate" else positive) & present
    places = np.unique(order[unit[concerned]])
    if len(places) < 2 * promise.fewest:
        why = f" ({promise.fewest:,} to hold out, and as many to train on)"
        raise too_few(promise, 2 * promise.fewest, len(places), group is not None, why)
    # For a precision, which rows are held must not depend on their labels.
    enough = 0 if promise.rate == "precision" else places[promise.fewest - 1] + 1
    return (order[unit] < max(HELD_SHARE * len(order), enough)) & present
