"""Lemma 5.2: what the estimators tend to as n- grows, and how fast."""

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import stats

import wauc_fast
import wauc_ref
from tests.ref.consistency import KERNELS, LAWS, draw, errors, estimate, population, slope_of
from tests.samples import few, seeds

# 80 repeats give each error to 8%, and so a slope over a 64-fold range to 0.026.
FOUR_SIGMA = 0.1
# The oracle's Eq. (9) is a sum over all pairs, too slow for these sizes.
ESTIMATORS = pytest.mark.parametrize(
    ("which", "smooth"),
    [(wauc_ref, False), (wauc_fast, False), (wauc_fast, True)],
    ids=["ref metric", "fast metric", "fast loss"],
)
beta_laws = st.builds(stats.beta, st.floats(2, 8), st.floats(2, 8))


@pytest.mark.parametrize("slope", [7, np.inf], ids=["loss", "metric"])
@few(st.tuples(beta_laws, beta_laws), st.sampled_from(list(KERNELS)), st.floats(0.2, 0.5), seeds)
def test_mcdiarmid_bound(package, slope, laws, kernel, bandwidth, seed):
    rng, target = np.random.default_rng(seed), population(laws, bandwidth, slope, kernel)
    height, chance = KERNELS[kernel].pdf(0) / bandwidth, 1e-9
    for negatives in 100, 1500:
        found = estimate(package, *draw(laws, 500, negatives, rng), bandwidth, slope, kernel)
        bound = height * np.sqrt(np.log(2 / chance) * (1 / 500 + 1 / negatives) / 2)
        assert abs(found - target) <= bound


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
