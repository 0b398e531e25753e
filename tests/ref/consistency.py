"""The estimators of WAUC at fixed thresholds, and the population values that they aim at."""

import numpy as np
import torch
from scipy import stats
from scipy.integrate import quad_vec
from scipy.special import expit, logit

import wauc_fast
import wauc_ref

THRESHOLDS = np.array([0.35, 0.5, 0.65])
COSTS = [0.75, 0.5, 0.25]
KERNELS = {"gaussian": stats.norm, "logistic": stats.logistic}
LAWS = stats.beta(5, 2.5), stats.beta(2.5, 5)
SIZES = np.array([250, 1000, 4000, 16000])


def population(laws, bandwidth=0, slope=np.inf, kernel="gaussian"):
    """With the defaults, the true WAUC; otherwise what that smoothing makes of it."""

    def mean(law, function):
        return quad_vec(lambda s: law.pdf(s) * function(s - THRESHOLDS), 0, 1, epsrel=1e-6)[0]

    tpr = laws[0].sf(THRESHOLDS)
    density = laws[1].pdf(THRESHOLDS)
    if slope < np.inf:
        tpr = mean(laws[0], lambda margin: expit(slope * margin))
    if bandwidth:
        density = mean(laws[1], lambda margin: KERNELS[kernel].pdf(margin, scale=bandwidth))
    return np.mean(tpr * density)


def estimate(package, y, s, bandwidth, slope=np.inf, kernel="gaussian"):
    """Eq. (8), the metric; or with a finite slope one minus Eq. (9), the loss."""
    options = {"bandwidth": bandwidth, "kernel": kernel}
    if slope == np.inf:
        return package.wauc(y, s, COSTS, thresholds=THRESHOLDS, **options)
    if package is wauc_ref:
        problem = wauc_ref.WAUCProblem(COSTS, 0.5, sigmoid_slope=slope, **options)
        return 1 - problem.loss(logit(s), y, THRESHOLDS).value
    criterion = wauc_fast.WAUCLoss(COSTS, 0.5, sigmoid_slope=slope, **options)
    criterion.thresholds.copy_(torch.tensor(THRESHOLDS))
    return 1 - criterion.outer_loss(torch.tensor(logit(s)), torch.tensor(y)).item()


def draw(laws, positives, negatives, rng):
    scores = [
        law.rvs(n, random_state=rng) for law, n in zip(laws, (positives, negatives), strict=True)
    ]
    return np.repeat([1, 0], [positives, negatives]), np.concatenate(scores)


def stratified(law, rows, rng):
    """One random score from each of so many equally likely stretches."""
    return law.ppf((np.arange(rows) + rng.random(rows)) / rows)


def draw_evenly(laws, positives, negatives, rng):
    scores = stratified(laws[0], positives, rng), stratified(laws[1], negatives, rng)
    return np.repeat([1, 0], [positives, negatives]), np.concatenate(scores)


def deviations(laws, bandwidth, slope, kernel):
    """The standard deviation of one positive's effect on the estimate, and of one negative's."""
    up, down = (law.ppf((np.arange(500) + 0.5) / 500)[:, None] - THRESHOLDS for law in laws)
    caught = up > 0 if slope == np.inf else expit(slope * up)
    density = KERNELS[kernel].pdf(down, scale=bandwidth)
    return np.std((caught * density.mean(0)).mean(1)), np.std((density * caught.mean(0)).mean(1))


def errors(package, *, smooth, shrinking, positives=None, target=None, repeats=80):
    """The root mean squared error at each of SIZES negatives, from the true WAUC by default."""
    rng = np.random.default_rng(0)
    found = []
    for n in SIZES:
        bandwidth = 0.15 * n**-0.2 if shrinking else 0.2
        slope = np.inf if not smooth else 4 / bandwidth if shrinking else 7
        samples = (draw(LAWS, positives or n, n, rng) for _ in range(repeats))
        found.append([estimate(package, *sample, bandwidth, slope) for sample in samples])
    return np.sqrt(np.mean((np.array(found) - (target or population(LAWS))) ** 2, axis=1))


def slope_of(values):
    return np.polyfit(np.log(SIZES), np.log(values), 1)[0]
