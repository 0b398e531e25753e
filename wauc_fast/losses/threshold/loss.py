"""A loss at one learned threshold per cost, with its implicit term worked out in score space."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arguments import as_count, as_positive_number
from wauc_fast.common.arrays import Array, ArrayLike
from wauc_fast.common.batches import Batch, Rows, read_rows, shaped_like, surely_between
from wauc_fast.common.ranks import world_size
from wauc_fast.costs import CostsLike
from wauc_fast.losses.bilevel import Backend, BilevelLoss, KernelFailure
from wauc_fast.losses.cost_space_tables import stacked
from wauc_fast.losses.fused.backend import Probe
from wauc_fast.losses.fused.plans import IN_KERNELS, WAUCPlan, number_of
from wauc_fast.losses.gradient import Outcome, untracked, with_gradient
from wauc_fast.losses.histograms import BINS
from wauc_fast.losses.problems import Neumann, as_inner
from wauc_fast.losses.problems.base import InnerProblem, OuterProblem, is_ours
from wauc_fast.losses.problems.checks import (
    checked_curvature,
    checked_thresholds,
    require_sound_terms,
)
from wauc_fast.losses.problems.shapes import bell
from wauc_fast.losses.problems.weighted_auc import WeightedAUC
from wauc_fast.losses.threshold import steps as plain
from wauc_fast.losses.threshold.dense import DenseSample
from wauc_fast.losses.threshold.grid import Grid, GridSample, make_grid

#: A problem that asks for damping takes the grid if the damping is at least L over this. Otherwise
#: the division by a curvature near zero would magnify the grid's error.
LEAST_DAMPING = 10

Path = Literal["kernels", "grid", "dense"]


class Tables(NamedTuple):
    #: (labels, 2, costs): -(1 - c)(1 - pi) for a negative, and c pi for a positive.
    prices: Array
    #: (labels, 1, costs): each cost's share of the loss, which is 0 past the end of a shorter law.
    weights: Array
    grid: Grid | None


class ThresholdLoss(BilevelLoss):
    """A loss of your own at one learned threshold per cost. It applies the sigmoid to the logits.

    Each threshold takes gradient steps on `inner`, and the loss is the mean of `outer` over the
    costs. Its gradient includes how the thresholds would follow the scores. `wauc_ref.twin` gives
    its oracle. Logits and targets have one shape, as for `CostSpaceLoss`.

    Args:
        costs: The law of c, the weight of a missed positive; or a list of one `Costs` a label.
        prior: The positive rate in deployment; or a list of one for each label.
        inner: What each threshold minimises.
        outer: What the model is trained for.
        damping: With d > 0, the implicit term multiplies by max(H, 0) / (H^2 + d^2), where H is
            the inner curvature, and a run stops short of a stationary point. With 0 it divides by
            H, which is exact. By default it is `inner.damping`.
        inner_step_size: By default it is 1 / `inner.lipschitz`.
        sampling_prior: The positive rate in the batches. The loss is made of means within each
            class, so only the trainers' checks use it.
        distributed: Whether the ranks of a process group train as one joined batch.
        ignore_index: A target that is this, or NaN, is unknown, and its row is left out.
        label_dim: The axis of the logits that holds the labels, if there are several priors.
        backend: "torch", "triton", or "auto", which takes the Triton kernels where they serve.

    >>> class Gap(OuterProblem):  # each class should lie far on its own side
    ...     def positive(self, margin, a):
    ...         return torch.exp(-margin)
    ...     def negative(self, margin, b):
    ...         return torch.exp(margin)
    ...     def value(self, of_positives, of_negatives):
    ...         return of_positives + of_negatives
    >>> logits, target = torch.tensor([-2.0, 0.0, 1.0], requires_grad=True), torch.tensor([0, 0, 1])
    >>> ThresholdLoss(0.9, prior=0.1, inner=Softplus(), outer=Gap())(logits, target).backward()
    >>> logits.grad.sign().tolist()
    [1.0, 1.0, -1.0]
    """

    #: (costs,) or (labels, costs): the inner variable, on the scale of sigmoid(logit). They are no
    #: cut-offs: decide with a `DecisionRule`.
    thresholds: Tensor
    _tables: Tables

    def __init__(
        self,
        costs: CostsLike | Sequence[CostsLike],
        prior: ArrayLike,
        *,
        inner: InnerProblem,
        outer: OuterProblem,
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
        if not isinstance(outer, OuterProblem):
            raise TypeError(f"outer must be an instance of an OuterProblem, not {outer!r}.")
        self.inner = inner = as_inner(inner)
        self.outer = outer
        laws = stacked([np.stack([law.values, law.weights], 1) for law in self._laws])
        # A shorter law repeats its costs, at no weight, so that a term meets no other price.
        c = np.stack([np.resize(law.values, laws.shape[1]) for law in self._laws])
        pi = np.array(self._priors)[:, None]
        prices = np.stack([(c - 1) * (1 - pi), c * pi], 1)
        inner.require_constants(prices.max())
        require_sound_terms(inner, outer, prices)

        damping = inner.damping if damping is None else damping
        self.damping = as_positive_number(damping, "damping", or_zero=True)
        step_size = 1 / inner.lipschitz if inner_step_size is None else inner_step_size
        self.inner_step_size = as_positive_number(step_size, "inner_step_size")
        self._add_setting("costs", laws, by_label=True)
        self._add_state("thresholds", np.full(c.shape, np.clip(0.5, *inner.domain)))
        self._add_state("histograms", np.full((len(c), 2, BINS), 1e-9))  # uniform at first
        self._in_kernels = None if inner.formulas is None else number_of(inner)
        stable = not inner.damping or self.damping >= inner.lipschitz / LEAST_DAMPING
        grid = make_grid(inner, outer, prices) if stable else None
        self._add_tables(Tables(prices, laws[:, None, :, 1] / len(laws), grid))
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
        """`steps` projected gradient steps for each threshold, unless a logit is not finite.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
            steps: How many inner steps to take on this batch.
            step_size: It replaces `inner_step_size` for this call.
        """
        if step_size is not None and not step_size > 0:
            raise ValueError(f"step_size must be positive, but is {step_size}.")
        batch = self._batch(logits, target, weight)
        size = float(step_size or self.inner_step_size)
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

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
            neumann: A series that replaces the division by the curvature. Its batches are (logits,
                target) or (logits, target, weight).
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
        batch = self._batch(logits, target, weight)
        world = world_size(self.distributed and self.training)
        outcome = self._step(batch, steps, self.inner_step_size, world, outer=True, neumann=neumann)
        assert outcome is not None
        value, gradient = outcome
        return with_gradient(value, logits, shaped_like(logits, gradient, self.label_axis))

    def _path(self, batch: Batch, world: int, obstacle: str | None = None) -> Path:
        """How a step takes its means. Ranks agree on it, whatever their rows.

        `obstacle` is why this call cannot use the kernels, if it cannot.
        """
        grid = None if batch.logits.dtype == torch.float64 else self._tables.grid
        # Across ranks a smooth grid has one all-reduce, where the kernels have one for each step.
        fewer_messages = world > 1 and grid is not None and grid.kink is None
        if self._takes_kernels(batch, obstacle) and not fewer_messages:
            return "kernels"
        return "dense" if grid is None else "grid"

    def _step(
        self,
        batch: Batch,
        steps: int,
        step_size: float,
        world: int,
        *,
        outer: bool,
        neumann: Neumann | None = None,
    ) -> Outcome:
        """`steps` inner steps; then, if `outer`, the value and the gradient."""
        obstacle = None if neumann is None else "the kernels have no Neumann series"
        path = self._path(batch, world, obstacle)
        if path == "kernels":
            with suppress(KernelFailure):
                if steps:
                    self._fused(batch, steps, step_size, world)
                    steps = 0
                return self._fused(batch, 0, 0.0, world) if outer else None
            path = self._path(batch, world, "the kernels have failed")
        with untracked(batch.logits):
            rows = read_rows(batch, self.ignore_index)
            sample = self._sample(path, rows, world)
            thresholds = self._state("thresholds").unsqueeze(1)
            if steps:
                thresholds = self._descended(sample, thresholds, steps, step_size)
            if not outer:
                return None
            value, by_score = self._hypergradient(sample, thresholds, neumann, path, world)
            gradient = rows.weighted(by_score).mul_(bell(rows.logits))
            # DistributedDataParallel will divide the gradient by `world`.
            return value, gradient if world == 1 else gradient * world

    def _sample(self, path: Path, rows: Rows, world: int) -> plain.Sample:
        histograms = self._state("histograms")
        if path == "grid" and self._tables.grid is not None:
            return GridSample(self.inner, rows, histograms, self._tables.grid, world)
        return DenseSample(self.inner, rows, histograms, self._tables.prices, world)

    def _descended(self, sample: plain.Sample, start: Tensor, steps: int, size: float) -> Tensor:
        """The thresholds after the inner steps, which also move the state."""
        thresholds = start
        for _ in range(steps):
            slope = sample.inner_slope(thresholds) + self.inner.own_slope(thresholds)
            thresholds = thresholds.sub(slope, alpha=size).clamp(*self.inner.domain)
        before = self._state("histograms")
        histograms = plain.updated_histograms(before, *sample.census(), steps)
        if not surely_between(histograms, -math.inf):
            spoiled = histograms.sum((1, 2), keepdim=True).isnan()
            thresholds = torch.where(spoiled, start, thresholds)
            histograms = torch.where(spoiled, before, histograms)
        if not is_ours(self.inner):
            thresholds = checked_thresholds(self.inner, thresholds, start)
        self._store("thresholds", thresholds.squeeze(1))
        self._store("histograms", histograms)
        return thresholds

    def _hypergradient(
        self,
        sample: plain.Sample,
        thresholds: Tensor,
        neumann: Neumann | None,
        path: Path,
        world: int,
    ) -> tuple[Tensor, Tensor]:
        """The value, and its derivative by each score for each unit of the row's weight.

        A score moves its class's mean term: that is the direct part. It also moves each threshold,
        by its row's curvature over the whole problem's: that is the implicit part.
        """
        inner = self.inner
        means = sample.outer_means(self.outer, thresholds)
        values, by_mean = self.outer.value_and_slopes(means.term)
        direct = by_mean * self._tables.weights
        # Raising a threshold lowers every margin.
        by_threshold = (direct * means.slope).sum(1, keepdim=True).neg_()

        curvature = means.curvature + inner.own_curvature(thresholds)
        free = thresholds > inner.domain[0]
        if inner.domain[1] < math.inf:
            free &= thresholds < inner.domain[1]
        if neumann is not None:
            inverse = self._series(neumann, curvature, path, world)
        elif self.damping or inner.damping:
            inverse = plain.damped_inverse(curvature, self.damping)
        elif inner.convex:
            inverse = curvature.reciprocal()
        else:
            inverse = checked_curvature(inner, curvature, free).reciprocal()
            values = values + 0 * inverse.where(free, 0)  # so that a NaN shows in the loss
        implicit = (by_threshold * inverse).where(free, 0)
        return (values * self._tables.weights).sum(), sample.by_score(direct, implicit)

    def _series(self, neumann: Neumann, curvature: Tensor, path: Path, world: int) -> Tensor:
        drawn = neumann.depth is not None
        count = neumann.terms - 1 if neumann.depth is None else neumann.depth
        factors: Iterator[Tensor] = repeat(curvature, count)
        if neumann.batches is not None:
            factors = (self._curvature(path, world, *neumann.batches[n]) for n in range(count))
        lipschitz = neumann.lipschitz or self.inner.lipschitz
        return plain.neumann_inverse(factors, curvature, neumann.terms, lipschitz, drawn=drawn)

    def _curvature(
        self, path: Path, world: int, logits: Tensor, target: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        rows = read_rows(self._batch(logits, target, weight), self.ignore_index)
        thresholds = self._state("thresholds").unsqueeze(1)
        means = self._sample(path, rows, world).outer_means(self.outer, thresholds)
        return means.curvature + self.inner.own_curvature(thresholds)

    def _fused(self, batch: Batch, steps: int, step_size: float, world: int) -> Outcome:
        """`steps` inner steps; or, if there are none, the value and the gradient."""
        assert isinstance(self.outer, WeightedAUC) and self._in_kernels is not None
        plan = WAUCPlan(
            steps=steps,
            step_size=step_size,
            world=world,
            outer=not steps,
            ignore_index=self.ignore_index,
            gaussian=self.outer.kernel == "gaussian",
            bandwidth=self.outer.bandwidth,
            sigmoid_slope=self.outer.sigmoid_slope,
            damping=self.damping,
            lowest_threshold=self.inner.domain[0],
            highest_threshold=self.inner.domain[1],
            inner=self._in_kernels,
        )
        state = [self._buffer("thresholds"), self._buffer("histograms")]
        return self._by_kernels(batch, state, [self._tables.prices, self._tables.weights], plan)

    def _beyond_kernels(self) -> str | None:
        if self._in_kernels is None:
            return f"{type(self.inner).__name__} has no formulas for the kernels"
        if not self.outer.in_kernels:
            return f"{type(self.outer).__name__} has no formulas for the kernels"
        return None

    def _probe(self) -> tuple[Probe, Hashable]:
        assert isinstance(self.outer, WeightedAUC)
        return _probe, (self._in_kernels, self.outer.kernel)

    def _other_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("inner", "outer", "damping", "ignore_index")}


def _probe(settings: Any, backend: Backend, batch: Batch) -> list[Tensor]:
    number, kernel = settings
    outer = WeightedAUC(bandwidth=0.45, kernel=kernel, sigmoid_slope=7.0)
    priors = [0.3] * batch.logits.shape[1]
    loss = ThresholdLoss([0.5, 0.8], priors, inner=IN_KERNELS[number], outer=outer, backend=backend)
    outcome = loss.to(batch.logits.device)._step(batch, 2, loss.inner_step_size, 1, outer=True)
    return [*(outcome or ()), loss.thresholds, loss.histograms]
