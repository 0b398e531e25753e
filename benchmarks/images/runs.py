"""Training one method on one task, with the same tuning budget as every other."""

import argparse
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import stats
from scipy.special import expit
from torch import Tensor, nn

from benchmarks.experiment import Results, Row, parser
from benchmarks.images import long_tail, resnet
from benchmarks.images.methods import METHODS
from wauc_fast import SACCL, Costs, DecisionRule, auc, expected_cost, wauc
from wauc_fast.common.atomic import atomic_write
from wauc_fast.common.devices import as_device
from wauc_fast.training.models import evaluating

#: The positive class of each task. For CIFAR-100 these superclasses are our own choice.
TASKS = {
    "cifar10": {"birds": 2, "automobiles": 1, "cats": 3},
    "cifar100": {"fruit and vegetables": 4, "insects": 7, "large herbivores": 11},
}
LAWS = {
    "normal": Costs.from_distribution(stats.norm(0.5, 1), clip=True),
    "uniform": Costs.from_distribution(stats.uniform(0.5, 0.5)),
    "beta": Costs.from_distribution(stats.beta(2, 4)),
}
#: Multiples of the training prior to test at.
SHIFTS = 0.25, 3
BATCH, DECAYS = 256, (1e-4, 1e-2)
RATES = {"frozen": (3e-4, 1.5e-3, 7.5e-3), "resnet18": (0.003, 0.015, 0.075)}
EPOCHS = {"frozen": 10, "resnet18": 50}
PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16}


