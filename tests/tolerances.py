"""Every tolerance between two computations of one number, with its reason."""

import numpy as np

#: Two float64 routes to one formula: rounding in sums of up to a few thousand terms.
ROUNDING = 1e-11
#: The same in float32.
SINGLE = 2e-5
#: Adaptive quadrature of a cost law, which both packages push to about 1e-12.
QUADRATURE = 1e-9
#: Gradients of Eq. (12), where a sharpness in the hundreds multiplies the rounding twice over.
SHARP = 1e-8
#: The same in float32. Eq. (12)'s curvature has a pole where P or N leaves zero.
SHARP_SINGLE = 1e-3
#: `WAUCLoss` on its grid, in float32, against float64. The manual promises this.
GRID = 1e-4
#: Central differences with a step of 1e-5: the step squared, times third derivatives up to 1e3.
FINITE_DIFFERENCE = 1e-6
#: An interior-point solver's optimal value (Clarabel stops at 1e-8).
SOLVER_VALUE = 1e-6
#: Its minimiser, which errs like the square root of the value.
SOLVER_POINT = 1e-3
#: The last step of a secant search, which then errs by far less.
ROOT = 1e-7
#: Thresholds that trail a moving model by three inner steps: a twentieth of the way they travel.
TRACKING = 0.005
#: Twenty training steps, each of which may add its own rounding.
TWENTY_STEPS = 20 * ROUNDING
#: A few thousand costs in the groups of `CostSpaceLoss`, at the default grid: `typical_binning`.
GROUPING = 0.005


def typical_binning(grid_size=129):
    """The value, or the gradient's norm, over hundreds of rows, whose errors mostly cancel.

    It is a measured 0.5% at the default grid, and falls with the square of the grid's step.
    """
    return 0.005 * (128 / (grid_size - 1)) ** 2


def binning(slope=2.5, grid_size=129, grid_limit=16.0):
    """`CostSpaceLoss` against its dense twin, relative to the largest value: 3.3% by default.

    Chords of a table err by h^2 f'' / 12 once centred, and f'' <= slope^2 f for these sigmoids.
    """
    return (slope * 2 * grid_limit / (grid_size - 1)) ** 2 / 12


def assert_close(found, expected, tolerance=ROUNDING, *, floor=1.0):
    """Relative to the largest expected value, or to `floor`. NaN never passes."""
    found, expected = (
        np.asarray(x.detach().cpu().double().numpy() if hasattr(x, "detach") else x, dtype=float)
        for x in (found, expected)
    )
    assert found.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=floor)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=False)
