"""Training one method on one task, with the same tuning budget as every other."""

import argparse
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from scipy.special import expit
from torch import Tensor

from benchmarks.experiment import Results, Row, parser
from benchmarks.images.methods import METHODS, PAPERS_METHOD
from benchmarks.images.networks import RECIPES
from benchmarks.images.tasks import TASKS, Images
from wauc_fast import SACCL, Costs, DecisionRule, auc, expected_cost, wauc
from wauc_fast.common.devices import as_device
from wauc_fast.training.models import evaluating

LAWS = {
    "normal": Costs.from_distribution(stats.norm(0.5, 1), clip=True),
    "uniform": Costs.from_distribution(stats.uniform(0.5, 0.5)),
    "beta": Costs.from_distribution(stats.beta(2, 4)),
}
#: Multiples of the training prior to test at.
SHIFTS = 0.25, 3
BATCH = 256
PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16}

Batch = tuple[Tensor, Tensor]


class Logits(NamedTuple):
    """A model's, at the end of an epoch."""

    validation: np.ndarray
    test: np.ndarray


def image_parser(description: str | None, network: str = "frozen") -> argparse.ArgumentParser:
    made = parser(description)
    made.add_argument("--dataset", choices=list(TASKS), default="cifar10")
    made.add_argument(
        "--network",
        choices=list(RECIPES),
        default=network,
        help="a small network from scratch, a linear head on frozen pretrained features, "
        "or the paper's ResNet-18 from scratch (default: %(default)s)",
    )
    made.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    made.add_argument(
        "--precision", choices=list(PRECISIONS), help="default: bfloat16 from scratch on a GPU"
    )
    made.add_argument(
        "--graph",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="on a GPU, replay each step as a CUDA graph",
    )
    return made


