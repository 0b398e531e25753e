"""Derivatives of a function that is known only by its values."""

from collections.abc import Callable

import numpy as np

from wauc_ref.inputs import Floats

#: Central differences of the sixth order, for the first and the second derivative.
OFFSETS = np.arange(-3, 4)
STENCILS = {
    1: np.array([-1, 9, -45, 0, 45, -9, 1]) / 60,
    2: np.array([2, -27, 270, -490, 270, -27, 2]) / 180,
}
STEPS = 4.0 ** -np.arange(2, 11)


def derivative(function: Callable[[Floats], Floats], x: Floats | float, order: int) -> Floats:
    """The first or second derivative of an elementwise `function`, at each `x`.

    A long step smears a steep function or a kink, and a short one magnifies rounding. So each
    element takes the step whose result is confirmed best by the next shorter one.
    """
    points = np.asarray(x)[..., None, None] + STEPS[:, None] * OFFSETS
    with np.errstate(all="ignore"):  # a long step may leave the function's domain
        values = function(points)
        estimates = values @ STENCILS[order] / STEPS**order
        rounding = np.finfo(float).eps * (abs(values) @ abs(STENCILS[order])) / STEPS**order
        errors = abs(np.diff(estimates)) + rounding[..., :-1]
    best = np.nan_to_num(errors, nan=np.inf).argmin(-1, keepdims=True)
    return np.take_along_axis(estimates, best, -1)[..., 0]
