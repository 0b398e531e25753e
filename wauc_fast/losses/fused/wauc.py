"""`WAUCLoss` as Triton kernels. The steps are those of `threshold/loss.py`.

Given the scores the costs do not interact, so each (label, cost) has its own program, and no array
of rows x costs is ever stored. On a small batch one launch takes all the inner steps, one gives
the loss, and one the gradient. A large or distributed batch is first summed in parts, each step.
An axis of two classes has the negatives first.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from wauc_fast.common.batches import Batch
from wauc_fast.losses import histograms as running
from wauc_fast.losses.fused.plans import IN_KERNELS, WAUCPlan
from wauc_fast.losses.fused.rows import (
    COUNTED_ROWS,
    LAUNCH_OPTIONS,
    Value,
    part_count,
    read_rows,
    store_tile,
    tile_of,
    total_of,
)
from wauc_fast.losses.fused.terms import bell, compiled, factors

#: Up to here one program walks a label's rows by itself. It is also the least size of a part.
ONE_LAUNCH_ROWS = 4096
MAX_PROGRAMS = 16384
BINS = tl.constexpr(running.BINS)
WINDOW_ROWS = tl.constexpr(running.WINDOW_ROWS)
#: Both histograms of a batch, then how many rows each class has.
CENSUS = tl.constexpr(2 * running.BINS + 2)
BLOCK = tl.constexpr(512)
GRADIENT_ROWS = tl.constexpr(64)
GRADIENT_COSTS = tl.constexpr(8)


def run(
    batch: Batch, state: Sequence[Tensor], tables: Sequence[Tensor], plan: WAUCPlan
) -> tuple[Tensor, Tensor] | None:
    rows, labels = batch.logits.shape
    thresholds, histograms = state
    prices, probabilities = tables
    costs = prices.shape[2]
    alone = rows <= ONE_LAUNCH_ROWS and plan.world == 1
    formulas = IN_KERNELS[plan.inner].formulas
    assert formulas is not None
    common = {
        "logits": batch.logits,
        "targets": batch.target,
        "weights": batch.weight,
        "ignore_index": float(plan.ignore_index),
        "rows": rows,
        "labels": labels,
        "costs": costs,
        "thresholds": thresholds,
        "prices": prices,
        "constants": tuple(map(float, formulas.constants)),
        "bandwidth": plan.bandwidth,
        "sigmoid_slope": plan.sigmoid_slope,
        "ROW": compiled(formulas.row),
        "GAUSSIAN": plan.gaussian,
        **LAUNCH_OPTIONS,
    }
    moving = common | {
        "histograms": histograms,
        "low": max(plan.lowest_threshold, -1e30),
        "high": min(plan.highest_threshold, 1e30),
        "OWN": compiled(formulas.own),
        "ALONE": alone,
        "num_warps": 8,
    }
    # An inner step has one more program for each label, which counts the histograms.
    programs = labels * (costs + (not plan.outer))
    size = 6 * costs + 2 if plan.outer else 2 * costs + CENSUS.value

    def new(*shape: int) -> Tensor:
        return batch.logits.new_empty(shape, dtype=torch.float32)

    def sums() -> Tensor:
        if alone:
            return new(labels, size)
        parts = new(part_count(rows, ONE_LAUNCH_ROWS, MAX_PROGRAMS // programs), labels, size)
        sums_kernel[programs, len(parts)](parts=parts, OUTER=plan.outer, num_warps=8, **common)
        return total_of(parts, plan.world)

    if not plan.outer:
        launches, steps = (1, plan.steps) if alone else (plan.steps, 1)
        for _ in range(launches):
            inner_kernel[(programs,)](sums=sums(), steps=steps, step_size=plan.step_size, **moving)
        return None
    values = new(labels, costs)
    by_row = new(labels, 4, costs)
    gradient = new(rows, labels)
    outer_kernel[(programs,)](
        values=values,
        by_row=by_row,
        sums=sums(),
        probabilities=probabilities,
        damping=plan.damping,
        world=float(plan.world),
        **moving,
    )
    blocks = max(1, triton.cdiv(rows, GRADIENT_ROWS.value))
    gradient_kernel[(blocks * labels,)](gradient=gradient, by_row=by_row, **common)
    return values.sum(), gradient


@triton.jit
def _terms(
    score: Value, positive: Value, cost: Value, formula: Value,
    ROW: tl.constexpr, GAUSSIAN: tl.constexpr, OUTER: tl.constexpr,
) -> Value:  # fmt: skip
    """Eq. (9)'s factor, its slope and the inner curvature; or, thrice, the inner slope."""
    threshold, alarm, miss = cost
    constants, bandwidth, sigmoid_slope = formula
    margin = score - threshold.to(tl.float32)
    slope, curvature = ROW(margin, tl.where(positive, miss, alarm), constants)
    if OUTER:
        value, value_slope = factors(margin, positive, bandwidth, sigmoid_slope, GAUSSIAN)
        return value, value_slope, curvature
    else:
        return slope, slope, slope


