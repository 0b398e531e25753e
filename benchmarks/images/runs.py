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
from wauc_fast.files import atomic_write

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
    return made


class Runs:
    """All three image experiments share these runs, and their file of results."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.small = options, options.data is None
        self.results = Results(f"images-{options.dataset}-{options.network}", options)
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

    def _epochs(
        self, key: Row, settings: dict[str, Any], y: np.ndarray, rate: float, decay: float
    ) -> Any:
        """After each epoch, the validation and the test logits."""
        torch.manual_seed(key["seed"])
        (x, *held), device, frozen = (
            self.inputs,
            self.options.device,
            self.options.network == "frozen",
        )
        model = (nn.Linear(x.shape[1], 1) if frozen else resnet.resnet18(1)).to(device)
        descent: Any = (
            torch.optim.Adam if frozen else lambda *a, **k: torch.optim.SGD(*a, momentum=0.9, **k)
        )
        own = {name: value for name, value in settings.items() if name != "inner_steps"}
        criterion = METHODS[key["method"]](LAWS[key["law"]], y.mean(), len(y), **own).to(device)
        trainer = SACCL(
            model,
            criterion,
            descent(model.parameters(), rate, weight_decay=decay),
            settings.get("inner_steps", 3),
        )
        target = torch.tensor(y, device=device)
        # The paper's method draws fresh batches for its inner steps, as Algorithm 1 says.
        draws = iter(lambda: [torch.randint(len(y), (BATCH,))], None)
        fresh = (
            ((x[rows], target[rows]) for (rows,) in draws)
            if key["method"].startswith("WAUC")
            else None
        )
        for _ in range(1 if self.small and not frozen else EPOCHS[self.options.network]):
            model.train()
            for rows in torch.randperm(len(y)).tensor_split(-(-len(y) // BATCH)):
                trainer.step((x[rows], target[rows]), inner_batches=fresh)
            with torch.no_grad():
                logits = [torch.cat([model.eval()(b) for b in part.split(1024)]) for part in held]
            yield [each.flatten().double().cpu().numpy() for each in logits]

    def _measure(self, key: Row, settings: dict[str, Any]) -> list[Row]:
        y, y_val, y_test = (self.data[f"y_{p}"] == self.tasks[key["task"]] for p in long_tail.PARTS)
        rates, costs = RATES[self.options.network], LAWS[key["law"]]
        grid = (
            product(rates, DECAYS) if key["tuned"] and not self.small else [(rates[1], DECAYS[1])]
        )
        tried = (each for trial in grid for each in self._epochs(key, settings, y, *trial))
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
