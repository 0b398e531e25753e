"""The repaired objective: smoothed expected cost, at a threshold distribution for each cost."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wauc_fast.arrays import Floats
from wauc_fast.costs import Costs, as_costs
from wauc_fast.inputs import as_count, as_positive_number, as_rate
from wauc_fast.losses.batch import (
    full_precision,
    ranks,
    read_batch,
    summed,
    untracked,
    with_gradient,
)
from wauc_fast.losses.bilevel import BilevelLoss

MAX_GROUPS = 64
# The bins reach this many widths past the middle of every sigmoid, where it is within 1e-6 of flat.
MARGIN = 14
# The moving average forgets no faster than this, and remembers this many rows of the rare class.
MAX_RATE, REMEMBERED_ROWS = 0.05, 200


def _checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate <= 1:
        raise ValueError(f"The inner step size must lie in (0, 1], but is {rate}.")
    return rate


def _price_groups(costs: Costs, prior: float) -> tuple[Floats, Floats]:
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
        prices, trivial = np.add.reduceat(prices, starts), np.add.reduceat(trivial, starts)
    return prices / trivial.sum(), trivial / trivial.sum()


def _for_interpolation(table: Floats) -> Floats:
    """Shift each row so that the chords between its entries err by nothing on average."""
    return table - np.pad(np.diff(table, 2), ((0, 0), (1, 1))) / 12


def _cross_entropy_tables(centres: Floats) -> Floats:
    """For negatives, then positives: the value at each bin, then the slope."""
    value, slope = _for_interpolation(np.stack([np.logaddexp(0, centres), expit(centres)])).clip(0)
    slope[:2], slope[-2:] = 0, 1  # the loss goes on along these slopes beyond the ends
    return np.block([[value, slope], [value[::-1], -slope[::-1]]])


class Binned(NamedTuple):
    """Each row lies `fraction` of the way from its `bin` to the next; positives' come second."""

    clamped: Tensor
    bin: Tensor
    fraction: Tensor
    counts: Tensor