@triton.jit
def _class_sums(
    column: Value, cost: Value, formula: Value,
    ROW: tl.constexpr, GAUSSIAN: tl.constexpr, OUTER: tl.constexpr,
) -> Value:  # fmt: skip
    """Each class's weight, and its sums of the three terms, over this program's share of rows."""
    batch, rows, labels, label = column
    zeros = tl.zeros((BLOCK, 2), tl.float32)
    mass = zeros
    first = zeros
    second = zeros
    third = zeros
    for start in range(tl.program_id(1) * BLOCK, rows, tl.num_programs(1) * BLOCK):
        row = start + tl.arange(0, BLOCK)
        at = row.to(tl.int64) * labels + label
        logit, negative, positive = read_rows(batch, at, row < rows, False)
        a, b, c = _terms(tl.sigmoid(logit), positive > 0, cost, formula, ROW, GAUSSIAN, OUTER)
        weight = tl.join(negative, positive)
        mass += weight + 0 * logit[:, None]  # which keeps a NaN
        first += weight * a[:, None]
        second += weight * b[:, None]
        third += weight * c[:, None]
    return tl.sum(mass, 0), tl.sum(first, 0), tl.sum(second, 0), tl.sum(third, 0)


@triton.jit
def _class_means(
    sums: Value, held: Value, cost: Value, formula: Value,
    ROW: tl.constexpr, GAUSSIAN: tl.constexpr, OUTER: tl.constexpr,
) -> Value:  # fmt: skip
    """The three terms' means. A class with no weight takes those of its running histogram."""
    mass, first, second, third = sums
    b = tl.arange(0, 128)[:, None]
    kind = tl.arange(0, 2)[None, :]
    counts = tl.load(held + kind * BINS + b, b < BINS, 0)
    share = (counts / tl.sum(counts, 0)[None, :]).to(tl.float32)
    score = tl.minimum(b / (BINS - 1.0), 1.0) + 0 * kind
    x, y, z = _terms(score, kind == 1, cost, formula, ROW, GAUSSIAN, OUTER)
    return (
        tl.where(mass == 0, tl.sum(share * x, 0), first / mass),
        tl.where(mass == 0, tl.sum(share * y, 0), second / mass),
        tl.where(mass == 0, tl.sum(share * z, 0), third / mass),
    )


@triton.jit
def _count(out: Value, column: Value) -> None:
    """The `CENSUS` of this program's share of rows. Its histograms are NaN if a logit is."""
    batch, rows, labels, label = column
    tile = tl.zeros((16, 32), tl.float32)
    sizes = tl.zeros((COUNTED_ROWS, 2), tl.float32)
    for start in range(tl.program_id(1) * COUNTED_ROWS, rows, tl.num_programs(1) * COUNTED_ROWS):
        row = start + tl.arange(0, COUNTED_ROWS)
        at = row.to(tl.int64) * labels + label
        logit, negative, positive = read_rows(batch, at, row < rows, False)
        tile += tile_of(tl.sigmoid(logit) * (BINS - 1.0001), negative, positive, 16)
        sizes += (tl.join(negative, positive) > 0).to(tl.float32) + 0 * logit[:, None]
    size = tl.sum(sizes, 0)
    store_tile(out, tile + 0 * tl.sum(size), BINS, 16)
    tl.store(out + 2 * BINS + tl.arange(0, 2), size)


@triton.jit
def _cost(thresholds: Value, prices: Value, costs: Value, label: Value, k: Value) -> Value:
    """A cost's threshold, and the prices of a false alarm and of a miss."""
    alarm = tl.load(prices + label * 2 * costs + k).to(tl.float32)
    miss = tl.load(prices + label * 2 * costs + costs + k).to(tl.float32)
    return tl.load(thresholds + label * costs + k), alarm, miss


