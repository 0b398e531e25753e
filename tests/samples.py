"""Data for the tests: fixed samples, Hypothesis strategies, and the registry of metrics."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import wauc_ref

FOUR_POINTS = [1, 1, 0, 0], [0.4, 0.8, 0.2, 0.6]
COSTS = [0.0, 0.15, 0.5, 0.7, 0.9, 1.0]


def binormal(rows=200, prior=0.3, gap=1.5, seed=0):
    """Labels with both classes, and logits."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < prior).astype(int)
    y[:2] = 0, 1
    return y, rng.normal(size=rows) + gap * (y - 0.5)


def unit_scores(**options):
    y, logits = binormal(**options)
    return y, expit(logits)


def linear_task(rows=64, seed=0, prior=0.3, features=3):
    y, _ = binormal(rows, prior, seed=seed)
    return np.random.default_rng(seed + 1).normal(size=(rows, features)) + 0.8 * y[:, None], y


#: Every metric, as a function of (package, labels, scores in [0, 1], costs).
METRICS = {
    "auc": lambda p, y, s, c, **k: p.auc(y, s, **k),
    "partial_auc": lambda p, y, s, c, **k: p.partial_auc(y, s, (0.13, 0.71), **k),
    "weighted_auc": lambda p, y, s, c, **k: p.weighted_auc(y, s, lambda t: 1 + t * t, **k),
    "roc_hull": lambda p, y, s, c, **k: p.roc_hull(y, s, **k),
    "optimal_thresholds": lambda p, y, s, c, **k: p.optimal_thresholds(y, s, c, **k),
    "expected_cost": lambda p, y, s, c, **k: p.expected_cost(y, s, c, **k),
    "h_measure": lambda p, y, s, c, **k: p.h_measure(y, s, c, **k),
    "wauc": lambda p, y, s, c, **k: p.wauc(y, s, c, **k),
    "realised_cost": lambda p, y, s, c, **k: p.realised_cost(y, 1.0 * (s > 0.5), 7, 2, **k),
    "net_benefit": lambda p, y, s, c, **k: p.net_benefit(y, s, [0.125, 0.5, 0.8], **k),
}
TAKE_PRIOR = ["roc_hull", "optimal_thresholds", "expected_cost", "h_measure", "wauc", "net_benefit"]

seeds = st.integers(0, 2**32 - 1)
priors = st.sampled_from([1e-6, 1e-3, 0.5, 1 - 1e-6]) | st.floats(0.01, 0.99)
one_cost = st.sampled_from([0.0, 1.0, 0.5, 0.25, 0.1, 1 / 3]) | st.floats(1e-6, 1 - 1e-6)


@st.composite
def cost_sets(draw, most=6):
    """At least one is strictly between 0 and 1."""
    values = np.array([draw(st.floats(0.02, 0.98)), *draw(st.lists(one_cost, max_size=most - 1))])
    weights = [draw(st.integers(1, 4)) for _ in values]
    if draw(st.booleans()):
        return wauc_ref.Costs(values, weights)
    sizes = np.array([draw(st.sampled_from([0.5, 1, 64])) for _ in values])
    return wauc_ref.Costs.from_amounts(values * sizes, (1 - values) * sizes, weights=weights)


@st.composite
def labelled(draw, values, most=30):
    rows = draw(st.lists(st.tuples(st.integers(0, 1), values), max_size=most - 2))
    y, scores = zip(
        *draw(st.permutations([(0, draw(values)), (1, draw(values)), *rows])), strict=True
    )
    return np.array(y), np.array(scores, dtype=float)


tied_scores = labelled(st.integers(0, 8).map(lambda k: k / 8) | st.floats(0, 1, width=32))
logit_batches = labelled(st.integers(-4, 4) | st.floats(-6, 6))


@st.composite
def weights_for(draw, y, whole=False):
    """Some are zero, but each class keeps some weight."""
    sizes = [0, 1, 2, 3] if whole else [0, 0.125, 1, 3, 1024.5]
    weights = np.array([draw(st.sampled_from(sizes)) for _ in y])
    weights[[np.argmin(y), np.argmax(y)]] += 1
    return weights


def few(*strategies):
    """`given`, with an eighth of the profile's examples, for tests that are slow."""
    fewer = settings(max_examples=settings().max_examples // 8)
    return lambda test: fewer(given(*strategies)(test))
