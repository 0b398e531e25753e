"""A loss for the AUC within a range of false-positive rates."""

from typing import Literal

import torch
import torch.distributed as dist
from torch import Tensor

from wauc_fast.common.arguments import as_choice, as_fpr_range
from wauc_fast.common.batches import as_batch, as_integer, read_rows, shaped_like
from wauc_fast.common.ranks import summed, world_size
from wauc_fast.losses.gradient import with_gradient
from wauc_fast.losses.partial_auc_surrogates import SURROGATES
from wauc_fast.losses.settings import FixedSettings
from wauc_fast.losses.state import wide_dtype
from wauc_fast.losses.targets import check_targets


class PartialAUCLoss(FixedSettings):
    """Trains for the AUC within a range of false-positive rates.

    It has no state. It finds the range among the negatives of each batch, which should therefore
    hold several inside it. The logits that it trains rank the rows; for probabilities or a
    cut-off, fit a `DecisionRule`.

    Args:
        fpr_range: The false-positive rates (alpha, beta) between which the AUC counts.
        surrogate: "focused" is class-balanced cross-entropy that weighs most the rows scored
            within the range. "tight" is the SVMpAUC paper's convex upper bound on one minus the
            normalised partial AUC, and is 0 on a batch that lacks a class. A tie costs it less
            than a misordered pair, so on noisy data it pulls the logits together.
        distributed: Whether the ranks of a process group train as one joined batch.
        ignore_index: A target that is this, or NaN, is unknown, and its row is left out.
        label_dim: The axis of the logits that holds labels; the loss is then their mean. Without
            it, every element is a row of one label.

    >>> logits, target = torch.tensor([-2.0, 0.0, 0.25]), torch.tensor([0, 0, 1])
    >>> round(PartialAUCLoss((0.0, 0.5))(logits, target).item(), 3)
    0.568
    >>> PartialAUCLoss((0.0, 0.5), surrogate="tight")(logits, target).item()  # 1 - (0.25 - 0)
    0.75
    """

    def __init__(
        self,
        fpr_range: tuple[float, float],
        *,
        surrogate: Literal["focused", "tight"] = "focused",
        distributed: bool = True,
        ignore_index: int = -100,
        label_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.fpr_range = as_fpr_range(fpr_range)
        self.surrogate = as_choice(surrogate, "surrogate", SURROGATES)
        self.distributed = distributed
        self.ignore_index = as_integer(ignore_index, "ignore_index")
        self.label_dim = None if label_dim is None else as_integer(label_dim, "label_dim")
        self._mark_built()

    def extra_repr(self) -> str:
        names = "fpr_range", "surrogate", "label_dim"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    @property
    def label_axis(self) -> int | None:
        """The axis of the logits that holds the labels, or None if there is one label."""
        return self.label_dim

    def forward(self, logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """The loss on one batch.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
        """
        batch = as_batch(logits, target, weight, self.label_dim)
        check_targets(self, batch)
        rows = read_rows(batch, self.ignore_index)
        wide = wide_dtype(logits.device)
        table = [
            each.T.contiguous().to(dtype=wide) for each in (rows.logits, *rows.class_weights())
        ]
        world = world_size(self.distributed and self.training)
        if world > 1:
            table, own = _joined(torch.stack(table), world)
        scores, negatives, positives = table
        value, gradient = SURROGATES[self.surrogate](
            scores, negatives, positives, *self.fpr_range, counted=weight is None
        )
        if world > 1:
            gradient = gradient[:, own] * world  # DistributedDataParallel will divide it by `world`
        gradient = shaped_like(logits, gradient.T.to(dtype=rows.logits.dtype), self.label_dim)
        return with_gradient(value, logits, gradient)


def _joined(table: Tensor, world: int) -> tuple[list[Tensor], slice]:
    """Every rank's rows, and where this one's are. No sum can stand in for a ranking."""
    sizes = [table.new_zeros(1, dtype=torch.long) for _ in range(world)]
    dist.all_gather(sizes, table.new_full((1,), table.shape[2], dtype=torch.long))
    ends = [0, *torch.cat(sizes).cumsum(0).tolist()]
    own = slice(ends[dist.get_rank()], ends[dist.get_rank() + 1])
    joined = table.new_zeros(*table.shape[:2], ends[-1])
    joined[..., own] = table
    return list(summed(world, joined)[0]), own
