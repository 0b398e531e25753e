"""How fast `wauc_fast.SACCL` nears a stationary point, judged by `wauc_ref`'s true hypergradient.

Each horizon K is a fresh run with the constant step 1 / sqrt(K), as in Theorem 6.3.
"""

import math
import os
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize, newton

import wauc_fast
import wauc_ref
from tests.training import linear_model, parameters_of

DEEP = os.environ.get("WAUC_PROFILE") == "deep"
#: Chains for each K. A long chain averages its own noise, so it needs fewer companions.
CHAINS = dict.fromkeys([64, 256, 1024, 4096], 24) if DEEP else {32: 32, 128: 16, 512: 8, 2048: 4}
COSTS, PRIOR, PER_CLASS, BATCH, INNER_STEPS, DECAY = [0.25, 0.5, 0.75], 0.5, 40, 4, 2, 0.3
Y = np.repeat([1, 0], PER_CLASS)
X = np.random.default_rng(0).normal(size=(len(Y), 2)) + 0.7 * (2 * Y[:, None] - 1)


class Fixture(NamedTuple):
    inner: object  # None for `CostSpaceLoss`
    start: tuple  # None starts at the optimum, so that all that is measured is noise
    centre: tuple  # of the weight decay; off zero, it gives the implicit term a say in the optimum


FIXTURES = {
    "penalized": Fixture(
        wauc_ref.Penalized(gap_weight=1.6, bound_weight=10, sharpness=2), (0.5, 0.5, 1), (0, 0, 2)
    ),
    "softplus": Fixture(wauc_ref.Softplus(), (0.5, 0.5, 0.3), (0, 0, 0)),
    "cost_space": Fixture(None, None, (0, 0, 0)),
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
        else:
            self.problem = wauc_ref.WAUCProblem(COSTS, PRIOR, inner=fixture.inner, bandwidth=0.3)

    def thresholds(self, logits):
        """These inner problems are convex, so a root is the minimum; it is much quicker to find."""

        def slope(state):
            return (state - self.problem.inner_step(logits, Y, state, step_size=0.01)) / 0.01

        return newton(slope, np.full(len(COSTS), 0.4), tol=1e-7)

    def gradient(self, w):
        logits = self.model.logits(w, X)
        state = None if self.fixture.inner is None else self.thresholds(logits)
        per_logit = self.problem.hypergradient(logits, Y, state).total
        return self.model.gradient(w, X, per_logit) + DECAY * (w - self.fixture.centre)

    def start(self):
        return self.fixture.start or minimize(lambda w: np.sum(self.gradient(w) ** 2), [1, 1, 0]).x


def criterion_for(fixture, step, control):
    if fixture.inner is None:
        return wauc_fast.CostSpaceLoss(COSTS, PRIOR, inner_step_size=step)
    kind = StrayInverse if control == "stray inverse" else wauc_fast.WAUCLoss
    damping = 1e9 if control == "no implicit term" else 0
    criterion = kind(COSTS, PRIOR, inner=fixture.inner, bandwidth=0.3, damping=damping)
    criterion.inner_step_size = min(4 * step, criterion.inner_step_size)
    return criterion


def chain(fixture, start, horizon, control, rng):
    """The parameters before each step."""
    step = 1 / 8 if control == "fixed step" else horizon**-0.5
    model, centre = linear_model(start), torch.tensor(fixture.centre, dtype=torch.float64)
    model.weight.register_hook(lambda gradient: gradient - DECAY * centre[:2])
    model.bias.register_hook(lambda gradient: gradient - DECAY * centre[2:])
    optimizer = torch.optim.SGD(model.parameters(), step, weight_decay=DECAY)
    trainer = wauc_fast.SACCL(model, criterion_for(fixture, step, control), optimizer, INNER_STEPS)
    terms = math.ceil(1.5 * math.log(horizon))
    # The deep profile gives each factor of the series a batch of its own.
    draws = (horizon, 1 + INNER_STEPS + (terms - 1) * DEEP, 2 * BATCH)
    rows = rng.integers(PER_CLASS, size=draws) + np.repeat([0, PER_CLASS], BATCH)
    target, path = torch.tensor(Y[rows[0, 0]]), []
    for features in torch.tensor(X[rows]):
        path.append(parameters_of(model).numpy())
        outer, *others = ((each, target) for each in features)
        series = wauc_fast.Neumann(terms, batches=others[INNER_STEPS:] or None)
        neumann = None if control == "no implicit term" else series
        trainer.step(outer, inner_batches=others[:INNER_STEPS], neumann=neumann)
    return path


class Trend(NamedTuple):
    """The mean squared hypergradient for each K: over the whole run, and over its second half."""

    whole: np.ndarray
    tail: np.ndarray

    @property
    def slopes(self):
        return [np.polyfit(np.log(list(CHAINS)), np.log(each), 1)[0] for each in self]

    def __str__(self):
        whole, tail = self.slopes
        exponent = f"K ~ eps^{2 / whole:.1f}" if whole < 0 else "no convergence"
        return f"slope {whole:+.2f} ({exponent}), second half {tail:+.2f}"


def trend(name, control=None, seed=0):
    fixture, rng, means = FIXTURES[name], np.random.default_rng(seed), []
    truth = Truth(fixture)
    start = truth.start()
    for horizon, chains in CHAINS.items():
        # Iterates a quarter of the relaxation time apart, and more of the early ones.
        spaced = np.linspace(0, horizon - 1, int(1.5 * math.sqrt(horizon)))
        seen = np.unique(np.r_[spaced, np.geomspace(1, horizon / 4, 6)].astype(int))
        paths = (chain(fixture, start, horizon, control, rng) for _ in range(chains))
        squares = np.mean([[np.sum(truth.gradient(p[k]) ** 2) for k in seen] for p in paths], 0)
        means.append((np.trapezoid(squares, seen) / seen[-1], squares[seen >= horizon / 2].mean()))
    return Trend(*np.array(means).T)
