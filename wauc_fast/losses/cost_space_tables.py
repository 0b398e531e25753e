"""The constants of `CostSpaceLoss`, worked out once in NumPy.

A step never compares a row with a threshold. It bins the logits, and looks up what a row in each
bin would cost. An axis of two classes has the negatives first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from wauc_fast.common.arrays import Array, Floats
from wauc_fast.costs import Costs
from wauc_fast.losses.histograms import WINDOW_ROWS

MAX_GROUPS = 64
#: The bins reach this many widths past every sigmoid's middle, where it is within 1e-6 of flat.
MARGIN = 14
#: Under a sampler, the most that one row's mistake may weigh, in units of the trivial rule's cost.
MAX_ROW_WEIGHT = 8


class Bins(NamedTuple):
    """`size` logits, `step` apart from `low` up. Those beyond `low` or `high` are clamped."""

    size: int
    low: float
    high: float
    step: float


class Tables(NamedTuple):
    #: (bins, grid): how far a row in each bin is flagged at each threshold.
    flagged: Array
    #: (grid, 2 * bins): the same by threshold, and beside it the derivative by the logit.
    flagged_and_slope: Array
    #: (labels, groups, 2): what the log-probability of a threshold gains per unit of FPR and TPR.
    exponents: Array
    #: (labels, 2, groups): what flagging a row costs. For a positive it saves, so is negative.
    prices: Array
    #: (labels, 2, grid): `prices` spread over the Bayes thresholds, for use before a row is seen.
    bayes: Array
    #: (labels, 2, 2 * bins): the loss of a row that is never flagged, and beside it the derivative.
    unflagged: Array
    #: (labels, 2): the cross-entropy's slope beyond the bins.
    tail_slopes: Array
    #: (labels, 1, 1): times a batch's rows, the rate that remembers enough of the rarer class.
    rate_per_row: Array


def bins_around(grid: Floats, slope: float) -> Bins:
    step = float(grid[-1] - grid[0]) / (len(grid) - 1)
    extra = 1 + math.ceil(max(MARGIN / slope, MARGIN - grid[-1]) / step)
    low = float(grid[0]) - extra * step
    # `high` stops just short of the last bin, so that every logit has a bin above it.
    return Bins(len(grid) + 2 * extra, low, -low - step / 100, step)


def price_groups(costs: Costs, prior: float) -> tuple[Floats, Floats]:
    """Rows of (cost_fn, cost_fp) times probability, and their share of the trivial rule's cost."""
    kept = np.flatnonzero((costs.cost_fn > 0) & (costs.cost_fp > 0) & (costs.weights > 0))
    if not kept.size:
        raise ValueError("Every cost is exactly 0 or 1, so there is nothing to learn.")
    kept = kept[np.argsort(costs.values[kept], kind="stable")]
    prices = np.stack([costs.cost_fn[kept], costs.cost_fp[kept]], 1) * costs.weights[kept, None]
    trivial = (prices * [prior, 1 - prior]).min(axis=1)
    if len(kept) > MAX_GROUPS:  # quantile groups; adding their prices keeps the mean prices exact
        before = np.cumsum(costs.weights[kept]) - costs.weights[kept]
        group = (before / costs.weights[kept].sum() * MAX_GROUPS).astype(int)
        starts = np.unique(group, return_index=True)[1]
        prices = np.add.reduceat(prices, starts)
        trivial = np.add.reduceat(trivial, starts)
    return prices / trivial.sum(), trivial / trivial.sum()


def stacked(by_label: list[Floats], axis: int = 0) -> Floats:
    """The labels' arrays as one. Those with fewer costs along `axis` are padded with zeros."""
    most = max(each.shape[axis] for each in by_label)

    def padded(array: Floats) -> Floats:
        widths = [(0, most - size if k == axis else 0) for k, size in enumerate(array.shape)]
        return np.pad(array, widths)

    return np.stack([padded(each) for each in by_label])


