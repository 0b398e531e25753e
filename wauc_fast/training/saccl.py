"""Algorithm 1: some steps on the inner problem, then one on the model."""

import inspect
from collections.abc import Callable, Iterable, Sized
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from wauc_fast.files import FilePath
from wauc_fast.inputs import as_choice, as_count, as_positive_number
from wauc_fast.losses.bilevel import BilevelLoss
from wauc_fast.losses.wauc import WAUCLoss
from wauc_fast.settings import Neumann
from wauc_fast.training.checkpoints import FORMAT, require_known_format
from wauc_fast.training.epochs import Record, Run
from wauc_fast.training.models import Batch, rehearsal, scored, unwrapped


class SACCL:
    """Trains any model with any optimiser. A batch is (inputs, target), or (*inputs, target).

    `scheduler` steps after each "epoch" of `fit` or each "step", as `schedule_every` says.
    `autocast` is the dtype of the model's forward pass. `seed` fixes the Neumann series' draws.
    """

    def __init__(
        self,
        model: nn.Module,
        criterion: nn.Module,
        optimizer: torch.optim.Optimizer,
        inner_steps: int = 3,
        *,
        scheduler: Any = None,
        schedule_every: str = "epoch",
        max_grad_norm: float | None = None,
        autocast: torch.dtype | None = None,
        scaler: torch.amp.GradScaler | None = None,
        seed: int = 0,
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
        closure = inspect.signature(optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty

    def step(
        self,
        batch: Batch,
        *,
        inner_batches: Iterable[Batch] | None = None,
        neumann: Neumann | int | None = None,
    ) -> Tensor:
        """One iteration. It returns the loss as a tensor, so that nothing waits for the device.

        There is one inner step for each of `inner_batches` (of an iterator, `inner_steps` are
        taken). Without them the inner steps reuse this batch's logits. `neumann` replaces the
        exact diagonal with a series; an integer N draws one of at most N terms.
        """
        criterion: Any = self.criterion
        bilevel = hasattr(criterion, "inner_step")
        if bilevel and inner_batches is not None:
            if not isinstance(inner_batches, Sized):
                inner_batches = islice(inner_batches, self.inner_steps)
            for logits, target in self._rehearsed(inner_batches):
                criterion.inner_step(logits, target)
        reuse = self.inner_steps if bilevel and inner_batches is None else 0
        options = self._series(neumann)

        def gradient() -> Tensor:
            nonlocal reuse
            self.optimizer.zero_grad()
            logits, target = scored(self.model, batch, self.autocast)
            if reuse and isinstance(criterion, BilevelLoss):
                criterion._inner_steps(logits, target, reuse)
            else:
                for _ in range(reuse):
                    criterion.inner_step(logits, target)
            reuse = 0  # L-BFGS evaluates the loss several times in one step
            loss = (criterion.outer_loss if bilevel else criterion)(logits, target, **options)
            self._backward(loss)
            return loss.detach()

        loss = self._descend(gradient)
        if self.scheduler is not None and self.schedule_every == "step":
            self.scheduler.step()
        return loss

    def fit(
        self,
        loader: Iterable[Batch],
        epochs: int = 1,
        *,
        fresh_batches: bool = False,
        neumann: int | None = None,
        validation: Iterable[Batch] | None = None,
        patience: int | None = None,
        callback: Callable[[Record], object] | None = None,
        checkpoint: FilePath | None = None,
        progress: bool = True,
    ) -> list[Record]:
        """Train, and return one record an epoch: `epoch`, `loss` and `validation_cost`.

        `fresh_batches` draws the inner steps' own batches from `loader`, as Algorithm 1 does.
        With `patience`, training stops after that many epochs without a lower validation cost, and
        the best weights are restored. `callback` receives each record. `checkpoint` is saved after
        each epoch; if it exists the run resumes from it, and `epochs` counts the earlier ones too.
        """
        run = Run(self, loader, validation, patience, checkpoint)
        return run.train(as_count(epochs, "epochs"), fresh_batches, neumann, callback, progress)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that a step depends on, which loads with `weights_only=True`."""
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {
            "wauc_checkpoint": FORMAT,
            "loss": self._loss_name(),
            "epoch": self.epoch,
            "draws": self._draws.get_state(),
            **deepcopy(parts),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state for another loss, other costs or another grid is refused, and nothing changes."""
        require_known_format(state)
        parts = self._parts()
        if state["loss"] != (ours := self._loss_name()):
            raise ValueError(f"The saved state is for {state['loss']}, but the loss is {ours}.")
        for name in "scheduler", "scaler":
            if (name in state) != (name in parts):
                owner = "The saved state" if name in state else "This SACCL"
                raise ValueError(f"{owner} has a {name}, but the other has none.")
        if isinstance(parts["criterion"], BilevelLoss):
            parts["criterion"]._require_same_problem(state["criterion"])
        before = self.state_dict()
        try:
            self._load(state)
        except (RuntimeError, ValueError):  # another model or optimiser, perhaps half loaded
            self._load(before)
            raise

    def _load(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(deepcopy(state[name]))
        self.epoch = state["epoch"]
        self._draws.set_state(state["draws"].cpu())

    def _loss_name(self) -> str:
        loss = unwrapped(self.criterion)
        span = getattr(loss, "fpr_range", None)
        return type(loss).__name__ + ("" if span is None else f"(fpr_range={span})")

    def _parts(self) -> dict[str, Any]:
        parts = {
            "model": unwrapped(self.model),
            "criterion": unwrapped(self.criterion),
            "optimizer": self.optimizer,
            "scheduler": self.scheduler,
            "scaler": self.scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _rehearsed(self, batches: Iterable[Batch]) -> list[tuple[Tensor, Tensor]]:
        with rehearsal(model := unwrapped(self.model)):
            return [scored(model, batch, self.autocast) for batch in batches]

    def _series(self, neumann: Neumann | int | None) -> dict[str, Neumann]:
        """The outer loss's options. Only the paper's loss has an implicit term to estimate."""
        if neumann is None or not isinstance(unwrapped(self.criterion), WAUCLoss):
            return {}
        series: Any = neumann
        if not hasattr(series, "terms"):
            terms = as_count(neumann, "neumann")
            series = Neumann(terms, depth=int(torch.randint(terms, (), generator=self._draws)))
        if series.batches is not None:
            series = replace(series, batches=self._rehearsed(series.batches))
        return {"neumann": series}

    def _backward(self, loss: Tensor) -> None:
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()
        if self.max_grad_norm is not None:
            if self.scaler is not None:
                self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.max_grad_norm)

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
