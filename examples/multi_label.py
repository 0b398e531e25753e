"""Four labels, each with its own rate and costs, and a third of the answers missing."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from wauc_fast import SACCL, Costs, CostSpaceLoss, DecisionRule, ExpectedCostMetric

torch.manual_seed(0)
X = torch.randn(12_000, 8)
y = (X[:, :4] + 0.5 * torch.randn(12_000, 4) > torch.tensor([1.0, 1.5, 2.0, 2.3])).float()
y[torch.rand_like(y) < 1 / 3] = torch.nan  # an unknown label is NaN, or -100
train, held_out, test = zip(X.split([8000, 2000, 2000]), y.split([8000, 2000, 2000]), strict=True)

priors = train[1].nanmean(0)
costs = [Costs.from_ratio_range(low, 4 * low) for low in (2, 5, 10, 20)]
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))
trainer = SACCL(model, CostSpaceLoss(costs, priors), torch.optim.Adam(model.parameters(), 0.01))
trainer.fit(DataLoader(TensorDataset(*train), 256, shuffle=True), 10, validation=[held_out])

# One rule for each label, and what its cut-offs cost on rows that neither has seen.
rule = DecisionRule().fit(held_out[1], model(held_out[0]))
metric = ExpectedCostMetric(costs, thresholds=rule.threshold(costs))
metric.update(model(test[0]), test[1])
no_model = ExpectedCostMetric(costs)
no_model.update(torch.zeros_like(test[1]), test[1])
cost = metric.compute()
trivial = no_model.compute()
print("False alarms a row, by label:", metric.by_label().numpy().round(3))
print(f"Their mean is {cost:.3f}, against {trivial:.3f} with no model.")
