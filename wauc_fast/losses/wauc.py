"""The paper's objective, Eq. (13), with its implicit term worked out in score space."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arguments import as_choice, as_count, as_positive_number
from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.batches import (
    Batch,
    Rows,
    on_host_now,
    read_rows,
    shaped_like,
    surely_between,
)
from wauc_fast.common.densities import KERNELS
from wauc_fast.common.ranks import world_size
from wauc_fast.costs import CostsLike
from wauc_fast.losses import wauc_steps as plain
from wauc_fast.losses.bilevel import Backend, BilevelLoss, KernelFailure
from wauc_fast.losses.cost_space_tables import stacked
from wauc_fast.losses.fused.backend import Probe
from wauc_fast.losses.fused.plans import WAUCPlan
from wauc_fast.losses.gradient import untracked, with_gradient
from wauc_fast.losses.inner import (
    PENALIZED,
    SIGMOID,
    SOFTPLUS,
    PenalizedProblem,
    bell,
    inner_problem,
)
from wauc_fast.losses.inner_constants import (
    ConvexPenalized,
    InnerSettings,
    Neumann,
    Penalized,
    Sigmoid,
    Softplus,
    own_settings,
)
from wauc_fast.losses.wauc_dense import DenseSample
from wauc_fast.losses.wauc_grid import GridSample, KinkedGridSample, cells_for
from wauc_fast.losses.wauc_steps import Tables

#: With fewer rows than this to a cell, the dense path is as fast as the grid.
ROWS_PER_CELL = 4
#: A problem that is not convex takes the grid if its damping is at least L over this.
LEAST_DAMPING = 10


class WAUCLoss(BilevelLoss):
    """Eq. (9) at one learned threshold per cost, kept in `thresholds`. It applies the sigmoid.

    `bandwidth` is the kernel's m and `sigmoid_slope` is beta. The implicit term multiplies by
    max(H, 0) / (H^2 + damping^2), where H is the inner curvature; `damping=0` divides by H, which
    is exact, as in the paper. The damping is our addition, for problems that are not convex, and a
    damped run stops short of a stationary point. With L the inner problem's bound on H, `damping`
    defaults to L / 3, or to 0 for `ConvexPenalized` and `Softplus`, and `inner_step_size` to 1 / L.

    Eq. (9) is made of means within a class, so `sampling_prior` changes nothing. With
    `distributed`, ranks train as one joined batch.

    Several priors, `label_dim`, `ignore_index` and `backend` are as in `CostSpaceLoss`.

    The loss is 1 - mean over costs of (mean+ sigmoid(beta (s - t))) (mean- K((s - t) / m) / m),
    where s = sigmoid(logit) and t solves `inner`. **The defaults are not the best setting**: the
    example has that, and docs/choosing.md the reasons.

    >>> loss = WAUCLoss(Costs.from_ratios([5, 20]), 0.1, inner=ConvexPenalized(), bandwidth=0.45)
    >>> logits, target = torch.tensor([-2.0, 0.0, 1.0], requires_grad=True), torch.tensor([0, 0, 1])
    >>> loss(logits, target).backward()
    >>> loss.thresholds.shape
    torch.Size([2])
    """

    thresholds: Tensor

    def __init__(
        self,
        costs: CostsLike | Sequence[CostsLike],
        prior: ArrayLike,
        *,
        inner: InnerSettings = ConvexPenalized(),
        bandwidth: float = 0.45,
        kernel: Literal["gaussian", "logistic"] = "gaussian",
        sigmoid_slope: float = 7.0,
        damping: float | None = None,
        inner_step_size: float | None = None,
        sampling_prior: ArrayLike | None = None,
        distributed: bool = True,
        ignore_index: int = -100,
        label_dim: int = 1,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(
            costs,
            prior,
            sampling_prior,
            distributed=distributed,
            ignore_index=ignore_index,
            label_dim=label_dim,
            backend=backend,
        )
        laws = stacked([np.stack([law.values, law.weights], 1) for law in self._laws])
        c, pi = laws[..., 0], np.array(self._priors)[:, None]
        self.inner, self._problem = inner, inner_problem(inner, (c * pi).max())
        self.bandwidth = as_positive_number(bandwidth, "bandwidth")
        self.kernel = as_choice(kernel, "kernel", KERNELS)
        self.sigmoid_slope = as_positive_number(sigmoid_slope, "sigmoid_slope")
        damping = self._problem.damping if damping is None else damping
        self.damping = as_positive_number(damping, "damping", or_zero=True)
        step_size = 1 / self._problem.lipschitz if inner_step_size is None else inner_step_size
        self.inner_step_size = as_positive_number(step_size, "inner_step_size")
        self._add_setting("costs", laws, by_label=True)
        self._add_state("thresholds", np.full(c.shape, 0.5))
        self._add_state("histograms", np.full((len(c), 2, plain.BINS), 1e-9))  # uniform at first
        prices = np.stack([(c - 1) * (1 - pi), c * pi], 1)
        self._add_tables(Tables(prices, laws[..., 1]))
        self._mark_built()

    def inner_step(
        self,
        logits: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        steps: int = 1,
        step_size: float | None = None,
    ) -> None:
        """`steps` projected gradient steps for each threshold, unless a logit is not finite."""
        if step_size is not None and not step_size > 0:
            raise ValueError(f"step_size must be positive, but is {step_size}.")
        batch, size = self._batch(logits, target, weight), float(step_size or self.inner_step_size)
        if as_count(steps, "steps", 0):
            self._step(batch, steps, size, world_size(self.distributed), outer=False)

    def outer_loss(
        self,
        logits: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        neumann: Neumann | None = None,
    ) -> Tensor:
        """The loss at the present thresholds. Its gradient is the hypergradient.

        With `neumann`, that series replaces the division. Its batches are (logits, target), or
        (logits, target, weight).
        """
        return self._loss(logits, target, weight, 0, neumann)

    def _loss(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor | None,
        steps: int,
        neumann: Neumann | None = None,
    ) -> Tensor:
        batch, size = self._batch(logits, target, weight), self.inner_step_size
        world = world_size(self.distributed and self.training)
        value, gradient = self._step(batch, steps, size, world, outer=True, neumann=neumann)
        return with_gradient(value, logits, shaped_like(logits, gradient, self.label_axis))

    def _step(
        self,
        batch: Batch,
        steps: int,
        step_size: float,
        world: int,
        *,
        outer: bool,
        neumann: Neumann | None = None,
    ) -> Any:
        """`steps` inner steps; then, if `outer`, the value and the gradient."""
        obstacle = None if neumann is None else "the kernels have no Neumann series"
        # Across ranks the grid has one all-reduce, where the kernels have one for each step.
        fused = self._takes_kernels(batch, obstacle) and not (
            world > 1 and self._cells(batch, world)
        )
        if fused:
            with suppress(KernelFailure):
                if steps:
                    self._fused(batch, steps, step_size, world)
                    steps = 0
                return self._fused(batch, 0, 0.0, world) if outer else None
        with untracked(batch.logits):
            rows, sample = self._read(batch, world)
            if steps:
                self._inner(sample, steps, step_size)
            return self._outer(rows, sample, neumann, world) if outer else None

    def _inner(self, sample: plain.Sample, steps: int, step_size: float) -> None:
        problem, before = self._problem, (self._state("thresholds"), self._state("histograms"))
        thresholds = before[0]
        for _ in range(steps):
            slopes = sample.inner_means(lambda u, price, _: [problem.slopes(u, price)], thresholds)
            thresholds = plain.descended(thresholds, slopes, problem, step_size)
        histograms = plain.updated_histograms(before[1], *sample.census(), steps)
        if not surely_between(histograms, -math.inf):
            spoiled = histograms.sum((1, 2))[:, None].isnan()
            thresholds = torch.where(spoiled, before[0], thresholds)
            histograms = torch.where(spoiled[..., None], before[1], histograms)
        self._store("thresholds", thresholds)
        self._store("histograms", histograms)

    def _outer(
        self, rows: Rows, sample: plain.Sample, neumann: Neumann | None, world: int
    ) -> tuple[Tensor, Tensor]:
        problem, thresholds = self._problem, self._state("thresholds")
        shape = KERNELS[self.kernel], self.bandwidth, self.sigmoid_slope

        def terms(margin: Tensor, price: Tensor, positive: Tensor) -> list[Tensor]:
            return [*plain.factors(margin, positive, *shape), problem.curvatures(margin, price)]

        (mean, mean_slope, mean_curvature), mass, table = sample.outer_means(terms, thresholds)
        density, true_positive_rate = mean.unbind(1)
        value = plain.weighted_auc_loss(true_positive_rate, density, self._tables.weights)

        curvature = mean_curvature.sum(1) + problem.own_curvature(thresholds)
        free = (problem.low < thresholds) & (thresholds < problem.high)
        inverse = torch.where(free, self._inverse(curvature, neumann, world), 0)
        by_mean = plain.hypergradient_weights(mean, mean_slope, self._tables.weights, inverse)
        # DistributedDataParallel will divide the gradient by `world`.
        share = torch.where(mass == 0, 0, mass.reciprocal() * (world / len(value))).unsqueeze(2)
        by_score = sample.by_score(table, *(each * share for each in by_mean))
        return value.mean(), rows.weighted(by_score).mul_(bell(rows.logits))

    def _read(self, batch: Batch, world: int) -> tuple[Rows, plain.Sample]:
        rows, cells = read_rows(batch, self.ignore_index), self._cells(batch, world)
        given = rows, self._state("histograms"), self._tables.prices, world
        if cells is None:
            return rows, DenseSample(*given)
        if not isinstance(self._problem, PenalizedProblem):
            return rows, GridSample(*given, cells, self._tables.lagrange.to(rows.logits.device))
        if not all(surely_between(each.sum(), 0) for each in rows.class_weights()):
            return rows, DenseSample(*given)  # a stand-in's bins may lie on a kink too
        kinks = self._problem.kinks
        return rows, KinkedGridSample(*given, cells, self._tables.lagrange, kinks=kinks)

    def _cells(self, batch: Batch, world: int) -> int | None:
        """The grid's size, or None for the dense path. Ranks agree on it, whatever their rows."""
        problem, (rows, labels) = self._problem, batch.logits.shape
        if batch.logits.dtype == torch.float64:
            return None
        if not problem.convex and self.damping < problem.lipschitz / LEAST_DAMPING:
            return None  # the division by a curvature near zero would magnify the grid's error
        if isinstance(problem, PenalizedProblem) and not (
            labels == world == 1 and on_host_now(batch.logits)
        ):
            return None
        of_kernel = KERNELS[self.kernel].steepness(self.bandwidth)
        cells = cells_for(max(problem.steepness, self.sigmoid_slope, of_kernel))
        return cells if cells and (world > 1 or rows >= ROWS_PER_CELL * cells) else None

    def _inverse(self, curvature: Tensor, neumann: Neumann | None, world: int) -> Tensor:
        if neumann is None:
            return plain.damped_inverse(curvature, self.damping)
        drawn = neumann.depth is not None
        count = neumann.terms - 1 if neumann.depth is None else neumann.depth
        factors: Iterator[Tensor] = repeat(curvature, count)
        if neumann.batches is not None:
            factors = (self._curvature(world, *neumann.batches[n]) for n in range(count))
        lipschitz = neumann.lipschitz or self._problem.lipschitz
        return plain.neumann_inverse(factors, curvature, neumann.terms, lipschitz, drawn=drawn)

    def _curvature(
        self, world: int, logits: Tensor, target: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        problem, thresholds = self._problem, self._state("thresholds")
        _, sample = self._read(self._batch(logits, target, weight), world)
        (mean,), *_ = sample.outer_means(
            lambda u, price, _: [problem.curvatures(u, price)], thresholds
        )
        return mean.sum(1) + problem.own_curvature(thresholds)

    def _fused(self, batch: Batch, steps: int, step_size: float, world: int) -> Any:
        """`steps` inner steps; or, if there are none, the value and the gradient."""
        plan = WAUCPlan(
            steps=steps,
            step_size=step_size,
            world=world,
            outer=not steps,
            ignore_index=self.ignore_index,
            gaussian=self.kernel == "gaussian",
            bandwidth=self.bandwidth,
            sigmoid_slope=self.sigmoid_slope,
            damping=float(self.damping),
            lowest_threshold=self._problem.low,
            highest_threshold=self._problem.high,
            **self._problem.for_kernels(),
        )
        state = [self._buffer("thresholds"), self._buffer("histograms")]
        return self._by_kernels(batch, state, list(self._tables), plan)

    def _other_settings(self) -> dict[str, Any]:
        names = "bandwidth", "kernel", "sigmoid_slope", "damping", "sampling_prior", "ignore_index"
        return {"inner": own_settings(self.inner), **{name: getattr(self, name) for name in names}}

    def _probe(self) -> tuple[Probe, Hashable]:
        return _probe, (self._problem.for_kernels()["inner"], self.kernel)


def _probe(settings: Any, backend: Backend, batch: Batch) -> list[Tensor]:
    inner, kernel = settings
    kind = {PENALIZED: Penalized, SOFTPLUS: Softplus, SIGMOID: Sigmoid}[inner]
    priors = [0.3] * batch.logits.shape[1]
    loss = WAUCLoss([0.5, 0.8], priors, inner=kind(), kernel=kernel, backend=backend)
    results = loss.to(batch.logits.device)._step(batch, 2, loss.inner_step_size, 1, outer=True)
    return [*results, loss.thresholds, loss.histograms]
