"""Algorithm 1: some steps on the inner problem, then one on the model."""

import inspect
from collections.abc import Callable, Iterable, Sequence, Sized
from copy import deepcopy
from dataclasses import is_dataclass, replace
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor, nn

from wauc_fast.common.arguments import as_choice, as_count, as_positive_number
from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.atomic import FilePath
from wauc_fast.costs import CostsLike
from wauc_fast.losses.inner_constants import Neumann
from wauc_fast.losses.partial_auc import PartialAUCLoss
from wauc_fast.losses.wauc import WAUCLoss
from wauc_fast.training import checkpoints
from wauc_fast.training.epochs import History, Record, Run, Watched
from wauc_fast.training.graphs import Graphs, Outcome
from wauc_fast.training.models import LoaderBatch, frozen_buffers, scored, unwrapped
from wauc_fast.training.objective import Objective, Scored
from wauc_fast.training.validation import Judge


class SACCL:
    """Trains any model with any optimiser.

    A batch is (*inputs, target), or (*inputs, (target, weight)), or a mapping whose "labels" and
    "weight" go to the loss and the rest to the model by keyword. An output's `.logits` are used.

    `scheduler` steps after each "epoch" of `fit` or each "step", as `schedule_every` says.
    `autocast` is the dtype of the model's forward pass. `seed` fixes the Neumann series' draws.
    With `graph`, a GPU replays the forward pass, the inner steps and the backward pass as one CUDA
    graph; elsewhere it does nothing.

    A step is Algorithm 1: `inner_steps` steps on the thresholds of `criterion`, then one of
    `optimizer` on the model. `max_grad_norm` clips the gradient, and `scaler` is for float16.

    >>> model, loss = torch.nn.Linear(2, 1), CostSpaceLoss(0.9, prior=0.1)
    >>> trainer = SACCL(model, loss, torch.optim.Adam(model.parameters(), 0.05))
    >>> X = torch.randn(100, 2)
    >>> len(trainer.fit([(X, X[:, 0] > 1)], epochs=3, progress=False))
    3
    """

    #: While `fit` runs: the last step's logits, and its gradient's norm before any clipping.
    watched: Watched | None = None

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
        self.model, self.criterion, self.optimizer = model, criterion, optimizer
        self.inner_steps = as_count(inner_steps, "inner_steps", 0)
        self.scheduler, self.autocast, self.scaler = scheduler, autocast, scaler
        self.schedule_every = as_choice(schedule_every, "schedule_every", ("epoch", "step"))
        if max_grad_norm is not None:
            as_positive_number(max_grad_norm, "max_grad_norm")
        self.max_grad_norm = max_grad_norm
        #: How many epochs `fit` has finished, over all its calls.
        self.epoch = 0
        self._draws = torch.Generator().manual_seed(seed)
        self._objective, self._graphs = Objective(criterion), Graphs() if graph else None
        closure = inspect.signature(optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty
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

        There is one inner step for each of `inner_batches` (of an iterator, `inner_steps` are
        taken). Without them the inner steps reuse this batch's logits. `neumann` replaces the
        exact diagonal with a series; an integer N draws one of at most N terms.
        """
        if self._objective.criterion is not self.criterion:
            self._objective = Objective(self.criterion)
        series, reused, fresh = self._series(neumann), self.inner_steps, []
        if inner_batches is not None and self._objective.bilevel is not None:
            count = None if isinstance(inner_batches, Sized) else self.inner_steps
            reused, fresh = 0, list(islice(inner_batches, count))

        def gradient() -> Tensor:
            nonlocal reused, fresh
            batches = batch, fresh, None if series is None else series.batches
            settings = reused, None if series is None else replace(series, batches=None)
            if self._graphs is None:
                loss, outer = self._gradient(batches, settings)
            else:
                parts = self._captured_parts()
                loss, outer = self._graphs.run(self._gradient, batches, settings, parts)
            if self.watched is not None:
                self.watched.batch = outer
            reused, fresh = 0, []  # L-BFGS evaluates the loss several times in one step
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
        Those are at the loss's own `costs` and `prior`, unless others are given, as
        `BCEWithLogitsLoss` needs. A run that has gone wrong raises, or gives a `TrainingWarning`.

        `fresh_batches` draws the inner steps' own batches from `loader`, as Algorithm 1 does.
        With `patience`, training stops after that many epochs without a lower validation cost, and
        the best weights are restored; without it the last weights stay. `callback` receives each
        record, and may raise `StopIteration`.

        `checkpoint` is saved after each epoch, and every `checkpoint_every` steps. For a model
        under `fully_shard` it is a folder. `resume` is True to require it, False to replace it, or
        "auto". In a resumed run `epochs` counts the earlier ones too.
        """
        if validation is None and not (costs is None and prior is None):
            raise ValueError("costs and prior are for validation, but there is none.")
        judge = None if validation is None else Judge(unwrapped(self.criterion), costs, prior)
        run = Run(self, loader, validation, judge, patience, checkpoint, checkpoint_every, resume)
        self.watched = Watched()
        try:
            return run.train(as_count(epochs, "epochs"), fresh_batches, neumann, callback, progress)
        finally:
            del self.watched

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
        """A state for another loss, other costs or another grid is refused, and nothing changes."""
        checkpoints.require_known_format(state)
        parts = self._parts()
        checkpoints.require_keys(state, "loss", "epoch", "draws", "model", "criterion", "optimizer")
        if state["loss"] != (ours := self._loss_name()):
            raise ValueError(f"The saved state is for {state['loss']}, but the loss is {ours}.")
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
        loss = unwrapped(self.criterion)
        span = f"(fpr_range={loss.fpr_range})" if isinstance(loss, PartialAUCLoss) else ""
        return type(loss).__name__ + span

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
        if not isinstance(unwrapped(self.criterion), WAUCLoss):
            return None  # only the paper's loss has an implicit term to estimate
        if terms is None:
            return neumann
        return Neumann(terms, depth=int(torch.randint(terms, (), generator=self._draws)))

    def _gradient(self, batches: Any, settings: tuple[int, Neumann | None]) -> Outcome:
        """The part of a step that a graph replays: from the batches to each parameter's `.grad`."""
        (batch, fresh, factors), (reused, series), objective = batches, settings, self._objective
        for each in self._scored_aside(fresh):
            objective.inner_steps(each, 1)
        if series is not None and factors is not None:
            series = replace(series, batches=self._scored_aside(factors))
        self.optimizer.zero_grad()
        outer = scored(self.model, batch, objective, self.autocast)
        options = {} if series is None else {"neumann": series}
        loss = objective.stepped_loss(outer, reused, **options)
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()
        readable = isinstance(outer.logits, Tensor)
        return loss.detach(), outer._replace(logits=outer.logits.detach()) if readable else None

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

    def _descend(self, gradient: Callable[[], Any]) -> Any:
        if self._needs_closure:
            return self.optimizer.step(gradient)
        loss = gradient()
        if self.scaler is None:
            self.optimizer.step()
        else:
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return loss
