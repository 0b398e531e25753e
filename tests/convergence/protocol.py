"""How fast `wauc_fast.SACCL` nears a stationary point, judged by `wauc_ref`'s true hypergradient.

Each horizon K is a fresh run with the constant step 1 / sqrt(K), as in Theorem 6.3. A loss keeps
its labels apart, so independent chains run side by side, each as one label.
"""

import math
import os
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize, newton

import wauc_fast
import wauc_ref
from tests.tolerances import ROOT

DEEP = os.environ.get("WAUC_PROFILE") == "deep"
HORIZONS, CHAINS = ([64, 256, 1024, 4096], 128) if DEEP else ([32, 128, 512, 2048], 48)
COSTS, PRIOR, PER_CLASS, BATCH, INNER_STEPS, DECAY = [0.25, 0.5, 0.75], 0.5, 40, 4, 2, 0.3
Y = np.repeat([1, 0], PER_CLASS)
X = np.random.default_rng(0).normal(size=(len(Y), 2)) + 0.7 * (2 * Y[:, None] - 1)
LEVEL, RESAMPLES = 0.95, 4000


class Fixture(NamedTuple):
    inner: object  # None for `CostSpaceLoss`
    start: tuple  # None starts at the optimum, so that all that is measured is noise
    centre: tuple  # of the weight decay; off zero, it gives the implicit term a say in the optimum
    #: Every setting of `WAUCLoss` and `SACCL` is left at its default.
    shipped: bool = False


FIXTURES = {
    "penalized": Fixture(
        wauc_ref.Penalized(gap_weight=1.6, bound_weight=10, sharpness=2), (0.5, 0.5, 1), (0, 0, 2)
    ),
    "softplus": Fixture(wauc_ref.Softplus(), (0.5, 0.5, 0.3), (0, 0, 0)),
    "cost_space": Fixture(None, (0.3, 0.3, 1), (0, 0, 0)),
    # From afar the descent hides the noise, and even a fixed step would seem to meet the rate.
    "cost_space_noise": Fixture(None, None, (0, 0, 0)),
    "defaults": Fixture(wauc_ref.Penalized(), (0.5, 0.5, 0.3), (0, 0, 0), shipped=True),
}


class StrayInverse(wauc_fast.WAUCLoss):
    """Algorithm 1 as printed."""

    def _inverse(self, curvature, neumann, world):
        return super()._inverse(1 / curvature, wauc_fast.Neumann(neumann.terms), world)


class Truth:
    def __init__(self, fixture):
        self.fixture, self.model = fixture, wauc_ref.LinearModel()
        if fixture.inner is None:
            self.problem = wauc_ref.CostSpaceProblem(COSTS, PRIOR)
        elif fixture.shipped:
            self.problem = wauc_ref.WAUCProblem(COSTS, PRIOR)
        else:
            self.problem = wauc_ref.WAUCProblem(COSTS, PRIOR, inner=fixture.inner, bandwidth=0.3)

    def thresholds(self, logits):
        """Where the inner problem is convex a root is the minimum, and much quicker to find."""
        return [newton(each.slope, 0.4, tol=ROOT) for each in self.problem.objectives(logits, Y)]

    def gradient(self, w):
        logits, convex = self.model.logits(w, X), self.fixture.inner and not self.fixture.shipped
        state = self.thresholds(logits) if convex else None
        per_logit = self.problem.hypergradient(logits, Y, state).total
        return self.model.gradient(w, X, per_logit) + DECAY * (w - self.fixture.centre)


@cache
def start_of(fixture):
    if fixture.start is not None:
        return fixture.start
    truth = Truth(fixture)
    return tuple(minimize(lambda w: np.sum(truth.gradient(w) ** 2), [1, 1, 0]).x)


class LinearModels(torch.nn.Module):
    """One for each chain, with the weight decay in its gradient."""

    def __init__(self, fixture, chains):
        super().__init__()
        start, centre = torch.tensor([start_of(fixture), fixture.centre], dtype=torch.float64)
        self.w = torch.nn.Parameter(start.repeat(chains, 1))
        # The loss is a mean over labels, which divides each chain's gradient by their number.
        self.w.register_hook(lambda mean: chains * mean + DECAY * (self.w.detach() - centre))

    def forward(self, features):
        return (features * self.w[:, :2]).sum(2) + self.w[:, 2]


