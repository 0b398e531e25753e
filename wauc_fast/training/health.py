"""Stopping a run that has gone wrong, and saying when one may have.

A step only leaves its logits and targets with a `Sample`. That is looked at when an epoch ends.
"""

import math
import warnings

import torch
from scipy.special import logit
from torch import Tensor, nn

from wauc_fast.common.batches import read_rows
from wauc_fast.common.ranks import from_every_rank
from wauc_fast.common.warning import TrainingWarning
from wauc_fast.losses.protocol import ForCosts, ForRange, Rowwise
from wauc_fast.losses.targets import check_batch
from wauc_fast.metrics.by_label import as_table, for_each_label
from wauc_fast.metrics.ranking import partial_auc
from wauc_fast.training.objective import Scored
from wauc_fast.training.sample import Sample, joined
from wauc_fast.training.validation import mean_auc, reading_of

#: A run of fewer steps is not expected to have learnt anything.
FEWEST_STEPS = 20
#: Below that of sound models on the hardest table that was tried: see docs/training.md.
LEAST_AUC = 0.525
#: The AUC of the training batches is taken over this many rows of each class, if there are.
JUDGED_ROWS = 100
#: Logits have exploded if this share of them is this large. A few outliers are not that.
HUGE_SHARE = 0.1
HUGE_LOGIT = 200
#: A positive rate is far from the declared one at this ratio of odds, if chance cannot explain it.
FAR_ODDS = 3
FAR_DEVIATIONS = 5
#: Where a loss is 0 because the model ranks perfectly, the partial AUC is above this.
NEARLY_PERFECT = 0.9


def diverged(what: str, epoch: int) -> RuntimeError:
    return RuntimeError(
        f"Training diverged in epoch {epoch}: {what} not finite. Check the inputs for NaN and the "
        "weights for a negative one, standardise the inputs, lower the learning rate, or set "
        "max_grad_norm."
    )


