"""Each class's scores, sorted once. Every metric is then a few binary searches.

An accelerator sorts all rows once, and is waited for to learn each class's size. Where waiting is
impossible, as while a graph is traced, both classes keep every row, and give the other's no weight.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wauc_fast.common.arguments import (
    as_positive,
    as_rate,
    as_reals,
    as_weights,
    refuse_one_class,
    require_finite,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import Array, beside, float64, is_tensor, library, on_host, padded

#: Devices whose tensors NumPy serves: it sorts several times faster, and MPS has no float64.
HOST_DEVICES = {"cpu", "mps"}


class Sorted:
    """One class in rising order. `weights` is None when every row counts once."""

    def __init__(self, scores: Array, weights: Array | None = None) -> None:
        self.scores = scores
        self.weights = weights
        self.mass = len(scores) if weights is None else float64(weights.sum())

    def _rank(self, level: Array, side: str) -> Array:
        if not is_tensor(level):
            return np.searchsorted(self.scores, level, side)  # type: ignore[call-overload]
        same = level.dtype == self.scores.dtype  # otherwise widen: never round one to the other
        scores, level = (self.scores, level) if same else (self.scores.double(), level.double())
        return library(level).searchsorted(scores, level.contiguous(), side=side)

    # Each tail is summed from its own end, so a small one keeps its relative accuracy.
    @cached_property
    def _from_below(self) -> Array:
        return float64(padded(library(self.scores).cumsum(self.weights, 0), before=0))

    @cached_property
    def _from_above(self) -> Array:
        xp = library(self.scores)
        return float64(padded(xp.flip(xp.cumsum(xp.flip(self.weights, (0,)), 0), (0,)), after=0))

    def below(self, level: Array, *, ties: bool) -> Array:
        """The weight of the rows under each level, with or without those at it."""
        rank = self._rank(level, "right" if ties else "left")
        return float64(rank) if self.weights is None else self._from_below[rank]

    def above(self, level: Array, *, ties: bool) -> Array:
        rank = self._rank(level, "left" if ties else "right")
        return float64(self.mass - rank) if self.weights is None else self._from_above[rank]

    def next_below(self, level: Array) -> Array:
        """The highest score under each level, or -inf."""
        rank = self._rank(level, "left")
        return library(level).where(rank > 0, self.scores[rank - 1], -np.inf)

    def mean(self, values: Array) -> Array:
        """The weighted mean along the last axis, which runs over this class's rows."""
        weighted = values if self.weights is None else values * self.weights
        return weighted.sum(-1) / self.mass


class Prior(NamedTuple):
    """Each class's share. One minus a share near 1 would lose the other's digits."""

    positive: Any
    negative: Any


class Ranking(NamedTuple):
    positives: Sorted
    negatives: Sorted

    def prior(self, given: Any) -> Prior:
        if given is not None:
            return Prior(rate := as_rate(given, "prior"), 1 - rate)
        total = self.positives.mass + self.negatives.mass
        return Prior(self.positives.mass / total, self.negatives.mass / total)

    def error_rates(self, thresholds: Array) -> tuple[Array, Array]:
        """FNR and FPR when a row is flagged if and only if its score exceeds the threshold."""
        return (
            self.positives.below(thresholds, ties=True) / self.positives.mass,
            self.negatives.above(thresholds, ties=False) / self.negatives.mass,
        )

    def lowest(self) -> Array:
        """The lowest score, with shape (1,)."""
        first = self.positives.scores[:1]
        return library(first).minimum(first, self.negatives.scores[:1])

    def score_under(self, level: Array) -> Array:
        """The highest score under each level, or -inf."""
        under = self.positives.next_below(level), self.negatives.next_below(level)
        return library(level).maximum(*under)

    def threshold_under(self, level: Array) -> Array:
        """The threshold that flags the scores from `level` up: a midpoint in the scores' dtype."""
        xp = library(level)
        lower = self.score_under(level)
        middle = lower / 2 + level / 2
        inside = xp.where((lower <= middle) & (middle < level), middle, lower)
        return xp.where(level == np.inf, level, inside)


def working_copy(values: Any) -> Any:
    """`values` in the library that will compute on them."""
    if not is_tensor(values) or values.device.type not in HOST_DEVICES:
        return values
    # NumPy has no bfloat16, and thresholds must be midpoints in that very dtype.
    return values.cpu() if values.dtype == library(values).bfloat16 else on_host(values)


