"""Saying when a run has gone wrong.

A step only copies some of its logits and targets, on their device. They are looked at when an epoch
ends, so no step waits.
"""

import math
import warnings

import torch
from scipy.special import logit
from torch import Tensor, nn

from wauc_fast.common.batches import Batch, read_rows
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.common.warning import TrainingWarning
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.partial_auc import PartialAUCLoss
from wauc_fast.losses.targets import check_batch
from wauc_fast.metrics.by_label import as_table
from wauc_fast.training.objective import Scored
from wauc_fast.training.validation import as_read, mean_auc

#: An epoch keeps at most this many batches and elements, spread over its length.
KEPT_BATCHES, KEPT_ELEMENTS = 512, 2**17
#: A run of fewer steps is not expected to have learnt anything.
FEWEST_STEPS = 20
#: Sound models on the benchmarks' hardest table reach 0.53: see docs/benchmarks-training.md.
LEAST_AUC = 0.525
#: The AUC of the training batches is taken over this many rows of each class, if there are.
JUDGED_ROWS = 100
#: Logits have exploded if this share of them is this large. A few outliers are not that.
HUGE_SHARE, HUGE_LOGIT = 0.1, 200
#: A positive rate is far from the declared one at this ratio of odds, if chance cannot explain it.
FAR_ODDS, FAR_DEVIATIONS = 3, 5


def diverged(what: str, epoch: int) -> RuntimeError:
    return RuntimeError(
        f"Training diverged in epoch {epoch}: {what} not finite. Check the inputs for NaN and the "
        "weights for a negative one, standardise the inputs, lower the learning rate, or set "
        "max_grad_norm."
    )