def trainer_for(fixture, step, control, chains):
    model, priors = LinearModels(fixture, chains), [PRIOR] * chains
    optimizer = torch.optim.SGD(model.parameters(), step)
    if fixture.shipped:
        return wauc_fast.SACCL(model, wauc_fast.WAUCLoss(COSTS, priors), optimizer)
    if fixture.inner is None:
        criterion = wauc_fast.CostSpaceLoss(COSTS, priors, inner_step_size=step)
    else:
        kind = StrayInverse if control == "stray inverse" else wauc_fast.WAUCLoss
        damping = 1e9 if control == "no implicit term" else 0
        criterion = kind(COSTS, priors, inner=fixture.inner, bandwidth=0.3, damping=damping)
        criterion.inner_step_size = min(4 * step, criterion.inner_step_size)
    return wauc_fast.SACCL(model, criterion, optimizer, INNER_STEPS)


def paths(fixture, horizon, control, generators):
    """(horizon, chains, 3): the parameters before each step. Each chain has its own generator."""
    step = 1 / 8 if control == "fixed step" else horizon**-0.5
    trainer = trainer_for(fixture, step, control, len(generators))
    terms = math.ceil(1.5 * math.log(horizon))
    # The deep profile gives each factor of the series a batch of its own.
    draws = (horizon, 1 + INNER_STEPS + (terms - 1) * DEEP, 2 * BATCH)
    rows = np.stack([rng.integers(PER_CLASS, size=draws, dtype=np.int8) for rng in generators], 3)
    rows += np.repeat([0, PER_CLASS], BATCH)[:, None]
    target, path = torch.tensor(Y[rows[0, 0]]), []
    for drawn in rows:
        path.append(trainer.model.w.detach().numpy().copy())
        outer, *others = ((each, target) for each in torch.tensor(X[drawn]))
        if fixture.shipped:
            trainer.step(outer)
        else:
            series = wauc_fast.Neumann(terms, batches=others[INNER_STEPS:] or None)
            neumann = None if control == "no implicit term" else series
            trainer.step(outer, inner_batches=others[:INNER_STEPS], neumann=neumann)
    return np.array(path)


class Slope(NamedTuple):
    estimate: float
    low: float
    high: float

    def __str__(self):
        return f"{self.estimate:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"


def slope_of(squares):
    """Of the mean over chains against K, in logarithms. The interval resamples each K's chains."""
    rng, chains = np.random.default_rng(0), squares.shape[1]
    resampled = [rng.choice(each, (RESAMPLES, chains)).mean(1) for each in squares]
    slopes = np.polyfit(np.log(HORIZONS), np.log(np.c_[squares.mean(1), resampled]), 1)[0]
    return Slope(slopes[0], *np.quantile(slopes[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2]))


class Trend(NamedTuple):
    """(horizons, chains): the mean squared hypergradient over a run, and over its second half."""

    whole: np.ndarray
    tail: np.ndarray

    @property
    def slopes(self):
        return [slope_of(each) for each in self]

    def __str__(self):
        whole, tail = self.slopes
        return f"slope {whole}, second half {tail}, ending at {self.tail[-1].mean():.2g}"


def trend(name, control=None, seed=0):
    fixture, rng, means = FIXTURES[name], np.random.default_rng(seed), []
    # What misses the rate misses it by far, so fewer chains show that.
    truth, chains = Truth(fixture), CHAINS // 4 if control or fixture.shipped else CHAINS
    for horizon in HORIZONS:
        path = paths(fixture, horizon, control, rng.spawn(chains))
        # One drawn iterate stands for each stretch, so the means have no bias. The early stretches
        # are short, since the gradient falls within a few times sqrt(K) steps.
        early = np.geomspace(math.sqrt(horizon) / 2, horizon / 2, 5)
        edges = np.r_[0, early, np.linspace(horizon / 2, horizon, 5)[1:]].round().astype(int)
        seen = rng.integers(edges[:-1], edges[1:], (chains, len(edges) - 1))
        iterates = path[seen, np.arange(chains)[:, None]]
        squares = np.sum(np.apply_along_axis(truth.gradient, 2, iterates) ** 2, 2)
        means.append((squares @ np.diff(edges) / horizon, squares[:, len(early) :].mean(1)))
    return Trend(*np.stack(means, 1))
