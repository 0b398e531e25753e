"""Send each epoch's record to TensorBoard, and stop once the model is good enough.

It needs `pip install tensorboard`. Then look with `tensorboard --logdir runs`.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

from wauc_fast import SACCL, Costs, CostSpaceLoss

torch.manual_seed(0)
X = torch.randn(4000, 10)
y = X[:, 0] + torch.randn(4000) / 3 > 1.4
loader = DataLoader(TensorDataset(X[:3000], y[:3000]), 128, shuffle=True)
model = torch.nn.Linear(10, 1)
criterion = CostSpaceLoss(Costs.from_ratio_range(5, 20), prior=0.1)
trainer = SACCL(model, criterion, torch.optim.Adam(model.parameters(), 0.02))

with SummaryWriter("runs/wauc") as writer:

    def log(record: dict[str, float]) -> None:
        for name, value in record.items():
            writer.add_scalar(name, value, record["epoch"])
        if record["validation_cost"] < record["trivial_cost"] / 4:
            raise StopIteration

    history = trainer.fit(loader, 30, validation=[(X[3000:], y[3000:])], callback=log)

cost = history[-1]["validation_cost"]
trivial = history[-1]["trivial_cost"]
print(f"Stopped by {history.stop_reason}, at a cost of {cost:.3f}; no model costs {trivial:.3f}.")
