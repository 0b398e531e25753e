"""Expected cost over a stream of batches, and over ranks, as a TorchMetrics metric."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wauc_fast.costs import costs_or_law
from wauc_fast.inputs import as_count, as_rate
from wauc_fast.losses.batch import read_batch
from wauc_fast.metrics.cost import expected_cost

try:
    from torchmetrics import Metric
    from torchmetrics.utilities import dim_zero_cat
except ImportError as error:
    raise ImportError("ExpectedCostMetric needs TorchMetrics: pip install torchmetrics") from error


class ExpectedCostMetric(Metric):
    """`expected_cost` at the optimal thresholds, for batches of `(scores, target)`.

    By default it keeps every score, and is exact. With `bins` it keeps only counts over
    `score_range`, and the result exceeds the exact one by at most `error_bound()`.
    """

    is_differentiable, higher_is_better, full_state_update = False, False, False
    rows: list[Tensor]
    counts: Tensor
    not_finite: Tensor

    def __init__(
        self,
        costs: Any,
        *,
        prior: float | None = None,
        bins: int | None = None,
        score_range: tuple[float, float] = (-16.0, 16.0),
        **metric_options: Any,
    ) -> None:
        super().__init__(**metric_options)
        self.costs, self.prior = costs, None if prior is None else as_rate(prior, "prior")
        costs_or_law(costs)  # refuse bad costs now, not after an epoch
        if not -np.inf < score_range[0] < score_range[1] < np.inf:
            raise ValueError(f"score_range must be finite and rising, but is {score_range}.")
        self.bins, self.score_range = bins, score_range
        if bins is None:
            self.add_state("rows", [], "cat")
            self.set_dtype(torch.float64)  # which is what a rank with no rows will send
        else:
            self.add_state("counts", torch.zeros(2 * (as_count(bins, "bins") + 2)).long(), "sum")
            self.add_state("not_finite", torch.tensor(0), "sum")

    def update(self, scores: Tensor, target: Tensor) -> None:
        scores, positive = read_batch(scores.detach(), target)
        if self.bins is None:
            self.rows.append(torch.stack([positive, scores], 1).double().flatten())
            return
        low, high = self.score_range
        place = ((scores.double() - low) * (self.bins / (high - low)) + 1).nan_to_num()
        index = 2 * place.clamp(0, self.bins + 1).long() + positive.long()
        self.counts.scatter_add_(0, index, torch.ones_like(index))
        self.not_finite += (~scores.isfinite()).sum()

    def forward(self, scores: Tensor, target: Tensor) -> None:
        """Only `update`: one batch often lacks a class, and then has no cost of its own."""
        self.update(scores, target)

    def compute(self) -> Tensor:
        if self.bins is not None:
            return self._binned(positives_first=False)
        positive, scores = dim_zero_cat(self.rows).view(-1, 2).T
        return expected_cost(positive, scores, self.costs, prior=self.prior)

    def error_bound(self) -> Tensor:
        """How much less the cost would be if, in every bin, the positives were on top."""
        if self.bins is None:
            return torch.zeros((), dtype=torch.float64, device=self.device)
        with self.sync_context(should_sync=self.sync_on_compute):
            return self._binned(positives_first=False) - self._binned(positives_first=True)

    def _binned(self, *, positives_first: bool) -> Tensor:
        if self.not_finite:
            raise ValueError(f"Scores must be finite, but {self.not_finite} were NaN or infinite.")
        slot = torch.arange(len(self.counts), device=self.counts.device)
        order = slot if positives_first else slot // 2
        return expected_cost(
            slot % 2, order, self.costs, prior=self.prior, sample_weight=self.counts
        )
