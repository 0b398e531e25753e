"""What the trainers judge a model by."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from wauc_fast.common.batches import Batch, as_batch, read_rows
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.costs import costs_or_law
from wauc_fast.costs.labels import label_count, laws_by_label, rates_by_label
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.partial_auc import PartialAUCLoss
from wauc_fast.losses.targets import check_batch
from wauc_fast.metrics.by_label import LabelMetric, as_table, for_each_label, mean_of_known
from wauc_fast.metrics.cost import expected_cost
from wauc_fast.metrics.ranking import auc, partial_auc
from wauc_fast.training.objective import Scored


@runtime_checkable
class ForCosts(Protocol):
    costs: Any
    prior: Any


@runtime_checkable
class ForRange(Protocol):
    fpr_range: tuple[float, float]


class Judge:
    """The expected cost at the best thresholds, or one minus the partial AUC.

    `costs` and `prior` take the place of the loss's own.
    """

    def __init__(self, loss: nn.Module, costs: Any = None, prior: Any = None) -> None:
        self.loss, self.labels = loss, None
        self.metric: LabelMetric
        if isinstance(loss, ForCosts):
            costs, prior = (
                loss.costs if costs is None else costs,
                loss.prior if prior is None else prior,
            )
        if costs is not None:
            self.labels = getattr(loss, "labels", None) or label_count(prior)
            laws = laws_by_label(costs, self.labels)
            for law in laws:
                costs_or_law(law)  # refuse bad costs now, not an epoch later
            priors: Any = [None] if prior is None else rates_by_label(prior, "prior", self.labels)
            self.metric = lambda k, y, z, w: expected_cost(
                y, z, laws[k % len(laws)], prior=priors[k % len(priors)], sample_weight=w
            )
        elif isinstance(loss, ForRange):
            self.metric = lambda k, y, z, w: 1 - partial_auc(y, z, loss.fpr_range, sample_weight=w)
        else:
            raise ValueError(f"To validate by cost with {loss}, pass costs=... as well.")

    def table(self, batch: Scored) -> Tensor:
        """`as_table` of a batch, read as the loss reads it, on the host."""
        ours = isinstance(self.loss, BilevelLoss | PartialAUCLoss)
        ignore_index: Any = self.loss.ignore_index if ours else -100
        soft = ours and getattr(self.loss, "soft_targets", False)
        read = as_read(batch, self.loss, self.labels)
        if ours:
            check_batch(self.loss, read)
        return as_table(read_rows(read, ignore_index, soft=soft)).cpu()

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
        # With no model, all the rows of a class are as one.
        trivial = torch.diag_embed(table.sum(0, dtype=torch.float64))[:, 1:].transpose(0, 1)
        return {
            "validation_cost": float(mean_of_known(costs)),
            "trivial_cost": float(for_each_label(trivial, self.metric).nanmean()),
            "auc": mean_auc(table),
        }


def as_read(batch: Scored, loss: nn.Module, labels: int | None = None) -> Batch:
    """As (rows, labels). Under a loss that is not ours, axis 1 holds the `labels`, if any."""
    if isinstance(loss, BilevelLoss | PartialAUCLoss):
        return as_batch(*batch, loss.label_axis, getattr(loss, "labels", None))
    return as_batch(*batch, None if labels is None else 1, labels)


def mean_auc(table: Tensor) -> float:
    return float(for_each_label(table, lambda k, y, z, w: auc(y, z, sample_weight=w)).nanmean())