class Health:
    """Watches one run of a model, and says each thing once."""

    def __init__(self, model: nn.Module, loss: nn.Module, world: int) -> None:
        self.model, self.loss, self.world = model, loss, world
        self.ours = isinstance(loss, BilevelLoss | PartialAUCLoss)
        #: A loss of the user's own may take anything as its logits and its target.
        self.readable = self.ours or isinstance(loss, nn.BCEWithLogitsLoss)
        self.steps = self.epochs = 0
        self._said: set[str] = set()
        self._start, self._masks = self._fingerprint(), self._buffers_not_finite()
        self._kept: list[Batch] = []
        self._last_epoch: list[Batch] = []
        self._elements, self._seen, self._stride = 0, 0, 1

    def see(self, batch: Scored | None) -> None:
        self.steps, self._seen = self.steps + 1, self._seen + 1
        if batch is None or not self.readable or (self._seen - 1) % self._stride:
            return
        # An odd stride does not fall on one column of every image.
        every = 16 * batch.logits.numel() // KEPT_ELEMENTS | 1
        try:
            parts = as_read(batch, self.loss)
        except ValueError:  # a subclass may reshape what it is given
            self.readable = False
            return
        self._kept.append(Batch._make(p if p is None else p[::every].clone() for p in parts))
        self._elements += self._kept[-1].logits.numel()
        if len(self._kept) > KEPT_BATCHES or (self._elements > KEPT_ELEMENTS and self._kept[1:]):
            self._kept, self._elements = self._kept[::2], self._elements // 2
            self._stride *= 2

    def end_epoch(self) -> None:
        """The sample is read after epochs 1, 2, 4 and so on, and at the end of the run."""
        self._last_epoch, self._kept = self._kept, []
        self._elements, self._seen, self._stride = 0, 0, 1
        self.epochs += 1
        if self.epochs.bit_count() == 1:
            self._checked_sample()

    def require_finite(self, epoch: int) -> None:
        """Of the model's weights and buffers."""
        finite = all(weights.isfinite().all() for weights in list(self.model.parameters()))
        if not all(from_every_rank(finite, self.world)):
            raise diverged("the weights are", epoch)
        spoiled = sorted(self._buffers_not_finite() - self._masks)
        if names := [name for each in from_every_rank(spoiled, self.world) for name in each]:
            raise RuntimeError(
                f"The model's buffer {names[0]} is not finite, so its outputs in eval mode will be "
                "NaN. An input probably overflowed float16: a GradScaler skips such a step, but "
                "BatchNorm keeps its statistics. Standardise the inputs, or use bfloat16."
            )

    def end_run(self, losses: list[float], validation_auc: float | None) -> None:
        """`validation_auc` is that of the model which the run returns."""
        table = self._checked_sample()
        area, rows = validation_auc, "validation"
        if area is None:
            area, rows = math.nan if table is None else mean_auc(_latest(table)), "last training"
        if isinstance(self.loss, PartialAUCLoss) and losses and not any(losses):
            self._say(
                "Nothing was learnt",
                "the loss was 0 throughout. Unless the model already ranks perfectly, each batch "
                "has one class: use larger batches, and shuffle the rows.",
            )
        if self.steps < FEWEST_STEPS:
            return
        if all(from_every_rank(self._fingerprint() == self._start, self.world)):
            self._say(
                "Nothing was learnt",
                "no weight moved. Check that the learning rate is not 0, and that the optimiser "
                "holds this model's parameters.",
            )
        if area < LEAST_AUC:
            self._say(
                "Nothing was learnt",
                f"the AUC on the {rows} batches is {area:.2f}, which is no better than the trivial "
                "rule. The learning rate may be too high, or far too low. Otherwise check that the "
                "targets belong to the inputs.",
            )

    def _checked_sample(self) -> Tensor | None:
        """The last epoch's sample, as (rows, labels, 3), after the checks that need only that."""
        parts = from_every_rank(_joined(self._last_epoch), self.world)
        if (batch := _joined([each for each in parts if each is not None])) is None:
            return None
        assert batch.weight is not None
        if self.ours:
            check_batch(self.loss, batch)
        elif ((batch.target < 0) | (batch.target > 1))[batch.weight != 0].any():
            self._say("A target is outside 0 to 1", "BCEWithLogitsLoss has no minimum then.")
        soft = getattr(self.loss, "soft_targets", False)
        table = as_table(read_rows(batch, getattr(self.loss, "ignore_index", -100), soft=soft))
        table = table.where(table.isfinite().all(2, keepdim=True), 0)  # a GradScaler skips those
        sizes = table[..., 0].abs()[table[..., 1:].sum(2) > 0]
        if (share := float((sizes > HUGE_LOGIT).double().mean())) >= HUGE_SHARE:
            self._say(
                "The logits have exploded",
                f"{share:.0%} of them are beyond +-{HUGE_LOGIT}, and they reach {sizes.max():.3g}. "
                "Lower the learning rate, standardise the inputs, or add weight decay.",
            )
        if isinstance(self.loss, BilevelLoss):
            for label, declared in enumerate(torch.tensor(self.loss.sampling_prior).view(-1)):
                self._check_rate(
                    table[:, label, 1:].double(), float(declared), label, table.shape[1] > 1
                )
        return table

    def _check_rate(self, by_class: Tensor, declared: float, label: int, by_label: bool) -> None:
        weight = by_class.sum(1)
        if not weight.any():
            return
        rate, rows = (
            float(by_class[:, 1].sum() / weight.sum()),
            float(weight.sum() ** 2 / (weight @ weight)),
        )
        # The larger of the two variances, so that one positive among few rows proves nothing.
        error = math.sqrt(max(each * (1 - each) for each in (rate, declared)) / rows)
        far = abs(logit(rate) - logit(declared)) > math.log(FAR_ODDS)
        if far and abs(rate - declared) > FAR_DEVIATIONS * error:
            where = f" for label {label}" if by_label else ""
            self._say(
                "The batches' positive rate is far from the declared one",
                f"{rate:.2g}, against {declared:.2g}{where}. "
                "Costs are reckoned at `prior`. If that is the rate in deployment, pass the "
                "batches' as sampling_prior; otherwise correct it.",
            )

    def _say(self, what: str, why: str) -> None:
        if what not in self._said:
            self._said.add(what)
            warnings.warn(f"{what}: {why}", TrainingWarning, stacklevel=2)

    def _fingerprint(self) -> list[float]:
        """Two sums of each parameter, which any update changes."""
        trained = (p for p in self.model.parameters() if p.requires_grad)
        own = (p.detach() for p in trained if not nn.parameter.is_lazy(p))
        local = (each.to_local() if hasattr(each, "to_local") else each for each in own)
        return [float(total.abs()) for each in local for total in (each.sum(), each.norm(1))]

    def _buffers_not_finite(self) -> set[str]:
        buffers = (
            (name, b) for name, b in self.model.named_buffers() if not nn.parameter.is_lazy(b)
        )
        real = ((name, b) for name, b in buffers if b.is_floating_point() and not b.is_sparse)
        return {name for name, b in real if not (b.float() < math.inf).all()}  # masks hold -inf


def _latest(table: Tensor) -> Tensor:
    """The last quarter of the rows, since the model changed on the way; or enough to judge by."""
    from_the_end = table[..., 1:].sign().flip(0).cumsum(0).amin((1, 2))
    return table[-max(len(table) // 4, int((from_the_end < JUDGED_ROWS).sum()) + 1) :]


def _joined(batches: list[Batch]) -> Batch | None:
    """On the host, with a weight for each element."""
    if not batches:
        return None
    logits, target, weight = zip(*batches, strict=True)
    weight = tuple(
        torch.ones_like(z) if w is None else w for z, w in zip(logits, weight, strict=True)
    )
    return Batch(*(torch.cat(each).cpu().double() for each in (logits, target, weight)))