@triton.jit(do_not_specialize=["rows", "costs"])
def sums_kernel(
    parts: Value, logits: Value, targets: Value, weights: Value, ignore_index: Value,
    rows: Value, labels: Value, costs: Value, thresholds: Value, prices: Value,
    constants: Value, bandwidth: Value, sigmoid_slope: Value,
    ROW: tl.constexpr, GAUSSIAN: tl.constexpr, OUTER: tl.constexpr,
) -> None:  # fmt: skip
    """One part's sums: (terms, 2, costs), and then the classes' weights or the `CENSUS`."""
    programs, size = (costs, 6 * costs + 2) if OUTER else (costs + 1, 2 * costs + CENSUS)
    label = tl.program_id(0) // programs
    k = tl.program_id(0) % programs
    column = (logits, targets, weights, ignore_index), rows, labels, label
    out = parts + (tl.program_id(1) * labels + label) * size
    kind = tl.arange(0, 2)
    if k < costs:
        cost = _cost(thresholds, prices, costs, label, k)
        formula = constants, bandwidth, sigmoid_slope
        mass, first, second, third = _class_sums(column, cost, formula, ROW, GAUSSIAN, OUTER)
        tl.store(out + kind * costs + k, first)
        if OUTER:
            tl.store(out + (2 + kind) * costs + k, second)
            tl.store(out + (4 + kind) * costs + k, third)
            tl.store(out + 6 * costs + kind, mass, k + 0 * kind == 0)
    elif not OUTER:
        _count(out + 2 * costs, column)


@triton.jit(do_not_specialize=["rows", "costs", "steps"])
def inner_kernel(
    sums: Value, histograms: Value, steps: Value, step_size: Value, low: Value, high: Value,
    logits: Value, targets: Value, weights: Value, ignore_index: Value,
    rows: Value, labels: Value, costs: Value, thresholds: Value, prices: Value,
    constants: Value, bandwidth: Value, sigmoid_slope: Value,
    ROW: tl.constexpr, OWN: tl.constexpr, GAUSSIAN: tl.constexpr, ALONE: tl.constexpr,
) -> None:  # fmt: skip
    """`steps` projected gradient steps for one threshold, or updates of one label's histograms.

    The programs do not wait for each other. They need not: a running histogram is used only for
    a class that the batch lacks, and that one does not change.
    """
    label = tl.program_id(0) // (costs + 1)
    k = tl.program_id(0) % (costs + 1)
    column = (logits, targets, weights, ignore_index), rows, labels, label
    sums += label * (2 * costs + CENSUS)
    census = sums + 2 * costs
    held = histograms + label * 2 * BINS
    b = tl.arange(0, 128)[:, None]
    kind = tl.arange(0, 2)
    at = kind[None, :] * BINS + b
    if k < costs:
        threshold, alarm, miss = _cost(thresholds, prices, costs, label, k)
        formula = constants, bandwidth, sigmoid_slope
        for _ in range(steps):
            cost = threshold, alarm, miss
            if ALONE:
                totals = _class_sums(column, cost, formula, ROW, GAUSSIAN, False)
            else:
                own = tl.load(sums + kind * costs + k)
                totals = tl.sum(tl.load(census + at, b < BINS, 0), 0), own, own, own
            mean = _class_means(totals, held, cost, formula, ROW, GAUSSIAN, False)[0]
            slope = tl.sum(mean) + OWN(threshold, constants)[0]
            moved = tl.minimum(tl.maximum(threshold - step_size * slope, low), high)
            threshold = tl.where(slope == slope, moved, threshold)
        tl.debug_barrier()
        tl.store(thresholds + label * costs + k, threshold)
    else:
        if ALONE:
            _count(census, column)
            tl.debug_barrier()
        seen = tl.load(census + at, b < BINS, 0).to(tl.float64)
        size = tl.load(census + 2 * BINS + kind).to(tl.float64)[None, :]
        counts = tl.load(held + at, b < BINS, 0)
        total = tl.sum(seen)
        for _ in range(steps):
            counts = seen + counts * tl.exp(size / -WINDOW_ROWS)
        tl.debug_barrier()
        tl.store(held + at, counts, (b < BINS) & (size + 0 * total > 0))


