"""The networks of the image experiments, and how each is trained."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

from torch import nn, optim

from benchmarks.images.resnet import resnet18


def small_network() -> nn.Sequential:
    """Four convolutions, each of which halves the image's side: 60,753 parameters."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([3, 16, 32, 64, 64]):
        convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 1))


class Recipe(NamedTuple):
    """Every method gets one trial for each step size with each weight decay."""

    #: Called with the length of an input's first axis: its features, or its colours.
    model: Callable[[int], nn.Module]
    optimizer: Callable[..., optim.Optimizer]
    rates: tuple[float, ...]
    decays: tuple[float, ...]
    epochs: int
    #: Whether the step size falls to zero along a cosine.
    annealed: bool = False
    #: Whether the paper's loss draws new batches for its inner steps, as Algorithm 1 says. That
    #: doubles a convolutional network's time; otherwise they reuse the outer step's logits.
    fresh_batches: bool = True

    def untuned(self) -> Self:
        """With one trial: the second step size, and the strongest decay."""
        return self._replace(rates=self.rates[1:2] or self.rates, decays=self.decays[-1:])


RECIPES = {
    "small": Recipe(
        model=lambda _: small_network(),
        optimizer=optim.AdamW,
        rates=(3e-3, 1.5e-2),
        decays=(1e-2,),
        epochs=12,
        annealed=True,
        fresh_batches=False,
    ),
    "frozen": Recipe(
        model=lambda features: nn.Linear(features, 1),
        optimizer=optim.Adam,
        rates=(3e-4, 1.5e-3, 7.5e-3),
        decays=(1e-4, 1e-2),
        epochs=10,
    ),
    "resnet18": Recipe(
        model=lambda _: resnet18(1),
        optimizer=partial(optim.SGD, momentum=0.9),
        rates=(0.003, 0.015, 0.075),
        decays=(1e-4, 1e-2),
        epochs=50,
    ),
}
