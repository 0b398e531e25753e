"""Cut-offs with a promise, by counting, with binomial sums in exact arithmetic."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wauc_ref.inputs import column, numbers, open_unit, positive_rows, require_both_classes

#: A chance that equals 1 - confidence passes, however either was rounded.
SLACK = 1 + Fraction(1, 10**9)


class Promise(NamedTuple):
    rate: str
    target: float
    confidence: float
    by_group: bool


class Guarantee(NamedTuple):
    threshold: float
    promise: Promise
    recall: float
    false_positive_rate: float
    precision: float | None


def _most_mistakes(units: int, share: Fraction, risk: Fraction) -> int:
    """The largest k with P(Binomial(units, share) <= k) <= risk, or -1."""
    a = share.numerator
    b = share.denominator - share.numerator
    total = 0
    term = b**units
    limit = math.floor(risk * share.denominator**units)
    for k in range(units):
        if (total := total + term) > limit:
            return k - 1
        term = term * (units - k) * a // ((k + 1) * b)
    return units - 1


def _passing_cuts(
    tops: list[Any], negative_tops: list[Any], fewest: int, share: Fraction, risk: Fraction
) -> list[Any]:
    """Learn then Test (Angelopoulos et al.), by the fallback procedure of Wiens (2003)."""
    counts = [fewest]
    starts = [fewest]
    while counts[-1] < len(tops):
        counts.append(min(counts[-1] + 1 + counts[-1] // 100, len(tops)))
        if 2 * counts[-1] >= 3 * starts[-1]:
            starts.append(counts[-1])
    starts = starts[1:] or counts[-1:]
    falling = sorted(tops, reverse=True)
    parts: dict[Any, Fraction] = {}
    for count in counts:  # each flags that many units, and any that tie with the last
        cut = next((top for top in falling[count:] if top < falling[count - 1]), -np.inf)
        part = risk / len(starts) if count in starts else Fraction(0)
        parts[cut] = parts.get(cut, Fraction(0)) + part
    allowed = Fraction(0)
    passing = []
    for cut, part in parts.items():
        allowed += part
        flagged = int((np.array(tops) > cut).sum())
        wrong = int((np.array(negative_tops) > cut).sum())
        if allowed and wrong <= _most_mistakes(flagged, share, allowed):
            passing.append(cut)
        else:
            allowed = Fraction(0)
    return passing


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

    Let k be the largest number with P(Binomial(n, allowed share of mistakes) < k) <= 1 - confidence
    (Tong, Feng and Li 2018). A recall flags from the k-th lowest of the n positives, and a
    false-positive rate above the k-th highest of the n negatives. A cut-off at which the given
    rows, counted one by one, break the promise is never returned.

    Args:
        y_true: The labels, (rows,).
        y_score: The scores, (rows,). Higher is more likely positive.
        recall: The least share of the positives to flag. Give this or one of the next two.
        false_positive_rate: The greatest share of the negatives to flag.
        precision: The least share of the flagged rows to be positive.
        confidence: The share of all samples in which the promise must hold.
        groups: Each row's group. The group is then the unit, and it counts as a mistake if any of
            its rows is one.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.

    >>> found = guaranteed_threshold([0, 1] * 100, range(200), false_positive_rate=0.1)
    >>> found.threshold, found.false_positive_rate
    (190.0, 0.04)
    """
    rates = {"recall": recall, "false_positive_rate": false_positive_rate, "precision": precision}
    given = [(name, open_unit(value, name)) for name, value in rates.items() if value is not None]
    if len(given) != 1:
        raise ValueError("Give one of recall, false_positive_rate and precision.")
    promise = Promise(*given[0], open_unit(confidence, "confidence"), groups is not None)
    positive = positive_rows(y_true, pos_label)
    scores = numbers(y_score, "y_score", len(positive))
    require_both_classes(positive)
    unit = list(range(len(scores))) if groups is None else column(groups, "groups").tolist()
    if len(unit) != len(scores) or any(each is None or each != each for each in unit):
        raise ValueError(f"groups needs a value for each of the {len(scores)} rows.")

    def by_unit(rows: Any, pick: Any) -> list[Any]:
        members: dict[Any, list[Any]] = {}
        for row in np.flatnonzero(rows):
            members.setdefault(unit[row], []).append(scores[row])
        return [pick(each) for each in members.values()]

    target = Fraction(repr(promise.target))
    risk = (1 - Fraction(repr(promise.confidence))) * SLACK
    share = target if false_positive_rate is not None else 1 - target
    negatives = by_unit(~positive, max)
    positives = by_unit(positive, min)
    units = positives if false_positive_rate is None else negatives
    fewest = max(1, math.ceil(math.log(risk) / math.log1p(-share)))
    if len(units) < fewest:
        kind = "positive" if false_positive_rate is None else "negative"
        raise ValueError(f"This promise needs {fewest} {kind} units, but there are {len(units)}.")
    if recall is not None:
        by_units = sorted(positives)[_most_mistakes(len(units), share, risk)]
        by_rows = sorted(scores[positive])[math.floor(share * int(positive.sum()))]
        threshold = np.nextafter(min(by_units, by_rows), scores.dtype.type(-np.inf))
    elif false_positive_rate is not None:
        by_units = sorted(negatives, reverse=True)[_most_mistakes(len(units), share, risk)]
        by_rows = sorted(scores[~positive], reverse=True)[
            math.floor(share * int((~positive).sum()))
        ]
        threshold = max(by_units, by_rows)
    else:
        passing = _passing_cuts(by_unit(np.ones(len(unit)), max), negatives, fewest, share, risk)
        borne_out = [
            cut
            for cut in passing
            if int(positive[scores > cut].sum()) >= target * int((scores > cut).sum())
        ]
        if not borne_out:
            raise ValueError("No cut-off shows that precision on these rows. More rows are needed.")
        threshold = min(borne_out)
    flagged = scores > threshold
    return Guarantee(
        float(threshold),
        promise,
        float(flagged[positive].mean()),
        float(flagged[~positive].mean()),
        float(positive[flagged].mean()) if flagged.any() else None,
    )
