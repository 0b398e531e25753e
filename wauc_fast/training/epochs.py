"""The loop of `SACCL.fit`: epochs, validation, early stopping and resuming."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from wauc_fast.files import FilePath
from wauc_fast.inputs import as_count
from wauc_fast.losses.batch import read_batch
from wauc_fast.metrics.cost import expected_cost
from wauc_fast.metrics.ranking import partial_auc
from wauc_fast.training import checkpoints
from wauc_fast.training.models import Batch, device_of, evaluating, scored, unwrapped

if TYPE_CHECKING:
    from wauc_fast.training.saccl import SACCL

Record = dict[str, float]

# Reading the loss waits for the device, so it is done only this often.
STEPS_BETWEEN_READS = 50


def _diverged(what: str, epoch: int) -> RuntimeError:
    return RuntimeError(
        f"Training diverged in epoch {epoch}: {what} not finite. Check the inputs for NaN, "
        "standardise them, lower the learning rate, or set max_grad_norm."
    )


def _second_stream(loader: Iterable[Batch]) -> Iterator[Batch]:
    """Batches without end, drawn apart from the outer ones."""
    source: Any = loader
    if getattr(loader, "persistent_workers", False):  # such a loader has only one iterator
        source = copy.copy(loader)
        source._iterator = None
    while True:
        batches = iter(source)
        if (first := next(batches, None)) is None:
            return
        yield first
        for batch in batches:  # noqa: UP028 (`yield from` would close a shared generator)
            yield batch


class Run:
    def __init__(
        self,
        trainer: "SACCL",
        loader: Iterable[Batch],
        validation: Iterable[Batch] | None,
        patience: int | None,
        checkpoint: FilePath | None,
    ) -> None:
        self.trainer, self.loader, self.validation = trainer, loader, validation
        self.model, self.criterion = unwrapped(trainer.model), unwrapped(trainer.criterion)
        self.patience = None if patience is None else as_count(patience, "patience")
        if patience is not None and validation is None:
            raise ValueError("patience needs validation batches to judge the epochs by.")
        judged = hasattr(self.criterion, "costs") or hasattr(self.criterion, "fpr_range")
        if validation is not None and not judged:
            raise ValueError(f"validation needs a loss of this library, not {self.criterion}.")
        self.path, self.world = checkpoint, checkpoints.world_of(self.criterion)
        self.history: list[Record] = []
        self.best: dict[str, Any] | None = None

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
            disable=not progress or checkpoints.rank(self.world) > 0,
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
        """The mean loss. Steps that a GradScaler skipped do not count."""
        trainer, number = self.trainer, len(self.history) + 1
        if hasattr(sampler := getattr(self.loader, "sampler", self.loader), "set_epoch"):
            sampler.set_epoch(trainer.epoch)
        inner = _second_stream(self.loader) if fresh_batches else None
        pending: list[Tensor] = []
        steps, counted, total = 0, 0, 0.0

        def read() -> None:
            nonlocal counted, total
            finite = [loss for loss in torch.stack(pending).tolist() if math.isfinite(loss)]
            if len(finite) < len(pending) and trainer.scaler is None:
                raise _diverged("the loss is", number)
            counted, total = counted + len(finite), total + sum(finite)
            pending.clear()

        for batch in self.loader:
            if len(pending) == STEPS_BETWEEN_READS:
                read()
            pending.append(trainer.step(batch, inner_batches=inner, neumann=neumann))
            steps += 1
            bar.update()
        if not steps:
            raise ValueError(
                f"loader gave no batch in epoch {number}. A generator serves only once: pass a "
                "list or a DataLoader."
            )
        read()
        if not counted:
            raise _diverged("the loss is", number)
        if not all(weights.isfinite().all() for weights in self.model.parameters()):
            raise _diverged("the weights are", number)
        return total / counted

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
        if self.path is not None:
            drawn = checkpoints.random_state(self.loader, device_of(self.model))
            run = {"history": self.history, "best": self.best}
            run["random"] = checkpoints.from_every_rank(drawn, self.world)
            checkpoints.save({**trainer.state_dict(), "run": run}, self.path, self.world)
        return record

    def _validate(self, batches: Iterable[Batch]) -> float:
        """The expected cost at the best thresholds, over the rows of every rank."""
        with evaluating(self.model):
            pairs = [read_batch(*scored(self.model, b, self.trainer.autocast)) for b in batches]
        local = [torch.stack(pair).cpu() for pair in pairs]
        parts = [part for each in checkpoints.from_every_rank(local, self.world) for part in each]
        if not parts:
            raise ValueError("validation gave no batch. A generator serves only once.")
        logits, target = torch.cat(parts, 1)
        if not logits.isfinite().all():
            raise _diverged("the validation logits are", len(self.history) + 1)
        loss: Any = self.criterion
        if hasattr(loss, "costs"):
            return float(expected_cost(target, logits, loss.costs, prior=loss.prior))
        return 1 - float(partial_auc(target, logits, loss.fpr_range))

    def _epochs_since_best(self) -> int:
        costs = [record.get("validation_cost", math.inf) for record in self.history]
        return len(costs) - 1 - costs.index(min(costs)) if costs else 0

    def _out_of_patience(self) -> bool:
        if self.patience is None or self.best is None:
            return False
        return self._epochs_since_best() >= self.patience

    def _resume(self) -> None:
        saved = None if self.path is None else checkpoints.load(self.path, self.world)
        if saved is None:
            return
        self.trainer.load_state_dict(saved)
        if "run" in saved:
            self.history, self.best, drawn = (
                saved["run"][k] for k in ("history", "best", "random")
            )
            own = drawn[checkpoints.rank(self.world) % len(drawn)]
            checkpoints.restore_random_state(own, self.loader, device_of(self.model))
