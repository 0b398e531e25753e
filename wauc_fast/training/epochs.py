"""The loop of `SACCL.fit`: epochs, validation, early stopping and resuming."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from wauc_fast.common.arguments import as_count
from wauc_fast.common.atomic import FilePath
from wauc_fast.common.ranks import from_every_rank, own_rank, world_size
from wauc_fast.common.warning import TrainingWarning
from wauc_fast.training import checkpoints, loaders
from wauc_fast.training.health import Health, diverged
from wauc_fast.training.identity import Identity, Settings, settings_of
from wauc_fast.training.models import (
    LoaderBatch,
    device_of,
    evaluating,
    needs_closure,
    scored,
    set_mode,
    unwrapped,
)
from wauc_fast.training.objective import Objective, Scored
from wauc_fast.training.shards import is_sharded
from wauc_fast.training.validation import Judge

Record = dict[str, float]

# Reading the loss waits for the device, so it is done only this often.
STEPS_BETWEEN_READS = 50


class History(list[Record]):
    """A record for each epoch."""

    stop_reason: Literal["epochs", "patience", "callback"] = "epochs"


class Watched:
    """What a step leaves for the loop, on its device."""

    batch: Scored | None = None
    unclipped_norm: Tensor | None = None


class Stepper(Protocol):
    """What the loop needs of `SACCL`."""

    model: nn.Module
    criterion: nn.Module
    optimizer: torch.optim.Optimizer
    scheduler: Any
    schedule_every: Literal["epoch", "step"]
    scaler: torch.amp.GradScaler | None
    autocast: torch.dtype | None
    epoch: int
    watched: Watched | None

    def step(self, batch: LoaderBatch, *, inner_batches: Any, neumann: int | None) -> Tensor: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass
class Tally:
    """An epoch so far. Steps that a GradScaler skipped are not `counted` in the `total` loss."""

    steps: int = 0
    counted: int = 0
    total: float = 0.0
    gradient_norm: float = 0.0


def _stops(callback: Callable[[Record], object] | None, record: Record) -> bool:
    try:
        if callback is not None:
            callback(dict(record))
    except StopIteration:
        return True
    return False


class Run:
    def __init__(
        self,
        trainer: Stepper,
        loader: Iterable[LoaderBatch],
        validation: Iterable[LoaderBatch] | None,
        judge: Judge | None,
        patience: int | None,
        checkpoint: FilePath | None,
        checkpoint_every: int | None,
        resume: bool | str,
    ) -> None:
        self.trainer = trainer
        self.loader = loader
        self.validation = validation
        self.model = unwrapped(trainer.model)
        self.criterion = unwrapped(trainer.criterion)
        self.patience = None if patience is None else as_count(patience, "patience")
        if patience is not None and validation is None:
            raise ValueError("patience needs validation batches to judge the epochs by.")
        if resume not in ("auto", True, False):
            raise ValueError(f'resume must be "auto", True or False, but is {resume!r}.')
        if resume is True and checkpoint is None:
            raise ValueError("resume=True needs a checkpoint to resume from.")
        self.judge = judge
        self.resume = resume
        if checkpoint_every is not None and checkpoint is None:
            raise ValueError("checkpoint_every needs a checkpoint to save to.")
        self.path = checkpoint
        self.every = checkpoint_every
        if checkpoint_every is not None:
            as_count(checkpoint_every, "checkpoint_every")
        self.world = world_size(
            getattr(self.criterion, "distributed", True) or is_sharded(self.model)
        )
        self.history = History()
        self.best: dict[str, Any] | None = None
        #: Steps of all this run's epochs.
        self.steps = 0
        #: If a resumed epoch is under way: its tally, its loaders' places and the random state.
        self.under_way: dict[str, Any] | None = None

    def train(
        self,
        epochs: int,
        settings: Settings,
        fresh_batches: bool,
        neumann: int | None,
        callback: Callable[[Record], object] | None,
        progress: bool,
    ) -> History:
        device = device_of(self.model)
        # NCCL gathers objects through the current GPU, which the caller may not have set.
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            self._resume(settings)
            earlier = len(self.history)
            if earlier >= epochs or self._out_of_patience():
                warnings.warn(
                    f"Nothing was left to train: {self.path} holds a finished run of {earlier} "
                    "epochs, whose weights are now loaded. To train afresh, pass resume=False or "
                    "another checkpoint; to go on, raise epochs and any patience.",
                    TrainingWarning,
                    stacklevel=3,
                )
            self.health = Health(self.model, self.criterion, self.world)
            self._epochs(epochs, fresh_batches, neumann, callback, progress)
            returned = self.history[-1]
            restores = self.best is not None and self.patience is not None
            if restores:
                returned = self.history[-1 - self._epochs_since_best()]
            losses = [record["loss"] for record in self.history[earlier:]]
            try:
                may_rest = needs_closure(self.trainer.optimizer)
                self.health.end_run(losses, returned.get("auc"), may_rest=may_rest)
            finally:
                if restores and self.best is not None:
                    self.model.load_state_dict(self.best["model"])
                    self.criterion.load_state_dict(self.best["criterion"])
        return self.history

    def _epochs(
        self,
        epochs: int,
        fresh_batches: bool,
        neumann: int | None,
        callback: Callable[[Record], object] | None,
        progress: bool,
    ) -> None:
        for module in self.trainer.model, self.trainer.criterion:
            if not module.training:  # a model already in training mode may have frozen layers
                module.train()
        per_epoch = loaders.length(self.loader)
        with tqdm(
            total=per_epoch * epochs or None,
            initial=per_epoch * min(len(self.history), epochs),
            desc=type(self.criterion).__name__,
            unit="step",
            disable=not progress or own_rank(self.world) > 0,
        ) as bar:
            while len(self.history) < epochs:
                if self._out_of_patience():
                    self.history.stop_reason = "patience"
                    return
                record = self._finish_epoch(self._epoch(fresh_batches, neumann, bar))
                shown = {key: value for key, value in record.items() if key != "gradient_norm"}
                bar.set_postfix(shown, refresh=False)
                if any(from_every_rank(_stops(callback, record), self.world)):
                    self.history.stop_reason = "callback"
                    return

    def _epoch(self, fresh_batches: bool, neumann: int | None, bar: Any) -> Tally:
        loaders.set_epoch(self.loader, self.trainer.epoch)
        outer = loaders.Passes(self.loader)
        inner = loaders.Passes(self.loader, endless=True)
        tally = self._caught_up(outer, inner)
        pending = []
        whole = not tally.steps
        bar.update(tally.steps)
        for batch in outer:
            fresh = inner if fresh_batches else None
            pending.append(self.trainer.step(batch, inner_batches=fresh, neumann=neumann))
            self.health.see(self._watched.batch)
            self.steps += 1
            bar.update()
            due = self.every is not None and self.steps % self.every == 0
            if due or len(pending) == STEPS_BETWEEN_READS:
                self._read(pending, tally)
            if due:
                self.health.require_finite(len(self.history) + 1)
                self._save({"tally": asdict(tally), "places": [outer.place(), inner.place()]})
        self._read(pending, tally)
        if not tally.steps:
            raise ValueError(
                f"loader gave no batch in epoch {len(self.history) + 1}. A generator serves only "
                "once: pass a list or a DataLoader."
            )
        if not tally.counted:
            raise diverged("the loss is", len(self.history) + 1)
        self.health.require_finite(len(self.history) + 1)
        self.health.end_epoch(whole=whole)  # before the save, so that a refused epoch is not kept
        return tally

    def _read(self, pending: list[Tensor], tally: Tally) -> None:
        for loss in torch.stack(pending).tolist() if pending else []:
            tally.steps += 1
            if math.isfinite(loss):
                tally.counted += 1
                tally.total += loss
            elif self.trainer.scaler is None:
                raise diverged("the loss is", len(self.history) + 1)
        if pending:
            tally.gradient_norm = self._gradient_norm()
        pending.clear()

    @property
    def _watched(self) -> Watched:
        assert self.trainer.watched is not None
        return self.trainer.watched

    def _gradient_norm(self) -> float:
        """Of the last step. Taking it at every step would slow a small model."""
        norm: Any = self._watched.unclipped_norm
        if norm is None:
            gradients = (each.grad for each in self.model.parameters() if each.grad is not None)
            dense = [each.coalesce().values() if each.is_sparse else each for each in gradients]
            norm = nn.utils.get_total_norm(dense)
        return float(norm.full_tensor() if hasattr(norm, "full_tensor") else norm)

    def _finish_epoch(self, tally: Tally) -> Record:
        trainer = self.trainer
        loss = tally.total / tally.counted
        record = {"epoch": len(self.history) + 1, "loss": loss}
        set_mode(trainer.optimizer, training=False)
        if self.validation is not None and self.judge is not None:
            record |= self._validate(self.validation, self.judge)
        record["gradient_norm"] = tally.gradient_norm
        self.history.append(record)
        if self.patience is not None and self._epochs_since_best() == 0:
            self.best = copy.deepcopy(
                {"model": self.model.state_dict(), "criterion": self.criterion.state_dict()}
            )
        if trainer.scheduler is not None and trainer.schedule_every == "epoch":
            plateau = isinstance(trainer.scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau)
            trainer.scheduler.step(*([record.get("validation_cost", loss)] if plateau else []))
        trainer.epoch += 1
        self._save(None)
        return record

    def _validate(self, batches: Iterable[LoaderBatch], judge: Judge) -> Record:
        objective = Objective(self.criterion)
        epoch = len(self.history) + 1
        with evaluating(self.model):
            parts = (scored(self.model, each, objective, self.trainer.autocast) for each in batches)
            return judge.figures(
                parts, self.world, lambda: diverged("the validation logits are", epoch)
            )

    def _epochs_since_best(self) -> int:
        costs = [record.get("validation_cost", math.inf) for record in self.history]
        return len(costs) - 1 - costs.index(min(costs)) if costs else 0

    def _out_of_patience(self) -> bool:
        if self.patience is None or self.best is None:
            return False
        return self._epochs_since_best() >= self.patience

    def _save(self, under_way: dict[str, Any] | None) -> None:
        if self.path is None:
            return
        set_mode(self.trainer.optimizer, training=False)
        drawn = loaders.random_state(self.loader, device_of(self.model))
        run = {"history": list(self.history), "best": self.best, "steps": self.steps}
        run["identity"] = self.identity.record(settings_of(self.trainer))
        run["random"] = from_every_rank(drawn, self.world)
        if under_way is not None:
            run["under_way"] = from_every_rank(under_way, self.world)
        checkpoints.save(
            {**self.trainer.state_dict(), "run": run}, self.path, self.model, self.world
        )

    def _resume(self, settings: Settings) -> None:
        if self.path is None:
            return
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        sources = {"loader": self.loader, "validation": self.validation}
        self.identity = Identity(settings, sources, self.world)
        saved = checkpoints.load(self.path, self.model, self.world) if self.resume else None
        if saved is None and self.resume is True:
            raise FileNotFoundError(f"resume=True, but there is no checkpoint at {self.path}.")
        if saved is None:
            return
        run = saved.get("run")  # a saved `state_dict` has none
        record = None
        if run is not None:
            checkpoints.require_keys(run, "history", "best", "random", "steps", "identity")
            record = run["identity"]
        if record is not None:
            checkpoints.require_keys(record, "first_settings", "settings", "data")
            if self.resume == "auto":
                self.identity.require_same(record, settings_of(self.trainer), self.path)
            self.identity.go_on_from(record)
        set_mode(self.trainer.optimizer, training=False)  # as it was when it was saved
        self.trainer.load_state_dict(saved)
        if run is not None:
            self._take_up(run)

    def _take_up(self, run: dict[str, Any]) -> None:
        rank = own_rank(self.world) % len(run["random"])
        self.history = History(run["history"])
        self.best = run["best"]
        self.steps = run["steps"]
        if self.history:
            for each in self.loader, self.validation:
                loaders.start_workers(each)
        if "under_way" in run:
            self.under_way = run["under_way"][rank] | {"random": run["random"][rank]}
        loaders.restore_random_state(run["random"][rank], self.loader, device_of(self.model))

    def _caught_up(self, *streams: loaders.Passes) -> Tally:
        """Bring the loaders to where a resumed epoch was left."""
        under_way = self.under_way
        self.under_way = None
        if under_way is None:
            return Tally()
        for stream, place in zip(streams, under_way["places"], strict=True):
            stream.go_to(place)
        loaders.restore_random_state(under_way["random"], self.loader, device_of(self.model))
        return Tally(**under_way["tally"])
