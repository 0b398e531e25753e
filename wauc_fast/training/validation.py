"""What `SACCL.fit` judges an epoch by."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from wauc_fast.common.batches import as_batch, read_rows
from wauc_fast.common.labels import label_count, laws_by_label, rates_by_label
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.cost_space import CostSpaceLoss
from wauc_fast.losses.partial_auc import PartialAUCLoss
from wauc_fast.metrics.by_label import LabelMetric, as_table, for_each_label, mean_of_known
from wauc_fast.metrics.cost import expected_cost
from wauc_fast.metrics.ranking import partial_auc
from wauc_fast.training.objective import Scored


@runtime_checkable
class ForCosts(Protocol):
    costs: Any
    prior: Any


@runtime_checkable
class ForRange(Protocol):
    fpr_range: tuple[float, float]


def judge_for(loss: nn.Module) -> LabelMetric:
    """The expected cost at the best thresholds, or one minus the partial AUC."""
    if isinstance(loss, ForCosts):
        labels = label_count(loss.prior)
        laws = laws_by_label(loss.costs, labels)
        priors = [None] if loss.prior is None else rates_by_label(loss.prior, "prior", labels)
        return lambda k, y, z, w: expected_cost(y, z, laws[k], prior=priors[k], sample_weight=w)
    if isinstance(loss, ForRange):
        return lambda k, y, z, w: 1 - partial_auc(y, z, loss.fpr_range, sample_weight=w)
    raise ValueError(f"validation needs a loss of this library, not {loss}.")


def table_of(batch: Scored, loss: nn.Module) -> Tensor:
    """`as_table` of a batch, read as the loss reads it."""
    if not isinstance(loss, BilevelLoss | PartialAUCLoss):
        return as_table(read_rows(as_batch(*batch), -100))
    labels = loss.labels if isinstance(loss, BilevelLoss) else None
    soft = isinstance(loss, CostSpaceLoss) and loss.soft_targets
    return as_table(
        read_rows(as_batch(*batch, loss.label_axis, labels), loss.ignore_index, soft=soft)
    )


def validation_cost(
    batches: Iterable[Scored], loss: nn.Module, world: int, diverged: Callable[[], Exception]
) -> float:
    """Over the rows of every rank, and averaged over the labels."""
    local = [table_of(batch, loss).cpu() for batch in batches]
    parts = [part for each in from_every_rank(local, world) for part in each]
    if not parts:
        raise ValueError("validation gave no batch. A generator serves only once.")
    table = torch.cat(parts)
    if not table[..., 0].isfinite().all():
        raise diverged()
    costs = for_each_label(table, judge_for(loss))
    if costs.isnan().all():
        raise ValueError(
            "Only one class is present in the validation batches, so they have no cost."
        )
    return float(mean_of_known(costs))
