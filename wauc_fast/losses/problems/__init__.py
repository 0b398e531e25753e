"""The inner and outer problems of `ThresholdLoss`, one a file.

None of them imports torch until it is evaluated, so a saved model names its problem without it.
"""

from dataclasses import asdict
from typing import Any

from wauc_fast.losses.problems.base import InnerProblem
from wauc_fast.losses.problems.neumann import Neumann as Neumann
from wauc_fast.losses.problems.penalized import ConvexPenalized, Penalized
from wauc_fast.losses.problems.sigmoid import Sigmoid
from wauc_fast.losses.problems.softplus import Softplus

InnerSettings = Penalized | ConvexPenalized | Softplus | Sigmoid
#: By the name that `wauc train --inner` takes.
INNER_SETTINGS: dict[str, type[InnerSettings]] = {
    "penalized": Penalized,
    "convex": ConvexPenalized,
    "softplus": Softplus,
    "sigmoid": Sigmoid,
}


def as_inner(given: Any) -> InnerProblem:
    """An `InnerProblem`, or ours in place of the class of the same name in `wauc_ref`."""
    if isinstance(given, InnerProblem):
        return given
    if type(given).__module__.startswith("wauc_ref."):
        for kind in INNER_SETTINGS.values():
            if kind.__name__ == type(given).__name__:
                return kind(**asdict(given))
    raise TypeError(
        "inner must be Penalized(), ConvexPenalized(), Softplus(), Sigmoid() or an instance of "
        f"your own subclass of InnerProblem, not {given!r}."
    )


def own_settings(given: Any) -> InnerSettings:
    """For a model file, which can hold constants but no code."""
    inner = as_inner(given)
    if isinstance(inner, InnerSettings) and type(inner) in INNER_SETTINGS.values():
        return inner
    raise TypeError(
        f"inner must be Penalized(), ConvexPenalized(), Softplus() or Sigmoid() here, not {given!r}"
        ". To train with your own inner problem, pass it to WAUCLoss."
    )