def kept_share(dearest_row: float, shift: float) -> float:
    """How much of the loss to keep under a sampler. The sampled rows' cross-entropy is the rest.

    Where only a sliver of one class is worth flagging, a batch seldom holds a row near the
    threshold, and one that it does hold would weigh hundreds of times the others and undo their
    work. The second term keeps the whole loss as the sampler's effect vanishes.
    """
    return max(min(1.0, MAX_ROW_WEIGHT / dearest_row), math.exp(-abs(shift)))


def make_tables(
    groups: list[tuple[Floats, Floats]],
    priors: list[float],
    sampling_priors: list[float],
    shifts: list[float],
    grid: Floats,
    bins: Bins,
    *,
    slope: float,
    temperature: float,
    bce_weight: float,
) -> Tables:
    centres = bins.low + bins.step * np.arange(bins.size)
    above = slope * (centres - grid[:, None])
    flagged = _for_interpolation(expit(above)).clip(0, 1)
    flagged_slope = _for_interpolation(slope * expit(above) * expit(-above)).clip(0)
    flagged_slope[:, [0, 1, -2, -1]] = 0  # rows beyond the ends are clamped onto them

    exponents = []
    row_prices = []
    bayes = []
    unflagged = []
    tail_slopes = []
    for (prices, trivial), pi, q, shift in zip(
        groups, priors, sampling_priors, shifts, strict=True
    ):
        cost_fn, cost_fp = prices.T
        flagging = np.stack([cost_fp, -cost_fn])
        to_deployment = np.array([[(1 - pi) / (1 - q)], [pi / q]])
        exponents.append((-flagging * [[1 - pi], [pi]] / (temperature * trivial)).T)
        kept = kept_share(np.abs(to_deployment * flagging).sum(1).max(), shift)
        row_prices.append(kept * (1 - bce_weight) * to_deployment * flagging)
        # Each Bayes threshold is shared between its two neighbours on the grid.
        best = np.log(cost_fp / cost_fn).clip(grid[0], grid[-1])
        bayes.append(row_prices[-1] @ np.maximum(0, 1 - np.abs(best[:, None] - grid) / bins.step))
        deployed = kept * to_deployment * bce_weight / (entr(pi) + entr(1 - pi))
        sampled = (1 - kept) / (entr(q) + entr(1 - q))
        unflagged.append(
            deployed * _cross_entropy(centres) + sampled * _cross_entropy(centres - shift)
        )
        unflagged[-1][1, : bins.size] -= row_prices[-1][1].sum()  # a positive is then missed
        tail_slopes.append(deployed[:, 0] + sampled)
    return Tables(
        flagged=flagged.T,
        flagged_and_slope=np.hstack([flagged, flagged_slope]),
        exponents=stacked(exponents),
        prices=stacked(row_prices, axis=1),
        bayes=np.stack(bayes),
        unflagged=np.stack(unflagged),
        tail_slopes=np.stack(tail_slopes),
        rate_per_row=np.array([[[min(q, 1 - q) / WINDOW_ROWS]] for q in sampling_priors]),
    )


def _for_interpolation(table: Floats) -> Floats:
    """Shift each row so that the chords between its entries err by nothing on average."""
    return table - np.pad(np.diff(table, 2), ((0, 0), (1, 1))) / 12


def _cross_entropy(centres: Floats) -> Floats:
    """For negatives, then positives: the value at each bin, and beside it the slope."""

    def of_a_negative(logits: Floats) -> Floats:
        table = _for_interpolation(np.stack([np.logaddexp(0, logits), expit(logits)])).clip(0)
        # The loss goes on along these slopes beyond the ends.
        table[1, :2] = 0
        table[1, -2:] = 1
        return table

    mirrored = of_a_negative(-centres[::-1])[:, ::-1] * [[1], [-1]]
    return np.stack([of_a_negative(centres).ravel(), mirrored.ravel()])
