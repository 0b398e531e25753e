"""Cross-entropy, and three ways to weight it. Logits and targets are (rows, trials, laws)."""

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from wauc_fast import Costs


def focal(logits: Tensor, target: Tensor) -> Tensor:
    """Each row's cross-entropy, times the square of the probability given to the wrong class."""
    wrong = (logits.sigmoid() - target).abs()
    return (wrong**2 * cross_entropy(logits, target, reduction="none")).mean()


def mean_ratio(costs: Costs) -> float:
    """The mean cost of a miss over that of a false alarm."""
    return float((costs.weights @ costs.cost_fn) / (costs.weights @ costs.cost_fp))


class CostWeighted(nn.Module):
    """Positives are weighted by `mean_ratio`.

    Its logarithm is added to the logits here, so that the model's own stay calibrated.
    """

    def __init__(self, laws: list[Costs]) -> None:
        super().__init__()
        self.ratios = torch.tensor([mean_ratio(law) for law in laws])

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(logits + self.ratios.log(), target, pos_weight=self.ratios)


class Tailored(nn.Module):
    """A proper loss that is steepest at the logits where the costs put their thresholds.

    Every proper loss has the derivative h(z) (sigmoid(z) - y) in the logit z, and h says how much
    it cares about a threshold at z. Here h is FLOOR plus the smoothed density of the best
    thresholds, -logit(c), scaled to a peak of 1. `forward` has that loss's gradient, not its value.
    """

    FLOOR = 0.05
    #: Of the sigmoid whose derivative smooths the density. It is that of `CostSpaceLoss`.
    SLOPE = 2.5
    #: h is looked up at the nearest of these logits.
    GRID = np.linspace(-16, 16, 3201)

    def __init__(self, laws: list[Costs]) -> None:
        super().__init__()
        self.tables = torch.tensor(np.stack([self._care(law) for law in laws])).float()

    def _care(self, law: Costs) -> np.ndarray:
        inside = (law.values > 0) & (law.values < 1)
        distance = self.GRID[:, None] + logit(law.values[inside])
        stakes = (law.weights * (law.cost_fn + law.cost_fp))[inside]
        density = np.cosh(self.SLOPE * distance / 2) ** -2 @ stakes
        return self.FLOOR + density / density.max()

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        places = (logits.detach() - self.GRID[0]) / (self.GRID[1] - self.GRID[0])
        nearest = places.round().long().clamp(0, len(self.GRID) - 1)
        care = self.tables[torch.arange(len(self.tables)), nearest]
        return cross_entropy(logits, target, weight=care)
