"""Every loss of the image experiments.

The paper gives only its competitors' names, so those marked * are reconstructions, and those marked
** are guesses. AdaCOS is left out: the cited paper chooses which features to buy, and how it was
adapted is not stated.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from wauc_fast import Costs, CostSpaceLoss, Penalized, Softplus, WAUCLoss

OnClasses = Callable[[Tensor, Tensor, Tensor], Tensor]
WARM_UP_STEPS = 40
FPR_CAP = 0.3
#: How the names of the paper's own methods begin.
PAPERS_METHOD = "WAUC"


class Entropy(nn.BCEWithLogitsLoss):
    def __init__(self, positive_weight: float) -> None:
        super().__init__(pos_weight=torch.tensor(float(positive_weight)))

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return super().forward(logits.flatten().float(), target.float())


class ByClass(nn.Module):
    """A function of the logits and of each row's share of its class. One class alone gives 0.

    `up` holds the shares among the positives and `down` among the negatives, so that `up @ x` is
    the positives' mean of x. No shape depends on the labels, so a step can be a CUDA graph.
    """

    def __init__(self, function: OnClasses | None = None) -> None:
        super().__init__()
        self.function = function or self.on_classes

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        up, down = (side / side.sum().clamp(min=1) for side in (target, ~target))
        return self.function(logits.flatten().float(), up, down) * (target.any() & ~target.all())


def _gaps(logits: Tensor) -> Tensor:
    """(rows, rows): one row's score less another's."""
    return logits.sigmoid()[:, None] - logits.sigmoid()


class WeightedPairs(ByClass):
    """The squared loss on pairs, weighted by the negative's score after a warm-up."""

    def __init__(self, weight: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.weight = weight
        self.steps = nn.Buffer(torch.tensor(0))

    def on_classes(self, logits: Tensor, up: Tensor, down: Tensor) -> Tensor:
        self.steps.add_(up.any() & down.any())
        weight = torch.where(self.steps > WARM_UP_STEPS, self.weight(logits.sigmoid()), 1)
        return up @ (1 - _gaps(logits)) ** 2 @ (weight * down)


def _pauci(logits: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Its auxiliary variables are set to their saddle point on the batch."""
    scores = logits.sigmoid()
    negative = down > 0
    place = scores.masked_fill(~negative, -1).argsort(descending=True).argsort()
    top = place < (FPR_CAP * negative.sum().double()).floor().clamp(min=1)
    down = top / top.sum()
    a = (up @ scores).detach()
    b = (down @ scores).detach()
    lift = 2 * (1 + b - a)
    return up @ ((scores - a) ** 2 - lift * scores) + down @ ((scores - b) ** 2 + lift * scores)


def _class_balanced(costs: Costs, prior: float, rows: int) -> nn.Module:
    """Each class is weighted by one over its effective number of rows."""
    weights = 1 / (1 - 0.99995 ** (rows * torch.tensor([1 - prior, prior]).double()))
    return Entropy(float(weights[1] / weights[0]))


def _priced(costs: Costs, prior: float, miss: Callable[[Tensor], Tensor]) -> nn.Module:
    """The cost at the mean prices, with `miss` of the signed logit in place of a mistake."""
    a = costs.weights @ costs.cost_fn * prior
    b = costs.weights @ costs.cost_fp * (1 - prior)
    return ByClass(lambda z, up, down: (a * (up @ miss(z)) + b * (down @ miss(-z))) / (a + b))


class FixedThresholds(nn.Module):
    """`CostSpaceLoss` with no inner problem: each threshold stays at -logit(c)."""

    def __init__(self, costs: Costs, prior: float, rows: int) -> None:
        super().__init__()
        inside = (costs.values > 0) & (costs.values < 1)
        prices = (costs.weights * [costs.cost_fp, costs.cost_fn]).T[inside]
        self.prices = nn.Buffer(
            torch.tensor(prices / (prices * [1 - prior, prior]).min(1).sum()).float()
        )
        self.cuts = nn.Buffer(torch.tensor(-logit(costs.values[inside])).float())
        self.blend = Entropy(1)
        self.entropy = -prior * np.log(prior) - (1 - prior) * np.log1p(-prior)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        flagged = (2.5 * (logits - self.cuts)).sigmoid()
        paid = torch.where(target, (1 - flagged) @ self.prices[:, 1], flagged @ self.prices[:, 0])
        return 0.8 * paid.mean() + 0.2 * self.blend(logits, target) / self.entropy


def _thresholds_at_zero(logits: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Eq. (9) with every threshold at 0 and no implicit term, so that the costs do not enter.

    That is, nearly, what the authors' released code descends. The slope and the Gaussian kernel's
    width are those of the metric `wauc`.
    """
    scores = logits.sigmoid()
    slope = 7.0
    bandwidth = 0.2
    true_positive_rate = up @ (slope * scores).sigmoid()
    kernel = (-((scores / bandwidth) ** 2) / 2).exp() / np.sqrt(2 * np.pi)
    return 1 - true_positive_rate * (down @ kernel) / bandwidth


#: Each is called with the costs, the prior and the number of training rows.
METHODS: dict[str, Callable[..., nn.Module]] = {
    "plain BCE": lambda *_: Entropy(1),
    "BCE*": _class_balanced,
    "ExAUC*": lambda *_: ByClass(lambda z, up, down: up @ (-2 * _gaps(z)).exp() @ down),
    "SqAUC*": lambda *_: WeightedPairs(torch.ones_like),
    "NWAUC**": lambda *_: WeightedPairs(lambda s: (-((s.detach() - 0.5) ** 2) / 2).exp()),
    "PAUC-exp*": lambda *_: WeightedPairs(lambda s: 1 - (-10 * s).exp()),
    "PAUC-poly*": lambda *_: WeightedPairs(lambda s: (s + 0.05) ** 0.5),
    "PAUCI*": lambda *_: ByClass(_pauci),
    "CS-hinge**": lambda costs, prior, _: _priced(costs, prior, lambda z: (1 - z).relu()),
    "ECL**": lambda costs, prior, _: _priced(costs, prior, lambda z: (-z).sigmoid()),
    "WAUC-Gau": lambda costs, prior, _, **options: WAUCLoss(costs, prior, **options),
    "WAUC-Log": lambda costs, prior, _: WAUCLoss(costs, prior, kernel="logistic"),
    "thresholds at 0*": lambda *_: ByClass(_thresholds_at_zero),
    "WAUC-Gau, Softplus": lambda costs, prior, _: WAUCLoss(costs, prior, inner=Softplus()),
    "WAUC-Gau, Penalized, bandwidth 0.2": lambda costs, prior, _: WAUCLoss(
        costs, prior, inner=Penalized(), bandwidth=0.2
    ),
    "fixed thresholds": FixedThresholds,
    "CostSpaceLoss": lambda costs, prior, _: CostSpaceLoss(costs, prior),
}
