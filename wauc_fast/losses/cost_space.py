"""The repaired objective: smoothed expected cost, at a threshold distribution for each cost."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_count, as_positive_number
from wauc_fast.common.arrays import ArrayLike, Floats
from wauc_fast.common.batches import Batch, read_rows, shaped_like
from wauc_fast.common.ranks import summed, world_size
from wauc_fast.costs import CostsLike
from wauc_fast.losses import cost_space_steps as plain
from wauc_fast.losses.bilevel import Backend, BilevelLoss, KernelFailure
from wauc_fast.losses.cost_space_tables import bins_around, make_tables, price_groups, stacked
from wauc_fast.losses.fused.backend import Probe
from wauc_fast.losses.fused.plans import MAX_BINS, CostSpacePlan
from wauc_fast.losses.gradient import Outcome, untracked, with_gradient


class CostSpaceLoss(BilevelLoss):
    """Expected cost over a distribution of costs, as a drop-in for `BCEWithLogitsLoss`.

    For each cost, the loss is `<p, c pi FNR + (1 - c)(1 - pi) FPR>` over the trivial rule's cost.
    Here pi is `prior`, and p is that cost's distribution of thresholds. Logits and targets have one
    shape. With one prior every element is a row; with several, the loss is the labels' mean.

    Under a sampler the model learns the log-odds among the sampled rows, as it does with
    cross-entropy; adding `shift` gives those in deployment. If the costs leave so few rows near
    the thresholds that a batch cannot judge them, more of the loss becomes cross-entropy.

    Args:
        costs: The law of c, the weight of a missed positive; or a list of one `Costs` a label.
        prior: The positive rate in deployment; or a list of one for each label.
        sampling_prior: The positive rate in the batches. By default it is `prior`.
        slope: The steepness, in logits, of the sigmoid that smooths a mistake.
        temperature: How widely each cost spreads its threshold, in units of its trivial cost.
        bce_weight: The share of the loss that is cross-entropy.
        grid_size: How many thresholds each cost chooses among.
        grid_limit: They are logits within this distance of zero.
        inner_step_size: The rate of the moving average of scores. By default it suits the batch
            and the prior.
        distributed: Whether the ranks of a process group train as one joined batch.
        ignore_index: A target that is this, or NaN, is unknown, and its row is left out.
        label_dim: The axis of the logits that holds the labels, if there are several priors.
        soft_targets: Whether a target t counts as t of a positive and 1 - t of a negative.
        shift_logits: False leaves out both of the corrections for a sampler, which works only from
            a calibrated start.
        backend: "torch", "triton", or "auto", which takes the Triton kernels on an NVIDIA GPU.

    >>> logits, target = torch.tensor([-2.0, 0.0, 1.0], requires_grad=True), torch.tensor([0, 0, 1])
    >>> CostSpaceLoss(Costs.from_ratio_range(5, 20), prior=0.1)(logits, target).backward()
    >>> logits.grad.sign().tolist()  # descent lowers the negatives, and raises the positive
    [1.0, 1.0, -1.0]
    """

    #: logit(prior) - logit(sampling_prior), which the loss adds to every logit.
    shift: Tensor

    def __init__(
        self,
        costs: CostsLike | Sequence[CostsLike],
        prior: ArrayLike,
        *,
        sampling_prior: ArrayLike | None = None,
        slope: float = 2.5,
        temperature: float = 0.015,
        bce_weight: float = 0.2,
        grid_size: int = 129,
        grid_limit: float = 16.0,
        inner_step_size: float | None = None,
        distributed: bool = True,
        ignore_index: int = -100,
        label_dim: int = 1,
        soft_targets: bool = False,
        shift_logits: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(
            costs,
            prior,
            sampling_prior,
            distributed=distributed,
            ignore_index=ignore_index,
            label_dim=label_dim,
            backend=backend,
        )
        limit = as_positive_number(grid_limit, "grid_limit")
        self._grid = np.linspace(-limit, limit, as_count(grid_size, "grid_size", 2))
        slope = as_positive_number(slope, "slope")
        temperature = as_positive_number(temperature, "temperature")
        if as_positive_number(bce_weight, "bce_weight", or_zero=True) > 1:
            raise ValueError(f"bce_weight must lie in [0, 1], but is {bce_weight}.")
        self.inner_step_size = _checked_rate(inner_step_size)
        self.soft_targets = bool(soft_targets)
        self._shift_logits = bool(shift_logits)
        self._bins = bins_around(self._grid, slope)
        self.slope = slope
        self.temperature = temperature
        self.bce_weight = float(bce_weight)
        self.grid_size = len(self._grid)
        self.grid_limit = limit

        groups = [price_groups(*each) for each in zip(self._laws, self._priors, strict=True)]
        laws = [np.stack([p[:, 0] / p.sum(axis=1), trivial], 1) for p, trivial in groups]
        self._add_setting("costs", stacked(laws), by_label=True)
        for name in "grid_size", "grid_limit", "slope":
            self._add_setting(name, getattr(self, name))
        self._add_state("histograms", np.zeros((len(groups), 2, self._bins.size)))
        shift = self._sampler_shift() if shift_logits else np.zeros(len(groups))
        # The sampled rows' cross-entropy bends around the shift, and is linear beyond the bins.
        if (largest := abs(shift).max()) > self._bins.high - 4:
            raise ValueError(
                f"prior and sampling_prior are {largest:.1f} apart in log-odds, which is beyond "
                f"the grid. Pass grid_limit={np.ceil(largest):.0f}, or sample less unevenly."
            )
        self._add_state("shift", shift)
        tables = make_tables(
            groups,
            self._priors,
            self._sampling_priors,
            shift.tolist(),
            self._grid,
            self._bins,
            slope=slope,
            temperature=temperature,
            bce_weight=self.bce_weight,
        )
        self._shifted = bool(shift.any())
        self._rate_per_row = tables.rate_per_row.item() if len(groups) == 1 else None
        self._add_tables(tables)
        self._mark_built()

    def inner_step(
        self,
        logits: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        steps: int = 1,
        step_size: float | None = None,
    ) -> None:
        """Move the score histograms toward this batch's, unless it holds a NaN or an infinity.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
            steps: How many inner steps to take on this batch.
            step_size: It replaces `inner_step_size` for this call.
        """
        batch = self._batch(logits, target, weight)
        rate = _checked_rate(step_size)
        if as_count(steps, "steps", 0):
            self._step(batch, steps, rate, world_size(self.distributed), outer=False)

    def outer_loss(self, logits: Tensor, target: Tensor, *, weight: Tensor | None = None) -> Tensor:
        """The loss at the present state. Its gradient is the whole hypergradient.

        Args:
            logits: The model's outputs, of any shape.
            target: 1 or 0 for each logit; NaN or `ignore_index` where it is unknown.
            weight: How many times each element counts. It broadcasts against the logits.
        """
        return self._loss(logits, target, weight, steps=0)

    @property
    def shift_logits(self) -> bool:
        """Whether `shift` corrects for the sampler."""
        return self._shift_logits

    @property
    def thresholds(self) -> Tensor:
        """For each cost, the model's logit that the running histograms find cheapest.

        They are for watching training. Decide with a `DecisionRule`, fitted on held-out rows.
        With several labels each has a row, and a shorter law's row ends in NaN.
        """
        self._undo_casts()
        found = []
        for histograms, law, pi in zip(
            self._state("histograms"), self._laws, self._priors, strict=True
        ):
            mass = histograms.sum(1, keepdim=True)
            fpr, tpr = histograms @ self._tables.flagged.to(mass.device) / mass
            c = mass.new_tensor(law.values)[:, None]
            paid = (1 - c) * (1 - pi) * fpr - c * pi * tpr
            best = mass.new_tensor(self._grid)[paid.argmin(1, keepdim=True)]
            found.append(torch.where(mass.all() & (0 < c) & (c < 1), best, -c.logit())[:, 0])
        padded = torch.nn.utils.rnn.pad_sequence(found, batch_first=True, padding_value=np.nan)
        thresholds = padded - self._state("shift")[:, None]
        return thresholds[0] if self.labels is None else thresholds

    def _loss(self, logits: Tensor, target: Tensor, weight: Tensor | None, steps: int) -> Tensor:
        batch = self._batch(logits, target, weight)
        world = world_size(self.distributed and self.training)
        outcome = self._step(batch, steps, None, world, outer=True)
        assert outcome is not None
        value, gradient = outcome
        return with_gradient(value, logits, shaped_like(logits, gradient, self.label_axis))

    def _step(
        self, batch: Batch, steps: int, rate: float | None, world: int, outer: bool
    ) -> Outcome:
        """`steps` inner steps; then, if `outer`, the value and the gradient."""
        rate = rate or self.inner_step_size
        tables = self._tables
        soft = self.soft_targets
        if self._takes_kernels(batch):
            plan = CostSpacePlan(
                steps=steps,
                rate=rate or 0.0,
                world=world,
                outer=outer,
                ignore_index=self.ignore_index,
                soft=soft,
                bins=self._bins.size,
                lowest_logit=self._bins.low,
                highest_logit=self._bins.high,
                bin_width=self._bins.step,
            )
            state = [self._buffer("histograms")]
            with suppress(KernelFailure):
                return self._by_kernels(batch, state, [self.shift, *tables], plan)
        histograms = self._state("histograms")
        with untracked(batch.logits):
            rows = read_rows(batch, self.ignore_index, soft=soft)
            if self._shifted:
                rows = rows._replace(logits=rows.logits + self.shift.to(rows.logits.dtype))
            known = plain.known_rows(rows, histograms.dtype)
            rows = plain.as_hard_rows(rows) if soft else rows
            own, places = plain.census_of(rows, known, self._bins, tables)
            census = plain.Census(*summed(world, *own))
            if steps:
                share = rate or plain.suited_rate(
                    census.rows, self._rate_per_row or tables.rate_per_row
                )
                histograms = plain.moving_average(histograms, census, share, steps)
                self._store("histograms", histograms)
            if not outer:
                return None
            thresholds = plain.priced_thresholds(histograms, tables)
            value, slopes = plain.value_and_gradient(census, thresholds, tables, places)
            gradient = rows.weighted(slopes)
            if soft:
                gradient = gradient.view(2, *batch.logits.shape).sum(0)
            # DistributedDataParallel will divide the gradient by `world`.
            return value, gradient if world == 1 else gradient * world

    def _other_settings(self) -> dict[str, Any]:
        names = ["sampling_prior", "shift_logits", "temperature", "bce_weight", "soft_targets"]
        names += ["ignore_index", "slope", "grid_size", "grid_limit"]
        return {name: getattr(self, name) for name in names}

    def _beyond_kernels(self) -> str | None:
        if self._bins.size > MAX_BINS:
            return f"this grid needs {self._bins.size} bins, and the kernels hold {MAX_BINS}"
        return None

    def _probe(self) -> tuple[Probe, Hashable]:
        return _probe, (self.grid_size, self.grid_limit, self.slope, self.soft_targets)

    def _saved_settings(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        saved = super()._saved_settings(state_dict)
        shift = state_dict["shift"]
        if shift.is_meta:
            return saved
        # Not every state's text has these two, but its shift tells.
        if shift.any() and not np.allclose(shift.cpu().double(), self._sampler_shift(), atol=1e-6):
            sampled = expit(logit(self._priors) - shift.cpu().double().numpy().ravel())
            saved.setdefault("sampling_prior", self._as_given(sampled.round(12).tolist()))
        if shift.any() or saved.get("sampling_prior", self.sampling_prior) != self.prior:
            return saved | {"shift_logits": bool(shift.any())}
        return saved | {"shift_logits": self.shift_logits}  # with no sampler it makes no difference

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        state_dict = legacy.with_shift(state_dict, prefix, self.shift)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _sampler_shift(self) -> Floats:
        return logit(self._priors) - logit(self._sampling_priors)


def _probe(settings: Any, backend: Backend, batch: Batch) -> list[Tensor]:
    options = dict(zip(("grid_size", "grid_limit", "slope", "soft_targets"), settings, strict=True))
    loss = CostSpaceLoss([0.5, 0.8], [0.3] * batch.logits.shape[1], backend=backend, **options)
    outcome = loss.to(batch.logits.device)._step(batch, 2, None, 1, outer=True)
    return [*(outcome or ()), loss.histograms]


def _checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate <= 1:
        raise ValueError(f"The inner step size must lie in (0, 1], but is {rate}.")
    return rate if rate is None else float(rate)
