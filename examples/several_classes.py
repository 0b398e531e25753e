"""Decide among ten long-tailed classes under uncertain costs, before and after their shares shift.

    python examples/several_classes.py [cifar10_lt.npz]

`python -m benchmarks.images.long_tail` makes that file from CIFAR-10. Without it, the example uses
scikit-learn's handwritten digits, with noise added so that they are hard too.
"""

import sys

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits
from torch import nn

from wauc_fast import CostMatrices, DecisionModule, MulticlassRule, multiclass_cost

torch.manual_seed(0)
rng = np.random.default_rng(0)
PARTS = "train", "val", "test"


def cifar(path: str) -> list[tuple[torch.Tensor, np.ndarray]]:
    data = np.load(path)
    images = [torch.tensor(data[f"x_{part}"]).movedim(3, 1) / 64 - 2 for part in PARTS]
    return [(x, data[f"y_{part}"].astype(int)) for x, part in zip(images, PARTS, strict=True)]


def digits() -> list[tuple[torch.Tensor, np.ndarray]]:
    """Each part draws from its own third of the images. A 0 is 100 times as common as a 9."""
    data = load_digits()
    parts = []
    for own in np.array_split(rng.permutation(len(data.target)), 3):
        chances = 0.01 ** (data.target[own] / 9)
        drawn = rng.choice(own, 3000, p=chances / chances.sum())
        images = torch.tensor(data.images[drawn]).float()[:, None] / 8 - 1
        parts.append((images + 0.7 * torch.randn_like(images), data.target[drawn]))
    return parts


given = [argument for argument in sys.argv[1:] if argument.endswith(".npz")]
(x, y), (x_val, y_val), (x_test, y_test) = cifar(given[0]) if given else digits()

# Train as usual, with cross-entropy.
model = nn.Sequential(
    nn.Conv2d(x.shape[1], 16, 3, x.shape[2] // 16 or 1, 1), nn.BatchNorm2d(16), nn.ReLU(),
    nn.MaxPool2d(2), nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(),
    nn.AdaptiveMaxPool2d(4), nn.Flatten(), nn.Linear(512, 10),
)  # fmt: skip
steps = 1500 if given else 150
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, steps)
for _ in range(steps):
    rows = rng.integers(len(y), size=128)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x[rows]), torch.tensor(y[rows])).backward()
    optimizer.step()
    schedule.step()
with torch.no_grad():
    z_val = model.eval()(x_val).numpy()
    z_test = model(x_test).numpy()

# Rare classes are dear to miss, some confusions cost more than others, and each price is uncertain.
shares = np.bincount(y) / len(y)
typical = shares[:, None] ** -0.5 * rng.lognormal(0, 0.5, (10, 10)) * (1 - np.eye(10))
costs = CostMatrices(typical * rng.lognormal(0, 0.5, (8, 10, 1)))

rule = MulticlassRule().fit(y_val, z_val)
temperature = minimize_scalar(
    lambda t: -log_softmax(z_val / t, axis=1)[np.arange(len(y_val)), y_val].mean(), bounds=(0.1, 10)
).x

# Later the classes are equally common, and nobody has said so: only the logits can tell.
even = np.full(10, 0.1)
later = rng.choice(len(y_test), 2000, p=(even / np.bincount(y_test))[y_test])
estimate = rule.estimate_prior(z_test[later])

probabilities = {
    "no model": np.tile(shares, (len(y_test), 1)),
    "argmax": np.eye(10)[z_test.argmax(axis=1)],
    "temperature scaling": softmax(z_test / temperature, axis=1),
    "rule": rule.probability(z_test),
    "rule, estimated priors": rule.probability(z_test, prior=estimate.prior),
    "rule, true priors": rule.probability(z_test, prior=even),
}
print(f"{'Cost per row':<24}{'before':>8}{'after':>8}")
before, after = {}, {}
for name, chances in probabilities.items():
    before[name] = multiclass_cost(y_test, chances, costs)
    after[name] = multiclass_cost(y_test, chances, costs, prior=even)
    shown = "" if name.endswith("priors") else f"{before[name]:.3f}"
    print(f"{name:<24}{shown:>8}{after[name]:>8.3f}")

# One export serves every matrix and every prior.
inputs = x_test[later], torch.tensor(typical), torch.tensor(estimate.prior)
served = torch.export.export(DecisionModule(model, rule), inputs).module()
print("Estimated shares:", estimate.prior.round(2))
print("Actions served:  ", served(*inputs).bincount(minlength=10).numpy())
