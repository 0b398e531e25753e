"""The binary tasks on long-tailed CIFAR, and their inputs: pixels, or frozen features."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.images import long_tail, resnet
from wauc_fast.common.atomic import atomic_write

#: The positive class of each task. For CIFAR-100 these superclasses are our own choice.
TASKS = {
    "cifar10": {"birds": 2, "automobiles": 1, "cats": 3},
    "cifar100": {"fruit and vegetables": 4, "insects": 7, "large herbivores": 11},
}
#: ImageNet's, for each colour.
PIXEL_MEAN = 0.485, 0.456, 0.406
PIXEL_DEVIATION = 0.229, 0.224, 0.225


class Images:
    """With no `folder`, one task on generated images. Frozen features are kept in `cache`."""

    def __init__(
        self, folder: Path | None, dataset: str, cache: Path, frozen: bool, device: torch.device
    ) -> None:
        self.frozen = frozen
        self.device = device
        self.generated = folder is None
        self.features_path = cache / f"{dataset}-features.npy"
        self.tasks = TASKS[dataset]
        if folder is None:
            self.data = long_tail.generated()
            self.tasks = dict([next(iter(self.tasks.items()))])
        else:
            self.data = dict(np.load(folder / f"{dataset}_lt.npz"))

    def labels(self, task: str) -> list[np.ndarray]:
        """Of the training, validation and test images."""
        return [self.data[f"y_{part}"] == self.tasks[task] for part in long_tail.PARTS]

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Of the same three parts."""
        parts = [self.data[f"x_{part}"] for part in long_tail.PARTS]
        pixels = torch.from_numpy(np.concatenate(parts)) / 255
        x = (pixels - torch.tensor(PIXEL_MEAN)) / torch.tensor(PIXEL_DEVIATION)
        x = x.permute(0, 3, 1, 2)
        if self.frozen:
            x = x.flatten(1) if self.generated else self._features(x)
            training = x[: len(parts[0])]
            x = (x - training.mean(0)) / (training.std(0) + 1e-6)
        return list(x.to(self.device).split([len(part) for part in parts]))

    def _features(self, images: Tensor) -> Tensor:
        if not self.features_path.exists():
            with atomic_write(self.features_path) as stream:
                np.save(stream, resnet.frozen_features(images, self.device).numpy())
        return torch.from_numpy(np.load(self.features_path))
