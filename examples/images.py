"""Train a small CNN to find rare eights among handwritten digits, then export it with its rule."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from wauc_fast import SACCL, Costs, CostSpaceLoss, DecisionModule, DecisionRule, expected_cost

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
digits = load_digits()
images = torch.tensor(digits.images).float()[:, None] / 16
target = torch.tensor(digits.target == 8)
train, validation, test = random_split(TensorDataset(images, target), [0.5, 0.25, 0.25])

model = nn.Sequential(
    nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(),
    nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(),
    nn.Flatten(), nn.Linear(256, 1),
).to(device)  # fmt: skip
costs = Costs.from_ratio_range(5, 20)
criterion = CostSpaceLoss(costs, prior=0.1)
trainer = SACCL(model, criterion, torch.optim.AdamW(model.parameters(), 3e-3))
loader = DataLoader(train, 64, shuffle=True)
history = trainer.fit(loader, epochs=30, validation=DataLoader(validation, 256), patience=5)

model.cpu().eval()
x, y = validation[:]
x_test, y_test = test[:]
rule = DecisionRule().fit(y, model(x))
cost = expected_cost(y_test, model(x_test), costs, thresholds=rule.threshold(costs))
trivial = expected_cost(y_test, torch.zeros(len(y_test)), costs)
print(f"{len(history)} epochs. False alarms per row: {cost:.3f}, and {trivial:.3f} with no model.")

ten_to_one = torch.tensor(10 / 11)
served = torch.export.export(DecisionModule(model, rule), (x_test, ten_to_one)).module()
print(f"At 10:1 the exported module flags {served(x_test, ten_to_one).sum()} of {len(y_test)}.")