class Health:
    """Watches one run of a model. It raises where the result is wrong, and warns of a doubt."""

    def __init__(self, model: nn.Module, loss: nn.Module, world: int) -> None:
        self.model = model
        self.loss = loss
        self.world = world
        self.steps = 0
        self.epochs = 0
        #: A loss of the user's own may take anything as its logits and its target.
        self._readable = isinstance(loss, Rowwise) or type(loss) is nn.BCEWithLogitsLoss
        self._reading = reading_of(loss)
        self._sample = Sample(self._reading)
        self._last_sample = self._sample
        #: `Sample.totals` of all the whole epochs and ranks.
        self._totals: Tensor | None = None
        self._said: set[str] = set()
        self._start = self._fingerprint()
        #: Noted after each epoch, since a trainer may end by restoring the weights it began with.
        self._moved = False
        self._masks = self._buffers_not_finite()

    def see(self, batch: Scored | None) -> None:
        self.steps += 1
        if batch is None or not self._readable:
            return
        try:
            read = self._reading.batch(batch)
        except ValueError:  # a subclass may reshape what it is given
            self._readable = False
        else:
            self._sample.add(read, examples=len(batch.logits) if batch.logits.ndim else 1)

    def end_epoch(self, *, whole: bool = True) -> None:
        """The rows are read after epochs 1, 2, 4 and so on, and at the end of the run.

        The classes are not counted in an epoch that was not seen `whole`: its rows may be sorted.
        """
        self._last_sample = self._sample
        self._sample = Sample(self._reading)
        self.epochs += 1
        self._moved = self._moved or self._fingerprint() != self._start
        if self.epochs.bit_count() == 1:
            self._checked_table()
        if whole:
            self._check_classes()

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

    def end_run(
        self, losses: list[float], validation_auc: float | None, *, may_rest: bool = False
    ) -> None:
        """`validation_auc` is that of the model which the run returns.

        An optimiser that `may_rest`, as L-BFGS does, takes no step once it has converged.
        """
        table = self._checked_table()
        always_zero = bool(losses) and not any(losses)
        if always_zero and table is not None:
            self._require_a_perfect_ranking(table)
        if self.steps < FEWEST_STEPS:
            return
        if self._totals is not None and not (self._totals[:, :2] > 0).all(1).any():
            raise ValueError(
                "Nothing was learnt: all the training rows are of one class. Check the targets, "
                "and any weights."
            )
        # Where a wrapper holds the weights elsewhere, as ZeRO does, the model shows only zeros.
        unmoved = all(from_every_rank(any(self._start) and not self._moved, self.world))
        if unmoved and not (may_rest or always_zero):
            raise RuntimeError(
                "Nothing was learnt: no weight moved. Check that the learning rate is not 0, and "
                "that the optimiser holds this model's parameters."
            )
        area = validation_auc
        rows = "validation"
        if area is None and table is not None:
            area = mean_auc(_latest(table))
            rows = "last training"
        if area is not None and area < LEAST_AUC:
            self._say(
                "Nothing was learnt",
                f"the AUC on the {rows} batches is {area:.2f}, which is no better than the trivial "
                "rule. The learning rate may be too high, or far too low. Otherwise check that the "
                "targets belong to the inputs.",
            )

    def _require_a_perfect_ranking(self, table: Tensor) -> None:
        if not isinstance(self.loss, ForRange):
            return
        span = self.loss.fpr_range
        areas = for_each_label(table, lambda _, y, z, w: partial_auc(y, z, span, sample_weight=w))
        if areas.nanmean() < NEARLY_PERFECT:
            raise ValueError(
                "Nothing was learnt: the loss was 0 throughout, since no batch had both classes to "
                "rank. Use larger batches, and shuffle the rows."
            )

    def _checked_table(self) -> Tensor | None:
        """The last epoch's sample, as (rows, labels, 3), after the checks that need only that."""
        ranks = from_every_rank(self._last_sample.rows(), self.world)
        parts = [each for each in ranks if each is not None]
        if not parts:
            return None
        batch = joined(parts)
        if isinstance(self.loss, Rowwise):
            check_batch(self.loss, batch)
        else:
            _require_shares(read_rows(batch, self._reading.ignore_index, soft=True).positive)
        table = as_table(self._reading.rows(batch))
        table = table.where(table.isfinite().all(2, keepdim=True), 0)  # a GradScaler skips those
        self._check_logits(table[..., 0][table[..., 1:].sum(2) > 0])
        return table

    def _check_logits(self, logits: Tensor) -> None:
        if (share := float((logits.abs() > HUGE_LOGIT).double().mean())) >= HUGE_SHARE:
            self._say(
                "The logits have exploded",
                f"{share:.0%} of them are beyond +-{HUGE_LOGIT}, and they reach "
                f"{logits.abs().max():.3g}. Lower the learning rate, standardise the inputs, or "
                "add weight decay.",
            )
        # `Objective` refuses a sigmoid that autograd shows. A compiled model hides it.
        if (
            self.steps < FEWEST_STEPS
            or len(logits) < JUDGED_ROWS
            or isinstance(self.loss, ForRange)
        ):
            return
        least, most = logits.aminmax()
        if least >= 0 and most <= 1 and most - least > 0.5:
            self._say(
                "The logits look like probabilities",
                "all of them lie between 0 and 1. If the model ends in a Sigmoid, remove it.",
            )

    def _check_classes(self) -> None:
        """Only the first epoch can be refused, so that chance never ends a long run."""
        ranks = from_every_rank(self._last_sample.totals(), self.world)
        parts = [each for each in ranks if each is not None]
        if not parts:
            return
        if self._totals is not None:
            self._totals += torch.stack(parts).sum(0)
            return
        self._totals = torch.stack(parts).sum(0)
        if not self._totals.any():
            raise ValueError(
                "Nothing was learnt: no row had a label. Every target was NaN or the ignore_index, "
                f"{self._reading.ignore_index}, or had a weight of 0."
            )
        declared = getattr(self.loss, "sampling_prior", None)
        if declared is None or not isinstance(self.loss, ForCosts):
            return
        rates = torch.as_tensor(declared).expand(len(self._totals)).tolist()
        for label, (totals, rate) in enumerate(zip(self._totals, rates, strict=True)):
            _require_rate(totals, rate, f" for label {label}" if len(rates) > 1 else "")

    def _say(self, what: str, why: str) -> None:
        if what not in self._said:
            self._said.add(what)
            warnings.warn(f"{what}: {why}", TrainingWarning, stacklevel=2)

    def _fingerprint(self) -> list[float]:
        """Two sums of each parameter, which any update changes."""
        sums: list[float] = []
        for parameter in self.model.parameters():
            if not parameter.requires_grad or nn.parameter.is_lazy(parameter):
                continue
            values = parameter.detach()
            if hasattr(values, "to_local"):
                values = values.to_local()
            # In half precision a sum would round a small update away.
            values = values.to(torch.promote_types(values.dtype, torch.float32))
            sums += [float(values.sum().abs()), float(values.norm(1))]
        return sums

    def _buffers_not_finite(self) -> set[str]:
        names = set()
        for name, buffer in self.model.named_buffers():
            if nn.parameter.is_lazy(buffer) or buffer.layout != torch.strided:
                continue
            # Masks hold -inf.
            if buffer.is_floating_point() and not (buffer.float() < math.inf).all():
                names.add(name)
        return names


def _require_shares(target: Tensor) -> None:
    if len(outside := target[(target < 0) | (target > 1)]):
        raise ValueError(
            f"A target is {outside[0]:g}, outside 0 to 1, so BCEWithLogitsLoss has no minimum. Use "
            "0 and 1, and mark an unknown label with NaN or -100."
        )


def _require_rate(totals: Tensor, declared: float, where: str) -> None:
    negative, positive, squares = totals.tolist()
    if not 0 < squares < math.inf:
        return
    rate = positive / (negative + positive)
    effective_rows = (negative + positive) ** 2 / squares
    # The larger of the two variances, so that one positive among few rows proves nothing.
    error = math.sqrt(max(each * (1 - each) for each in (rate, declared)) / effective_rows)
    far = abs(logit(rate) - logit(declared)) > math.log(FAR_ODDS)
    if far and abs(rate - declared) > FAR_DEVIATIONS * error:
        raise ValueError(
            f"The batches' positive rate is far from the declared one: {rate:.2g}, against "
            f"{declared:.2g}{where}. Costs are reckoned at `prior`. If that is the rate in "
            f"deployment, pass the batches' to the loss, as sampling_prior={rate:.2g}{where}; "
            "otherwise correct `prior`."
        )


def _latest(table: Tensor) -> Tensor:
    """The last quarter of the rows, since the model changed on the way; or enough to judge by."""
    from_the_end = table[..., 1:].sign().flip(0).cumsum(0).amin((1, 2))
    return table[-max(len(table) // 4, int((from_the_end < JUDGED_ROWS).sum()) + 1) :]
