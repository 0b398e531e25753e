"""Find bright discs in noisy images. Every pixel is a row, and a border is left unlabelled."""

import torch
from torch import nn

from wauc_fast import SACCL, Costs, CostSpaceLoss, DecisionModule, DecisionRule, ExpectedCostMetric

SIDE = 32
UNLABELLED = 255


def images(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Both are (count, 1, SIDE, SIDE)."""
    across = torch.arange(SIDE)
    centres = torch.randint(4, SIDE - 4, (2, count, 1, 1, 1))
    disc = (across - centres[0]) ** 2 + (across[:, None] - centres[1]) ** 2 <= 9
    mask = nn.functional.pad(disc[..., 2:-2, 2:-2].to(torch.uint8), [2] * 4, value=UNLABELLED)
    return disc + 0.8 * torch.randn(disc.shape), mask


torch.manual_seed(0)
costs = Costs.from_ratio_range(5, 20)  # a missed pixel, in false ones
model = nn.Sequential(nn.Conv2d(1, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 1, 5, padding=2))
loss = CostSpaceLoss(costs, prior=0.036, ignore_index=UNLABELLED)
trainer = SACCL(model, loss, torch.optim.Adam(model.parameters(), 0.01), graph=True)
trainer.fit([images(16) for _ in range(40)], 3)

x, mask = images(64)
rule = DecisionRule().fit(mask, model(x), ignore_index=UNLABELLED)

x, mask = images(64)
metric = ExpectedCostMetric(costs, thresholds=rule.threshold(costs), ignore_index=UNLABELLED)
no_model = ExpectedCostMetric(costs, ignore_index=UNLABELLED)
metric.update(model(x), mask)
no_model.update(0 * x, mask)
cost = metric.compute()
trivial = no_model.compute()
flagged = DecisionModule(model, rule)(x, torch.tensor(10 / 11))
print(f"{cost:.3f} false pixels a pixel, against {trivial:.3f} with no model.")
print(f"Where a miss costs 10, {flagged.float().mean():.1%} of the pixels are flagged.")
