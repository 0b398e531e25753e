"""A model and its decision rule as one torch module, for serving."""

import math

import torch
from torch import Tensor, nn

from wauc_fast.decision.rule import DecisionRule


class DecisionModule(nn.Module):
    """`(x, cost) -> flag`, equal to `rule.predict(model(x), cost, prior=prior)`.

    `cost` is a tensor with one c, or one for each row. As in a loss, no value is checked.
    """

    logits: Tensor
    log_odds: Tensor

    def __init__(self, model: nn.Module, rule: DecisionRule, *, prior: float | None = None) -> None:
        super().__init__()
        self.model, (logits, log_odds) = model, rule.curve(prior=prior)
        device = next((weights.device for weights in model.parameters()), None)
        # As bit patterns, so that casting the model to half precision cannot round the rule.
        for name, values in ("logits", logits), ("log_odds", log_odds):
            self.register_buffer(name, torch.tensor(values, device=device).view(torch.int64))

    def forward(self, x: Tensor, cost: Tensor) -> Tensor:
        logits, log_odds = self.logits.view(torch.float64), self.log_odds.view(torch.float64)
        needed = -cost.double().reshape(-1).logit()
        after = torch.searchsorted(log_odds, needed, right=True)
        right = after.clamp(1, len(logits) - 1)
        along = (needed - log_odds[right - 1]) / (log_odds[right] - log_odds[right - 1])
        threshold = logits[right - 1] + along * (logits[right] - logits[right - 1])
        threshold = threshold.masked_fill(after == 0, -math.inf)
        threshold = threshold.masked_fill(after == len(logits), math.inf)
        return self.model(x).reshape(-1).double() > threshold
