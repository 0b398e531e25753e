"""Lemma 5.2: what the estimators tend to as n- grows, and how fast."""

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import stats

import wauc_fast
import wauc_ref
from tests.ref.consistency import (
    KERNELS,
    LAWS,
    deviations,
    draw,
    draw_evenly,
    errors,
    estimate,
    population,
    slope_of,
)
from tests.samples import few, seeds

# 80 repeats give each error to 8%, and so a slope over a 64-fold range to 0.026.
FOUR_SIGMA = 0.1
# The oracle's Eq. (9) is a sum over all pairs, too slow for these sizes.
ESTIMATORS = pytest.mark.parametrize(
    ("which", "smooth"),
    [(wauc_ref, False), (wauc_fast, False), (wauc_fast, True)],
    ids=["ref metric", "fast metric", "fast loss"],
)
SLOPES = pytest.mark.parametrize("slope", [7, np.inf], ids=["loss", "metric"])
law_pairs = st.tuples(
    st.builds(stats.beta, st.floats(4, 8), st.floats(2, 4)),
    st.builds(stats.beta, st.floats(2, 4), st.floats(2, 6)),
)
kernels = st.sampled_from(list(KERNELS))
bandwidths = st.floats(0.2, 0.5)


def assert_sharp(found, target, bound):
    """The same bound must fail an estimator that is 5% off, on this very draw."""
    assert abs(0.95 * found - target) > bound and abs(1.05 * found - target) > bound


@SLOPES
@few(law_pairs, kernels, bandwidths, seeds)
def test_the_error_falls_as_one_over_the_negatives_on_even_samples(
    package, slope, laws, kernel, bandwidth, seed
):
    """Koksma's inequality: a mean over n strata errs by at most its term's variation over n."""
    rng = np.random.default_rng(seed)
    target = population(laws, bandwidth, slope, kernel)
    height = KERNELS[kernel].pdf(0) / bandwidth
    for negatives in 25, 200, 1600:
        found = estimate(package, *draw_evenly(laws, 800, negatives, rng), bandwidth, slope, kernel)
        bound = height * (1 / 800 + 2 / negatives)
        assert abs(found - target) <= bound
    assert_sharp(found, target, bound)


@SLOPES
@few(law_pairs, kernels, bandwidths, seeds)
def test_the_error_falls_as_one_over_their_root_on_independent_samples(
    slope, laws, kernel, bandwidth, seed
):
    """Within six standard errors, which chance exceeds once in 500 million draws."""
    rng = np.random.default_rng(seed)
    target = population(laws, bandwidth, slope, kernel)
    of_positive, of_negative = deviations(laws, bandwidth, slope, kernel)
    for negatives in 1000, 10_000, 100_000:
        found = estimate(wauc_fast, *draw(laws, 50_000, negatives, rng), bandwidth, slope, kernel)
        bound = 6 * np.sqrt(of_positive**2 / 50_000 + of_negative**2 / negatives)
        assert abs(found - target) <= bound
    assert_sharp(found, target, bound)


@few(law_pairs, seeds)
def test_the_limit_is_wauc_itself_once_the_bandwidth_shrinks(package, laws, seed):
    rng = np.random.default_rng(seed)
    target = population(laws)
    for negatives in 400, 3200, 25_600:
        bandwidth = negatives**-0.5
        found = estimate(package, *draw_evenly(laws, 800, negatives, rng), bandwidth)
        # The kernel's bias is at most m^2 |f''| / 2, and |f''| < 120 near the thresholds.
        # The rest is Koksma's inequality, with a density of at most 3.
        bound = 60 * bandwidth**2 + 0.8 / (bandwidth * negatives) + 3 / 800
        assert abs(found - target) <= bound
    assert_sharp(found, target, bound)


@ESTIMATORS
def test_a_fixed_bandwidth_converges_to_the_smoothed_value(which, smooth):
    target = population(LAWS, 0.2, 7 if smooth else np.inf)
    found = errors(which, smooth=smooth, shrinking=False, target=target)
    assert abs(slope_of(found) + 1 / 2) < FOUR_SIGMA
    assert abs(target - population(LAWS)) > 30 * found[-1]  # and so not to WAUC


@ESTIMATORS
def test_a_shrinking_bandwidth_converges_to_wauc(which, smooth):
    assert abs(slope_of(errors(which, smooth=smooth, shrinking=True)) + 2 / 5) < FOUR_SIGMA


@ESTIMATORS
def test_few_positives_leave_a_floor(which, smooth):
    found = errors(which, smooth=smooth, shrinking=True, positives=50)
    assert found[-1] > 0.03  # with n+ growing too, it is 0.013 by then
    assert found[-1] / found[-2] > 4 ** (-1 / 5)
