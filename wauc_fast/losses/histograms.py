"""Rows shared between their two nearest bins, for each label and class."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

#: A running histogram remembers about this many rows of a class. It is our choice: a rate measured
#: on 200 rows has a standard error of at most 0.035, and more would lag the model.
WINDOW_ROWS = 200
#: `ThresholdLoss` replaces a class that a batch lacks by a running histogram of its scores, with
#: this many bins. Stored means would belong to thresholds that have since moved.
BINS = 65
#: Where a score of 1 lies among them: just short of the last, so that it has a bin above it.
LAST_PLACE = BINS - 1.0001


class Places(NamedTuple):
    """Each row lies `fraction` of the way from its `bin` to the next. Both are flat.

    `bin` counts through a table of this `shape`: (labels, 2, bins), with the negatives first.
    """

    bin: Tensor
    fraction: Tensor
    shape: tuple[int, int, int]


def places_of(position: Tensor, positive: Tensor, bins: int) -> Places:
    """From (rows, labels) positions in [0, bins - 1). A NaN gives a valid index, and stays NaN."""
    labels = position.shape[1]
    position = position.add(positive, alpha=bins).flatten()
    index = position.long().clamp_(0, 2 * bins - 2)
    if labels > 1:
        starts = torch.arange(0, labels * 2 * bins, 2 * bins, device=index.device)
        index = (index.view(-1, labels) + starts).flatten()
    return Places(index, position.frac(), (labels, 2, bins))


def histograms_of(places: Places, weight: Tensor | None, dtype: torch.dtype) -> Tensor:
    """(labels, 2, bins): the weight of each class in each bin."""
    upper = places.fraction.to(dtype=dtype)
    if weight is None:
        lower = torch.ones_like(upper).sub_(upper)
    else:
        whole = weight.flatten().to(dtype=dtype)
        upper = whole * upper
        lower = whole - upper
    counts = upper.new_zeros(math.prod(places.shape)).scatter_add_(0, places.bin, lower)
    counts[1:].scatter_add_(0, places.bin, upper)
    return counts.view(places.shape)


def interpolated(table: Tensor, places: Places) -> Tensor:
    """(rows, labels): a (labels, 2, bins) table, read at each row's place."""
    flat = table.to(dtype=places.fraction.dtype).flatten()
    below = flat.index_select(0, places.bin)
    above = flat[1:].index_select(0, places.bin)
    return below.lerp(above, places.fraction).view(-1, places.shape[0])
