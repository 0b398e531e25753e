"""`CostSpaceLoss` as Triton kernels. The steps are those of `cost_space_steps.py`.

One program for each label counts a small batch, moves the state and solves the inner problem. A
large or distributed batch is first counted in parts, and summed. A last launch gives the gradient.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from wauc_fast.common.batches import Batch
from wauc_fast.losses import cost_space_steps
from wauc_fast.losses.cost_space_tables import Tables
from wauc_fast.losses.fused.plans import CostSpacePlan
from wauc_fast.losses.fused.rows import (
    COUNTED_ROWS,
    LAUNCH_OPTIONS,
    Value,
    part_count,
    read_rows,
    store_tile,
    tile_of,
    tile_rows,
    total_of,
)

#: Up to here one program counts a label's rows by itself.
ONE_LAUNCH_ROWS = 512
MAX_PROGRAMS = 1024
GRADIENT_BLOCK = 1024
MAX_RATE = tl.constexpr(cost_space_steps.MAX_RATE)


def run(
    batch: Batch, state: Sequence[Tensor], tables: Sequence[Tensor], plan: CostSpacePlan
) -> tuple[Tensor, Tensor] | None:
    """`tables` is the logits' shift, and then the fields of `Tables`."""
    rows, labels = batch.logits.shape
    new = batch.logits.new_empty
    (histograms,) = state
    named = Tables._make(tables[1:])
    grid = named.flagged.shape[1]
    tile = tile_rows(plan.bins)
    common = {
        "logits": batch.logits,
        "targets": batch.target,
        "weights": batch.weight,
        "ignore_index": float(plan.ignore_index),
        "shift": tables[0],
        "rows": rows,
        "labels": labels,
        "low": plan.lowest_logit,
        "high": plan.highest_logit,
        "step": plan.bin_width,
        "SOFT": plan.soft,
        "BINS": plan.bins,
        **LAUNCH_OPTIONS,
    }
    alone = rows <= ONE_LAUNCH_ROWS and plan.world == 1
    parts = 1 if alone else part_count(rows, 256, MAX_PROGRAMS // labels)
    census = new((parts, labels, 2 * plan.bins + 3), dtype=torch.float32)
    if not alone:
        census_kernel[labels, parts](
            census=census, tail_slopes=named.tail_slopes, TILE=tile, **common
        )
        census = total_of(census, plan.world)
    slopes = new((labels, 2, plan.bins), dtype=torch.float32)
    values = new((labels,) if labels > 1 else (), dtype=torch.float32)
    solve_kernel[(labels,)](
        census=census,
        state=histograms,
        scratch=new((labels, 2, grid), dtype=torch.float64),
        slopes=slopes,
        values=values,
        groups=named.exponents.shape[1],
        steps=plan.steps,
        rate=plan.rate,
        scale=plan.world / labels,
        COUNT=alone,
        OUTER=plan.outer,
        GRID=grid,
        TILE=tile,
        PAD=triton.next_power_of_2(plan.bins),
        num_warps=8,
        **named._asdict(),
        **common,
    )
    if not plan.outer:
        return None
    gradient = new((rows, labels), dtype=torch.float32)
    blocks = max(1, triton.cdiv(rows * labels, GRADIENT_BLOCK))
    gradient_kernel[(blocks,)](gradient=gradient, slopes=slopes, BLOCK=GRADIENT_BLOCK, **common)
    return values.mean() if labels > 1 else values, gradient


@triton.jit
def _count(
    out: Value, batch: Value, shift: Value, tail_slopes: Value,
    rows: Value, labels: Value, bins: Value,
    SOFT: tl.constexpr, BINS: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """`census_of` this program's share of one label's rows: a `Census`, field after field."""
    low, high, step = bins
    label = tl.program_id(0)
    offset = tl.load(shift + label).to(tl.float32)
    ROWS: tl.constexpr = COUNTED_ROWS * 16 // TILE  # a larger tile leaves fewer registers for rows
    tile = tl.zeros((TILE, 32), tl.float32)
    zeros = tl.zeros((ROWS,), tl.float32)
    over = zeros
    under = zeros
    known = zeros
    for start in range(tl.program_id(1) * ROWS, rows, tl.num_programs(1) * ROWS):
        row = start + tl.arange(0, ROWS)
        at = row.to(tl.int64) * labels + label
        logit, negative, positive = read_rows(batch, at, row < rows, SOFT)
        logit += offset
        over += negative * tl.maximum(logit - high, 0.0) + 0 * logit  # which keeps a NaN
        under += positive * tl.maximum(low - logit, 0.0)
        known += (negative + positive > 0).to(tl.float32)
        position = (tl.minimum(tl.maximum(logit, low), high) - low) / step
        tile += tile_of(position, negative, positive, TILE)
    store_tile(out, tile, BINS, TILE)
    tail_slopes += 2 * label
    beyond = tl.sum(over) * tl.load(tail_slopes) + tl.sum(under) * tl.load(tail_slopes + 1)
    tl.store(out + 2 * BINS, tl.sum(tile) + 0 * beyond)
    tl.store(out + 2 * BINS + 1, beyond)
    tl.store(out + 2 * BINS + 2, tl.sum(known))


@triton.jit
def _times_matrix(
    pair: Value, matrix: Value, stride: Value,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, PAD: tl.constexpr,
) -> Value:  # fmt: skip
    """(2, ROWS) times (ROWS, COLUMNS), both in memory, as two vectors."""
    STEP: tl.constexpr = 4096 // PAD if PAD > 256 else 16
    column = tl.arange(0, PAD)[None, :]
    first = tl.zeros((STEP, PAD), tl.float64)
    second = tl.zeros((STEP, PAD), tl.float64)
    for start in range(0, ROWS, STEP):
        row = start + tl.arange(0, STEP)[:, None]
        part = tl.load(matrix + row * stride + column, (row < ROWS) & (column < COLUMNS), 0)
        first += tl.load(pair + row, row < ROWS, 0) * part
        second += tl.load(pair + ROWS + row, row < ROWS, 0) * part
    return tl.sum(first, 0), tl.sum(second, 0)


@triton.jit
def _priced_thresholds(
    fpr: Value, tpr: Value, exponents: Value, prices: Value, groups: Value,
    GRID: tl.constexpr, PAD: tl.constexpr,
) -> Value:  # fmt: skip
    """Each cost's softmax over the grid, summed at the negatives' and at the positives' prices."""
    STEP: tl.constexpr = 4096 // PAD if PAD > 256 else 16
    on_grid = tl.arange(0, PAD)[None, :] < GRID
    first = tl.zeros((STEP, PAD), tl.float64)
    second = tl.zeros((STEP, PAD), tl.float64)
    for start in range(0, groups, STEP):
        k = start + tl.arange(0, STEP)[:, None]
        exponent = tl.load(exponents + 2 * k, k < groups, 0) * fpr[None, :]
        exponent += tl.load(exponents + 2 * k + 1, k < groups, 0) * tpr[None, :]
        exponent = tl.where(on_grid, exponent, -1e30)
        odds = tl.exp((exponent - tl.max(exponent, 1)[:, None]).to(tl.float32))
        distribution = (odds / tl.sum(odds, 1)[:, None]).to(tl.float64)
        first += tl.load(prices + k, k < groups, 0) * distribution
        second += tl.load(prices + groups + k, k < groups, 0) * distribution
    return tl.sum(first, 0), tl.sum(second, 0)


@triton.jit(do_not_specialize=["rows"])
def census_kernel(
    census: Value, tail_slopes: Value,
    logits: Value, targets: Value, weights: Value, ignore_index: Value,
    shift: Value, rows: Value, labels: Value, low: Value, high: Value, step: Value,
    SOFT: tl.constexpr, BINS: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    out = census + (tl.program_id(1) * labels + tl.program_id(0)) * (2 * BINS + 3)
    batch = logits, targets, weights, ignore_index
    _count(out, batch, shift, tail_slopes, rows, labels, (low, high, step), SOFT, BINS, TILE)


@triton.jit(do_not_specialize=["rows", "groups", "steps"])
def solve_kernel(
    census: Value, logits: Value, targets: Value, weights: Value, ignore_index: Value,
    shift: Value, rows: Value, labels: Value, low: Value, high: Value, step: Value,
    state: Value, flagged: Value, flagged_and_slope: Value, exponents: Value, prices: Value,
    bayes: Value, unflagged: Value, tail_slopes: Value, rate_per_row: Value,
    scratch: Value, slopes: Value, values: Value,
    groups: Value, steps: Value, rate: Value, scale: Value,
    COUNT: tl.constexpr, OUTER: tl.constexpr, SOFT: tl.constexpr,
    BINS: tl.constexpr, GRID: tl.constexpr, TILE: tl.constexpr, PAD: tl.constexpr,
) -> None:  # fmt: skip
    """Names that end in 0 are the negatives', and those in 1 the positives'."""
    label = tl.program_id(0)
    b = tl.arange(0, PAD)
    in_bins = b < BINS
    on_grid = b < GRID
    census += label * (2 * BINS + 3)
    state += label * 2 * BINS
    if COUNT:
        batch = logits, targets, weights, ignore_index
        _count(census, batch, shift, tail_slopes, rows, labels, (low, high, step), SOFT, BINS, TILE)
        tl.debug_barrier()  # a program that reads back what it stored must first wait for itself
    counts0 = tl.load(census + b, in_bins, 0).to(tl.float64)
    counts1 = tl.load(census + BINS + b, in_bins, 0).to(tl.float64)
    total = tl.load(census + 2 * BINS).to(tl.float64)

    # The moving average.
    suited = tl.load(census + 2 * BINS + 2) * tl.load(rate_per_row + label)
    each_step = tl.where(rate > 0, rate, tl.minimum(suited, MAX_RATE))
    share = 0 * each_step
    for _ in range(steps):
        share += each_step * (1 - share)
    held0 = tl.load(state + b, in_bins, 0)
    held1 = tl.load(state + BINS + b, in_bins, 0)
    held0 = tl.where(total == total, held0 + share * (counts0 - held0), held0)
    held1 = tl.where(total == total, held1 + share * (counts1 - held1), held1)
    tl.debug_barrier()
    tl.store(state + b, held0, in_bins)
    tl.store(state + BINS + b, held1, in_bins)

    if OUTER:
        # The inner problem.
        tl.debug_barrier()
        mass0 = tl.sum(held0)
        mass1 = tl.sum(held1)
        both_seen = tl.minimum(mass0, mass1) > 0
        alarms, caught = _times_matrix(state, flagged, GRID, BINS, GRID, PAD)
        own = label * 2 * groups
        priced0, priced1 = _priced_thresholds(
            alarms / mass0, caught / mass1, exponents + own, prices + own, groups, GRID, PAD
        )
        bayes += label * 2 * GRID
        scratch += label * 2 * GRID
        tl.store(scratch + b, tl.where(both_seen, priced0, tl.load(bayes + b, on_grid)), on_grid)
        at_bayes = tl.load(bayes + GRID + b, on_grid)
        tl.store(scratch + GRID + b, tl.where(both_seen, priced1, at_bayes), on_grid)
        tl.debug_barrier()

        # The value, and each bin's slope for the gradient.
        unflagged += label * 4 * BINS
        per_weight = tl.where(total == 0, 0.0, 1 / total)
        value0, value1 = _times_matrix(scratch, flagged_and_slope, 2 * BINS, GRID, BINS, PAD)
        value0 += tl.load(unflagged + b, in_bins, 0)
        value1 += tl.load(unflagged + 2 * BINS + b, in_bins, 0)
        binned = tl.maximum(tl.sum(counts0 * value0 + counts1 * value1), 0.0)
        tl.store(values + label, (binned + tl.load(census + 2 * BINS + 1)) * per_weight)
        slope0, slope1 = _times_matrix(scratch, flagged_and_slope + BINS, 2 * BINS, GRID, BINS, PAD)
        slope0 += tl.load(unflagged + BINS + b, in_bins, 0)
        slope1 += tl.load(unflagged + 3 * BINS + b, in_bins, 0)
        tl.store(slopes + label * 2 * BINS + b, slope0 * per_weight * scale, in_bins)
        tl.store(slopes + label * 2 * BINS + BINS + b, slope1 * per_weight * scale, in_bins)


@triton.jit(do_not_specialize=["rows"])
def gradient_kernel(
    gradient: Value, slopes: Value,
    logits: Value, targets: Value, weights: Value, ignore_index: Value,
    shift: Value, rows: Value, labels: Value, low: Value, high: Value, step: Value,
    SOFT: tl.constexpr, BINS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < rows.to(tl.int64) * labels
    label = (at % labels).to(tl.int32)
    logit, negative, positive = read_rows(
        (logits, targets, weights, ignore_index), at, inside, SOFT
    )
    logit += tl.load(shift + label).to(tl.float32)
    position = (tl.minimum(tl.maximum(logit, low), high) - low) / step
    index = tl.minimum(tl.maximum(position.to(tl.int32), 0), BINS - 2)
    fraction = position - index
    below = slopes + label * 2 * BINS + index
    slope0 = tl.load(below) * (1 - fraction) + tl.load(below + 1) * fraction
    slope1 = tl.load(below + BINS) * (1 - fraction) + tl.load(below + BINS + 1) * fraction
    tl.store(gradient + at, negative * slope0 + positive * slope1, inside)