@triton.jit(do_not_specialize=["rows", "costs"])
def outer_kernel(
    values: Value, by_row: Value, sums: Value, histograms: Value, probabilities: Value,
    damping: Value, world: Value, low: Value, high: Value,
    logits: Value, targets: Value, weights: Value, ignore_index: Value,
    rows: Value, labels: Value, costs: Value, thresholds: Value, prices: Value,
    constants: Value, bandwidth: Value, sigmoid_slope: Value,
    ROW: tl.constexpr, OWN: tl.constexpr, GAUSSIAN: tl.constexpr, ALONE: tl.constexpr,
) -> None:  # fmt: skip
    """One cost's part of Eq. (9), and each class's weights of its direct and implicit terms."""
    label = tl.program_id(0) // costs
    k = tl.program_id(0) % costs
    kind = tl.arange(0, 2)
    cost = _cost(thresholds, prices, costs, label, k)
    formula = (constants, bandwidth, sigmoid_slope)
    threshold = cost[0]
    if ALONE:
        column = (logits, targets, weights, ignore_index), rows, labels, label
        totals = _class_sums(column, cost, formula, ROW, GAUSSIAN, True)
    else:
        sums += label * (6 * costs + 2)
        own = sums + kind * costs + k
        terms = tl.load(own), tl.load(own + 2 * costs), tl.load(own + 4 * costs)
        totals = tl.load(sums + 6 * costs + kind), terms[0], terms[1], terms[2]
    held = histograms + label * 2 * BINS
    mean, mean_slope, mean_curvature = _class_means(
        totals, held, cost, formula, ROW, GAUSSIAN, True
    )
    density = tl.sum(tl.where(kind == 0, mean, 0.0))
    true_positive_rate = tl.sum(tl.where(kind == 1, mean, 0.0))
    weight = tl.load(probabilities + label * costs + k)
    tl.store(values + label * costs + k, weight * (1 - true_positive_rate * density))

    direct = -weight * tl.where(kind == 0, true_positive_rate, density)
    h = tl.sum(mean_curvature) + OWN(threshold, constants)[1]
    exact = tl.where(h != 0, 1 / h, 0.0)
    inverse = tl.where(damping > 0, tl.maximum(h, 0.0) / (h * h + damping * damping), exact)
    free = tl.minimum(threshold - low, high - threshold) > 0
    implicit = tl.where(free, -tl.sum(direct * mean_slope) * inverse, 0.0)
    # DistributedDataParallel will divide the gradient by `world`.
    share = tl.where(totals[0] == 0, 0.0, world / totals[0])
    tl.store(by_row + (label * 4 + kind) * costs + k, direct * share)
    tl.store(by_row + (label * 4 + 2 + kind) * costs + k, implicit * share)


@triton.jit(do_not_specialize=["rows", "costs"])
def gradient_kernel(
    gradient: Value, by_row: Value,
    logits: Value, targets: Value, weights: Value, ignore_index: Value,
    rows: Value, labels: Value, costs: Value, thresholds: Value, prices: Value,
    constants: Value, bandwidth: Value, sigmoid_slope: Value,
    ROW: tl.constexpr, GAUSSIAN: tl.constexpr,
) -> None:  # fmt: skip
    label = tl.program_id(0) % labels
    row = tl.program_id(0) // labels * GRADIENT_ROWS + tl.arange(0, GRADIENT_ROWS)
    at = row.to(tl.int64) * labels + label
    batch = (logits, targets, weights, ignore_index)
    logit, negative, positive = read_rows(batch, at, row < rows, False)
    score = tl.sigmoid(logit)[:, None]
    is_positive = positive[:, None] > 0
    formula = constants, bandwidth, sigmoid_slope
    by_score = tl.zeros((GRADIENT_ROWS, GRADIENT_COSTS), tl.float32)
    for start in range(0, costs, GRADIENT_COSTS):
        k = start + tl.arange(0, GRADIENT_COSTS)[None, :]
        cost = _cost(thresholds, prices, costs, label, tl.minimum(k, costs - 1))
        terms = _terms(score, is_positive, cost, formula, ROW, GAUSSIAN, True)
        own = by_row + label * 4 * costs + tl.where(is_positive, costs, 0) + k
        by_score += terms[1] * tl.load(own, k < costs, 0)
        by_score += terms[2] * tl.load(own + 2 * costs, k < costs, 0)
    tl.store(gradient + at, tl.sum(by_score, 1) * bell(logit) * (negative + positive), row < rows)
