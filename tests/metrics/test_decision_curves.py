"""Net benefit, against what `dca` of the dcurves package, version 1.1.7, gave on these rows."""

import numpy as np
import pytest

import wauc_fast
import wauc_ref

RISK = (np.arange(200) * 37 % 200 + 0.5) / 200
OUTCOME = np.arange(200) * 11 % 17 / 17 < RISK**2


@pytest.mark.parametrize("package", [wauc_ref, wauc_fast])
@pytest.mark.parametrize(
    ("prior", "treat_all", "expected"),
    [
        (None, False, [0.3236842105263158, 0.18571428571428567, 0.033333333333333326]),
        (None, True, [0.33157894736842103, 0.0928571428571428, -1.1166666666666665]),
        (0.1, False, [0.05287569046659362, -0.12552198098525358, -0.20429295653111848]),
        (0.1, True, [0.052631578947368425, -0.2857142857142857, -1.9999999999999996]),
    ],
)
def test_net_benefit_is_that_of_dcurves(package, prior, treat_all, expected):
    risk = np.ones(200) if treat_all else RISK
    found = package.net_benefit(OUTCOME, risk, [0.05, 0.3, 0.7], prior=prior)
    assert found == pytest.approx(expected, abs=1e-14)
