"""Cut-offs that keep a promised recall, false-positive rate or precision, whatever the scores' law.

The first two are order statistics (Tong, Feng and Li 2018). Precision is tested cut-off by cut-off
(Angelopoulos et al., Learn then Test), with the fallback procedure of Wiens (2003).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, betaincinv

from wauc_fast.common.arguments import as_rate, as_reals, labelled_scores
from wauc_fast.common.arrays import ArrayLike, Floats, is_tensor, library, on_host
from wauc_fast.decision.splits import Layout, Sides, as_codes

#: Each rate that can be promised: in words, and the class whose rows bear it out.
RATES = {
    "recall": ("a recall of at least", "positive"),
    "false_positive_rate": ("a false-positive rate of at most", "negative"),
    "precision": ("a precision of at least", "positive"),
}
ONE_CUT_OFF = (
    "A precision is promised for one cut-off for all rows, so that of the mean prices is used, and "
    "not each row's own."
)
#: So that 0.5 ** 2 is at most 1 - 0.75, however each is rounded.
SLACK = 1 + 1e-9
#: Rows refute a promise if a kept one would give so many mistakes less often than this.
REFUTING = 0.01


class TooFewRows(ValueError):
    """The rows cannot bear out a promise. The message says how many could."""


class BrokenPromise(ValueError):
    """A decision would not keep a promise, or rows show that it does not hold."""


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

    def concerns(self, positive: np.ndarray) -> np.ndarray:
        """The rows of the class that bears it out."""
        return ~positive if self.rate == "false_positive_rate" else positive

    def require_prior(self, prior: float | None, promised_at: float) -> None:
        """Refuse a positive rate at which it is not shown. A higher one only adds precision."""
        if self.rate == "precision" and prior is not None and prior * SLACK < promised_at:
            raise BrokenPromise(
                f"A precision falls with the positive rate. This one is promised at a rate of "
                f"{promised_at:.3g}, so it does not hold at {prior:.3g}. Make the promise on rows "
                "with the new rate, or weighted to it; or promise a recall instead."
            )

    def __str__(self) -> str:
        counted = " counted in whole groups" if self.by_group else ""
        target, confidence = (f"{100 * each:.6g}%" for each in (self.target, self.confidence))
        return f"{RATES[self.rate][0]} {target}{counted}, with {confidence} confidence"


@dataclass(frozen=True)
class Guarantee:
    """Flagging the scores above `threshold` keeps `promise` on new rows like the given ones.

    Every way of deciding asks this object: `keeping` for a cut-off, and `within` for a set of rows.
    """

    threshold: float
    promise: Promise
    #: The rates at `threshold` among the given rows. `precision` is None if none is flagged.
    recall: float
    false_positive_rate: float
    precision: float | None
    #: For a precision: every cut-off for which it is shown, in rising order.
    shown: tuple[float, ...] = field(default=(), repr=False)
    #: The given rows' positive rate, by weight. It is 0 in a stored model that does not say.
    prior: float = field(default=0.0, repr=False)

    def keeping(self, thresholds: Floats) -> Floats:
        """The nearest cut-offs that keep the promise. For a precision, none may follow the row."""
        if self.promise.rate == "recall":
            return np.minimum(thresholds, self.threshold)
        if self.promise.rate == "false_positive_rate":
            return np.maximum(thresholds, self.threshold)
        shown = np.array(self.shown)
        return shown[np.searchsorted(shown[:-1] / 2 + shown[1:] / 2, thresholds)]

    def within(self, scores: Floats, flagged: np.ndarray) -> np.ndarray | None:
        """The most of the `flagged` rows that can be flagged under the promise; None if none can.

        A higher cut-off need not keep a precision, so only those that were shown to will do.
        """
        if self.promise.rate == "false_positive_rate":
            return flagged & (scores > self.threshold)
        highest_cleared = scores[~flagged].max(initial=-np.inf)
        if self.promise.rate == "recall":
            return flagged if highest_cleared <= self.threshold else None
        return next((scores > cut for cut in self.shown if cut >= highest_cleared), None)

    def keeps(self, scores: Floats, flagged: np.ndarray) -> bool:
        """Whether flagging just these rows keeps the promise."""
        allowed = self.within(scores, flagged)
        return allowed is not None and bool((allowed == flagged).all())

    def require_borne_out(self, layout: Layout, scores: Floats, weights: Floats | None) -> None:
        """Refuse the promise if new labelled rows have more mistakes than luck can explain."""
        flagged = scores > self.threshold
        counted = (
            flagged if self.promise.rate == "precision" else self.promise.concerns(layout.positive)
        )
        for rows in _samples(self.promise, layout, weights):
            units = len(np.unique(layout.units[rows & counted]))
            wrong = len(np.unique(layout.units[rows & counted & (flagged != layout.positive)]))
            if wrong and bdtrc(wrong - 1, units, self.promise.mistakes) < REFUTING:
                seen = wrong if self.promise.rate == "false_positive_rate" else units - wrong
                raise BrokenPromise(
                    f"The held-out rows refute the promise of {self.promise}: they give "
                    f"{seen / units:.1%} ({seen:,} of {units:,}). They are not like the rows that "
                    "it was made on. Train on rows like these, or leave the promise out."
                )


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

    The rows must be drawn independently, and the model must not have trained on them. Too few rows
    get an error that says how many are needed. The given rows never refute the cut-off.

    Args:
        y_true: The labels, (rows,).
        y_score: The scores, (rows,). Higher is more likely positive.
        recall: The least share of the positives to flag. Give this or one of the next two.
        false_positive_rate: The greatest share of the negatives to flag.
        precision: The least share of the flagged rows to be positive. It holds only at the given
            rows' positive rate, or a higher one.
        confidence: The share of all samples in which the promise must hold.
        groups: Each row's customer, patient or the like. The group is then the unit, and it counts
            as a mistake if any of its rows is one.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.

    Returns:
        `.threshold`, `.promise`, and the rates among the given rows: `.recall`,
        `.false_positive_rate` and `.precision`.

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
    layout = Layout(positive, group, group is not None)
    found = guarantee(promise, layout, scores, None, lambda score: _just_below(score, y_score))
    if is_tensor(y_score) and not library(y_score).is_floating_point(y_score):
        return replace(found, threshold=_between_integers(found.threshold))
    return found


def _between_integers(threshold: float) -> float:
    """torch compares integers with a float in float32, but with an integer exactly."""
    if not math.isfinite(threshold):
        return threshold
    below = math.floor(threshold)
    if abs(below) >= 2**22:
        return below
    return threshold if below == threshold else below + 0.5


def _just_below(score: float, scores: Any) -> float:
    """In the scores' own dtype, to which a comparison with them rounds a threshold."""
    if is_tensor(scores) and scores.is_floating_point():
        own = library(scores).tensor([score, -math.inf], dtype=scores.dtype)
        return float(own[0].nextafter(own[1]))
    dtype = min(as_reals(on_host(scores), "y_score").dtype, np.dtype(np.float64))
    return float(np.nextafter(dtype.type(score), dtype.type(-np.inf)))


