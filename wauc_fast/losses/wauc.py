"""The paper's objective, Eq. (13), with its implicit term worked out in score space."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common.arguments import as_choice, as_count, as_positive_number
from wauc_fast.common.arrays import Array, ArrayLike
from wauc_fast.common.batches import Batch, Rows, read_rows, shaped_like
from wauc_fast.common.densities import KERNELS
from wauc_fast.common.ranks import summed, world_size
from wauc_fast.costs import CostsLike
from wauc_fast.losses import wauc_steps as plain
from wauc_fast.losses.bilevel import Backend, BilevelLoss
from wauc_fast.losses.cost_space_tables import stacked
from wauc_fast.losses.fused import launch
from wauc_fast.losses.gradient import untracked, with_gradient
from wauc_fast.losses.inner import inner_problem
from wauc_fast.losses.inner_constants import InnerSettings, Neumann, Penalized, own_settings


class Tables(NamedTuple):
    #: (labels, 2, costs): -(1 - c)(1 - pi) for a negative, and c pi for a positive.
    prices: Array
    #: (labels, costs): each cost's probability, which is 0 past the end of a shorter law.
    weights: Array


class WAUCLoss(BilevelLoss):
    """Eq. (9) at one learned threshold per cost, kept in `thresholds`. It applies the sigmoid.

    `bandwidth` is the kernel's m and `sigmoid_slope` is beta. The implicit term multiplies by
    max(H, 0) / (H^2 + damping^2), where H is the inner curvature; `damping=0` divides by H, which
    is exact. With L the inner problem's bound on H, `damping` defaults to L / 3 (0 for `Softplus`)
    and `inner_step_size` to 1 / L. Eq. (9) is made of means within a class, so `sampling_prior`
    changes nothing. With `distributed`, ranks train as one joined batch.

    Several priors, `label_dim`, `ignore_index` and `backend` are as in `CostSpaceLoss`.

    The loss is 1 - mean over costs of [mean+ sigmoid(beta (s - t))] [mean- K((s - t) / m) / m],
    where s = sigmoid(logit) and t solves `inner`. The defaults are the paper's method. **It trains
    better with `inner=Softplus(), bandwidth=0.45`**, and `CostSpaceLoss` better still: see
    docs/benchmarks.md.

    >>> loss = WAUCLoss(Costs.from_ratios([5, 20]), prior=0.1, inner=Softplus(), bandwidth=0.45)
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
        inner: InnerSettings = Penalized(),
        bandwidth: float = 0.2,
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
        self._add_tables(Tables(np.stack([(c - 1) * (1 - pi), c * pi], 1), laws[..., 1]))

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
            self._inner(batch, steps, size, world_size(self.distributed))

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
        batch = self._batch(logits, target, weight)
        value, gradient = self._outer(
            batch, neumann, world_size(self.distributed and self.training)
        )
        return with_gradient(value, logits, shaped_like(logits, gradient, self.label_axis))

    def _inner(self, batch: Batch, steps: int, step_size: float, world: int) -> None:
        if self._takes_kernels(batch.logits):
            self._fused(batch, steps, step_size, world)
            return
        problem, before = self._problem, (self._state("thresholds"), self._state("histograms"))
        thresholds, histograms = before
        with untracked(batch.logits):
            rows, weights, sample = self._read(batch)
            own_histograms = plain.score_histograms(rows, histograms.dtype)
            own_sizes = weights.sign().sum(2, dtype=histograms.dtype)
            for _ in range(steps):
                table = plain.table_of(
                    lambda u, price, _: [problem.slopes(u, price)], sample, thresholds
                )
                own, stand_ins = plain.class_sums(table, sample, histograms.dtype)
                sums, seen, sizes = summed(world, own, own_histograms, own_sizes)
                slopes = plain.class_means(sums, seen.sum(2), stand_ins)[:, 0]
                thresholds = plain.descended(thresholds, slopes, problem, step_size)
                histograms = plain.remembered(histograms, seen, sizes)
            spoiled = histograms.sum((1, 2))[:, None].isnan()
            self._store("thresholds", torch.where(spoiled, before[0], thresholds))
            self._store("histograms", torch.where(spoiled[..., None], before[1], histograms))

    def _outer(self, batch: Batch, neumann: Neumann | None, world: int) -> tuple[Tensor, Tensor]:
        obstacle = None if neumann is None else "the kernels have no Neumann series"
        if self._takes_kernels(batch.logits, obstacle):
            return self._fused(batch, 0, 0.0, world)
        problem, thresholds = self._problem, self._state("thresholds")
        shape = KERNELS[self.kernel], self.bandwidth, self.sigmoid_slope

        def terms(margin: Tensor, price: Tensor, positive: Tensor) -> list[Tensor]:
            return [*plain.factors(margin, positive, *shape), problem.curvatures(margin, price)]

        with untracked(batch.logits):
            rows, weights, sample = self._read(batch)
            table = plain.table_of(terms, sample, thresholds)
            (mean, mean_slope, mean_curvature), mass = self._means(table, sample, weights, world)
            density, true_positive_rate = mean.unbind(1)
            value = plain.weighted_auc_loss(true_positive_rate, density, self._tables.weights)

            curvature = mean_curvature.sum(1) + problem.own_curvature(thresholds)
            free = (problem.low < thresholds) & (thresholds < problem.high)
            inverse = torch.where(free, self._inverse(curvature, neumann, world), 0)
            by_mean = plain.hypergradient_weights(mean, mean_slope, self._tables.weights, inverse)
            # DistributedDataParallel will divide the gradient by `world`.
            share = torch.where(mass == 0, 0, world / len(value) / mass)[..., None]
            direct, implicit = (each * share for each in by_mean)
            return value.mean(), plain.gradient_by_logit(rows, table[1], table[2], direct, implicit)

    def _read(self, batch: Batch) -> tuple[Rows, Tensor, plain.Sample]:
        rows = read_rows(batch, self.ignore_index)
        weights, histograms = plain.class_weights(rows), self._state("histograms")
        return rows, weights, plain.sample_of(rows, weights, histograms, self._tables.prices)

    def _means(
        self, table: Tensor, sample: plain.Sample, weights: Tensor, world: int
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """Each term's means, (labels, 2, costs), and each class's weight, over all ranks."""
        own, stand_ins = plain.class_sums(table, sample, self.histograms.dtype)
        sums, mass = summed(world, own, weights.sum(2, dtype=own.dtype))
        return plain.class_means(sums, mass, stand_ins).unbind(1), mass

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
        _, weights, sample = self._read(self._batch(logits, target, weight))
        table = plain.table_of(
            lambda u, price, _: [problem.curvatures(u, price)], sample, thresholds
        )
        (mean,), _ = self._means(table, sample, weights, world)
        return mean.sum(1) + problem.own_curvature(thresholds)

    def _fused(self, batch: Batch, steps: int, step_size: float, world: int) -> Any:
        """`steps` inner steps; or, if there are none, the value and the gradient."""
        problem, state = self._problem, [self._state("thresholds"), self._state("histograms")]
        plan = launch.WAUCPlan(
            *(steps, step_size, world, not steps, self.ignore_index, self.kernel == "gaussian"),
            *(self.bandwidth, self.sigmoid_slope, float(self.damping), problem.low, problem.high),
            *problem.constants,
        )
        found, moved = launch.fused_step(batch, state, list(self._tables), plan)
        if moved and steps:
            self._store("thresholds", moved[0])
            self._store("histograms", moved[1])
        return found

    @staticmethod
    def _options_of(old: Any) -> dict[str, Any]:
        names = "inner", "bandwidth", "kernel", "sigmoid_slope", "damping"
        return {name: getattr(old, name) for name in names}

    def _variant(self) -> Hashable:
        return "WAUCLoss", self._problem.constants[0], self.kernel

    def _probe(self, backend: Backend, batch: Batch) -> list[Tensor]:
        inner = type(own_settings(self.inner))()
        loss = WAUCLoss([0.5, 0.8], 0.3, inner=inner, kernel=self.kernel, backend=backend)
        loss.to(batch.logits.device)._inner(batch, 2, loss.inner_step_size, 1)
        return [*loss._outer(batch, None, 1), loss.thresholds, loss.histograms]
