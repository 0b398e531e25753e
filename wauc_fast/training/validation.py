"""What the trainers judge a model by."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wauc_fast.common.batches import Batch, Rows, as_batch, read_rows
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.costs import costs_or_law
from wauc_fast.costs.labels import label_count, laws_by_label, rates_by_label
from wauc_fast.losses.protocol import ForCosts, ForRange, Rowwise
from wauc_fast.losses.targets import check_batch
from wauc_fast.metrics.by_label import LabelMetric, as_table, for_each_label, mean_of_known
from wauc_fast.metrics.cost import cost_under_law
from wauc_fast.metrics.ranking import auc, partial_auc
from wauc_fast.training.objective import IGNORED, Scored


class Reading(NamedTuple):
    """How a loss reads its batches."""

    label_axis: int | None
    labels: int | None
    ignore_index: int
    #: Whether a metric counts a target between 0 and 1 as that share of a positive.
    soft: bool
    #: Whether the loss does.
    shares: bool

    def batch(self, scored: Scored) -> Batch:
        return as_batch(*scored, self.label_axis, self.labels)

    def rows(self, batch: Batch) -> Rows:
        return read_rows(batch, self.ignore_index, soft=self.soft)


def reading_of(loss: nn.Module, labels: int | None = None) -> Reading:
    """Under a loss that does not say, axis 1 holds the `labels`, if any."""
    if not isinstance(loss, Rowwise):
        return Reading(None if labels is None else 1, labels, IGNORED, soft=False, shares=True)
    soft = getattr(loss, "soft_targets", False)
    return Reading(loss.label_axis, _own_labels(loss), loss.ignore_index, soft=soft, shares=soft)


def _own_labels(loss: object) -> int | None:
    return label_count(loss.prior) if isinstance(loss, ForCosts) else None


class Judge:
    """The expected cost at the best thresholds, or one minus the partial AUC.

    `costs` and `prior` take the place of the loss's own.
    """

    def __init__(self, loss: nn.Module, costs: Any = None, prior: Any = None) -> None:
        if isinstance(loss, ForCosts):
            costs = loss.costs if costs is None else costs
            prior = loss.prior if prior is None else prior
        labels = _own_labels(loss) or label_count(prior)
        self.loss = loss
        self.by_cost = costs is not None
        self._reading = reading_of(loss, labels)
        self._checks_targets = isinstance(loss, Rowwise)
        self.metric: LabelMetric
        if costs is not None:
            self.metric = _cost_of_a_label(costs, prior, labels)
        elif isinstance(loss, ForRange):
            self.metric = lambda _, y, z, w: 1 - partial_auc(y, z, loss.fpr_range, sample_weight=w)
        else:
            raise ValueError(f"To validate by cost with {loss}, pass costs=... as well.")

    def table(self, scored: Scored) -> Tensor:
        """`as_table` of a batch, read as the loss reads it."""
        # On the host from the start, since the checks use float64, which a device may lack.
        batch = Batch._make(p if p is None else p.cpu() for p in self._reading.batch(scored))
        if self._checks_targets:
            check_batch(self.loss, batch)
        return as_table(self._reading.rows(batch))

    def figures(
        self, batches: Iterable[Scored], world: int, diverged: Callable[[], Exception]
    ) -> dict[str, float]:
        """Over the rows of every rank, and averaged over the labels."""
        local = [self.table(batch) for batch in batches]
        parts = [part for each in from_every_rank(local, world) for part in each]
        if not parts:
            raise ValueError("validation gave no batch. A generator serves only once.")
        table = torch.cat(parts)
        if not table[..., 0].isfinite().all():
            raise diverged()
        costs = for_each_label(table, self.metric)
        if costs.isnan().all():
            raise ValueError(
                "Only one class is present in the validation batches, so they have no cost."
            )
        return {
            "validation_cost": float(mean_of_known(costs)),
            "trivial_cost": float(for_each_label(_with_no_model(table), self.metric).nanmean()),
            "auc": mean_auc(table),
        }


def _cost_of_a_label(costs: Any, prior: Any, labels: int | None) -> LabelMetric:
    laws = laws_by_label(costs, labels)
    for law in laws:
        costs_or_law(law)  # refuse bad costs now, not an epoch later
    priors: Any = [None] if prior is None else rates_by_label(prior, "prior", labels)

    def cost(label: int, positive: Tensor, scores: Tensor, weight: Tensor | None) -> Tensor:
        law = laws[label % len(laws)]  # one may serve every label
        rate = priors[label % len(priors)]
        return cost_under_law(positive, scores, law, prior=rate, sample_weight=weight)

    return cost


def _with_no_model(table: Tensor) -> Tensor:
    """A table of two rows with equal scores: all the negatives, and all the positives."""
    totals = table.sum(0, dtype=torch.float64)
    rows = totals.new_zeros(2, *totals.shape)
    rows[0, :, 1] = totals[:, 1]
    rows[1, :, 2] = totals[:, 2]
    return rows


def mean_auc(table: Tensor) -> float:
    return float(for_each_label(table, lambda _, y, z, w: auc(y, z, sample_weight=w)).nanmean())
