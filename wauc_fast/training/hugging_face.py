"""`transformers.Trainer` with one of our losses. It uses only that class's public methods."""

import copy
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.outputs import log_odds_of, logits_of
from wauc_fast.common.ranks import world_size
from wauc_fast.common.warning import TrainingWarning
from wauc_fast.costs import CostsLike
from wauc_fast.losses.gradient import with_gradient
from wauc_fast.losses.protocol import ForCosts, ForRange, Labelled, Rowwise
from wauc_fast.metrics.by_label import for_each_label, mean_of_known
from wauc_fast.training import checkpoints
from wauc_fast.training.accumulation import first_pass, on_label_axis
from wauc_fast.training.health import Health
from wauc_fast.training.models import moved, unwrapped
from wauc_fast.training.objective import Objective, Scored
from wauc_fast.training.validation import Judge

try:
    import transformers
    from packaging.version import Version
    from transformers.trainer_utils import EvalLoopOutput, TrainOutput, get_last_checkpoint
except ImportError as error:
    raise ImportError(
        "CostTrainer needs Transformers: pip install transformers accelerate"
    ) from error

#: Beside the model in each checkpoint: the loss's `state_dict`.
STATE_FILE = "criterion.pt"


class CostTrainer(transformers.Trainer):
    """`transformers.Trainer`, trained by `criterion` in place of the model's own loss.

    A model for one label may have one logit or two; for L labels it has L, and `criterion` has L
    priors. The column "labels" holds the targets, and "weight", if there is one, the weights.

    With gradient accumulation, a step has the loss and the gradient of the joined batch, at the
    price of a second forward pass. Evaluation leaves the loss's state alone, and reports
    `eval_expected_cost` (`eval_partial_auc` for `PartialAUCLoss`). Checkpoints hold that state.
    A run that has gone wrong is stopped, as in `SACCL.fit`.

    Args:
        model: As in `transformers.Trainer`.
        args: Its `TrainingArguments`.
        *more: Its further arguments.
        criterion: One of our losses, or `BCEWithLogitsLoss` for a baseline.
        costs: What evaluation judges by, in place of the loss's own. `BCEWithLogitsLoss` has none,
            so without them it reports only `eval_loss`.
        prior: The positive rate at which evaluation judges, in place of the loss's own.
        **options: The further keyword arguments of `transformers.Trainer`.

    >>> from tempfile import mkdtemp
    >>> from transformers import BertConfig, BertForSequenceClassification, TrainingArguments
    >>> tiny = BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1, num_labels=1)
    >>> args = TrainingArguments(mkdtemp(), use_cpu=True)
    >>> loss = CostSpaceLoss(Costs.from_ratio_range(5, 20), prior=0.1)
    >>> trainer = CostTrainer(BertForSequenceClassification(tiny), args, criterion=loss)
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        *more: Any,
        criterion: nn.Module,
        costs: CostsLike | Sequence[CostsLike] | None = None,
        prior: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        if options.get("compute_loss_func") or getattr(args, "label_smoothing_factor", 0):
            raise ValueError(
                "CostTrainer trains by criterion alone: leave out compute_loss_func and "
                "label_smoothing_factor."
            )
        loss = unwrapped(criterion)
        picks_by_cost = str(getattr(args, "metric_for_best_model", "")).endswith("expected_cost")
        has_costs = costs is not None or isinstance(loss, ForCosts)
        if not has_costs and (picks_by_cost or prior is not None):
            raise ValueError(f"To evaluate by cost with {loss}, pass costs=... as well.")
        if picks_by_cost:
            args = copy.copy(args)
            args.greater_is_better = False  # it defaults to True for any name that is not "loss"
        if getattr(args, "gradient_accumulation_steps", 1) > 1 and _shrinks_the_gradient():
            raise ImportError(
                f"Transformers {transformers.__version__} divides an accumulated gradient twice. "
                "Install 5.5.4 or later."
            )
        self.criterion = criterion
        self._objective = Objective(criterion)
        self._judge = Judge(loss, costs, prior) if has_costs or isinstance(loss, ForRange) else None
        # With a loss function given, Trainer does not divide the loss by the accumulation steps.
        options["compute_loss_func"] = criterion
        super().__init__(model, args, *more, **options)
        self.label_names = ["labels", "weight"]  # so that both columns are kept
        #: The batches of an accumulated step, until its first pass has read them.
        self._parts: list[Any] = []
        #: What that pass found for each: its share of the loss, and its logits' gradient.
        self._shares: list[tuple[Tensor, Tensor]] = []
        #: The rows so far, while an evaluation runs.
        self._tables: list[Tensor] | None = None
        self._first_state = copy.deepcopy(loss.state_dict())
        self._watcher = _Watcher(loss)
        self.add_callback(self._watcher)

    def get_batch_samples(self, *arguments: Any, **options: Any) -> tuple[list[Any], Any]:
        found = super().get_batch_samples(*arguments, **options)
        self._parts = list(found[0])
        self._shares = []
        return found

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Any,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor | tuple[Tensor, Any]:
        if self._objective.criterion is not self.criterion:
            self._objective = Objective(self.criterion)
        self.criterion.train(model.training)
        if model.training and len(self._parts) > 1:
            self._shares = self._first_pass(model, self._parts)
            self._parts = []
        output, batch = self._scored(model, inputs)
        if model.training and self._shares:
            value, gradient = self._shares.pop(0)
            loss = with_gradient(value, batch.logits, gradient)
        else:
            loss = self._objective.whole_step(batch)
        if self._tables is not None:
            self._keep(batch)
        elif model.training and self._watcher.health is not None:
            self._watcher.health.see(batch)
        if not return_outputs:
            return loss
        return loss, output if isinstance(output, dict) else {"logits": logits_of(output)}

    def _scored(self, model: nn.Module, inputs: Any) -> tuple[Any, Scored]:
        keywords = moved(dict(inputs), self.args.device)
        if "labels" not in keywords:
            raise ValueError(f'A batch needs "labels", but has only {list(keywords)}.')
        target = keywords.pop("labels")
        weight = keywords.pop("weight", None)
        output = model(**keywords)
        logits = logits_of(output)
        loss = unwrapped(self.criterion)
        logits = logits[0] if isinstance(logits, tuple) else logits
        if not isinstance(loss, Labelled) or loss.label_axis is None:
            logits = _one_logit(logits, target)
        if weight is not None and weight.shape == target.shape[:1]:  # a column has one an example
            weight = weight.reshape(-1, *[1] * (logits.ndim - 1))
        self._objective.require_logits(logits)
        return output, Scored(logits, target, weight)

    def _first_pass(self, model: nn.Module, parts: list[Any]) -> list[tuple[Tensor, Tensor]]:
        """For each part: its share of the joined batch's loss, and its logits' gradient."""
        loss, leaves = first_pass(
            model, self._objective, parts, lambda *given: self._scored(*given)[1]
        )
        return [(loss.detach() / len(parts), each) for each in torch.autograd.grad(loss, leaves)]

    def prediction_step(
        self, model: nn.Module, inputs: Any, *more: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        names = self.label_names
        self.label_names = ["labels"]
        try:
            return super().prediction_step(model, inputs, *more, **options)
        finally:
            self.label_names = names

    def _keep(self, batch: Scored) -> None:
        assert self._tables is not None
        if self._judge is None:
            return
        table = self._judge.table(batch)
        if self.accelerator.num_processes == 1:
            self._tables.append(table)
            return
        # By example, so that those which only fill up the ranks' last batches are dropped.
        examples = [each.clone() for each in table.chunk(len(batch.logits))]
        self._tables += self.accelerator.gather_for_metrics(examples, use_gather_object=True)

    def evaluation_loop(self, *arguments: Any, **options: Any) -> EvalLoopOutput:
        tables: list[Tensor] = []
        self._tables = tables
        try:
            found: Any = super().evaluation_loop(*arguments, **options)
        finally:
            self._tables = None
        if tables:
            prefix = options.get("metric_key_prefix", "eval")
            for name, value in self._figures(torch.cat(tables)).items():
                found.metrics[f"{prefix}_{name}"] = value
        return found

    def _figures(self, table: Tensor) -> dict[str, float]:
        assert self._judge is not None
        cost = math.nan
        if table[..., 0].isfinite().all():
            cost = float(mean_of_known(for_each_label(table, self._judge.metric)))
        figures = {"expected_cost": cost} if self._judge.by_cost else {"partial_auc": 1 - cost}
        if isinstance(unwrapped(self.criterion), Rowwise | ForCosts | ForRange):
            figures["loss"] = self._loss_of_all(table)
        return figures

    def _loss_of_all(self, table: Tensor) -> float:
        """The loss is no mean over rows, so that of the batches would depend on their order."""
        logits, negative, positive = table.to(self.args.device).unbind(2)
        weight = negative + positive
        parts = logits, (positive / weight).nan_to_num(), weight
        rows = Scored(*(on_label_axis(part, unwrapped(self.criterion)) for part in parts))
        if not self._objective.takes_weight:
            rows = rows._replace(weight=None)
        with torch.no_grad():
            return float(self._objective.whole_step(rows))

    def save_model(self, output_dir: str | None = None, *more: Any, **options: Any) -> None:
        """As in `transformers.Trainer`, with the loss's state beside the model.

        Args:
            output_dir: The folder to write. By default it is that of the `TrainingArguments`.
            *more: The further arguments of `Trainer.save_model`.
            **options: Its further keyword arguments.
        """
        super().save_model(output_dir, *more, **options)
        if self.args.should_save:
            path = Path(output_dir or str(self.args.output_dir), STATE_FILE)
            checkpoints.write(unwrapped(self.criterion).state_dict(), path)

    def train(self, resume_from_checkpoint: Any = None, *more: Any, **options: Any) -> TrainOutput:
        """As in `transformers.Trainer`. A checkpoint restores the loss's state too.

        Args:
            resume_from_checkpoint: A checkpoint's folder, or True for the last one written.
            *more: The further arguments of `Trainer.train`.
            **options: Its further keyword arguments.
        """
        if self.model_init is not None:  # a new model, as in each trial of a search
            unwrapped(self.criterion).load_state_dict(self._first_state)
        folder = resume_from_checkpoint
        if folder is True:
            folder = get_last_checkpoint(self.args.output_dir)
        if folder:
            self._load_state(Path(folder))
        found = super().train(resume_from_checkpoint, *more, **options)
        if self.args.load_best_model_at_end and self.state.best_model_checkpoint:
            self._load_state(Path(self.state.best_model_checkpoint))
        return found

    def _load_state(self, folder: Path) -> None:
        if not (folder / STATE_FILE).is_file():
            raise ValueError(
                f"{folder} has no {STATE_FILE}, so CostTrainer did not write it. To start from its "
                "weights, load them into the model, and train without resume_from_checkpoint."
            )
        unwrapped(self.criterion).load_state_dict(checkpoints.read(folder / STATE_FILE))


class _Watcher(transformers.TrainerCallback):
    """Gives `CostTrainer` the health checks of `SACCL.fit`."""

    def __init__(self, loss: nn.Module) -> None:
        self.loss = loss
        self.health: Health | None = None
        self._whole = True
        self._first_step = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self.health = Health(unwrapped(given["model"]), self.loss, world_size(True))
        self._first_step = state.global_step
        if state.global_step >= state.max_steps:
            warnings.warn(
                f"Nothing was left to train: the checkpoint holds a finished run of "
                f"{state.global_step} steps. Train without it, or for more steps.",
                TrainingWarning,
                stacklevel=2,
            )

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # A resumed run may begin within an epoch.
        self._whole = float(state.epoch or 0).is_integer()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        assert self.health is not None
        self.health.require_finite(self.health.epochs + 1)
        self.health.end_epoch(whole=self._whole)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        health = self.health
        self.health = None
        assert health is not None
        health.steps = state.global_step - self._first_step  # it saw each accumulated part as one
        losses = [each["train_loss"] for each in state.log_history[-1:] if "train_loss" in each]
        health.end_run(losses if health.steps else [], None)


def _shrinks_the_gradient() -> bool:
    return Version("5.2") <= Version(transformers.__version__) < Version("5.5.4")


def _one_logit(logits: Tensor, target: Tensor) -> Tensor:
    """The log-odds of class 1, from a head with one output or two."""
    if logits.ndim <= 1 or logits.shape == target.shape:
        return logits
    for axis in -1, 1:
        if logits.shape[axis] <= 2 and logits.select(axis, 0).shape == target.shape:
            return logits.squeeze(axis) if logits.shape[axis] == 1 else log_odds_of(logits, axis)
    return logits
