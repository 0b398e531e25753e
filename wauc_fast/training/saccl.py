"""Algorithm 1: some steps on the inner problem, then one on the model."""

from collections.abc import Callable, Iterable, Sequence, Sized
from copy import deepcopy
from dataclasses import is_dataclass, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor, nn

from wauc_fast.common.arguments import as_choice, as_count, as_positive_number
from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.atomic import FilePath
from wauc_fast.costs import CostsLike
from wauc_fast.losses.problems.neumann import Neumann
from wauc_fast.losses.protocol import ForRange, Rowwise
from wauc_fast.training import checkpoints
from wauc_fast.training.epochs import History, Record, Run, Watched
from wauc_fast.training.graphs import Graphs, Outcome
from wauc_fast.training.identity import Settings, settings_of
from wauc_fast.training.models import (
    LoaderBatch,
    frozen_buffers,
    needs_closure,
    scored,
    set_mode,
    unwrapped,
)
from wauc_fast.training.objective import Objective, Scored
from wauc_fast.training.validation import Judge


class _Batches(NamedTuple):
    """What one step reads. A graph refills these."""

    outer: LoaderBatch
    #: One for each inner step that has its own.
    inner: list[LoaderBatch]
    #: One for each factor of a Neumann series, if those have their own.
    factors: Any


class _Plan(NamedTuple):
    """What one step does. A graph holds this fixed."""

    #: Inner steps on the outer batch's logits.
    reused_steps: int
    series: Neumann | None


