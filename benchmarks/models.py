"""The models and the losses whose steps are timed."""

import torch
from torch import Tensor, nn

import wauc_fast

COSTS = wauc_fast.Costs.from_ratio_range(5, 20)
LOSSES = {
    "BCE": nn.BCEWithLogitsLoss,
    "CostSpaceLoss": lambda: wauc_fast.CostSpaceLoss(COSTS, 0.05),
    "WAUCLoss": lambda: wauc_fast.WAUCLoss(COSTS, 0.05),
    "PartialAUCLoss": lambda: wauc_fast.PartialAUCLoss((0, 0.1)),
}


def model_and_input(name: str, rows: int) -> tuple[nn.Module, Tensor]:
    if name == "cnn":
        layers = [
            nn.Conv2d(3, 16, 3, 2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, 2),
            nn.ReLU(),
            nn.Flatten(),
        ]
        return nn.Sequential(*layers, nn.Linear(32 * 49, 1)), torch.randn(rows, 3, 32, 32)
    if name == "mlp":
        layers = [nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(256, 1)), torch.randn(rows, 64)
    return nn.Linear(1, 1), torch.randn(rows, 1)