def guarantee(
    promise: Promise,
    layout: Layout,
    scores: Floats,
    weights: Floats | None = None,
    just_below: Callable[[float], float] = lambda score: math.nextafter(score, -math.inf),
) -> Guarantee:
    """The promise holds among rows, and among rows counted by their `weights`. None may be zero."""
    positive = layout.positive
    samples = _samples(promise, layout, weights)
    concerned = promise.concerns(positive)
    # Both order statistics are found from the top, so a recall's scores are negated.
    signed = -scores if promise.rate == "recall" else scores
    tops = [_highest(layout, signed, rows & concerned) for rows in samples]
    if len(tops[0]) < promise.fewest:
        raise too_few(promise, promise.fewest, len(tops[0]), layout)
    if len(tops[-1]) < promise.fewest:
        raise TooFewRows(
            f"To promise {promise}, {promise.fewest:,} {RATES[promise.rate][1]} rows of equal "
            f"weight are needed, but the weights are so uneven that these count as "
            f"{len(tops[-1]):,}. Get more rows, cap the weights, or promise less."
        )
    shown: tuple[float, ...] = ()
    if promise.rate == "precision":
        shown = _precise_cuts(promise, layout, scores, samples)
        threshold = shown[0]
    else:
        edge = max(_from_top(each, _allowed_mistakes(promise, len(each))) for each in tops)
        if layout.unit is not None or promise.confidence < 0.75:
            # Few groups may be wrong, and yet many rows, if those groups are large.
            for own in (signed[rows & concerned] for rows in samples):
                edge = max(edge, _from_top(own, int(promise.mistakes * SLACK * len(own))))
        threshold = just_below(-edge) if promise.rate == "recall" else edge
    flagged = scores > threshold
    positives = int(np.count_nonzero(positive))
    flags = int(np.count_nonzero(flagged))
    caught = int(np.count_nonzero(flagged & positive))
    return Guarantee(
        threshold,
        promise._replace(by_group=layout.grouped),
        recall=caught / positives,
        false_positive_rate=(flags - caught) / (len(scores) - positives),
        precision=caught / flags if flags else None,
        shown=shown,
        prior=float(np.average(positive, weights=weights)),
    )