def positive_beside(y_true: Any, other: Array, pos_label: object, validate: bool) -> Array:
    return beside(as_positive(working_copy(y_true), pos_label, validate), other)


def rank(
    y_true: Any, y_score: Any, sample_weight: Any, pos_label: object, validate: bool
) -> Ranking:
    warn_of_unaligned(y_true=y_true, y_score=y_score, sample_weight=sample_weight)
    scores = as_reals(working_copy(y_score), "y_score")
    positive = positive_beside(y_true, scores, pos_label, validate)
    if len(positive) != len(scores):
        raise ValueError(f"y_score has length {len(scores)}, but there are {len(positive)} labels.")
    weights = None
    if sample_weight is None and _can_wait(scores):
        ranking = _rank_unweighted(positive, scores, validate)
    else:
        if validate:
            require_finite(scores, "y_score")
        if sample_weight is not None:
            weights = beside(as_weights(working_copy(sample_weight), len(scores), validate), scores)
        if not _can_wait(scores):
            return _rank_in_place(positive, scores, weights, validate)
        ranking = Ranking(_sort(scores, positive, weights), _sort(scores, ~positive, weights))
    if all(len(side.scores) for side in ranking):
        return ranking
    if validate or not is_tensor(scores):
        refuse_one_class(len(ranking.positives.scores) > 0)
    return _rank_in_place(positive, scores, weights, False)  # every figure will be NaN


def _can_wait(scores: Array) -> bool:
    if not is_tensor(scores):
        return True
    torch = library(scores)
    capturing = scores.is_cuda and torch.cuda.is_current_stream_capturing()
    return not (scores.is_meta or capturing or torch.compiler.is_compiling())


def _rank_unweighted(positive: Array, scores: Array, validate: bool) -> Ranking:
    # Sorting the positives to one end is cheaper than picking out the negatives.
    if is_tensor(scores):
        positives = scores[positive].sort()[0]
        negatives = scores.masked_fill(positive, -np.inf).sort()[0]
    else:
        rows = np.flatnonzero(positive)
        positives = np.sort(scores[rows])
        negatives = scores.copy()
        negatives[rows] = -np.inf
        negatives.sort()
    sides = positives, negatives[len(positives) :]
    if validate:  # what is not finite has gone to an end
        xp = library(scores)
        ends = [end for side in sides for end in (side[:1], side[-1:])]
        if not xp.isfinite(xp.concatenate(ends)).all():
            require_finite(scores, "y_score")
    return Ranking(*map(Sorted, sides))


def _sort(scores: Array, member: Array, weights: Array) -> Sorted:
    member = member & (weights > 0)  # a row repeated no times must not place a threshold
    if is_tensor(scores):
        rows = member.nonzero()[:, 0]
        rising, order = scores[rows].sort()
        return Sorted(rising, weights[rows[order]])
    rows = np.flatnonzero(member)
    rows = rows[np.argsort(scores[rows])]
    return Sorted(scores[rows], weights[rows])


def _rank_in_place(
    positive: Array, scores: Array, weights: Array | None, validate: bool
) -> Ranking:
    """No shape depends on the data. Rows of no weight sit at +inf."""
    rising, order = (scores if weights is None else scores.masked_fill(weights == 0, np.inf)).sort()
    # Counts stay integers, whose running sum is exact and deterministic on CUDA.
    members = [side.long() for side in (positive[order], ~positive[order])]
    sides = (Sorted(rising, each if weights is None else each * weights[order]) for each in members)
    ranking = Ranking(*sides)
    if validate and not all(side.mass > 0 for side in ranking):
        refuse_one_class(bool(ranking.positives.mass > 0))
    return ranking


def finite_scores(side: Sorted) -> Array:
    """A class's scores in float64, with its lowest in place of the weightless rows at +inf."""
    scores = float64(side.scores)
    return library(scores).where(scores == np.inf, scores[0], scores)


def require_unit_scores(ranking: Ranking, name: str, purpose: str) -> None:
    scores = [finite_scores(side) for side in ranking]
    low = min(float(own[0]) for own in scores)
    high = max(float(own.max()) for own in scores)
    if low < 0 or high > 1:
        raise ValueError(
            f"{name} must lie in [0, 1] for {purpose}, but spans [{low:.3g}, {high:.3g}]. If these "
            "are logits, apply a sigmoid first."
        )
