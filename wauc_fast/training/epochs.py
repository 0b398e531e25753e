"""The loop of `SACCL.fit`: epochs, validation, early stopping and resuming."""

import copy
import math
from collections.abc import Callable, Iterable, Sized
from dataclasses import asdict, dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from wauc_fast.common.arguments import as_count
from wauc_fast.common.atomic import FilePath
from wauc_fast.common.ranks import from_every_rank, own_rank, world_size
from wauc_fast.training import checkpoints, loaders
from wauc_fast.training.models import Batch, device_of, evaluating, scored, unwrapped
from wauc_fast.training.objective import Objective
from wauc_fast.training.shards import is_sharded
from wauc_fast.training.validation import judge_for, validation_cost

Record = dict[str, float]

# Reading the loss waits for the device, so it is done only this often.
STEPS_BETWEEN_READS = 50


class Stepper(Protocol):
    """What the loop needs of `SACCL`."""

    model: nn.Module
    criterion: nn.Module
    scheduler: Any
    schedule_every: Literal["epoch", "step"]
    scaler: torch.amp.GradScaler | None
    autocast: torch.dtype | None
    epoch: int

    def step(self, batch: Batch, *, inner_batches: Any, neumann: int | None) -> Tensor: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass
class Tally:
    """An epoch so far. Steps that a GradScaler skipped are not `counted` in the `total` loss."""

    steps: int = 0
    counted: int = 0
    total: float = 0.0


def _diverged(what: str, epoch: int) -> RuntimeError:
    return RuntimeError(
        f"Training diverged in epoch {epoch}: {what} not finite. Check the inputs for NaN and the "
        "weights for a negative one, standardise the inputs, lower the learning rate, or set "
        "max_grad_norm."
    )