def _samples(promise: Promise, layout: Layout, weights: Floats | None) -> list[np.ndarray]:
    """Masks of the rows on which a promise must be shown: all of them, and a draw by weight.

    Keeping each row with a chance in proportion to its weight gives an unweighted sample of the
    weighted population (Zadrozny, Langford and Abe 2003), to which the same tests apply.
    """
    everything = np.ones(len(layout.positive), bool)
    counted = everything if promise.rate == "precision" else promise.concerns(layout.positive)
    if weights is None or not counted.any() or not np.ptp(weights[counted]):
        return [everything]
    draws = np.random.default_rng(0).random(layout.units.max() + 1)[layout.units]
    return [everything, draws * weights[counted].max() < weights]


def _highest(layout: Layout, values: Floats, rows: np.ndarray) -> Floats:
    """Of each unit that has any of these rows."""
    if layout.unit is None:
        return values.compress(rows)  # about twice as fast as a mask
    tops = np.full(layout.unit.max() + 1, -np.inf)
    np.maximum.at(tops, layout.unit[rows], values[rows])
    return tops[tops > -np.inf]


def _from_top(values: Floats, above: int) -> float:
    """The value that has `above` others before it, in falling order."""
    place = max(len(values) - 1 - above, 0)
    return float(np.partition(values, place)[place])


def too_few(promise: Promise, needed: int, found: int, layout: Layout, why: str = "") -> ValueError:
    kind = RATES[promise.rate][1]
    units = f"groups with a {kind} row" if layout.grouped else f"{kind} rows"
    if layout.unit is not None and not layout.grouped:
        units += ", not counting copies,"
    return TooFewRows(
        f"To promise {promise}, {needed:,} {units} are needed{why}, but there are {found:,}. Get "
        "more rows, or promise less."
    )


def _allowed_mistakes(promise: Promise, units: int) -> int:
    """The most that are still too few for a cut-off that breaks the promise."""
    low = 0
    high = units
    while high - low > 1:
        middle = (low + high) // 2
        few = bdtr(middle, units, promise.mistakes) <= promise.risk
        low, high = (middle, high) if few else (low, middle)
    return low


def _above(values: Floats, cuts: Floats) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, "right")


