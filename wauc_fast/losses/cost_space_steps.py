"""One step of `CostSpaceLoss` in plain torch, as pure functions. docs/method.md has the formulas.

In order: `census_of` a batch, one all-reduce, `moving_average` of the state, `priced_thresholds`
(the inner problem), and `value_and_gradient`. An axis of two classes has the negatives first.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wauc_fast.common.batches import Rows, only_where, surely_between
from wauc_fast.losses.cost_space_tables import Bins, Tables
from wauc_fast.losses.histograms import (
    Places,
    histograms_of,
    interpolated,
    places_of,
)

#: The moving average forgets no faster than this, unless it is told to. It is our choice: over 20
#: batches, the thresholds do not fit the very batch that they price.
MAX_RATE = 0.05


#: A number for each label, (labels, 1, 1). In an ordinary batch on a CPU it is one Python number
#: for all of them, which spares a step many small operations.
ByLabel = Tensor | float


class Census(NamedTuple):
    """All that the state and the value need of a batch. Each field adds up over batches."""

    #: (labels, 2, bins): the weight in each bin.
    counts: Tensor
    #: The weight of all rows. NaN if a logit or a weight is not finite.
    weight: ByLabel
    #: The cross-entropy that lies beyond the bins' ends.
    beyond: ByLabel
    #: How many rows have any weight.
    rows: ByLabel


def as_hard_rows(rows: Rows) -> Rows:
    """A soft target t is a negative of weight 1 - t and a positive of weight t: twice the rows."""
    weight = torch.cat(rows.class_weights())
    kinds = torch.cat([torch.zeros_like(rows.positive), torch.ones_like(rows.positive)])
    return Rows(rows.logits.repeat(2, 1), kinds, torch.where(weight < 0, math.nan, weight))


def known_rows(rows: Rows, dtype: torch.dtype) -> ByLabel:
    if rows.weight is None:
        return rows.logits.shape[0]
    return rows.weight.sign().sum(0).to(dtype=dtype).view(-1, 1, 1)


def census_of(rows: Rows, known: ByLabel, bins: Bins, tables: Tables) -> tuple[Census, Places]:
    """The statistics of hard rows, `known` of which count; and where each row lies."""
    logits = rows.logits
    inside = surely_between(rows.logits, bins.low, bins.high)
    beyond: ByLabel = 0.0
    if not inside:
        clamped = logits.clamp(bins.low, bins.high)
        excess = rows.weighted(logits - clamped)
        too_high = excess * (1 - rows.positive)
        too_low = -excess * rows.positive
        wrong_way = torch.stack([too_high.relu().sum(0), too_low.relu().sum(0)], 1)
        beyond = (wrong_way * tables.tail_slopes).sum(1).view(-1, 1, 1)
        logits = clamped.add(excess, alpha=0)  # 0 times an infinity is NaN, which marks the counts
    places = places_of(logits.sub(bins.low).mul_(1 / bins.step), rows.positive, bins.size)
    counts = histograms_of(places, rows.weight, tables.flagged.dtype)
    weight = known if inside and rows.weight is None else counts.sum((1, 2), keepdim=True)
    return Census(counts, weight, beyond, known), places


def suited_rate(rows: ByLabel, rate_per_row: ByLabel) -> ByLabel:
    """The moving average's default: it remembers enough rows of the rarer class."""
    rate = rows * rate_per_row
    return rate.clamp(max=MAX_RATE) if isinstance(rate, Tensor) else min(rate, MAX_RATE)


def moving_average(histograms: Tensor, census: Census, rate: ByLabel, steps: int) -> Tensor:
    """(labels, 2, bins) after `steps` inner steps. A label whose batch has a NaN is kept."""
    moved = histograms.lerp(census.counts, rate if steps == 1 else 1 - (1 - rate) ** steps)
    if isinstance(census.weight, Tensor):
        return torch.where(census.weight.isnan(), histograms, moved)
    return moved


def priced_thresholds(histograms: Tensor, tables: Tables) -> Tensor:
    """The inner problem, in closed form: each cost spreads its threshold by a softmax of -cost.

    It returns (labels, 2, grid): those distributions, summed at each class's prices. Until a label
    has seen both classes, it uses the Bayes thresholds.
    """
    mass = histograms.sum(2, keepdim=True)
    fpr_and_tpr = histograms.matmul(tables.flagged).div(mass)
    distributions = tables.exponents.bmm(fpr_and_tpr).softmax(2)
    priced = tables.prices.bmm(distributions)
    if surely_between(mass, 0):
        return priced
    return torch.where(mass.all(1, keepdim=True), priced, tables.bayes)


def value_and_gradient(
    census: Census, thresholds: Tensor, tables: Tables, places: Places
) -> tuple[Tensor, Tensor]:
    """The weighted mean of the rows' losses, averaged over the labels.

    The gradient is (rows, labels), for each unit of a row's weight. The inner problem is solved,
    so its movement adds nothing to it.
    """
    by_bin = thresholds.matmul(tables.flagged_and_slope).add(tables.unflagged)
    weight = census.weight * places.shape[0]
    share = only_where(weight, weight.reciprocal()) if isinstance(weight, Tensor) else 1 / weight
    values, slopes = by_bin.mul(share).chunk(2, 2)
    value = census.counts.mul(values).sum().relu()  # rounding could leave it just below zero
    if isinstance(census.beyond, Tensor):
        value = value + (census.beyond * share).sum()
    return value, interpolated(slopes, places)
