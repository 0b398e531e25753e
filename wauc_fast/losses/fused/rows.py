"""What both losses' kernels do with rows: read them, share them among programs, and count them.

There are no atomics. Each program writes its own part, and the parts are added in a fixed order,
so every run gives the same bits.

A histogram is a matrix product. Bin 15 i + j sits in row i and column j of a tile; a row of the
batch is one-hot in i, and in j it is the hat function of linear interpolation. Column 15 is the
next tile row's column 0. The negatives have columns 0 to 15, and the positives 16 to 31.
"""

from typing import TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

from wauc_fast.common.ranks import summed

#: A kernel's arguments are pointers, numbers and blocks, which Triton tells apart by itself.
Value: TypeAlias = tl.tensor
#: Rows in one matrix product.
COUNTED_ROWS = tl.constexpr(128)
#: For every launch. From 3.9 on, Triton warns unless told whether to fuse a product and a sum.
LAUNCH_OPTIONS = {"enable_fp_fusion": True}


def tile_rows(bins: int) -> int:
    return max(16, triton.next_power_of_2(triton.cdiv(bins, 15)))


def part_count(rows: int, rows_each: int, most: int) -> int:
    return max(1, min(triton.cdiv(rows, rows_each), most))


def total_of(parts: Tensor, world: int) -> Tensor:
    """From (parts, labels, numbers) to their sum over the parts and ranks.

    The numbers are laid out as the torch backend sends them, so ranks may differ in backend.
    """
    return summed(world, parts.sum(0, dtype=torch.float64))[0].contiguous()


@triton.jit
def read_rows(batch: Value, at: Value, inside: Value, SOFT: tl.constexpr) -> Value:
    """Each row's logit, and its weight as a negative and as a positive.

    A row that does not count has three zeros. One with a bad weight or target has a NaN logit.
    """
    logits, targets, weights, ignore_index = batch
    target = tl.load(targets + at, inside, 0).to(tl.float32)
    known = inside & (target == target) & (target != ignore_index)
    if weights is None:
        weight = known.to(tl.float32)
    else:
        weight = tl.where(known, tl.load(weights + at, inside, 0).to(tl.float32), 0.0)
    logit = tl.where(weight != 0, tl.load(logits + at, inside, 0).to(tl.float32), 0.0)
    share = tl.where(weight != 0, target, 0.0) if SOFT else (target > 0.5).to(tl.float32)
    negative = weight * (1 - share)
    positive = weight * share
    # 0 times an infinity is NaN, so a logit or a weight that is not finite ends as one.
    logit = tl.where((negative >= 0) & (positive >= 0), logit, float("nan"))
    return logit + 0 * logit + 0 * weight, negative, positive


@triton.jit
def tile_of(position: Value, negative: Value, positive: Value, TILE: tl.constexpr) -> Value:
    """(TILE, 32): the histograms of some rows, whose `position` is measured in bins."""
    i = tl.arange(0, TILE)
    j = tl.arange(0, 32)
    tile_row = position.to(tl.int32) // 15
    hat = tl.maximum(1 - tl.abs((position - 15 * tile_row)[:, None] - (j % 16)[None, :]), 0.0)
    hat *= tl.where(j[None, :] < 16, negative[:, None], positive[:, None])
    one_hot = (i[:, None] == tile_row[None, :]).to(tl.float32)
    return tl.dot(one_hot, hat, input_precision="tf32x3")


@triton.jit
def store_tile(out: Value, tile: Value, BINS: tl.constexpr, TILE: tl.constexpr) -> None:
    """As (2, BINS), with each column 15 carried into the next tile row."""
    i = tl.arange(0, TILE)
    j = tl.arange(0, 32)[None, :]
    follows = i[:, None] == i[None, :] + 1
    for kind in tl.static_range(2):
        last = tl.sum(tl.where(j == 16 * kind + 15, tile, 0.0), 1)
        carried = tl.sum(tl.where(follows, last[None, :], 0.0), 1)
        tile += tl.where(j == 16 * kind, carried[:, None], 0.0)
    bin = 15 * i[:, None] + j % 16
    tl.store(out + j // 16 * BINS + bin, tile, (j % 16 < 15) & (bin < BINS))
