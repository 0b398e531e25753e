"""The paper's objective, Eq. (13), with its implicit term worked out in score space."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wauc_fast.costs import as_costs
from wauc_fast.inputs import as_choice, as_positive_number, as_rate
from wauc_fast.kernels import KERNELS
from wauc_fast.losses.batch import (
    full_precision,
    ranks,
    read_batch,
    untracked,
    with_gradient,
)
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.inner import bell, inner_problem
from wauc_fast.losses.rows import BINS, REMEMBERED_ROWS, Rows, histograms_of
from wauc_fast.settings import Neumann, Penalized


class WAUCLoss(BilevelLoss):
    """Eq. (9) at one learned threshold per cost, kept in `thresholds`. It applies the sigmoid.

    `bandwidth` is the kernel's m and `sigmoid_slope` is beta. The implicit term multiplies by
    max(H, 0) / (H^2 + damping^2), where H is the inner curvature; `damping=0` divides by H, which
    is exact. With L the inner problem's bound on H, `damping` defaults to L / 3 (0 for `Softplus`)
    and `inner_step_size` to 1 / L. Eq. (9) is made of means within a class, so `sampling_prior`
    changes nothing. With `distributed`, ranks train as one joined batch.
    """

    thresholds: Tensor
    prices: Tensor
    weights: Tensor

    def __init__(
        self,
        costs: Any,
        prior: float,
        *,
        inner: Any = Penalized(),
        bandwidth: float = 0.2,
        kernel: str = "gaussian",
        sigmoid_slope: float = 7.0,
        damping: float | None = None,
        inner_step_size: float | None = None,
        sampling_prior: float | None = None,
        distributed: bool = True,
    ) -> None:
        read, pi = as_costs(costs), as_rate(prior, "prior")
        super().__init__(prior=pi, costs=np.stack([read.values, read.weights], 1))
        self.costs, self.prior, self.inner, self.distributed = read, pi, inner, distributed
        self.sampling_prior = as_rate(
            pi if sampling_prior is None else sampling_prior, "sampling_prior"
        )
        self._problem = inner_problem(inner, pi * read.values.max())
        self.bandwidth = as_positive_number(bandwidth, "bandwidth")
        self.kernel = as_choice(kernel, "kernel", KERNELS)
        self.sigmoid_slope = as_positive_number(sigmoid_slope, "sigmoid_slope")
        damping = self._problem.damping if damping is None else damping
        self.damping = as_positive_number(damping, "damping", or_zero=True)
        step_size = 1 / self._problem.lipschitz if inner_step_size is None else inner_step_size
        self.inner_step_size = as_positive_number(step_size, "inner_step_size")
        self._keep("thresholds", np.full(len(read), 0.5))
        self._keep("histograms", np.full((2, BINS), 1e-9))  # uniform until a row is seen
        prices = np.stack([(read.values - 1) * (1 - pi), read.values * pi])
        self._keep("prices", prices, saved=False)
        self._keep("weights", read.weights, saved=False)
        # Until glibc has seen one large block freed, it hands each step's temporaries back to the
        # system, and faulting them in again doubles the time of a step.
        torch.empty(2**22)

    def inner_step(self, logits: Tensor, target: Tensor, *, step_size: float | None = None) -> None:
        """One projected gradient step for each threshold, unless a logit is NaN or infinite."""
        if step_size is not None and not step_size > 0:
            raise ValueError(f"step_size must be positive, but is {step_size}.")
        self._inner_steps(logits, target, 1, step_size)

    def _inner_steps(
        self, logits: Tensor, target: Tensor, count: int, step_size: float | None = None
    ) -> None:
        logits, positive = read_batch(logits, target)
        self._follow(logits)
        problem, world = self._problem, ranks(self.distributed)
        with full_precision(logits), untracked():
            rows = Rows(logits, positive, self.prices)
            own = histograms_of(logits.detach().to(self.histograms.dtype), positive)
            thresholds, histograms = self.thresholds, self.histograms
            for _ in range(count):
                slopes = ([problem.slopes(m, price)] for m, price, _ in rows.blocks(thresholds))
                (slope,), counts, seen = rows.means(slopes, histograms, world, own)
                slope = slope.sum(0).add_(problem.own_slope(thresholds))
                moved = thresholds.sub(slope, alpha=step_size or self.inner_step_size)
                thresholds = moved.clamp_(problem.low, problem.high)
                histograms = seen.addcmul((counts / -REMEMBERED_ROWS).exp_(), histograms)
            usable = histograms.sum().isfinite()
            self._store("thresholds", thresholds, usable)
            self._store("histograms", histograms, usable)

    def outer_loss(
        self, logits: Tensor, target: Tensor, *, neumann: Neumann | None = None
    ) -> Tensor:
        """The loss at the present thresholds. Its gradient is the hypergradient.

        With `neumann`, whose batches are (logits, target), that series replaces the division.
        """
        logits, positive = read_batch(logits, target)
        world = ranks(self.distributed and self.training)
        self._follow(logits)
        with full_precision(logits):
            with untracked():
                value, by_score = self._outer(logits, positive, neumann, world)
            return with_gradient(value, logits, by_score * bell(logits.detach()))

    def _outer(
        self, logits: Tensor, positive: Tensor, neumann: Neumann | None, world: int
    ) -> tuple[Tensor, Tensor]:
        """The loss, and its hypergradient by each score."""
        rows, problem = Rows(logits, positive, self.prices), self._problem
        terms = [
            [*self._factors(margin, kind), problem.curvatures(margin, price)]
            for margin, price, kind in rows.blocks(self.thresholds)
        ]
        means, counts, _ = rows.means(terms, self.histograms, world)
        mean, mean_slope, mean_bend = means
        value = 1 - self.weights.dot(mean[0] * mean[1])

        direct = -self.weights * mean.flip(0)  # each class's factor times the other's mean
        by_threshold = -(direct * mean_slope).sum(0)
        curvature = mean_bend.sum(0) + problem.own_curvature(self.thresholds)
        free = (problem.low < self.thresholds) & (self.thresholds < problem.high)
        implicit = torch.where(free, by_threshold * self._inverse(curvature, neumann, world), 0)

        share = world / counts.clamp(min=1)  # DistributedDataParallel divides by `world`
        direct, implicit = ((each * share).T.to(logits.dtype) for each in (direct, implicit))
        parts = [slopes.mm(direct).addmm_(bends, implicit) for _, slopes, bends in terms]
        by_class = torch.cat(parts)[: len(logits)]
        return value, by_class[:, 0].lerp(by_class[:, 1], positive)

    def _factors(self, margin: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's factor in Eq. (9), and its derivative by the score."""
        kernel, beta, m = KERNELS[self.kernel], self.sigmoid_slope, self.bandwidth
        steep, wide = margin * beta, margin / m
        density = kernel.density(wide).div_(m)
        density_slope = kernel.log_slope(wide).mul_(density).div_(m)
        return (
            density.lerp_(steep.sigmoid(), positive),
            density_slope.lerp_(bell(steep).mul_(beta), positive),
        )

    def _inverse(self, curvature: Tensor, neumann: Neumann | None, world: int) -> Tensor:
        if neumann is None:
            if self.damping:
                return curvature.clamp(min=0) / (curvature**2 + self.damping**2)
            return torch.where(curvature != 0, 1 / curvature, 0)
        problem, lipschitz = self._problem, neumann.lipschitz or self._problem.lipschitz
        product, total = torch.ones_like(curvature), torch.ones_like(curvature)
        for n in range(neumann.terms - 1 if neumann.depth is None else neumann.depth):
            if neumann.batches is not None:
                rows = Rows(*read_batch(*neumann.batches[n]), self.prices)
                blocks = rows.blocks(self.thresholds)
                bends = ([problem.curvatures(margin, price)] for margin, price, _ in blocks)
                (bend,) = rows.means(bends, self.histograms, world)[0]
                curvature = bend.sum(0) + problem.own_curvature(self.thresholds)
            product = product * (1 - curvature / lipschitz)
            total = total + product
        return (total if neumann.depth is None else neumann.terms * product) / lipschitz