class SideBySide:
    """Steps several trainers on one batch. On a GPU each has its own stream, so they overlap."""

    def __init__(self, trainers: list[SACCL], device: torch.device) -> None:
        self.trainers = trainers
        self.device = device
        self.streams = [torch.cuda.Stream(device) for _ in trainers if device.type == "cuda"]

    def step(self, batch: Batch, inner_batches: list[Batch] | None) -> None:
        if not self.streams:
            for trainer in self.trainers:
                trainer.step(batch, inner_batches=inner_batches)
            return
        main = torch.cuda.current_stream(self.device)
        for trainer, stream in zip(self.trainers, self.streams, strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                trainer.step(batch, inner_batches=inner_batches)
        for stream in self.streams:
            main.wait_stream(stream)


def _logits(trainer: SACCL, x: Tensor) -> np.ndarray:
    """In float32, since rounding them to bfloat16 would tie many rows."""
    with evaluating(trainer.model):
        logits = torch.cat([trainer.model(part) for part in x.split(BATCH)])
    return logits.flatten().double().cpu().numpy()


class Runs:
    """All three image experiments share these runs, and their file of results."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.device = as_device(options.device)
        frozen = options.network == "frozen"
        heavy = not frozen and self.device.type == "cuda"
        self.precision = options.precision or ("bfloat16" if heavy else "float32")
        suffix = "" if self.precision == "float32" else f"-{self.precision}"
        self.results = Results(f"images-{options.dataset}-{options.network}{suffix}", options)
        self.images = Images(options.data, options.dataset, options.results, frozen, self.device)
        self.recipe = RECIPES[options.network]
        if options.data is None:  # a rehearsal
            self.recipe = self.recipe.untuned()._replace(epochs=10 if frozen else 1)

    def run(
        self, methods: Iterable[str], law: str = "normal", *, tuned: bool = True, **settings: float
    ) -> None:
        """Seed by seed, so that an experiment that is cut short is still balanced."""
        for seed, task, method in product(range(self.options.seeds), self.images.tasks, methods):
            key = {"task": task, "seed": seed, "method": method, "law": law, "tuned": tuned}
            self.results.run(key | settings, self._measure, key, settings)

    def _trainer(self, key: Row, settings: Row, y: np.ndarray, rate: float, decay: float) -> SACCL:
        torch.manual_seed(key["seed"])
        model = self.recipe.model(self.images.inputs[0].shape[1])
        model.to(self.device, memory_format=torch.channels_last)
        optimizer = self.recipe.optimizer(
            model.parameters(), rate, weight_decay=decay, fused=self.device.type == "cuda"
        )
        scheduler = None
        if self.recipe.annealed:
            scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.recipe.epochs)
        of_loss = {name: value for name, value in settings.items() if name != "inner_steps"}
        criterion = METHODS[key["method"]](LAWS[key["law"]], y.mean(), len(y), **of_loss)
        return SACCL(
            model,
            criterion.to(self.device),
            optimizer,
            settings.get("inner_steps", 3),
            scheduler=scheduler,
            autocast=PRECISIONS[self.precision],
            graph=self.options.graph,
        )

    def _trials(self, key: Row, settings: Row, y: np.ndarray) -> list[Logits]:
        """The logits after each epoch of each trial.

        The trials see the same batches. One would leave a GPU mostly idle, so they run together.
        """
        recipe = self.recipe if key["tuned"] else self.recipe.untuned()
        grid = product(recipe.rates, recipe.decays)
        trainers = [self._trainer(key, settings, y, *trial) for trial in grid]
        side_by_side = SideBySide(trainers, self.device)
        x, x_validation, x_test = self.images.inputs
        target = torch.tensor(y, device=self.device)
        draws = 0
        if recipe.fresh_batches and key["method"].startswith(PAPERS_METHOD):
            draws = trainers[0].inner_steps
        found = []
        for _ in range(recipe.epochs):
            batches = torch.randperm(len(y)).to(self.device).tensor_split(-(-len(y) // BATCH))
            fresh = torch.randint(len(y), (len(batches), draws, BATCH)).to(self.device)
            for rows, inner_rows in zip(batches, fresh, strict=True):
                inner_batches = [(x[each], target[each]) for each in inner_rows]
                side_by_side.step((x[rows], target[rows]), inner_batches or None)
            for trainer in trainers:
                if trainer.scheduler is not None:
                    trainer.scheduler.step()
                found.append(Logits(_logits(trainer, x_validation), _logits(trainer, x_test)))
        return found

    def _measure(self, key: Row, settings: Row) -> list[Row]:
        y, y_validation, y_test = self.images.labels(key["task"])
        costs = LAWS[key["law"]]
        tried = self._trials(key, settings, y)
        finite = [each for each in tried if np.isfinite(np.concatenate(each)).all()]
        cheapest = min(finite, key=lambda each: expected_cost(y_validation, each.validation, costs))
        by_wauc = max(finite, key=lambda each: wauc(y_validation, expit(each.validation), costs))
        rule = DecisionRule().fit(y_validation, cheapest.validation)
        z = cheapest.test
        row = {
            "WAUC": wauc(y_test, expit(z), costs),
            "WAUC if tuned for": wauc(y_test, expit(by_wauc.test), costs),
            "WAUC, observed": wauc(y_test, expit(z), costs, thresholds="observed"),
            # Scaling the logits changes neither the ranking nor the cost.
            "WAUC, observed, logits / 10": wauc(
                y_test, expit(z / 10), costs, thresholds="observed"
            ),
            "AUC": auc(y_test, z),
            "optimistic": expected_cost(y_test, z, costs),
        }
        for name, law in LAWS.items():
            row[f"cost {name}"] = expected_cost(y_test, z, law, thresholds=rule.threshold(law))
            row[f"trivial {name}"] = expected_cost(y_test, 0 * z, law)
        for shift in SHIFTS:
            prior = shift * y.mean()
            row[f"trivial x{shift}"] = expected_cost(y_test, 0 * z, costs, prior=prior)
            for word, told in ("told", prior), ("not told", None):
                cuts = rule.threshold(costs, prior=told)
                row[f"{word} x{shift}"] = expected_cost(
                    y_test, z, costs, thresholds=cuts, prior=prior
                )
        return [row]
