"""Expected cost over a stream of batches, and over ranks, as a TorchMetrics metric."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_count
from wauc_fast.common.arrays import ArrayLike, beside, on_host
from wauc_fast.common.batches import Batch, as_batch, as_integer, on_host_now, read_rows
from wauc_fast.common.devices import with_float64
from wauc_fast.costs import CostsLike, costs_or_law
from wauc_fast.costs.labels import is_list_of_laws, label_count, laws_by_label, rates_by_label
from wauc_fast.metrics.by_label import as_table, for_each_label, mean_of_known
from wauc_fast.metrics.cost import cost_under_law

try:
    from torchmetrics import Metric
    from torchmetrics.utilities import dim_zero_cat
except ImportError as error:
    raise ImportError("ExpectedCostMetric needs TorchMetrics: pip install torchmetrics") from error

#: `compute` refuses if the bins may have added more than this share of the cost: the first
#: figure from 400 rows of each class, and up to the second for fewer.
WIDE_BOUND = 0.05, 0.25


class ExpectedCostMetric(Metric):
    """`expected_cost` for batches of `(scores, target)` or `(scores, target, weight)`.

    By default it keeps every score, and is exact. Shapes, weights and unknown targets are read as
    in `CostSpaceLoss`. With several labels, `compute` gives their mean, and `by_label` each one's
    cost.

    Args:
        costs: A `Costs`, values of c, or a SciPy distribution of c. A list of `Costs` has one for
            each label.
        prior: The positive rate, if it is not the sample's; or one for each label.
        bins: Keep only counts, in this many bins. The result then exceeds the exact one by at most
            `error_bound()`. If that is over 5% of it (up to 25% in a small sample), `compute`
            refuses.
        score_range: What the bins span. The default suits logits; for probabilities, pass (0, 1).
        thresholds: Report what these cut-offs cost, exactly and in constant memory: one, or one for
            each cost. With several labels, an entry or a row for each. None takes the cheapest.
        ignore_index: A target that marks an unknown label, as NaN does.
        label_dim: The axis that holds the labels, if there are several.
        labels: How many labels there are, unless `prior` or `costs` lists them.
        **metric_options: For `torchmetrics.Metric`.

    >>> metric = ExpectedCostMetric(Costs.from_ratios(10))
    >>> metric.update(torch.tensor([0.1, 0.2, 0.4]), torch.tensor([0, 0, 1]))
    >>> metric.update(torch.tensor([0.6, 0.8]), torch.tensor([0, 1]))
    >>> round(metric.compute().item(), 2)
    0.2
    """

    is_differentiable = False
    higher_is_better = False
    full_state_update = False
    _forward_cache: Any
    rows: list[Tensor]
    #: (labels, slots, 2): each class's weight between neighbouring edges.
    counts: Tensor
    #: How many scores were not finite, and how many weights were negative or not finite.
    faults: Tensor
    #: Minus the least and the greatest target, among the negatives and then the positives.
    extremes: Tensor
    #: The edges beside minus the edges. Merging keeps the greater, which shows any difference.
    layout: Tensor

    def __init__(
        self,
        costs: CostsLike | Sequence[CostsLike],
        *,
        prior: ArrayLike | None = None,
        bins: int | None = None,
        score_range: tuple[float, float] = (-16.0, 16.0),
        thresholds: ArrayLike | None = None,
        ignore_index: int = -100,
        label_dim: int = 1,
        labels: int | None = None,
        **metric_options: Any,
    ) -> None:
        super().__init__(**metric_options)
        if labels is None:
            labels = label_count(prior) or (len(costs) if is_list_of_laws(costs) else None)
        self.labels = None if labels is None else as_count(labels, "labels")
        self._laws = laws_by_label(costs, labels)
        for law in self._laws:
            costs_or_law(law)  # refuse bad costs now, not after an epoch
        self._priors: list[Any] = [None] * len(self._laws)
        if prior is not None:
            self._priors = rates_by_label(prior, "prior", labels)
        self.costs = costs
        self.prior = self._priors[0] if labels is None else prior
        if not -np.inf < score_range[0] < score_range[1] < np.inf:
            raise ValueError(f"score_range must be finite and rising, but is {score_range}.")
        self.bins = bins if bins is None else as_count(bins, "bins")
        self.score_range = score_range
        self.ignore_index = as_integer(ignore_index, "ignore_index")
        self.label_dim = as_integer(label_dim, "label_dim")
        self.thresholds = None if thresholds is None else self._read_thresholds(thresholds)

        self.add_state("faults", torch.zeros(2, dtype=torch.long), "sum")
        self.add_state("extremes", torch.full((4,), -math.inf, dtype=torch.float64), "max")
        edges = self._edges()
        if edges is None:
            self.add_state("rows", [], "cat")
            self.reset()
        else:
            shape = len(self._laws), edges.shape[1] + 1, 2
            self.add_state("counts", torch.zeros(shape, dtype=torch.float64), "sum")
            self.add_state("layout", torch.stack([edges, -edges]), "max")

    def _read_thresholds(self, given: Any) -> np.ndarray:
        """(labels, 1), or (labels, costs)."""
        cuts = np.array(on_host(given), dtype=np.float64)
        if self.labels is None or cuts.ndim == 0:
            cuts = np.broadcast_to(cuts.reshape(1, -1), (len(self._laws), cuts.size))
        elif len(cuts) != self.labels:
            raise ValueError(f"thresholds is for {len(cuts)} labels, but there are {self.labels}.")
        cuts = cuts.reshape(len(cuts), -1)
        for law, own in zip(self._laws, cuts, strict=True):
            cost_under_law([0, 1], [0, 1], law, thresholds=own)  # which refuses what does not fit
        return cuts

    def _edges(self) -> Tensor | None:
        """(labels, edges), rising. None if every score is kept."""
        if self.thresholds is not None:
            return torch.tensor(np.sort(self.thresholds))
        if self.bins is None:
            return None
        return torch.tensor(np.linspace(*self.score_range, self.bins + 1)).repeat(
            len(self._laws), 1
        )

    @property
    def _keeps_rows(self) -> bool:
        return self.bins is None and self.thresholds is None

    def reset(self) -> None:
        """Forget every row."""
        super().reset()
        if self._keeps_rows:  # so that a rank with no rows still sends the right dtype
            self.rows.append(torch.zeros(0, dtype=torch.float64, device=self.device))

    def _apply(
        self, fn: Callable[[Tensor], Tensor], *options: Any, **named: Any
    ) -> torch.nn.Module:
        """Follow a module's device, but not its dtype, which would round the counts."""

        def moved(state: Tensor) -> Tensor:
            return state.to(with_float64(fn(torch.empty(0, device=state.device)).device))

        return super()._apply(moved)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        legacy.upgrade_metric_state(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _batch(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Batch:
        axis = None if self.labels is None else self.label_dim
        batch = as_batch(scores, target, weight, axis, self.labels)
        device = with_float64(scores.device)
        weight = None if batch.weight is None else batch.weight.to(device)
        return Batch(batch.logits.to(device), batch.target.to(device), weight)

    def _table(self, batch: Batch) -> Tensor:
        return as_table(read_rows(batch._replace(logits=batch.logits.double()), self.ignore_index))

    def update(self, scores: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
        """Add a batch.

        Args:
            scores: Of any shape, higher for the positive class.
            target: Of the scores' shape.
            weight: It broadcasts against the scores.
        """
        batch = self._batch(scores, target, weight)
        if not batch.logits.numel():
            return
        if (
            batch.logits.dtype == torch.int64
            and (batch.logits.double().long() != batch.logits).any()
        ):
            raise ValueError(
                "These integer scores are too large for float64, which would tie them. Subtract a "
                "constant."
            )
        table = self._table(batch)
        values = table[..., 0]
        weights = table[..., 1:]
        bad = ~values.isfinite(), ~weights.isfinite().all(2)
        self.faults += torch.stack([each.sum() for each in bad]).to(self.device)
        signed = batch.target.double()[..., None, None] * table.new_tensor([-1, 1])
        seen = signed.where(weights[..., None] > 0, -math.inf).amax((0, 1)).flatten()
        self.extremes = self.extremes.maximum(seen.to(self.device))
        if self._keeps_rows:
            self.rows.append(table.flatten().to(self.device))
        else:
            self.counts += _slot_weights(values, weights, self.layout[0].to(table.device)).to(
                self.device
            )

    def forward(self, scores: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """`update`, and return this batch's own cost, or NaN. That waits for the device.

        Args:
            scores: Of any shape, higher for the positive class.
            target: Of the scores' shape.
            weight: It broadcasts against the scores.
        """
        self.update(scores, target, weight)
        table = self._table(self._batch(scores, target, weight))

        def cost(label: int, positive: Tensor, scores: Tensor, weight: Tensor | None) -> Tensor:
            cuts = None if self.thresholds is None else self.thresholds[label]
            options = {"thresholds": cuts, "prior": self._priors[label], "sample_weight": weight}
            return cost_under_law(positive, scores, self._laws[label], **options)

        sound = table.isfinite().all() and (table[..., 1:] >= 0).all()  # or `compute` will say why
        value = for_each_label(table, cost).nanmean() if sound else table.new_full((), math.nan)
        self._forward_cache = beside(value, scores)  # what Lightning logs for a step
        return self._forward_cache

    def merge_state(self, incoming_state: Any) -> None:
        """Add another metric's rows.

        Args:
            incoming_state: That metric, or its `metric_state`. It must have the same bins or
                thresholds.
        """
        theirs = (
            incoming_state.metric_state if isinstance(incoming_state, Metric) else incoming_state
        )
        other: Any = theirs.get("layout")
        own = None if self._keeps_rows else self.layout
        if (other is None) != (own is None) or not (
            own is None or torch.equal(own.cpu(), other.cpu())
        ):
            raise ValueError(_UNLIKE)
        if isinstance(incoming_state, ExpectedCostMetric) and incoming_state.labels != self.labels:
            raise ValueError(
                f"Cannot merge labels={incoming_state.labels} into labels={self.labels}."
            )
        super().merge_state(incoming_state)
        self._computed = None

    def compute(self) -> Tensor:
        """The mean over the labels. A label with only one class has no cost, and is left out."""
        return mean_of_known(self._sure_costs())

    def by_label(self) -> Tensor:
        """Each label's cost, or NaN for one that has only one class."""
        with self.sync_context(should_sync=self.sync_on_compute):
            return self._sure_costs()

    def error_bound(self) -> Tensor:
        """How much less the cost would be if, in every bin, the positives were on top."""
        if self.bins is None or self.thresholds is not None:
            return torch.zeros((), dtype=torch.float64, device=self.device)
        with self.sync_context(should_sync=self.sync_on_compute):
            return (
                self._costs(positives_first=False) - self._costs(positives_first=True)
            ).nanmean()

    def _sure_costs(self) -> Tensor:
        costs = self._costs(positives_first=False)
        if self.bins is None or self.thresholds is not None:
            return costs
        least = self._costs(positives_first=True)
        # In a small sample a single tie moves the cost by more, but by less than its luck does.
        luck = self.counts.sum(1).amin(1).rsqrt()
        too_wide = costs - least > luck.clamp(*WIDE_BOUND) * costs
        if too_wide.any():
            label = int(too_wide.nonzero()[0])
            whose = "" if self.labels is None else f" of label {label}"
            raise ValueError(
                f"The bins are too coarse for these scores: the exact cost{whose} lies anywhere "
                f"from {least[label]:.3g} to {costs[label]:.3g}. Pass logits and not "
                "probabilities, a score_range that fits the scores, more bins, or bins=None."
            )
        return costs

    def _costs(self, *, positives_first: bool) -> Tensor:
        self._require_sound_state()
        if self._keeps_rows:
            table = dim_zero_cat(self.rows).view(-1, len(self._laws), 3)
        else:
            slots = torch.arange(self.counts.shape[1]).to(self.counts).expand(len(self.counts), -1)
            table = torch.cat([slots[..., None], self.counts], 2).transpose(0, 1)

        def cost(label: int, positive: Tensor, scores: Tensor, weight: Tensor | None) -> Tensor:
            cuts = None
            if self.thresholds is not None:  # a score above edge j is in a slot above j
                cuts = np.searchsorted(np.sort(self.thresholds[label]), self.thresholds[label])
            options = {"thresholds": cuts, "prior": self._priors[label], "sample_weight": weight}
            ranked = scores + positive / 2 if positives_first else scores
            return cost_under_law(positive, ranked, self._laws[label], **options)

        return for_each_label(table, cost)

    def _require_sound_state(self) -> None:
        seen = self.extremes * self.extremes.new_tensor([-1, 1, -1, 1])
        values = seen[self.extremes > -math.inf].unique().tolist()
        if len(values) > 2:
            listed = ", ".join(f"{value:g}" for value in values)
            raise ValueError(
                f"target must have two classes, but has more, such as {listed}. The order is "
                "update(scores, target), and an unknown label is NaN or "
                f"ignore_index={self.ignore_index}."
            )
        scores, weights = self.faults.tolist()
        if weights:
            raise ValueError(f"Weights must be finite and not negative, but {weights} were not.")
        if scores:
            raise ValueError(f"Scores must be finite, but {scores} were NaN or infinite.")
        if not self._keeps_rows and not torch.equal(self.layout[0], -self.layout[1]):
            raise ValueError(_UNLIKE)


_UNLIKE = "Metrics with different bins, score_range or thresholds cannot be merged."


def _slot_weights(scores: Tensor, weights: Tensor, edges: Tensor) -> Tensor:
    """(labels, edges + 1, 2), from (rows, labels) scores and (rows, labels, 2) weights."""
    scores = scores.T.contiguous()
    weights = weights.transpose(0, 1)
    if on_host_now(scores):
        slots = torch.searchsorted(edges, scores)[..., None].expand_as(weights)
        return weights.new_zeros(len(edges), edges.shape[1] + 1, 2).scatter_add_(1, slots, weights)
    # Rows crowd into a few slots. A GPU would add them up one by one, and sorts far faster.
    rising, order = scores.sort()
    ends = torch.searchsorted(rising, edges, right=True)
    ends = torch.constant_pad_nd(torch.constant_pad_nd(ends, (1, 0)), (0, 1), scores.shape[1])
    by_class = [
        torch.constant_pad_nd(each.gather(1, order).cumsum(1), (1, 0)) for each in weights.unbind(2)
    ]
    return torch.stack([each.gather(1, ends).diff().clamp(min=0) for each in by_class], 2)
