"""Every continuous family in SciPy, brought into [0, 1], against its old-style density.

The deep profile takes them all. Otherwise a part of the new-style ones stands for the rest.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont

import wauc_fast
import wauc_ref
from tests.costs.two_grades import SAMPLE, mean_least_cost
from tests.tolerances import QUADRATURE, assert_close

DEEP = os.environ.get("WAUC_PROFILE") == "deep"
#: The shapes of SciPy's own tests, but for two that it is slow to evaluate.
SHAPES = dict(distcont) | {"ksone": (2,), "kstwo": (2,)}
BOUNDED = [
    n for n, shapes in SHAPES.items() if np.isfinite(getattr(stats, n).support(*shapes)).all()
]
LEVELS = (np.arange(4) + 0.5) / 4


def is_searched(family):
    return type(family)._ppf is stats.rv_continuous._ppf or family.name in ("ksone", "kstwo")


def check(law, twin, *, searched=False, corners=()):
    """The oracle integrates quantiles, which takes minutes where SciPy must search for each."""
    expected = mean_least_cost(twin, corners)
    for package in wauc_fast, wauc_ref:
        quantiles = package.Costs.from_distribution(law, size=len(LEVELS)).values
        assert_close(twin.cdf(quantiles), LEVELS, QUADRATURE)
        if package is wauc_fast or not searched:
            assert_close(package.expected_cost(*SAMPLE, law), expected, QUADRATURE)


def test_no_family_is_left_out():
    assert {n for n in dir(stats) if isinstance(getattr(stats, n), stats.rv_continuous)} <= {
        *SHAPES
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", BOUNDED)
def test_old_style(name):
    family = getattr(stats, name)
    low, high = family.support(*SHAPES[name])
    law = family(*SHAPES[name], loc=-low / (high - low), scale=1 / (high - low))
    check(law, law, searched=is_searched(family))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES if DEEP else ["norm", "beta", "gamma", "lognorm", "t"])
def test_new_style_truncated_and_shifted(name):
    family = getattr(stats, name)
    old = family(*SHAPES[name])
    names = (family.shapes or "").replace(",", " ").split()
    try:
        whole = stats.make_distribution(family)(**dict(zip(names, SHAPES[name], strict=True)))
        low, high = old.support() if name in BOUNDED else old.ppf([0.1, 0.9])
        scale = 0.8 / (high - low)
        law = ((whole if name in BOUNDED else stats.truncate(whole, low, high)) - low) * scale + 0.1
        law.icdf(LEVELS), law.cdf(LEVELS)
    except (NotImplementedError, TypeError, IndexError) as error:
        pytest.skip(f"SciPy itself cannot make or evaluate it: {error}")
    mass = old.cdf(high) - old.cdf(low)
    twin = SimpleNamespace(
        support=lambda: (0.1, 0.9),
        pdf=lambda c: old.pdf(low + (c - 0.1) / scale) / scale / mass,
        cdf=lambda c: (old.cdf(low + (c - 0.1) / scale) - old.cdf(low)) / mass,
    )
    grid = np.linspace(0.1, 0.9, 41)
    if (error := np.abs(law.cdf(grid) - twin.cdf(grid)).max()) > QUADRATURE:
        pytest.skip(f"SciPy's two distribution functions differ by {error:.1g}.")
    check(law, twin, searched=is_searched(family))


@pytest.mark.slow
@pytest.mark.parametrize("ends", [(0.0, 0.2), (0.3, 0.7)], ids=["apart", "overlapping"])
def test_mixtures(ends):
    share = 0.3
    bell = stats.truncate(stats.Normal(mu=0.7, sigma=0.1), 0.5, 1)
    law = stats.Mixture([stats.Uniform(a=ends[0], b=ends[1]), bell], weights=[share, 1 - share])
    flat = stats.uniform(ends[0], ends[1] - ends[0])
    old = stats.truncnorm(-2, 3, 0.7, 0.1)
    twin = SimpleNamespace(
        support=lambda: (0, 1),
        pdf=lambda c: share * flat.pdf(c) + (1 - share) * old.pdf(c),
        cdf=lambda c: share * flat.cdf(c) + (1 - share) * old.cdf(c),
    )
    check(law, twin, searched=True, corners=[*ends, 0.5])