class Run:
    def __init__(
        self,
        trainer: Stepper,
        loader: Iterable[Batch],
        validation: Iterable[Batch] | None,
        patience: int | None,
        checkpoint: FilePath | None,
        checkpoint_every: int | None,
    ) -> None:
        self.trainer, self.loader, self.validation = trainer, loader, validation
        self.model, self.criterion = unwrapped(trainer.model), unwrapped(trainer.criterion)
        self.patience = None if patience is None else as_count(patience, "patience")
        if patience is not None and validation is None:
            raise ValueError("patience needs validation batches to judge the epochs by.")
        if validation is not None:
            judge_for(self.criterion)  # refuse a loss that cannot be judged now, not an epoch later
        if checkpoint_every is not None and checkpoint is None:
            raise ValueError("checkpoint_every needs a checkpoint to save to.")
        self.path, self.every = checkpoint, checkpoint_every
        if checkpoint_every is not None:
            as_count(checkpoint_every, "checkpoint_every")
        self.world = world_size(
            getattr(self.criterion, "distributed", True) or is_sharded(self.model)
        )
        self.history: list[Record] = []
        self.best: dict[str, Any] | None = None
        #: Steps of all this run's epochs.
        self.steps = 0
        #: If a resumed epoch is under way: its tally, its loaders' places and the random state.
        self.under_way: dict[str, Any] | None = None

    def train(
        self,
        epochs: int,
        fresh_batches: bool,
        neumann: int | None,
        callback: Callable[[Record], object] | None,
        progress: bool,
    ) -> list[Record]:
        self._resume()
        for module in self.trainer.model, self.trainer.criterion:
            if not module.training:  # a model already in training mode may have frozen layers
                module.train()
        per_epoch = len(self.loader) if isinstance(self.loader, Sized) else 0
        with tqdm(
            total=per_epoch * epochs or None,
            initial=per_epoch * min(len(self.history), epochs),
            desc=type(self.criterion).__name__,
            unit="step",
            disable=not progress or own_rank(self.world) > 0,
        ) as bar:
            while len(self.history) < epochs and not self._out_of_patience():
                record = self._finish_epoch(self._epoch(fresh_batches, neumann, bar))
                bar.set_postfix(record, refresh=False)
                if callback is not None:
                    callback(dict(record))
        if self.best is not None and self.patience is not None:
            self.model.load_state_dict(self.best["model"])
            self.criterion.load_state_dict(self.best["criterion"])
        return self.history

    def _epoch(self, fresh_batches: bool, neumann: int | None, bar: Any) -> float:
        """The mean loss."""
        loaders.set_epoch(self.loader, self.trainer.epoch)
        outer, inner = loaders.Passes(self.loader), loaders.Passes(self.loader, endless=True)
        tally, pending = self._caught_up(outer, inner), []
        bar.update(tally.steps)
        for batch in outer:
            fresh = inner if fresh_batches else None
            pending.append(self.trainer.step(batch, inner_batches=fresh, neumann=neumann))
            self.steps += 1
            bar.update()
            due = self.every is not None and self.steps % self.every == 0
            if due or len(pending) == STEPS_BETWEEN_READS:
                self._read(pending, tally)
            if due:
                self._require_finite_weights()
                self._save({"tally": asdict(tally), "places": [outer.place(), inner.place()]})
        self._read(pending, tally)
        if not tally.steps:
            raise ValueError(
                f"loader gave no batch in epoch {len(self.history) + 1}. A generator serves only "
                "once: pass a list or a DataLoader."
            )
        if not tally.counted:
            raise _diverged("the loss is", len(self.history) + 1)
        self._require_finite_weights()
        return tally.total / tally.counted

    def _read(self, pending: list[Tensor], tally: Tally) -> None:
        for loss in torch.stack(pending).tolist() if pending else []:
            tally.steps += 1
            if math.isfinite(loss):
                tally.counted, tally.total = tally.counted + 1, tally.total + loss
            elif self.trainer.scaler is None:
                raise _diverged("the loss is", len(self.history) + 1)
        pending.clear()

    def _require_finite_weights(self) -> None:
        finite = all(weights.isfinite().all() for weights in list(self.model.parameters()))
        if not all(from_every_rank(finite, self.world)):
            raise _diverged("the weights are", len(self.history) + 1)

    def _finish_epoch(self, loss: float) -> Record:
        trainer = self.trainer
        record = {"epoch": len(self.history) + 1, "loss": loss}
        if self.validation is not None:
            record["validation_cost"] = self._validate(self.validation)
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

    def _validate(self, batches: Iterable[Batch]) -> float:
        objective, epoch = Objective(self.criterion), len(self.history) + 1
        with evaluating(self.model):
            found = (scored(self.model, each, objective, self.trainer.autocast) for each in batches)
            return validation_cost(
                found,
                self.criterion,
                self.world,
                lambda: _diverged("the validation logits are", epoch),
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
        drawn = loaders.random_state(self.loader, device_of(self.model))
        run = {"history": self.history, "best": self.best, "steps": self.steps}
        run["random"] = from_every_rank(drawn, self.world)
        if under_way is not None:
            run["under_way"] = from_every_rank(under_way, self.world)
        checkpoints.save(
            {**self.trainer.state_dict(), "run": run}, self.path, self.model, self.world
        )

    def _resume(self) -> None:
        saved = None if self.path is None else checkpoints.load(self.path, self.model, self.world)
        if saved is None:
            return
        if "run" in saved:
            checkpoints.require_keys(saved["run"], "history", "best", "random")
        self.trainer.load_state_dict(saved)
        if "run" not in saved:
            return
        run, rank = saved["run"], own_rank(self.world) % len(saved["run"]["random"])
        self.history, self.best, self.steps = run["history"], run["best"], run.get("steps", 0)
        if self.history:
            for each in self.loader, self.validation:
                loaders.start_workers(each)
        if "under_way" in run:
            self.under_way = run["under_way"][rank] | {"random": run["random"][rank]}
        loaders.restore_random_state(run["random"][rank], self.loader, device_of(self.model))

    def _caught_up(self, *streams: loaders.Passes) -> Tally:
        """Bring the loaders to where a resumed epoch was left."""
        under_way, self.under_way = self.under_way, None
        if under_way is None:
            return Tally()
        for stream, place in zip(streams, under_way["places"], strict=True):
            stream.go_to(place)
        loaders.restore_random_state(under_way["random"], self.loader, device_of(self.model))
        return Tally(**under_way["tally"])
