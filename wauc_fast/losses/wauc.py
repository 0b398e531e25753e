"""The paper's objective, Eq. (13), with its implicit term worked out in score space."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wauc_fast.costs import as_costs
from wauc_fast.inputs import as_choice, as_positive_number, as_rate
from wauc_fast.kernels import KERNELS
from wauc_fast.losses.batch import full_precision, ranks, read_batch, summed, with_gradient
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.inner import bell, inner_problem
from wauc_fast.settings import Neumann, Penalized

# Running means are taken over a histogram of each class's scores, which holds about this many of
# its latest rows. Means stored as numbers would belong to thresholds that have since moved.
BINS, REMEMBERED_ROWS = 65, 200


class Rows(NamedTuple):
    """The batch's rows, then the histograms' bins as stand-ins; one column for each cost."""

    positive: Tensor
    margin: Tensor
    price: Tensor
    #: Four rows of weights: the negatives, the positives, and the stand-ins for each.
    members: Tensor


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
        logits, positive = read_batch(logits, target)
        with full_precision(logits):
            rows, problem = self._rows(logits, positive), self._problem
            seen = self._histograms_of(logits.detach(), positive)
            slopes = problem.slopes(rows.margin, rows.price)
            (slope,), counts, seen = self._means(rows, [slopes], ranks(self.distributed), seen)
        slope = slope.sum(0) + problem.own(self.thresholds)[0]
        moved = self.thresholds - (step_size or self.inner_step_size) * slope
        usable = seen.sum().isfinite()
        self._store("thresholds", moved.clamp(problem.low, problem.high), usable)
        kept = (counts / -REMEMBERED_ROWS).exp()
        self._store("histograms", kept * self.histograms + seen, usable)

    def outer_loss(
        self, logits: Tensor, target: Tensor, *, neumann: Neumann | None = None
    ) -> Tensor:
        """The loss at the present thresholds. Its gradient is the hypergradient.

        With `neumann`, whose batches are (logits, target), that series replaces the division.
        """
        logits, positive = read_batch(logits, target)
        world = ranks(self.distributed and self.training)
        with full_precision(logits):
            rows, problem = self._rows(logits, positive), self._problem
            factors, factor_slopes = self._factors(rows)
            bends = problem.curvatures(rows.margin, rows.price)
            means, counts, _ = self._means(rows, [factors, factor_slopes, bends], world)
            mean, mean_slope, mean_bend = means
            value = 1 - self.weights.dot(mean[0] * mean[1])

            direct = -self.weights * mean.flip(0)  # each class's factor times the other's mean
            by_threshold = -(direct * mean_slope).sum(0)
            curvature = mean_bend.sum(0) + problem.own(self.thresholds)[1]
            free = (problem.low < self.thresholds) & (self.thresholds < problem.high)
            implicit = torch.where(free, by_threshold * self._inverse(curvature, neumann, world), 0)

            n, dtype = len(logits), logits.dtype
            share = world / counts.clamp(min=1)  # DistributedDataParallel divides by `world`
            by_class = factor_slopes[:n].mm((direct * share).T.to(dtype))
            by_class += bends[:n].mm((implicit * share).T.to(dtype))
            by_score = by_class[:, 0].lerp(by_class[:, 1], positive)
            return with_gradient(value, logits, by_score * bell(logits.detach()))

    def _rows(self, logits: Tensor, positive: Tensor) -> Rows:
        self._follow(logits)
        n, dtype = len(logits), logits.dtype
        centres = torch.linspace(0, 1, BINS, dtype=dtype, device=logits.device)
        scores = torch.cat([logits.detach().sigmoid(), centres, centres])
        members = scores.new_zeros(4, len(scores))
        members[0, :n], members[1, :n] = 1 - positive, positive
        shares = self.histograms / self.histograms.sum(1, keepdim=True)
        members[2, n : n + BINS], members[3, n + BINS :] = shares[0], shares[1]
        kind = torch.cat([positive, torch.zeros_like(centres), torch.ones_like(centres)])
        margin = scores[:, None] - self.thresholds.to(dtype)
        price = self.prices.to(dtype).index_select(0, kind.long())
        return Rows(kind[:, None], margin, price, members)

    def _factors(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each row's factor in Eq. (9), and its derivative by the score."""
        kernel, beta, m = KERNELS[self.kernel], self.sigmoid_slope, self.bandwidth
        steep, wide = rows.margin * beta, rows.margin / m
        density = kernel.density(wide).div_(m)
        density_slope = kernel.log_slope(wide).mul_(density).div_(m)
        return (
            density.lerp_(steep.sigmoid(), rows.positive),
            density_slope.lerp_(bell(steep).mul_(beta), rows.positive),
        )

    def _means(
        self, rows: Rows, terms: list[Tensor], world: int, extra: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each term's mean in each class, the classes' sizes, and `extra`, in one all-reduce."""
        sums = torch.stack([rows.members.mm(term) for term in terms]).to(self.thresholds.dtype)
        own, counts = sums[:, :2], rows.members[:2].sum(1, keepdim=True, dtype=sums.dtype)
        extra = counts[:0] if extra is None else extra
        if world > 1:
            parts = own, counts, extra
            joined = summed(torch.cat([part.flatten() for part in parts]), world)
            pieces = joined.split([part.numel() for part in parts])
            own, counts, extra = (a.view_as(b) for a, b in zip(pieces, parts, strict=True))
        return torch.where(counts > 0, own / counts, sums[:, 2:]), counts, extra

    def _histograms_of(self, logits: Tensor, positive: Tensor) -> Tensor:
        """All NaN if any logit is not finite."""
        z = logits.to(self.histograms.dtype)
        place = z.sigmoid().nan_to_num_().mul_(BINS - 1.0001)
        index, upper = place.long().add_(positive.long(), alpha=BINS), place.frac()
        start = torch.where(z.sum().isfinite(), z.new_zeros(2 * BINS), torch.nan)
        counts = start.scatter_add_(0, index, 1 - upper)
        return counts.scatter_add_(0, index + 1, upper).view(2, BINS)

    def _inverse(self, curvature: Tensor, neumann: Neumann | None, world: int) -> Tensor:
        if neumann is None:
            if self.damping:
                return curvature.clamp(min=0) / (curvature**2 + self.damping**2)
            return torch.where(curvature != 0, 1 / curvature, 0)
        problem, lipschitz = self._problem, neumann.lipschitz or self._problem.lipschitz
        product, total = torch.ones_like(curvature), torch.ones_like(curvature)
        for n in range(neumann.terms - 1 if neumann.depth is None else neumann.depth):
            if neumann.batches is not None:
                rows = self._rows(*read_batch(*neumann.batches[n]))
                (bend,) = self._means(rows, [problem.curvatures(rows.margin, rows.price)], world)[0]
                curvature = bend.sum(0) + problem.own(self.thresholds)[1]
            product = product * (1 - curvature / lipschitz)
            total = total + product
        return (total if neumann.depth is None else neumann.terms * product) / lipschitz