class CostSpaceLoss(BilevelLoss):
    """Expected cost over a distribution of costs, as a drop-in for `BCEWithLogitsLoss`.

    `prior` is the positive rate in deployment and `sampling_prior` the loader's. Mistakes are
    smoothed by a sigmoid of steepness `slope`. Each cost spreads its threshold over `grid_size`
    logits within `grid_limit` of zero, the more widely the higher the `temperature`. `bce_weight`
    is the share of cross-entropy. `inner_step_size` is the rate of the moving average of scores;
    by default it suits the batch and the prior. With `distributed`, ranks train as one batch.
    """

    flagged: Tensor
    tables: Tensor
    offsets: Tensor
    prices: Tensor
    exponents: Tensor
    bayes: Tensor

    def __init__(
        self,
        costs: Any,
        prior: float,
        *,
        sampling_prior: float | None = None,
        slope: float = 2.5,
        temperature: float = 0.015,
        bce_weight: float = 0.2,
        grid_size: int = 129,
        grid_limit: float = 16.0,
        inner_step_size: float | None = None,
        distributed: bool = True,
    ) -> None:
        read, pi = as_costs(costs), as_rate(prior, "prior")
        q = pi if sampling_prior is None else as_rate(sampling_prior, "sampling_prior")
        size, limit = as_count(grid_size, "grid_size", 2), grid_limit
        grid, step = np.linspace(
            -as_positive_number(limit, "grid_limit"), limit, size, retstep=True
        )
        slope = as_positive_number(slope, "slope")
        temperature = as_positive_number(temperature, "temperature")
        if as_positive_number(bce_weight, "bce_weight", or_zero=True) > 1:
            raise ValueError(f"bce_weight must lie in [0, 1], but is {bce_weight}.")
        prices, trivial = _price_groups(read, pi)
        groups = np.stack([prices[:, 0] / prices.sum(axis=1), trivial], 1)
        super().__init__(prior=pi, costs=groups, grid_size=size, grid_limit=limit, slope=slope)
        self.costs, self.prior, self.sampling_prior = read, pi, q
        self.inner_step_size, self.distributed = _checked_rate(inner_step_size), distributed

        extra = 1 + math.ceil(max(MARGIN / slope, MARGIN - limit) / step)
        self._grid, self._bins, self._step = grid, size + 2 * extra, float(step)
        centres = grid[0] + step * (np.arange(self._bins) - extra)
        self._span = float(centres[0]), float(centres[-1] - step / 100)
        self._keep("histograms", np.zeros((2, self._bins)))  # negatives, then positives

        # For each threshold and bin: how far a row there is flagged, and the derivative. A miss is
        # one minus that, so the same tables serve the positives if their prices change sign.
        above = slope * (centres - grid[:, None])
        flagged = _for_interpolation(expit(above)).clip(0, 1)
        slopes = _for_interpolation(slope * expit(above) * expit(-above)).clip(0)
        slopes[:, [0, 1, -2, -1]] = 0  # rows beyond the ends are clamped onto them
        reweighted, signed = np.array([(1 - pi) / (1 - q), pi / q]), prices[:, ::-1] * [1, -1]
        row_prices = (1 - bce_weight) * reweighted[:, None] * signed.T
        entropy = -pi * math.log(pi) - (1 - pi) * math.log1p(-pi)
        offsets = _cross_entropy_tables(centres) * (reweighted * bce_weight / entropy)[:, None]
        offsets[1, : self._bins] -= row_prices[1].sum()
        # The Bayes thresholds, shared between their neighbours on the grid, start things off.
        bayes = np.log(prices[:, 1] / prices[:, 0]).clip(grid[0], grid[-1])
        constants = {
            "flagged": flagged.T,
            "tables": np.hstack([flagged, slopes]),
            "offsets": offsets,
            "prices": row_prices,
            "exponents": -signed * [1 - pi, pi] / (temperature * trivial[:, None]),
            "bayes": row_prices @ np.maximum(0, 1 - np.abs(bayes[:, None] - grid) / step),
        }
        for name, value in constants.items():
            self._keep(name, np.ascontiguousarray(value), saved=False)

    def inner_step(self, logits: Tensor, target: Tensor, *, step_size: float | None = None) -> None:
        """Move the score histograms toward this batch's, unless it holds a NaN or an infinity."""
        self._inner_steps(logits, target, 1, step_size)

    def _inner_steps(
        self, logits: Tensor, target: Tensor, count: int, step_size: float | None = None
    ) -> None:
        logits, positive = read_batch(logits, target)
        self._follow(logits)
        with untracked():
            self._average_in(self._bin(logits, positive), step_size, count)

    def outer_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss at the present state. Its gradient is the whole hypergradient."""
        return self._loss(logits, target, learn=False)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        """In training mode one `inner_step`; then `outer_loss`. Both use one binning."""
        return self._loss(logits, target, learn=self._learning())

    @property
    def thresholds(self) -> Tensor:
        """For each cost, the logit on the grid that the running histograms find cheapest.

        They are for watching training. Decide with a `DecisionRule`, fitted on held-out rows.
        """
        mass = self.histograms.sum(1, keepdim=True)
        fpr, tpr = self.histograms.mm(self.flagged) / mass
        c = mass.new_tensor(self.costs.values)[:, None]
        paid = (1 - c) * (1 - self.prior) * fpr - c * self.prior * tpr
        best = mass.new_tensor(self._grid)[paid.argmin(1, keepdim=True)]
        return torch.where(mass.all() & (0 < c) & (c < 1), best, -c.logit()).squeeze(1)

    def _bin(self, logits: Tensor, positive: Tensor) -> Binned:
        z, bins, (low, high) = logits.detach(), self._bins, self._span
        # Adding 0 z turns an infinite logit into NaN, which then marks the counts as unusable.
        clamped = z.clamp(low, high).add_(z, alpha=0)
        place = torch.rsub(clamped, -low / self._step, alpha=-1 / self._step)
        place.add_(positive, alpha=bins)
        fraction, index = place.frac(), place.long().clamp_(0, 2 * bins - 2)
        upper = fraction.to(self.histograms.dtype)
        counts = upper.new_zeros(2 * bins).scatter_add_(0, index, 1 - upper)
        counts[1:].scatter_add_(0, index, upper)
        return Binned(clamped, index, fraction, counts.view(2, bins))

    def _average_in(self, batch: Binned, step_size: float | None, times: int = 1) -> None:
        world, per_row = ranks(self.distributed), min(self.sampling_prior, 1 - self.sampling_prior)
        counts = batch.counts if world == 1 else summed(batch.counts.clone(), world)
        rate: Any = _checked_rate(step_size) or self.inner_step_size
        if rate is None and world == 1:
            rate = min(MAX_RATE, batch.bin.shape[0] * per_row / REMEMBERED_ROWS)
        elif rate is None:
            rate = (counts.sum() * per_row / REMEMBERED_ROWS).clamp(max=MAX_RATE)
        if times > 1:
            rate = 1 - (1 - rate) ** times
        total = counts.sum()
        self._store("histograms", self.histograms.lerp(counts, rate), total == total)

    def _mixtures(self) -> Tensor:
        """For each class, the costs' threshold distributions summed at that class's prices."""
        histograms = self.histograms
        mass = histograms.sum(1, keepdim=True)
        flagged = histograms.mm(self.flagged).div_(mass)
        distributions = self.exponents.mm(flagged).softmax(1)
        return torch.where(mass.all(), self.prices.mm(distributions), self.bayes)

    def _loss(self, logits: Tensor, target: Tensor, *, learn: bool) -> Tensor:
        logits, positive = read_batch(logits, target)
        world, rows = ranks(self.distributed and self.training), logits.shape[0]
        share = 1 / max(rows, 1) if world == 1 else 1
        self._follow(logits)
        with full_precision(logits):
            with untracked():
                batch = self._bin(logits, positive)
                if learn:
                    self._average_in(batch, None)
                tables = self.offsets.addmm(self._mixtures(), self.tables, beta=share, alpha=share)
                values, slopes = tables.chunk(2, 1)
                value = (batch.counts * values).sum().relu_().to(logits.dtype)
                slopes = slopes.to(logits.dtype).reshape(-1)
                below, above = (each.index_select(0, batch.bin) for each in (slopes, slopes[1:]))
            gradient = below.lerp(above, batch.fraction)
            # One product carries the gradient, and extends the loss linearly beyond the tables.
            loss = (logits - batch.clamped).dot(gradient) + value
            if world == 1:
                return loss
            total, joined = summed(torch.stack([loss.detach(), value.new_full((), rows)]), world)
            # DistributedDataParallel will divide the gradient by `world`.
            return with_gradient(total / joined, logits, gradient * (world / joined))