class SACCL:
    """Trains any model with any optimiser, by Algorithm 1 of the weighted-AUC paper.

    A step is `inner_steps` steps on the thresholds of `criterion`, then one of `optimizer` on the
    model. A batch is (*inputs, target), or (*inputs, (target, weight)), or a mapping whose "labels"
    and "weight" go to the loss and the rest to the model by keyword.

    Args:
        model: It gives logits, or an output with `.logits`.
        criterion: One of our losses, `BCEWithLogitsLoss` for a baseline, or a loss of your own.
        optimizer: If it has `train` and `eval`, as schedulefree's do, they are called as needed.
        inner_steps: Steps on the thresholds before each step on the model.
        scheduler: A learning-rate scheduler. `ReduceLROnPlateau` is given the validation cost.
        schedule_every: Whether `scheduler` steps after each "epoch" of `fit`, or each "step".
        max_grad_norm: The gradient is clipped to this norm.
        autocast: The dtype of the model's forward pass.
        scaler: A `GradScaler`, for float16.
        seed: Fixes the draws of the Neumann series.
        graph: On a GPU, replay the forward pass, the inner steps and the backward pass as one CUDA
            graph. Elsewhere it does nothing.

    >>> model, loss = torch.nn.Linear(2, 1), CostSpaceLoss(0.9, prior=0.1)
    >>> trainer = SACCL(model, loss, torch.optim.Adam(model.parameters(), 0.05))
    >>> X = torch.randn(100, 2)
    >>> len(trainer.fit([(X, X[:, 0] > 1)], epochs=3, progress=False))
    3
    """

    #: While `fit` runs: the last step's logits, and its gradient's norm before any clipping.
    watched: Watched | None = None
    #: The optimiser's settings as the user gave them, and as the last `fit` left them.
    _settings_asked: Settings
    _settings_left: Settings | None = None

    def __init__(
        self,
        model: nn.Module,
        criterion: nn.Module,
        optimizer: torch.optim.Optimizer,
        inner_steps: int = 3,
        *,
        scheduler: Any = None,
        schedule_every: Literal["epoch", "step"] = "epoch",
        max_grad_norm: float | None = None,
        autocast: torch.dtype | None = None,
        scaler: torch.amp.GradScaler | None = None,
        seed: int = 0,
        graph: bool = False,
    ) -> None:
        self.model = model
        self.criterion = criterion
        self.optimizer = optimizer
        self.inner_steps = as_count(inner_steps, "inner_steps", 0)
        self.scheduler = scheduler
        self.autocast = autocast
        self.scaler = scaler
        self.schedule_every = as_choice(schedule_every, "schedule_every", ("epoch", "step"))
        if max_grad_norm is not None:
            as_positive_number(max_grad_norm, "max_grad_norm")
        self.max_grad_norm = max_grad_norm
        #: How many epochs `fit` has finished, over all its calls.
        self.epoch = 0
        self._draws = torch.Generator().manual_seed(seed)
        self._objective = Objective(criterion)
        self._graphs = Graphs() if graph else None
        self._needs_closure = needs_closure(optimizer)
        if self._needs_closure and scaler is not None and scaler.is_enabled():
            raise ValueError(
                f"A GradScaler cannot skip a step of {type(optimizer).__name__}, which evaluates "
                "the loss several times. Leave it out, and use autocast=torch.bfloat16."
            )

    def step(
        self,
        batch: LoaderBatch,
        *,
        inner_batches: Iterable[LoaderBatch] | None = None,
        neumann: Neumann | int | None = None,
    ) -> Tensor:
        """One iteration. It returns the loss as a tensor, so that nothing waits for the device.

        Args:
            batch: The batch of the step on the model.
            inner_batches: One inner step is taken on each; of an iterator, `inner_steps` are used.
                Without them, the inner steps reuse the logits of `batch`.
            neumann: A series that replaces the exact division by the inner curvature. An integer N
                draws one of at most N terms. A loss with no implicit term ignores it.
        """
        if self._objective.criterion is not self.criterion:
            self._objective = Objective(self.criterion)
        set_mode(self.optimizer, training=True)
        batches = _Batches(outer=batch, inner=[], factors=None)
        plan = _Plan(reused_steps=self.inner_steps, series=self._series(neumann))
        if plan.series is not None:
            batches = batches._replace(factors=plan.series.batches)
            plan = plan._replace(series=replace(plan.series, batches=None))
        if inner_batches is not None and self._objective.bilevel is not None:
            count = None if isinstance(inner_batches, Sized) else self.inner_steps
            batches = batches._replace(inner=list(islice(inner_batches, count)))
            plan = plan._replace(reused_steps=0)

        def gradient() -> Tensor:
            nonlocal batches, plan
            if self._graphs is None:
                loss, outer = self._gradient(batches, plan)
            else:
                loss, outer = self._graphs.run(
                    self._gradient, batches, plan, self._captured_parts()
                )
            if self.watched is not None:
                self.watched.batch = outer
            if self._needs_closure:  # L-BFGS evaluates the loss several times in one step
                batches = batches._replace(inner=[])
                plan = plan._replace(reused_steps=0)
            self._clip()
            return loss

        if self.scheduler is None or self.schedule_every != "step":
            return self._descend(gradient)
        scale = 1.0 if self.scaler is None else self.scaler.get_scale()
        loss = self._descend(gradient)
        if self.scaler is None or self.scaler.get_scale() >= scale:  # it falls after a skipped step
            self.scheduler.step()
        return loss

    def fit(
        self,
        loader: Iterable[LoaderBatch],
        epochs: int = 1,
        *,
        fresh_batches: bool = False,
        neumann: int | None = None,
        validation: Iterable[LoaderBatch] | None = None,
        patience: int | None = None,
        callback: Callable[[Record], object] | None = None,
        checkpoint: FilePath | None = None,
        checkpoint_every: int | None = None,
        progress: bool = True,
        resume: bool | Literal["auto"] = "auto",
        costs: CostsLike | Sequence[CostsLike] | None = None,
        prior: ArrayLike | None = None,
    ) -> History:
        """Train, and return a list of each epoch's record. Its `stop_reason` says why it ends.

        A record has `epoch`, the mean `loss`, and the last step's `gradient_norm`. With
        `validation` it also has `validation_cost`, the `trivial_cost` of using no model, and `auc`.
        A run that has gone wrong raises, and one that may have gives a `TrainingWarning`.

        Args:
            loader: The training batches. It is gone through once for each epoch.
            epochs: How many. In a resumed run this counts the earlier ones too.
            fresh_batches: Draw the inner steps' own batches from `loader`, as Algorithm 1 does.
            neumann: As in `step`.
            validation: Batches on which each epoch is judged.
            patience: Stop after this many epochs without a lower validation cost, and restore the
                best weights. Without it, the last weights stay.
            callback: Receives each record, and may raise `StopIteration` to end the run.
            checkpoint: The file that is saved after each epoch; under `fully_shard`, a folder.
            checkpoint_every: Also save it every so many steps.
            progress: Show a progress bar.
            resume: "auto" goes on from `checkpoint` if it exists, but refuses one of other data or
                other optimiser settings. True requires it, and takes your word that it is this
                run's. False replaces it.
            costs: What validation judges by, in place of the loss's own. `BCEWithLogitsLoss` has
                none, so it needs them.
            prior: The positive rate at which validation judges, in place of the loss's own.
        """
        if validation is None and not (costs is None and prior is None):
            raise ValueError("costs and prior are for validation, but there is none.")
        judge = None if validation is None else Judge(unwrapped(self.criterion), costs, prior)
        run = Run(self, loader, validation, judge, patience, checkpoint, checkpoint_every, resume)
        # What a scheduler did in the last call, which may have been interrupted, is no new setting.
        if (settings := settings_of(self)) != self._settings_left:
            self._settings_asked = settings
        self.watched = Watched()
        try:
            epochs = as_count(epochs, "epochs")
            return run.train(
                epochs, self._settings_asked, fresh_batches, neumann, callback, progress
            )
        finally:
            del self.watched
            self._settings_left = settings_of(self)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that a step depends on, which loads with `weights_only=True`."""
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {
            "wauc_checkpoint": checkpoints.FORMAT,
            "loss": self._loss_name(),
            "epoch": self.epoch,
            "draws": self._draws.get_state(),
            **checkpoints.without_numpy(deepcopy(parts)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state for another loss, other costs or another grid is refused, and nothing changes.

        Args:
            state: What `state_dict` gave, or a checkpoint of `fit` as `torch.load` reads it.
        """
        state = checkpoints.migrated(state)
        parts = self._parts()
        checkpoints.require_keys(state, "loss", "epoch", "draws", "model", "criterion", "optimizer")
        if state["loss"] != (ours := self._loss_name()):
            raise ValueError(
                f"The saved state is for {state['loss']}, but the loss is {ours}. Build the loss "
                "as it was built then."
            )
        for name in "scheduler", "scaler":
            if (name in state) != (name in parts):
                owner = "The saved state" if name in state else "This SACCL"
                raise ValueError(f"{owner} has a {name}, but the other has none.")
        before = self.state_dict()
        try:
            self._load(state)
        except (RuntimeError, ValueError, KeyError) as error:  # it may be half loaded
            self._load(before)
            if isinstance(error, KeyError):
                raise ValueError(f"The saved state is damaged: it lacks {error}.") from None
            raise

    def _load(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(checkpoints.typed_like(part.state_dict(), deepcopy(state[name])))
        self.epoch = state["epoch"]
        self._draws.set_state(state["draws"].cpu())
        if self._graphs is not None:
            self._graphs = Graphs()  # a loss may compute otherwise with the loaded state

    def _loss_name(self) -> str:
        """With the settings that no state of the loss would show."""
        loss = unwrapped(self.criterion)
        if not (isinstance(loss, Rowwise) and isinstance(loss, ForRange)):
            return type(loss).__name__
        surrogate = getattr(loss, "surrogate", None)
        return f"{type(loss).__name__}(fpr_range={loss.fpr_range}, surrogate={surrogate!r})"

    def _parts(self) -> dict[str, Any]:
        parts = {
            "criterion": unwrapped(self.criterion),  # first, since it may refuse a state
            "model": unwrapped(self.model),
            "optimizer": self.optimizer,
            "scheduler": self.scheduler,
            "scaler": self.scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _series(self, neumann: Any) -> Neumann | None:
        if neumann is None:
            return None
        terms = None if is_dataclass(neumann) else as_count(neumann, "neumann")
        if not self._objective.takes_neumann:
            return None  # it has no implicit term to estimate
        if terms is None:
            return neumann
        return Neumann(terms, depth=int(torch.randint(terms, (), generator=self._draws)))

    def _gradient(self, batches: _Batches, plan: _Plan) -> Outcome:
        """The part of a step that a graph replays: from the batches to each parameter's `.grad`."""
        for each in self._scored_aside(batches.inner):
            self._objective.inner_steps(each, 1)
        series = plan.series
        if series is not None and batches.factors is not None:
            series = replace(series, batches=self._scored_aside(batches.factors))
        self.optimizer.zero_grad()
        outer = scored(self.model, batches.outer, self._objective, self.autocast)
        options = {} if series is None else {"neumann": series}
        loss = self._objective.stepped_loss(outer, plan.reused_steps, **options)
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()
        if not isinstance(outer.logits, Tensor):
            return loss.detach(), None
        return loss.detach(), outer._replace(logits=outer.logits.detach())

    def _captured_parts(self) -> tuple[Any, ...]:
        return self.model, self.criterion, self.optimizer, self.scaler, self.autocast

    def _scored_aside(self, batches: list[LoaderBatch]) -> list[Scored]:
        if not batches:
            return []
        with frozen_buffers(model := unwrapped(self.model)):
            return [scored(model, batch, self._objective, self.autocast) for batch in batches]

    def _clip(self) -> None:
        if self.max_grad_norm is not None:
            if self.scaler is not None:
                self.scaler.unscale_(self.optimizer)
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.max_grad_norm)
            if self.watched is not None:
                self.watched.unclipped_norm = norm

    def _descend(self, gradient: Callable[[], Any]) -> Tensor:
        if self._needs_closure:
            return cast(Tensor, self.optimizer.step(gradient))
        loss = gradient()
        if self.scaler is None:
            self.optimizer.step()
        else:
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return loss