def image_parser(description: str | None) -> argparse.ArgumentParser:
    made = parser(description)
    made.add_argument("--dataset", choices=list(TASKS), default="cifar10")
    made.add_argument(
        "--network",
        choices=list(RATES),
        default="frozen",
        help="a linear head on pretrained features, or the paper's ResNet-18 from scratch",
    )
    made.add_argument("--device", default="cpu")
    made.add_argument(
        "--precision", choices=list(PRECISIONS), help="default: bfloat16 for ResNet-18 on a GPU"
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
        self.trainers, self.device = trainers, device
        self.streams = [torch.cuda.Stream(device) for _ in trainers if device.type == "cuda"]

    def step(self, batch: Any, inner_batches: Any) -> None:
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
        logits = torch.cat([trainer.model(part) for part in x.split(1024)])
    return logits.flatten().double().cpu().numpy()


class Runs:
    """All three image experiments share these runs, and their file of results."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.small = options, options.data is None
        heavy = options.network != "frozen" and as_device(options.device).type == "cuda"
        self.precision = options.precision or ("bfloat16" if heavy else "float32")
        suffix = "" if self.precision == "float32" else f"-{self.precision}"
        self.results = Results(f"images-{options.dataset}-{options.network}{suffix}", options)
        self.tasks = dict(list(TASKS[options.dataset].items())[: 1 if self.small else None])
        self.data = (
            long_tail.generated()
            if self.small
            else dict(np.load(options.data / f"{options.dataset}_lt.npz"))
        )

    @cached_property
    def inputs(self) -> list[Tensor]:
        images = torch.from_numpy(np.concatenate([self.data[f"x_{p}"] for p in long_tail.PARTS]))
        x = (
            (images / 255 - torch.tensor([0.485, 0.456, 0.406]))
            / torch.tensor([0.229, 0.224, 0.225])
        ).permute(0, 3, 1, 2)
        sizes = [len(self.data[f"y_{part}"]) for part in long_tail.PARTS]
        if self.options.network == "frozen":
            x = x.flatten(1) if self.small else self._features(x)
            x = (x - x[: sizes[0]].mean(0)) / (x[: sizes[0]].std(0) + 1e-6)
        return list(x.to(self.options.device).split(sizes))

    def _features(self, images: Tensor) -> Tensor:
        path = self.options.results / f"{self.options.dataset}-features.npy"
        if not path.exists():
            with atomic_write(path) as stream:
                np.save(stream, resnet.frozen_features(images, self.options.device).numpy())
        return torch.from_numpy(np.load(path))

    def run(
        self, method: str, law: str = "normal", *, tuned: bool = True, **settings: float
    ) -> None:
        for task, seed in product(self.tasks, range(self.options.seeds)):
            key = {"task": task, "seed": seed, "method": method, "law": law, "tuned": tuned}
            self.results.run(key | settings, self._measure, key, settings)

    def _trainer(self, key: Row, settings: Row, y: np.ndarray, rate: float, decay: float) -> SACCL:
        torch.manual_seed(key["seed"])
        options, device = self.options, torch.device(self.options.device)
        fused = device.type == "cuda"
        optimizer: torch.optim.Optimizer
        if options.network == "frozen":
            model: nn.Module = nn.Linear(self.inputs[0].shape[1], 1).to(device)
            optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=fused)
        else:
            model = resnet.resnet18(1).to(device, memory_format=torch.channels_last)
            optimizer = torch.optim.SGD(
                model.parameters(), rate, 0.9, weight_decay=decay, fused=fused
            )
        own = {name: value for name, value in settings.items() if name != "inner_steps"}
        criterion = METHODS[key["method"]](LAWS[key["law"]], y.mean(), len(y), **own).to(device)
        steps, autocast = settings.get("inner_steps", 3), PRECISIONS[self.precision]
        return SACCL(model, criterion, optimizer, steps, autocast=autocast, graph=options.graph)

    def _trials(self, key: Row, settings: Row, y: np.ndarray, grid: Any) -> list[list[np.ndarray]]:
        """The validation and the test logits, after each epoch of each trial.

        The trials see the same batches. One would leave a GPU mostly idle, so they run together.
        """
        trainers = [self._trainer(key, settings, y, *trial) for trial in grid]
        (x, *held), device = self.inputs, torch.device(self.options.device)
        target, found = torch.tensor(y, device=device), [[] for _ in trainers]
        side_by_side = SideBySide(trainers, device)
        # The paper's method draws fresh batches for its inner steps, as Algorithm 1 says.
        draws = trainers[0].inner_steps * key["method"].startswith("WAUC")
        small = self.small and self.options.network != "frozen"
        for _ in range(1 if small else EPOCHS[self.options.network]):
            batches = torch.randperm(len(y)).to(device).tensor_split(-(-len(y) // BATCH))
            fresh = torch.randint(len(y), (len(batches), draws, BATCH)).to(device)
            for rows, inner in zip(batches, fresh, strict=True):
                side_by_side.step(
                    (x[rows], target[rows]), [(x[r], target[r]) for r in inner] or None
                )
            for trainer, epochs in zip(trainers, found, strict=True):
                epochs.append([_logits(trainer, part) for part in held])
        return [each for epochs in found for each in epochs]

    def _measure(self, key: Row, settings: dict[str, Any]) -> list[Row]:
        y, y_val, y_test = (self.data[f"y_{p}"] == self.tasks[key["task"]] for p in long_tail.PARTS)
        rates, costs = RATES[self.options.network], LAWS[key["law"]]
        grid = (
            product(rates, DECAYS) if key["tuned"] and not self.small else [(rates[1], DECAYS[1])]
        )
        tried = self._trials(key, settings, y, grid)
        finite = [each for each in tried if np.isfinite(np.concatenate(each)).all()]
        validation, z = min(finite, key=lambda each: expected_cost(y_val, each[0], costs))
        rule = DecisionRule().fit(y_val, validation)
        row = {
            "WAUC": wauc(y_test, expit(z), costs),
            "AUC": auc(y_test, z),
            "optimistic": expected_cost(y_test, z, costs),
        }
        _, other = max(finite, key=lambda each: wauc(y_val, expit(each[0]), costs))
        row["WAUC if tuned for"] = wauc(y_test, expit(other), costs)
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