def _candidates(promise: Promise, rising: Floats) -> tuple[Floats, np.ndarray]:
    """The cut-offs to try, in falling order, and how many starts each of them has.

    They flag about 1% more of the units each. Tied units are flagged together.
    """
    counts = [promise.fewest]
    starts = [promise.fewest]
    while counts[-1] < len(rising):
        counts.append(min(counts[-1] + 1 + counts[-1] // 100, len(rising)))
        if 2 * counts[-1] >= 3 * starts[-1]:
            starts.append(counts[-1])
    starts = starts[1:] or counts[-1:]  # the fewest would need all of the risk
    left_out = np.searchsorted(rising, rising[len(rising) - np.array(counts)])
    cuts, place = np.unique(np.where(left_out > 0, rising[left_out - 1], -np.inf), False, True)
    return cuts[::-1], np.bincount(place, np.isin(counts, starts))[::-1]


def _precise_cuts(
    promise: Promise, layout: Layout, scores: Floats, samples: list[np.ndarray]
) -> tuple[float, ...]:
    """Every cut-off that is shown to keep a precision, in rising order.

    The risk is shared among the starts. A cut-off that passes hands its share on to the next.
    """
    positive = layout.positive
    rising = np.sort(scores if layout.unit is None else _highest(layout, scores, samples[0]))
    cuts, starts = _candidates(promise, rising)
    chances = np.zeros(len(cuts))
    precisions = np.ones(len(cuts))
    bounds = np.ones(len(cuts))
    for rows in samples:
        if layout.unit is None and rows.all():
            flagged = len(rising) - np.searchsorted(rising, cuts, "right")  # sorted already
        else:
            flagged = _above(scores[rows], cuts)
        wrong = flagged - _above(scores.compress(rows & positive), cuts)
        precisions = np.minimum(precisions, (flagged - wrong) / np.maximum(flagged, 1))
        if layout.unit is not None:
            flagged = _above(_highest(layout, scores, rows), cuts)
            wrong = _above(_highest(layout, scores, rows & ~positive), cuts)
        chances = np.maximum(chances, bdtr(wrong, flagged, promise.mistakes))
        least = betaincinv(flagged - wrong, wrong + 1, promise.risk * starts / starts.sum())
        bounds = np.minimum(bounds, np.nan_to_num(least))
    risk = 0.0
    shown = []
    for cut, own_starts, chance, precision in zip(cuts, starts, chances, precisions, strict=True):
        risk += promise.risk * own_starts / starts.sum()
        if not 0 < risk >= chance:
            risk = 0.0
        elif precision * SLACK >= promise.target:
            shown.append(float(cut))
    if not shown:
        best = np.minimum(bounds, precisions).max()
        weighted = "Counted by their weights, they" if len(samples) > 1 else "They"
        raise TooFewRows(
            f"These rows cannot promise {promise}. {weighted} show about {best:.0%} at best with "
            "that confidence. Get more rows, or promise less."
        )
    return tuple(shown[::-1])


def held_for(
    promise: Promise | None, layout: Layout, weights: Floats, rng: np.random.Generator
) -> Sides:
    """Which rows a classifier trains on, and which it keeps from its model for the promise."""
    if promise is None:
        return Sides(np.ones(len(weights), bool), np.zeros(len(weights), bool))
    concerned = promise.concerns(layout.positive) & (weights > 0)
    units = len(np.unique(layout.units[concerned]))
    if units < 2 * promise.fewest:
        why = f" ({promise.fewest:,} to hold out, and as many to train on)"
        raise too_few(promise, 2 * promise.fewest, units, layout, why)
    if promise.rate == "precision":  # which rows are held must not depend on their labels
        return layout.for_promise(concerned, 0, rng)
    wanted = promise.fewest
    if np.ptp(own := weights[concerned]):
        # The draw by weight keeps about mean / max of the rows. Hold twice what that asks for.
        wanted = min(math.ceil(2 * wanted * own.max() / own.mean()), units // 2)
    return layout.for_promise(concerned, wanted, rng)
